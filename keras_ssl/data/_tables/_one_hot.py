"""Labels that are written as a column for each class, with a 1 under the right one."""

import collections
import functools
import itertools
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

from keras_ssl.data._tables import _classes, _headings
from keras_ssl.data._tables._header import cell_of
from keras_ssl.data._tables._notes import Notes, rows

# Roboflow adds such a column.
_NO_CLASS = ("unlabeled", "unlabelled")


def are_flags(counts: Mapping[str, int]) -> bool:
    """A few other cells may be slips, or lie in a row of totals."""
    return 10 * sum(n for cell, n in counts.items() if flag(cell) is None) <= sum(counts.values())


def add_up(columns: Sequence[Mapping[str, int]]) -> bool:
    """Whether these counts of cells come to one mark a row."""
    marks = sum(n for counts in columns for cell, n in counts.items() if flag(cell))
    return marks == max(sum(counts.values()) for counts in columns)


@functools.lru_cache(256)
def flag(cell: str) -> bool | None:
    """`None` if the cell is neither a yes nor a no."""
    text = (_classes.value_of(cell) or "0").lower().replace(",", ".")
    try:
        return {0.0: False, 1.0: True}.get(float(text))
    except ValueError:
        return {"false": False, "true": True}.get(text)


def marked(cells: Sequence[str], places: Sequence[int]) -> tuple[int, ...] | None:
    """The columns that say yes, or `None` if a cell is no flag."""
    flags = [flag(cell_of(cells, place)) for place in places]
    return None if None in flags else tuple(itertools.compress(places, flags))


def refusal(marks: Sequence[tuple[int, ...]], headings: Sequence[str], path: Path) -> str | None:
    """Why these rows cannot be read as one class each."""
    sizes = collections.Counter(min(len(each), 2) for each in marks)
    if sizes[1] > sizes[2] or not sizes[2]:
        return None
    names = [headings[i] for i in sorted({i for each in set(marks) for i in each})]
    return (
        f"{path} marks several classes in {sizes[2]:,} of {rows(len(marks))}, and each image may "
        f"have only one. To score on one column, give --label-column one of "
        f"{_headings.listed(names, 40)}."
    )


def read(
    marks: Sequence[tuple[int, ...]], headings: Sequence[str], path: Path, notes: Notes
) -> list[str | None]:
    """The class of each row."""
    classes: dict[tuple[int, ...], str] = {
        (place,): unicodedata.normalize("NFC", heading)
        for place, heading in enumerate(headings)
        if heading.lower() not in _NO_CLASS
    }
    several = sum(len(each) > 1 for each in marks)
    none = sum(each not in classes for each in marks) - several
    for count, what in ((none, "no class"), (several, "several classes")):
        notes.leave_out(
            count,
            f"with {what} marked",
            f"{path} marks {what} in {rows(count)}, which are left without a label. To score on "
            "one column alone, give --label-column.",
        )
    return [classes.get(each) for each in marks]
