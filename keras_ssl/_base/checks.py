"""Argument checks whose errors say what came and what was expected."""

import difflib
import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any


def choice(what: str, value: Any, options: Iterable[str]) -> str:
    """Returns `value` if it is one of `options`; otherwise suggests the nearest."""
    options = list(options)
    if value in options:
        return str(value)
    hint = suggestion(value, options)
    raise ValueError(f"Unknown {what} {value!r}.{hint} Expected one of: {', '.join(options)}.")


def suggestion(value: Any, options: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(str(value).lower(), list(options), n=1, cutoff=0.5)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def integer(name: str, value: Any, minimum: int = 1, maximum: float = math.inf) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not minimum <= int(value) <= maximum
    ):
        limit = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise ValueError(f"`{name}` must be an integer {limit}. Received: {name}={value!r}")
    return int(value)


def number(name: str, value: Any, minimum: float = 0.0, maximum: float = math.inf) -> float:
    if not _is_finite(value) or not minimum <= value <= maximum:
        limit = f"of at least {minimum:g}"
        if maximum != math.inf:
            limit = f"from {minimum:g} to {maximum:g}"
        raise ValueError(f"`{name}` must be a number {limit}. Received: {name}={value!r}")
    return float(value)


def positive(name: str, value: Any) -> float:
    if not _is_finite(value) or value <= 0:
        raise ValueError(f"`{name}` must be a number above 0. Received: {name}={value!r}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise ValueError(f"`{name}` must be true or false. Received: {name}={value!r}")
    return bool(value)


def widths(name: str, value: Any) -> tuple[int, ...]:
    """Positive integers; a single one stands for a list of one."""
    values = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return tuple(integer(name, each) for each in values)


def size(name: str, value: Any) -> tuple[int, int]:
    sides = widths(name, value)
    if len(sides) not in (1, 2):
        raise ValueError(f"`{name}` must be a side or (height, width). Received: {name}={value!r}")
    return sides[0], sides[-1]


def interval(name: str, value: Any, maximum: float = math.inf) -> tuple[float, float]:
    pair = tuple(value) if isinstance(value, Iterable) else ()
    if len(pair) != 2 or not all(map(_is_finite, pair)) or not 0 < pair[0] <= pair[1] <= maximum:
        limit = "" if maximum == math.inf else f" <= {maximum:g}"
        raise ValueError(
            f"`{name}` must be a pair (low, high) with 0 < low <= high{limit}. "
            f"Received: {name}={value!r}"
        )
    return float(pair[0]), float(pair[1])


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
