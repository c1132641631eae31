"""The commands that take a trained model, or finished runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from keras_ssl._base import run_folder
from keras_ssl.cli import _console, _flags


@click.command()
@click.argument("model")
@click.argument("data", required=False)
@_flags.labels
@_flags.of_reading
@_flags.as_json
def evaluate(model: str, data: str | None, as_json: bool, **flags: Any) -> None:
    """Score each tap of an encoder, or a classifier as it is.

    MODEL is a run folder, a folder from fit, a .keras file, an export, a zoo name, or a pretrained
    network such as hf://facebook/dinov2-small.
    DATA is as for train, and needs labels. Left out,
    it is the run's own data and labels, or else the bundled sample.
    """
    from keras_ssl.cli import _display

    with _console.engine() as (runs, show):
        results = runs.evaluate(model, data, progress=show, **flags)
    _display.print_results(results, as_json)


@click.command()
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option("--data", metavar="DATA", required=True, help="Images, as for train, with labels.")
@_flags.labels
@_flags.of_reading
@click.option("--out", metavar="FILE", help="An .html page with each class and the worst mistakes.")
@_flags.tap
@_flags.as_json
def compare(models: Sequence[str], data: str, out: str | None, as_json: bool, **flags: Any) -> None:
    """Score several models on the same labels, beside their size and speed.

    Each MODEL is as for evaluate. Without a test split, the labelled images are cross-validated.
    """
    from keras_ssl.cli import _display

    with _console.engine() as (runs, show):
        found = runs.compare(models, data, out, progress=show, **flags)
    _display.print_comparison(found, as_json)
    if out is not None:
        _console.tell(f"The page is in {out}.")


@click.command()
@click.argument("model")
@click.argument("data", required=False)
@click.option("--out", metavar="DIR", required=True, help="A folder for the model and its report.")
@click.option(
    "--task", "name", type=click.Choice(["classify"]), default="classify", help="The job."
)
@_flags.labels
@_flags.of_task
@_flags.of_reading
@click.option("--tap", help="The layer to read.  [default: the best one]")
@_flags.overwrite
@_flags.as_json
def fit(model: str, data: str | None, out: str, name: str, as_json: bool, **flags: Any) -> None:
    """Fit a classifier on a model's frozen features, and score it.

    MODEL and DATA are as for evaluate. The folder stands alone, and predict, evaluate, compare and
    export take it.
    """
    from keras_ssl.cli import _display

    with _console.engine() as (runs, show):
        task = _flags.task(flags)
        found = runs.fit(model, data, out, task=task, progress=show, **flags)
    _display.print_fitted(found, as_json)
    _console.tell(f"The model is in {out}. Open {Path(out, run_folder.REPORT)} for more.")


@click.command()
@click.argument("model")
@click.argument("data", required=False)
@_flags.labels
@_flags.of_task
@_flags.of_reading
@click.option("--out", metavar="FILE", help="A .keras file for the classifier.")
@_flags.tap
@click.option("--epochs", type=int, help="Passes over the labelled images.  [default: 10]")
@click.option("--batch-size", type=int, help="Images a step.  [default: 64]")
@click.option(
    "--learning-rate",
    type=float,
    help="The first rate of Adam.  [default: 3e-4; transformers 3e-5]",
)
@click.option("--seed", type=int, help="Fixes order and augmentation.  [default: 0]")
@_flags.overwrite
@_flags.as_json
def finetune(model: str, data: str | None, out: str | None, as_json: bool, **flags: Any) -> None:
    """Fine-tune a model on labels, score it, and save the classifier.

    MODEL and DATA are as for evaluate.
    """
    from keras_ssl.cli import _display

    with _console.engine() as (runs, show):
        task = _flags.task(flags)
        results = runs.fine_tune(
            model, data, out, task=task, progress=show, **_flags.settings(flags)
        )
    _display.print_results(results, as_json)
    if out is not None:
        _console.tell(
            f"The classifier is in {out}, and the names of its outputs in "
            f"{Path(out).with_suffix('.classes.json')}."
        )


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@click.option("--out", metavar="FILE", default="report.html", show_default=True, help="The page.")
@click.option("--csv", metavar="FILE", help="Also write the table of results to this file.")
@click.option("--latex", metavar="FILE", help="Also write a short table to this .tex file.")
def report(runs: Sequence[str], out: str, csv: str | None, latex: str | None) -> None:
    """Write one offline page about a run, or compare several.

    Each RUN is a run folder, or a folder of them.
    """
    from keras_ssl.cli import _display

    with _console.engine("report") as (module, _):
        module.write(runs, out, csv=csv, latex=latex)
    _display.print_answer(runs)
    _console.tell(f"The report is in {out}.")


COMMANDS = (evaluate, compare, fit, finetune, report)
