"""Fills the template."""

import base64
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from keras_ssl._base import locks, recipe_keys, run_record, writing
from keras_ssl._base.settings import PathLike
from keras_ssl._migrations import runs as older
from keras_ssl.data.internal import OUTPUTS
from keras_ssl.report import _answer, _charts, _comparison, _tables, _templates

_NAMING_KEYS = {"model", "ahead", "behind", "best"}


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
        _check_file(latex, ".tex", _tables.MARK.encode())
    found = _read(folders := [runs] if isinstance(runs, str | os.PathLike) else runs)
    try:
        groups = _comparison.groups(found)
        table = _tables.as_csv(groups)
        page = _render(found, groups, table, _answer_of(found, groups, folders))
    except (KeyError, TypeError, AttributeError, jinja2.UndefinedError) as error:
        raise ValueError(f"A run's files lack something that a report needs: {error!r}") from error
    writing.write_text(Path(out).expanduser(), page)
    if csv is not None:
        writing.write_text(Path(csv).expanduser(), table)
    if latex is not None:
        writing.write_text(Path(latex).expanduser(), _tables.as_latex(groups))


def _read(folders: Sequence[PathLike]) -> list[run_record.Run]:
    """With no path of this machine in their recipes."""
    runs = list(map(older.record, run_record.read_all(folders)))
    places = [place for run in runs for place in _texts_in(run.recipe)]
    names = _templates.distinct_names([table[key] for table, key in places])
    for table, key in places:
        table[key] = names[table[key]]
    return runs


def _texts_in(table: Any) -> Iterator[tuple[Any, Any]]:
    for key, value in table.items() if isinstance(table, dict) else enumerate(table):
        if isinstance(value, dict | list):
            yield from _texts_in(value)
        elif isinstance(value, str):
            yield table, key


def answer_about(folders: Sequence[PathLike]) -> _answer.Answer:
    """The words at the top of these runs' report."""
    runs = _read(folders)
    return _answer_of(runs, _comparison.groups(runs), folders)


def _answer_of(
    runs: list[run_record.Run], groups: list[_comparison.Group], folders: Sequence[PathLike]
) -> _answer.Answer:
    missing = run_record.without_results(folders)
    if len(runs) > 1:
        return _comparison.answer(groups, missing)
    answer = _answer.of(runs[0])
    answer.details += _comparison.about_missing(missing)
    return answer


def write_models(found: Mapping[str, Any], out: Path) -> None:
    """The page of `runs.compare`."""
    names = _templates.distinct_names([row["model"] for row in found["models"]])

    def renamed(row: Mapping[str, Any]) -> dict[str, Any]:
        return {**row, **{k: names.get(row[k]) for k in row.keys() & _NAMING_KEYS}}

    found = renamed(found) | {key: list(map(renamed, found[key])) for key in ("models", "gaps")}
    details = {row["model"]: row for row in found["models"]}
    probed = {name: row for name, row in details.items() if "curve" in row}
    own = {"found": found, "details": details, "curve": _charts.by_labels(probed)}
    writing.write_text(out, _filled("models.html", _answer.verdict(found), {}, **own))


def write_fitted(found: Mapping[str, Any], details: Any, model: str, out: Path) -> None:
    """The page of `runs.fit`, from its `evaluation.json`."""
    own = {"found": found, "details": details, "name": _templates.shareable(model)}
    writing.write_text(out, _filled("fitted.html", _answer.of_fitted(found), {}, **own))


def check_page(out: PathLike, own: Sequence[str] = ()) -> None:
    """`own` names the files that are written with it."""
    page = Path(out).expanduser()
    for names in (x for x in OUTPUTS if x != own and page.name in x):
        if any(page.with_name(x).exists() for x in names if x.endswith(".csv")):
            raise FileExistsError(
                f"{page} is among another command's results. Choose another --out."
            )
    _check_file(out, ".html", b'content="keras-ssl')


def _check_file(path: PathLike, ending: str, mark: bytes) -> None:
    if Path(path).suffix.lower() != ending or Path(path).expanduser().is_dir():
        raise ValueError(f"Expected a file that ends in {ending}. Received {path}.")
    writing.check_ours(Path(path).expanduser(), mark)


def _render(
    runs: list[run_record.Run], groups: list[_comparison.Group], table: str, answer: _answer.Answer
) -> str:
    csv = base64.b64encode(table.encode(writing.FOR_SPREADSHEETS, "replace")).decode()
    if len(runs) > 1:
        charts = _charts.of_several(groups)
        return _filled("several.html", answer, charts, csv=csv, groups=groups, count=len(runs))
    (run,) = runs
    stored = run.diagnostics.get("by_class", {})
    details = {title: stored[model] for model, title in run.models.items() if model in stored}
    own = {"run": run, "details": details, "settings": recipe_keys.flatten(run.recipe)}
    curve = _charts.by_labels(details, run.models["initial"])
    return _filled("one.html", answer, _charts.of_one(run), csv=csv, curve=curve, **own)


def _filled(template: str, answer: _answer.Answer, charts: _charts.Sections, **own: Any) -> str:
    page = _templates.environment().get_template(template)
    return page.render(**own, answer=answer, charts=charts)
