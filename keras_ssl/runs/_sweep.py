"""Runs a grid of recipes."""

import dataclasses
import gc
import hashlib
import itertools
import json
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_ssl import report
from keras_ssl._backend import cluster
from keras_ssl._base import locks, notes, run_folder, stages, writing
from keras_ssl._base.settings import PathLike, absolute_source
from keras_ssl._recipes import objects, resolving
from keras_ssl.report.internal import shareable
from keras_ssl.runs._training._train import resume, train

_MOST_CELLS = 10_000


def sweep(
    data: PathLike | None = None,
    out: PathLike = "sweep",
    *,
    grid: Mapping[str, Sequence[Any]],
    recipe: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: stages.Report | None = None,
) -> list[dict[str, Any]]:
    """Trains every combination of some values, each in a run folder of its own, and compares them.

    Called again, it skips finished cells and resumes interrupted ones. A cell that fails is
    recorded, and the others go on. It writes `sweep.json`, `report.html`, `report.csv` and
    `report.tex`.

    Args:
        data: As for `train`, like `recipe`, `settings` and `progress`.
        out: The folder of the run folders.
        grid: The values of each key, such as `{"projector": ["mlp", "nonneg"], "seed": [0, 1]}`.
            The first key changes fastest.

    Returns:
        For each cell its `name`, its `values`, and a `status` of `"finished"`, `"skipped"` or
        `"failed"`, the last with an `error`.

    Example:

    >>> tiny = {"steps": 1, "batch_size": 8, "evaluate": False}
    >>> cells = kssl.runs.sweep(out=folder, grid={"seed": [0]}, settings=tiny)
    >>> cells[0]["status"]
    'finished'
    """
    folder, base = Path(out).expanduser(), dict(settings or {})
    if cluster.has_peers():
        raise ValueError(
            "A sweep runs on one machine. Unset TF_CONFIG, or start each run by itself."
        )
    if (folder / run_folder.CONFIG).exists():
        raise FileExistsError(f"{folder} holds a run. Choose another folder for the sweep.")
    if data is not None:
        base["data"] = os.fspath(data)
    base |= {key: absolute_source(base[key]) for key in ("data", "labels") if key in base}
    content, combinations = resolving.read(recipe), _combinations(grid)
    resolving.check_keys(content, {**base, **grid})
    cells: list[dict[str, Any]] = []
    with locks.exclusive_folder(folder):
        for chosen in combinations:
            changes, values = objects.as_tables(base | chosen, folder), objects.label(chosen)
            run = _cell(folder, values, content, changes)
            outcome = _attempt(run, recipe, changes, progress)
            cells.append({"name": run.name, "values": values, **outcome})
            writing.write_json(folder / run_folder.SWEEP, {"cells": cells})
            gc.collect()
        if done := [folder / cell["name"] for cell in cells if cell["status"] != "failed"]:
            page = folder / run_folder.REPORT
            report.write(done, page, csv=page.with_suffix(".csv"), latex=page.with_suffix(".tex"))
    return cells


def _combinations(grid: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    for key, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise ValueError(f"`grid` needs a list of values for {key!r}. Received: {values!r}")
    count = math.prod(map(len, grid.values()))
    if not grid or count > _MOST_CELLS:
        raise ValueError(
            f"A sweep needs a grid of 1 to {_MOST_CELLS:,} cells, such as --grid "
            f"projector=mlp,nonneg --seeds 0,1. Received {count * bool(grid):,}."
        )
    chosen = itertools.product(*reversed(list(grid.values())))
    return [dict(zip(grid, reversed(each), strict=True)) for each in chosen]


def _cell(folder: Path, values: Mapping[str, Any], *everything: Any) -> Path:
    """Readable, and different whenever any setting is, so that no stale cell counts as done."""
    mark = hashlib.sha256(json.dumps(everything, sort_keys=True, default=str).encode()).hexdigest()

    def named(form: Callable[[Any], Any]) -> Path:
        words = "_".join(f"{key.split('.')[-1]}-{form(value)}" for key, value in values.items())
        return folder / f"{re.sub(r'[^A-Za-z0-9._]+', '-', words)[:80].strip('-.')}_{mark[:6]}"

    # Reports show the name, so a new one spells out no path.
    return whole if (whole := named(str)).exists() else named(shareable)


def _attempt(
    run: Path, recipe: PathLike | None, settings: Mapping[str, Any], progress: stages.Report | None
) -> dict[str, str]:
    def titled(state: stages.Progress) -> None:
        (progress or stages.silent)(dataclasses.replace(state, title=run.name))

    if (run / run_folder.REPORT).exists():
        return {"status": "skipped"}
    try:
        if (run / run_folder.CONFIG).exists():
            resume(run, progress=titled)
        else:
            train(out=run, recipe=recipe, settings=settings, overwrite=True, progress=titled)
    except KeyboardInterrupt as stop:
        stop.args = ("Stopped. Run the same sweep again to continue it.",)
        raise
    except Exception as error:  # Whatever went wrong, the other cells may be fine.
        notes.warn(f"The cell {run.name} failed: {error}")
        return {"status": "failed", "error": str(error)}
    return {"status": "finished"}
