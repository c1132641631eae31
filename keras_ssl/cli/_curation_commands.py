"""The commands that look through a set of images."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from keras_ssl.cli import _console, _flags


@click.command()
@click.argument("model")
@click.argument("data")
@click.argument("queries", metavar="QUERY...", nargs=-1, required=True)
@click.option("--top", type=int, default=10, show_default=True, help="Results for each query.")
@_flags.labels
@_flags.of_reading
@_flags.tap
@_flags.as_json
def search(model: str, data: str, queries: Sequence[str], as_json: bool, **flags: Any) -> None:
    """Find the images that are most like a query.

    MODEL is as for evaluate, and DATA as for train. Each QUERY is an image, or a folder of them.
    The features of DATA are kept, so only the first search is slow.
    """
    from keras_ssl.cli import _display

    with _console.engine() as (runs, show):
        results = runs.search(model, data, queries, progress=show, **flags)
    if as_json:
        click.echo(json.dumps({"format": 1, "results": results}, indent=2))
    else:
        _display.print_matches(results)


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("--out", metavar="DIR", required=True, help="A folder for the page and its tables.")
@_flags.labels
@click.option("--to-label", type=int, help="Images to choose for labelling.  [default: 50]")
@click.option(
    "--threshold", type=float, help="From 0 to 1. A higher one finds more copies.  [default: 0.8]"
)
@_flags.of_reading
@_flags.tap
@_flags.overwrite
def explore(model: str, data: str, out: str, **flags: Any) -> None:
    """Map a set of images, and find copies, outliers and what to label.

    MODEL is as for evaluate, and DATA as for train. No file of yours is changed.
    """
    with _console.engine() as (runs, show):
        given = {key: value for key, value in flags.items() if value is not None}
        found = runs.explore(model, data, out, progress=show, **given)
    for name, count in found.items():
        click.echo(f"{_COUNTS[name]}: {count:,}")
    _console.tell(f"Open {Path(out, 'index.html')}. The tables are beside it.")


_COUNTS = {
    "images": "Images",
    "shown": "Images on the page",
    "duplicate_groups": "Groups of near-copies",
    "across_splits": "Groups in both the training and the test split",
    "labelled": "Images with a label",
    "doubtful_labels": "Labels in doubt",
    "to_label": "Images chosen for labelling",
}
COMMANDS = (search, explore)
