"""The commands and their options."""

import json
import re
import tomllib
from collections.abc import Sequence
from typing import Any

import click

from keras_ssl._version import __version__
from keras_ssl.cli import _console


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="keras-ssl")
def main() -> None:
    """Self-supervised image pretraining with Keras."""


@main.command()
@click.argument("data", required=False)
@click.option("--out", metavar="DIR", help="The run folder.  [default: run]")
@click.option("--recipe", metavar="NAME|FILE", help="A bundled recipe, or a TOML file.")
@click.option(
    "--method",
    metavar="NAME",
    help="simclr (default), barlow_twins, vicreg, byol, simsiam, moco, supcon, supervised or mae.",
)
@click.option(
    "--backbone", metavar="NAME", help="convnet (default), resnet18, resnet34, resnet50 or vit."
)
@click.option(
    "--projector",
    metavar="NAME",
    multiple=True,
    help="mlp (default), nonneg, topk, quantized, reweight or none. Repeat it to stack heads.",
)
@click.option(
    "--regularizer",
    metavar="NAME",
    multiple=True,
    help="ldreg, bottleneck, variance_covariance or l1. Repeat it for several.",
)
@click.option("--epochs", type=int, help="The length of the run.  [default: 20]")
@click.option("--max-time", metavar="TIME", help="Fit the run into this training time, such as 5m.")
@click.option("--batch-size", type=int, help="Images a step, over all devices.  [default: 256]")
@click.option("--seed", type=int, help="Fixes weights, order and augmentation.  [default: 0]")
@click.option(
    "--set",
    "assignments",
    metavar="KEY=VALUE",
    multiple=True,
    help="Change any key of the recipe, such as loss.temperature=0.1.",
)
@click.option("--overwrite", is_flag=True, help="Replace the run that the folder holds.")
@click.option("--resume", metavar="DIR", help="Continue this run from its last checkpoint.")
def train(
    out: str | None,
    recipe: str | None,
    assignments: Sequence[str],
    overwrite: bool,
    resume: str | None,
    **flags: Any,
) -> None:
    """Pretrain an encoder, and score each of its taps.

    DATA is a folder of images, an .npz file or tfds:NAME. Left out, it is a bundled sample of
    Fashion-MNIST.
    """
    from keras_ssl.cli import _display

    if resume is not None and (out not in (None, resume) or recipe or overwrite):
        raise click.UsageError(
            "--resume takes its folder and recipe from the run that it continues."
        )
    settings = {name: value for name, value in flags.items() if value not in (None, ())}
    settings.update(map(parse_assignment, assignments))
    folder = resume or out or "run"
    with _console.engine() as runs, _display.progress_display() as show:
        if resume is None:
            results = runs.train(
                out=folder, recipe=recipe, settings=settings, overwrite=overwrite, progress=show
            )
        else:
            results = runs.resume(folder, settings=settings, progress=show)
    if results:
        _display.print_results(results)
    else:
        click.echo("Not scored: that needs labels, and happens on the chief only.", err=True)
    click.echo(f"The run is in {click.format_filename(folder)}.", err=True)


@main.command()
@click.argument("model")
@click.argument("data", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of a table.")
def evaluate(model: str, data: str | None, as_json: bool) -> None:
    """Score each tap of a model with kNN and a linear probe.

    MODEL is a run folder or a .keras file. DATA is as for train, and needs labels. Left out, it is
    the run's own data, or for a file the bundled sample.
    """
    from keras_ssl.cli import _display

    with _console.engine() as runs:
        results = runs.evaluate(model, data)
    if as_json:
        click.echo(json.dumps({"format": 1, "results": results}, indent=2))
    else:
        _display.print_results(results)


def parse_assignment(text: str) -> tuple[str, Any]:
    """The value is read as TOML, or else as plain text."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise click.UsageError(f"--set expects KEY=VALUE, such as epochs=5. Received {text!r}.")
    if value in ("True", "False"):
        value = value.lower()
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        # TOML wants a digit on both sides of the point.
        return key, float(value) if re.fullmatch(r"-?(\.\d+|\d+\.)", value) else value
