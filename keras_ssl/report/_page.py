"""Fills the template."""

import base64
import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from keras_ssl._base import locks, recipe_keys, run_record, writing
from keras_ssl._base.settings import PathLike
from keras_ssl._migrations import recipes as older
from keras_ssl.report import (
    _answer,
    _charts,
    _class_tables,
    _comparison,
    _latex,
    _templates,
    _verdict,
)


@locks.holding("out", "csv", "latex")
def write(
    runs: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    csv: PathLike | None = None,
    latex: PathLike | None = None,
) -> None:
    """Writes one self-contained HTML page, from the files in the run folders alone.

    For one run it tells whether training helped, which tap to use, and what the features are like;
    it then holds thumbnails of some of the images. For several, it compares them over their seeds.

    Args:
        runs: Finished run folders, or folders of them, such as a sweep's.
        out: The `.html` file.
        csv: A file for the table of results too.
        latex: A `.tex` file for a short table of the main results.

    Example:

    >>> _ = kssl.runs.train(out=folder, settings={"steps": 1, "batch_size": 8, "evaluate": False})
    >>> kssl.report.write(folder, folder / "again.html")
    >>> "not scored" in (folder / "again.html").read_text()
    True
    """
    check_page(out)
    if csv is not None:
        _check_file(csv, ".csv", b'"group",')
    if latex is not None:
        _check_file(latex, ".tex", _latex.MARK.encode())
    found = _read([runs] if isinstance(runs, str | os.PathLike) else runs)
    try:
        groups = _comparison.groups(found)
        table = _comparison.as_csv(groups)
        page = _render(found, groups, table)
    except (KeyError, TypeError, AttributeError, jinja2.UndefinedError) as error:
        raise ValueError(f"A run's files lack something that a report needs: {error!r}") from error
    writing.write_text(Path(out).expanduser(), page)
    if csv is not None:
        writing.write_text(Path(csv).expanduser(), table)
    if latex is not None:
        writing.write_text(Path(latex).expanduser(), _latex.table(groups))


def _read(folders: Sequence[PathLike]) -> list[run_record.Run]:
    """With no path of this machine in their recipes."""
    runs = run_record.read_all(folders)
    places = [
        (table, key)
        for run in runs
        for table in (run.recipe, run.recipe.get("backbone", {}))
        for key in table
        if isinstance(table[key], str)
    ]
    names = _templates.distinct_names([table[key] for table, key in places])
    for table, key in places:
        table[key] = names[table[key]]
    return [dataclasses.replace(run, recipe=older.for_its_run(run.recipe)) for run in runs]


def answer_about(folders: Sequence[PathLike]) -> _answer.Answer:
    """The words at the top of these runs' report."""
    runs = _read(folders)
    return _answer.of(runs[0]) if len(runs) == 1 else _comparison.answer(_comparison.groups(runs))


def write_models(found: Mapping[str, Any], out: Path) -> None:
    """The page of `runs.compare`."""
    names = _templates.distinct_names([row["model"] for row in found["models"]])

    def renamed(row: Mapping[str, Any]) -> dict[str, Any]:
        return {
            k: names.get(x) if k in ("model", "ahead", "behind", "best") else x
            for k, x in row.items()
        }

    found = renamed(found) | {key: list(map(renamed, found[key])) for key in ("models", "gaps")}
    details = {row["model"]: row for row in found["models"]}
    own = {"found": found, "details": details, "curve": _class_tables.curve(details)}
    page = _templates.environment().get_template("models.html")
    writing.write_text(out, page.render(**own, answer=_verdict.verdict(found), charts={}))


def write_fitted(found: Mapping[str, Any], details: Any, model: str, out: Path) -> None:
    """The page of `runs.fit`, from its `evaluation.json`."""
    own = {"found": found, "details": details, "name": _templates.shareable(model)}
    page = _templates.environment().get_template("fitted.html")
    writing.write_text(out, page.render(**own, answer=_answer.of_fitted(found), charts={}))


def check_page(out: PathLike) -> None:
    _check_file(out, ".html", b'content="keras-ssl')


def _check_file(path: PathLike, ending: str, mark: bytes) -> None:
    if Path(path).suffix.lower() != ending or Path(path).expanduser().is_dir():
        raise ValueError(f"Expected a file that ends in {ending}. Received {path}.")
    writing.check_ours(Path(path).expanduser(), mark)


def _render(runs: list[run_record.Run], groups: list[_comparison.Group], table: str) -> str:
    environment = _templates.environment()
    shared: dict[str, Any] = {
        "csv": base64.b64encode(table.encode(writing.FOR_SPREADSHEETS, "replace")).decode(),
        "metrics": run_record.METRICS,
        "measures": _comparison.MEASURES,
    }
    if len(runs) == 1:
        (run,) = runs
        stored = run.diagnostics.get("by_class", {})
        details = {title: stored[model] for model, title in run.models.items() if model in stored}
        own = {"answer": _answer.of(run), "charts": _charts.of_one(run), "details": details}
        own["curve"] = details and _class_tables.curve(details, [run.models["initial"]])
        return environment.get_template("one.html").render(
            **shared, **own, run=run, settings=recipe_keys.flatten(run.recipe)
        )
    order = _comparison.ranked(groups)
    return environment.get_template("several.html").render(
        **shared,
        answer=_comparison.answer(groups),
        charts=_charts.of_several(order),
        groups=order,
        gaps=_comparison.gaps(order),
        count=len(runs),
    )
