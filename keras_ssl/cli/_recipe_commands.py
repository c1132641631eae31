"""The commands that take a recipe."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from keras_ssl._base import run_folder
from keras_ssl.cli import _console, _display, _flags

_GRID = "The values of a key of the recipe, such as projector=mlp,nonneg. Repeat it for several."


@click.command()
@_flags.of_recipe
@click.option("--out", metavar="FILE", help="The picture.  [default: keras-ssl-views.png]")
@_flags.as_json
def inspect(out: str | None, recipe: str | None, as_json: bool, **flags: Any) -> None:
    """Describe DATA, say what was inferred, list bad files and copies, and draw augmented views.

    DATA and the flags are those of train.
    """
    with _console.engine() as (runs, show):
        from keras_ssl.data.internal import VIEWS_PICTURE

        picture, settings = out or VIEWS_PICTURE, _flags.settings(flags)
        found = runs.inspect(None, picture, recipe=recipe, settings=settings, progress=show)
    _display.show(found, _display.print_inspection, as_json)
    _console.tell(f"Images and their augmented views are drawn in {picture}.")


@click.command()
@click.option("--out", metavar="DIR", help="The run folder.  [default: run]")
@_flags.of_recipe
@_flags.overwrite
@click.option("--resume", metavar="DIR", help="Continue this run from its last checkpoint.")
def train(
    out: str | None, recipe: str | None, overwrite: bool, resume: str | None, **flags: Any
) -> None:
    """Pretrain an encoder, and score each of its taps.

    DATA is a folder of images, zip, tar or parquet files of them, a table of paths, an .npz file or
    tfds:NAME. Left out, it is a bundled sample of Fashion-MNIST.
    """
    if resume is not None and (out not in (None, resume) or recipe or overwrite):
        raise click.UsageError("--resume takes its folder and recipe from the run it continues.")
    settings, folder = _flags.settings(flags), Path(resume or out or "run").expanduser()
    started = time.perf_counter()
    with _console.engine() as (runs, show):
        given = {"settings": settings, "progress": show, "started": started}
        if resume is None:
            results = runs.train(out=folder, recipe=recipe, overwrite=overwrite, **given)
        else:
            results = runs.resume(folder, **given)
    from keras_ssl._backend import cluster

    if cluster.is_chief():
        _display.print_run(results)
        _display.print_answer([folder])
        _console.tell(f"The run is in {folder}. Open {folder / run_folder.REPORT} for more.")


@click.command()
@click.option("--out", metavar="DIR", default="sweep", show_default=True, help="Holds the runs.")
@click.option("--grid", "axes", metavar="KEY=A,B", multiple=True, help=_GRID)
@click.option("--seeds", metavar="A,B", help="The seeds of each cell, such as 0,1,2.")
@_flags.of_recipe
def sweep(
    out: str, axes: Sequence[str], seeds: str | None, recipe: str | None, **flags: Any
) -> None:
    """Train every combination of some settings, and compare them.

    Run it again to go on: finished cells are skipped, and failed ones are tried again.
    """
    grid: dict[str, list[Any]] = {}
    for key, values in map(_flags.parse_axis, [*axes, *([f"seed={seeds}"] if seeds else [])]):
        grid.setdefault(key, []).extend(values)
    settings, folder = _flags.settings(flags), Path(out).expanduser()
    with _console.engine() as (runs, show):
        cells = runs.sweep(out=folder, grid=grid, recipe=recipe, settings=settings, progress=show)
    _display.say(*(f"{cell['status']:9} {cell['name']}" for cell in cells))
    done = [folder / cell["name"] for cell in cells if cell["status"] != "failed"]
    if done:
        _display.print_answer(done)
        _console.tell(f"The comparison is in {folder / run_folder.REPORT}.")
    if len(done) < len(cells):
        failed = f"{len(cells) - len(done)} of {len(cells)} cells failed."
        raise click.ClickException(f"{failed} See {folder / 'sweep.json'}.")


COMMANDS = (inspect, train, sweep)
