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
    """One for each seed, or none unless all seeds have run."""
    runs = [row["figures"] for row in record.runs_so_far(CELLS[cell].file) if row["cell"] == cell]
    found = [key(figures) if callable(key) else figures[key] for figures in runs]
    return found if len(found) == len(SEEDS) else []


def gap(first: str, second: str) -> Callable[[dict], float]:
    return lambda found: found[first] - found[second]
