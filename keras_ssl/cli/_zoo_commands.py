"""The commands of the zoo."""

import dataclasses
import json
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import click

from keras_ssl._base.extras import MissingExtra
from keras_ssl.cli import _console, _display, _flags

_ADVICE = "Take it for"
_of_a_new_entry = _flags.together(
    click.option("--name", help="Lower-case letters, digits, dots and hyphens."),
    click.option("--out", metavar="DIR", help="The zoo.  [default: zoo; in a clone, my-zoo]"),
    click.option("--license", default="unknown", help="The licence of the weights, such as MIT."),
    click.option("--description", default="", help="What the model is, for its card."),
)
_DATASET = "What the data is, and whom to credit."
_NORMS = "imagenet, cifar10, cifar100, none, or the means and then the deviations, between commas."


@click.group()
def zoo() -> None:
    """List, check, publish and convert trained encoders."""


@zoo.command("list")
def list_models() -> None:
    """List the bundled entries, published networks, and the entries in KERAS_SSL_ZOO.

    The first ones say what to take them for.
    """
    with _console.engine("zoo") as (module, _):
        lines = {name: _summary(module, name) for name in module.list_models()}
    for name in sorted(lines, key=lambda name: not lines[name].startswith(_ADVICE)):
        _display.say(f"{name:{max(map(len, lines))}}  {lines[name]}".rstrip())


def _summary(module: ModuleType, name: str) -> str:
    try:
        manifest = module.info(name)
    except (ValueError, OSError):
        return "(damaged; `zoo info` tells how)"
    use, about = (" ".join(str(manifest.get(x) or "").split()) for x in ("use", "description"))
    return f"{_ADVICE} {use}" if use else about.split(". ")[0]


@zoo.command()
@click.argument("name")
def info(name: str) -> None:
    """Print the manifest of a zoo name, a zoo folder or hf://OWNER/REPO."""
    with _console.engine("zoo") as (module, _):
        manifest = module.info(name)
    click.echo(json.dumps(manifest, indent=2))


@zoo.command()
@click.argument("run")
@_of_a_new_entry
@click.option("--dataset", help=_DATASET)
@click.option("--use", default="", help="What to take it for, as `zoo list` will say.")
@click.option("--data", metavar="DATA", help="Score it on this data, in place of the run's scores.")
@click.option("--float16", is_flag=True, help="Store the kernels in float16, and score them again.")
def add(run: str, name: str | None, out: str | None, **flags: Any) -> None:
    """Make a zoo folder of a finished run, or of an encoder's .keras file."""
    with _console.engine("zoo") as (module, show):
        folder = module.add(run, name, out, progress=show, **flags)
    _console.tell(f"The model is in {folder}.")


@zoo.command()
@click.argument("checkpoint")
@_of_a_new_entry
@click.option("--dataset", default="unknown", help=_DATASET)
@click.option("--normalization", metavar="NAME", help=_NORMS)
@_flags.image_size
@click.option("--interpolation", metavar="NAME", help="How images are resized, such as bicubic.")
@click.option("--stem-padding", type=int, help="The padding of the first convolution.")
@click.option("--max-pool/--no-max-pool", default=None, help="Whether a max-pool follows it.")
@click.option("--head-activation", metavar="NAME", help="What ends the head: none, relu, ...")
@click.option("--leave-out", metavar="PART", multiple=True, help="A part to pass over. Repeatable.")
def convert(checkpoint: str, name: str | None, out: str | None, **flags: Any) -> None:
    """Make a zoo folder of a ResNet-18, -34 or -50 that was trained in PyTorch.

    CHECKPOINT is a .safetensors, .pth or .ckpt file of torchvision, timm, solo-learn or lightly, or
    hf://OWNER/REPO. No code is run from it. A warning names each setting that had to be assumed.
    """
    with _console.engine("zoo") as (module, _):
        folder = module.convert(checkpoint, name, out, **flags)
    _console.tell(f"The model is in {folder}.")


@zoo.command()
@click.argument("folder")
@click.argument("data")
@_flags.labels
@click.option("--dataset", help=_DATASET)
@_flags.as_json
def score(folder: str, data: str, as_json: bool, **flags: Any) -> None:
    """Add scores to a zoo folder's card, on data that it was not trained on."""
    with _console.engine("zoo") as (module, show):
        results = module.score(folder, data, progress=show, **flags)
    _display.show(results, _display.print_results, as_json)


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
    with _console.engine("zoo") as (module, show):
        from keras_ssl.zoo.internal import OtherData, published

        failed, is_scored = [], False
        for name in names or [x for x in module.list_models() if not published(x)]:

            def report(state: Any, title: str = name) -> None:
                show(dataclasses.replace(state, title=title))

            try:
                checked = module.verify(name, data, labels=labels, progress=report)
                verdict, is_scored = f"ok: {', '.join(checked)}", True
            except (ValueError, OSError, MissingExtra) as error:
                verdict = f"FAILED: {error}"
                if names or not isinstance(error, OtherData | MissingExtra):
                    failed.append(name)
                else:
                    checked = "hash, outputs" if isinstance(error, OtherData) else "hash"
                    verdict = f"ok: {checked}. No more was checked: {error}"
            _display.say(f"{name}  {verdict}")
        if failed:
            raise ValueError(f"These did not pass: {', '.join(failed)}.")
        if data is not None and not is_scored:
            raise ValueError(f"No entry's scores are of {data}.")
