"""The templates of all pages, with their filters."""

import collections
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath, PureWindowsPath
from typing import Any

import jinja2
from markupsafe import Markup, escape

from keras_ssl._base import run_record
from keras_ssl._base.fetching import is_remote, without_secrets
from keras_ssl._version import __version__
from keras_ssl.report import _comparison

_MOST_CLASSES = 20
_SHARES = (*run_record.ALL_METRICS, "sparsity", "class_consistency")


def environment() -> jinja2.Environment:
    made = jinja2.Environment(
        loader=jinja2.PackageLoader("keras_ssl.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters.update(prose=_prose, figure=_figure, spread=_spread)
    made.globals.update(
        version=__version__,
        metrics=run_record.METRICS,
        all_metrics=run_record.ALL_METRICS,
        measures=_comparison.MEASURES,
        matrix=_matrix,
        score_text=run_record.score_text,
        score_title=run_record.score_title,
        shown_classes=_shown_classes,
    )
    return made


def _prose(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _figure(value: float | None, metric: str) -> str:
    if value is None:
        return "–"
    return f"{value:.1%}" if metric in _SHARES else f"{value:.1f}"


def _spread(values: Sequence[float], metric: str) -> Markup:
    if not values:
        return Markup("–")
    mean, deviation = _comparison.spread(values)
    text = escape(_figure(mean, metric))
    if deviation is not None:
        text += Markup(" <small>± {}</small>").format(_figure(deviation, metric).rstrip("%"))
    return text


def _shown_classes(details: Mapping[str, Any]) -> list[str]:
    """In their own order. Of many, those with the lowest recall."""
    worst = sorted(details["classes"], key=lambda each: each["recall"])[:_MOST_CLASSES]
    return [each["label"] for each in details["classes"] if each in worst]


def _matrix(details: Mapping[str, Any]) -> tuple[list[str], dict[str, list[float]]]:
    """The columns, and for each class the share of its images that were named as each."""
    labels = _shown_classes(details)
    counts = {label: [0.0] * (len(labels) + 1) for label in labels}
    for cell in details["confusion"]:
        if cell["label"] in counts:
            column = labels.index(cell["guess"]) if cell["guess"] in counts else -1
            counts[cell["label"]][column] += cell["images"]
    columns = labels + ["any other"] * any(row[-1] for row in counts.values())
    return columns, {x: [n / sum(row) for n in row[: len(columns)]] for x, row in counts.items()}


def shareable(value: Any) -> Any:
    """A page is for others too, so it names a file without the way to it, or any password."""
    if not isinstance(value, str | PurePath):
        return value
    prefix, path = re.findall(r"(?s)^(hub:|cv:|)(.*)", str(value))[0]
    if path.startswith(("/", "~")) or PureWindowsPath(path).is_absolute():
        return prefix + PureWindowsPath(path).name
    return without_secrets(str(value)) if is_remote(value) else value


def distinct_names(names: Sequence[Any]) -> dict[Any, Any]:
    """`shareable` ones, with a number where two would be the same."""
    found, seen = {}, collections.Counter[Any]()
    for name in dict.fromkeys(names):
        seen[short := shareable(name)] += 1
        found[name] = f"{short} ({seen[short]})" if seen[short] > 1 else short
    return found
