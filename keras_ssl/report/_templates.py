"""The templates of all pages, with their filters."""

import re
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import Any

import jinja2
from markupsafe import Markup, escape

from keras_ssl._base import run_record
from keras_ssl._version import __version__
from keras_ssl.report import _class_tables, _comparison
from keras_ssl.zoo.internal import is_remote, without_secrets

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
        all_metrics=run_record.ALL_METRICS,
        matrix=_class_tables.matrix,
        shown_classes=_class_tables.shown_classes,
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
    if deviation is None:
        return escape(_figure(mean, metric))
    return Markup("{} <small>± {}</small>").format(
        _figure(mean, metric), _figure(deviation, metric).rstrip("%")
    )


def shareable(value: Any) -> Any:
    """A page is for others too, so it names a file without the way to it, or any password."""
    if not isinstance(value, str):
        return value
    prefix, path = re.findall(r"(?s)^(hub:|cv:|)(.*)", value)[0]
    if path.startswith(("/", "~")) or PureWindowsPath(path).is_absolute():
        return prefix + PureWindowsPath(path).name
    return without_secrets(value) if is_remote(value) else value


def distinct_names(names: Sequence[Any]) -> dict[Any, Any]:
    """`shareable` ones, with a number where two would be the same."""
    found: dict[Any, Any] = {}
    for name in dict.fromkeys(names):
        same = sum(shareable(other) == shareable(name) for other in found)
        found[name] = f"{shareable(name)} ({same + 1})" if same else shareable(name)
    return found
