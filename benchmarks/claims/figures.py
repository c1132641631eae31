"""Reads the claims' figures from the result file."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.claims.cells import CELLS, SEEDS
from benchmarks.shared import record


class Column(NamedTuple):
    heading: str
    key: str | Callable[[dict], float]
    scale: float = 100
    digits: int = 1


def values(cell: str, key: str | Callable[[dict], float]) -> list[float]:
    """One for each seed."""
    runs = [row["figures"] for row in record.runs_so_far(CELLS[cell].file) if row["cell"] == cell]
    if len(runs) != len(SEEDS):
        raise SystemExit(
            f"{cell!r} has {len(runs)} of {len(SEEDS)} runs. "
            "Make the rest with `python -m benchmarks.claims cifar10.npz`."
        )
    return [key(figures) if callable(key) else figures[key] for figures in runs]


def gap(first: str, second: str) -> Callable[[dict], float]:
    return lambda found: found[first] - found[second]
