"""The commands of the zoo."""

import json
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import click

from keras_ssl._base.extras import MissingExtra
from keras_ssl.cli import _console, _flags


@click.group()
def zoo() -> None:
    """List, check and publish trained encoders."""


@zoo.command("list")
def list_models() -> None:
    """List the bundled entries, and those in the folders of KERAS_SSL_ZOO."""
    with _console.engine("zoo") as (module, _):
        lines = {name: _summary(module, name) for name in module.list_models()}
    for name, text in lines.items():
        click.echo(_console.printable(f"{name:{max(map(len, lines))}}  {text}".rstrip()))


def _summary(module: ModuleType, name: str) -> str:
    try:
        manifest = module.info(name)
    except (ValueError, OSError):
        return "(damaged; `zoo info` tells how)"
    return " ".join(str(manifest.get("description") or "").split()).split(". ")[0]


@zoo.command()
@click.argument("name")
def info(name: str) -> None:
    """Print the manifest of a zoo name, a zoo folder or hf://OWNER/REPO."""
    with _console.engine("zoo") as (module, _):
        manifest = module.info(name)
    click.echo(json.dumps(manifest, indent=2))


@zoo.command()
@click.argument("run")
@click.option("--name", help="Lower-case letters, digits, dots and hyphens.  [default: the run's]")
@click.option("--out", metavar="DIR", default="zoo", show_default=True, help="The zoo.")
@click.option("--license", default="unknown", help="The licence of the weights, such as MIT.")
@click.option("--dataset", help="What the data is, and whom to credit.")
@click.option("--description", default="", help="What the model is, for its card.")
@click.option("--float16", is_flag=True, help="Store the kernels in float16, and score them again.")
def add(run: str, name: str | None, out: str, **flags: Any) -> None:
    """Make a zoo folder of a finished run."""
    with _console.engine("zoo") as (module, _):
        folder = module.add(run, name, out, **flags)
    _console.tell(f"The model is in {folder}.")


@zoo.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--data", metavar="DATA", help="Also reproduce the scores that are of this data.")
@_flags.labels
def verify(names: Sequence[str], data: str | None, labels: str | None) -> None:
    """Check hashes and fixed outputs, and given the data, scores.

    Without names it checks every entry. It then passes over what needs other data or a missing
    extra, and says so.
    """
    if labels is not None and data is None:
        raise click.UsageError("--labels needs --data.")
    with _console.engine("zoo") as (module, _):
        from keras_ssl.zoo.internal import OtherData

        failed, is_scored = [], False
        for name in names or module.list_models():
            try:
                verdict = f"ok: {', '.join(module.verify(name, data, labels=labels))}"
                is_scored = True
            except (ValueError, OSError, MissingExtra) as error:
                if not names and isinstance(error, OtherData | MissingExtra):
                    checked = "hash, outputs" if isinstance(error, OtherData) else "hash"
                    verdict = f"ok: {checked}. No more was checked: {error}"
                else:
                    verdict = f"FAILED: {error}"
                    failed.append(name)
            click.echo(_console.printable(f"{name}  {verdict}"))
        if failed:
            raise ValueError(f"These did not pass: {', '.join(failed)}.")
        if data is not None and not is_scored:
            raise ValueError(f"No entry's scores are of {data}.")
