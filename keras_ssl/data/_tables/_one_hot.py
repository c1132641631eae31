"""Labels that are written as a column for each class, with a 1 under the right one."""

import collections
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from keras_ssl.data._tables import _headings
from keras_ssl.data._tables._notes import Notes, rows

_YES = re.compile(r"1([.,]0+)?|true", re.IGNORECASE)
_NO = re.compile(r"0([.,]0+)?|false|na|nan", re.IGNORECASE)
# Roboflow adds such a column.
_NO_CLASS = ("unlabeled", "unlabelled")


def are_flags(values: Iterable[str]) -> bool:
    return all(_YES.fullmatch(value) or _NO.fullmatch(value) for value in values)


def marked(cells: Sequence[str], places: Sequence[int]) -> tuple[int, ...]:
    return tuple(i for i in places if i < len(cells) and cells[i][:1] in ("1", "t", "T"))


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
