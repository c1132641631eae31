"""The commands that take a trained model, or finished runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from keras_ssl._base import run_folder
from keras_ssl.cli import _console, _display, _flags

_COUNTS = {
    "images": "Images",
    "shown": "Images on the page",
    "duplicate_groups": "Groups of near-copies",
    "across_splits": "Groups in both the training and the test split",
    "labelled": "Images with a label",
    "doubtful_labels": "Labels in doubt",
    "to_label": "Images in to_label.csv",
}
_WITHOUT = "For a folder from concepts: one that it must not use. Repeat it for several."
_FIRST_CONCEPTS = 10


@click.command()
@_flags.model_and_data
@_flags.of_labelled_data
@_flags.of_masks
@_flags.as_json
def evaluate(model: str, data: str | None, as_json: bool, **flags: Any) -> None:
    """Score each tap of an encoder, or a fitted model as it is.

    MODEL is a run folder, a folder from fit, a .keras file, an export, a zoo name, or a pretrained
    network such as hf://facebook/dinov2-small. DATA is as for train, and needs labels. Left out,
    it is the run's own data and labels, or else the bundled sample.
    """
    with _console.engine() as (runs, show):
        results = runs.evaluate(model, data, progress=show, **flags)
    _display.show(results, _display.print_results, as_json)


@click.command()
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option("--data", metavar="DATA", required=True, help="Images, as for train, with labels.")
@_flags.task_name
@_flags.of_labelled_data
@_flags.of_masks
@click.option("--out", metavar="FILE", help="An .html page with each class and the worst mistakes.")
@_flags.tap
@_flags.as_json
def compare(models: Sequence[str], data: str, out: str | None, as_json: bool, **flags: Any) -> None:
    """Score several models on the same labels, beside their size and speed.

    Each MODEL is as for evaluate. Without a test split, the labelled images are cross-validated.
    """
    with _console.engine() as (runs, show):
        found = runs.compare(models, data, out, progress=show, **flags)
    _display.show(found, _display.print_comparison, as_json)
    if out is not None:
        _console.tell(f"The page is in {out}.")


@click.command()
@_flags.model_and_data
@click.option("--out", metavar="DIR", required=True, help="A folder for the model and its report.")
@_flags.of_task
@_flags.of_labelled_data
@click.option("--tap", help="The layer to read.  [default: the best one]")
@click.option(
    "--without-concept", "without_concepts", type=int, metavar="N", multiple=True, help=_WITHOUT
)
@_flags.overwrite
@_flags.as_json
def fit(model: str, data: str | None, out: str, as_json: bool, **flags: Any) -> None:
    """Fit a classifier, or another task, on a model's frozen features, and score it.

    MODEL and DATA are as for evaluate. The folder stands alone, and predict, evaluate, compare and
    export take it.
    """
    with _console.engine() as (runs, show):
        task = _flags.task(flags)
        found = runs.fit(model, data, out, task=task, progress=show, **flags)
    _display.show(found, _display.print_fitted, as_json)
    _console.tell(f"The model is in {out}. Open {Path(out, run_folder.REPORT)} for more.")


@click.command()
@_flags.model_and_data
@_flags.of_labelled_data
@_flags.of_classes
@click.option("--out", metavar="FILE", help="A .keras file for the classifier.")
@_flags.tap
@click.option("--epochs", type=int, help="Passes over the labelled images.  [default: 10]")
@click.option("--batch-size", type=int, help="Images a step.  [default: 64]")
@click.option("--learning-rate", type=float, help="Adam's.  [default: 3e-4; MobileNet, ViT 3e-5]")
@click.option("--seed", type=int, help="Fixes order and augmentation.  [default: 0]")
@_flags.overwrite
@_flags.as_json
def finetune(model: str, data: str | None, out: str | None, as_json: bool, **flags: Any) -> None:
    """Fine-tune a model on labels, score it, and save the classifier.

    MODEL and DATA are as for evaluate.
    """
    with _console.engine() as (runs, show):
        task, given = _flags.task(flags), _flags.settings(flags)
        results = runs.fine_tune(model, data, out, task=task, progress=show, **given)
    _display.show(results, _display.print_results, as_json)
    if out is not None:
        names = Path(out).with_suffix(".classes.json")
        _console.tell(f"The classifier is in {out}, and the names of its outputs in {names}.")


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@click.option("--out", metavar="FILE", default="report.html", show_default=True, help="The page.")
@click.option("--csv", metavar="FILE", help="Also write the table of results to this file.")
@click.option("--latex", metavar="FILE", help="Also write a short table to this .tex file.")
def report(runs: Sequence[str], out: str, csv: str | None, latex: str | None) -> None:
    """Write one offline page about a run, or compare several.

    Each RUN is a run folder, or a folder of them.
    """
    with _console.engine("report") as (module, _):
        module.write(runs, out, csv=csv, latex=latex)
    _display.print_answer(runs)
    _console.tell(f"The report is in {out}.")


@click.command()
@click.argument("model")
@click.argument("data")
@click.argument("queries", metavar="QUERY...", nargs=-1, required=True)
@click.option("--top", type=int, default=10, show_default=True, help="Results for each query.")
@_flags.of_labelled_data
@_flags.tap
@_flags.as_json
def search(model: str, data: str, queries: Sequence[str], as_json: bool, **flags: Any) -> None:
    """Find the images that are most like a query.

    MODEL is as for evaluate, and DATA as for train. Each QUERY is an image, or a folder of them.
    The features of DATA are kept, so only the first search is slow.
    """
    with _console.engine() as (runs, show):
        results = runs.search(model, data, queries, progress=show, **flags)
    _display.show(results, _display.print_matches, as_json)


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("--out", metavar="DIR", required=True, help="A folder for the page and its tables.")
@_flags.of_labelled_data
@click.option("--to-label", type=int, help="Images to list in to_label.csv.  [default: 50]")
@click.option("--threshold", type=float, help="0 to 1. Higher finds more copies.  [default: 0.8]")
@_flags.tap
@_flags.overwrite
def explore(model: str, data: str, out: str, **flags: Any) -> None:
    """Make a page to label images in, and find copies, outliers and doubtful labels.

    MODEL is as for evaluate, and DATA as for train. No file of yours is changed.
    """
    with _console.engine() as (runs, show):
        given = {key: value for key, value in flags.items() if value is not None}
        found = runs.explore(model, data, out, progress=show, **given)
    for name, count in found.items():
        click.echo(f"{_COUNTS[name]}: {count:,}")
    _console.tell(f"Open {Path(out, 'index.html')} to look and to label. The tables are beside it.")


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("--out", metavar="DIR", required=True, help="A folder for the model and its page.")
@_flags.of_labelled_data
@click.option("--units", type=int, metavar="N", help="Concepts to learn.  [default: 64]")
@click.option("--seed", type=int, default=0, show_default=True, help="Fixes the learning.")
@_flags.overwrite
def concepts(model: str, data: str, out: str, **flags: Any) -> None:
    """Find what the images are made of, and which of those things decide the classes.

    MODEL is as for evaluate, and DATA as for train. The folder is a model: fit a classifier on it
    to explain that, or to leave a shortcut out.
    """
    with _console.engine() as (runs, show):
        rows = runs.concepts(model, data, out, progress=show, **flags)
    _display.print_concepts(rows[:_FIRST_CONCEPTS])
    _console.tell(f"Open {Path(out, 'index.html')} to see all {len(rows)} concepts.")


@click.command()
@click.argument("model", metavar="DIR")
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True)
@click.option("--out", metavar="FILE", help="An .html page that shows where each concept is.")
@_flags.as_json
def explain(model: str, images: Sequence[str], out: str | None, as_json: bool) -> None:
    """Tell which concepts pushed an image's label up or down.

    DIR is a classifier that fit has put on a folder from concepts. Each IMAGE is a file, or a
    folder of them.
    """
    with _console.engine() as (runs, show):
        rows = runs.explain(model, images, out, progress=show)
    _display.show(rows, _display.print_explanations, as_json)
    if out is not None:
        _console.tell(f"The page is in {out}.")


COMMANDS = (evaluate, compare, fit, finetune, report, search, explore, concepts, explain)
