"""Reads a column of labels."""

import collections
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from keras_ssl._base import writing
from keras_ssl.data._tables import _headings
from keras_ssl.data._tables._notes import Notes, rows

_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null")
# No program writes a missing value so, and `Na` is sodium.
_WORDS = ("Na", "Nan", "Null")
_EXCEL_ERROR = re.compile(r"#(REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)")
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\0\x1a\xad\u200b\u200e\u200f\u2060\ufeff]")


def value_of(cell: str) -> str | None:
    # A numeric column with gaps is written as floats.
    cell = re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFC", cell))
    is_missing = cell.lower() in _MISSING and cell not in _WORDS
    return None if is_missing or _EXCEL_ERROR.fullmatch(cell) else cell


def read(cells: Sequence[str], rules: int, path: Path, notes: Notes) -> list[str | None]:
    """The class of each row."""
    counts = collections.Counter(cells)
    # Runs of the first release keep their classes.
    values = {x: None if rules == 1 and x in _WORDS else value_of(x) for x in counts}
    totals: collections.Counter[str] = collections.Counter()
    for cell, value in values.items():
        totals.update({value: counts[cell]} if value else {})
    spelling = _spellings(totals, path, notes)
    # Two classes are often written -1 and 1. Otherwise -1 means no label.
    if spelling.keys() != {"-1", "1"}:
        spelling = {label: usual for label, usual in spelling.items() if usual != "-1"}
    classes = {cell: _unescaped(spelling.get(value or "")) for cell, value in values.items()}
    notes.leave_out(counts[""], "with an empty label")
    marks = sorted(cell for cell in counts if cell and classes[cell] is None)
    count = sum(counts[cell] for cell in marks)
    each = ", ".join(f"{cell!r} ({counts[cell]:,})" for cell in marks[:10])
    notes.leave_out(
        count,
        f"labelled {_headings.listed(marks)}",
        f"Left {rows(count)} of {path} without a label, since these mean that there is none: "
        f"{each}. To keep one as a class, give it a name in the table, such as 'class {marks[0]}'."
        if marks
        else None,
    )
    _warn_of_several(set(filter(None, classes.values())), path, notes)
    return [classes[cell] for cell in cells]


def _spellings(counts: collections.Counter[str], path: Path, notes: Notes) -> dict[str, str]:
    """From each label to its commonest spelling. Single letters keep their case."""
    usual: dict[str, str] = {}
    spelling: dict[str, str] = {}
    for label, _ in counts.most_common():
        plain = _INVISIBLE.sub("", unicodedata.normalize("NFKC", label))
        plain = " ".join(plain.split()).rstrip(".")
        spelling[label] = usual.setdefault(plain.casefold() if len(plain) > 1 else label, label)
    if merged := [f"{a!r} as {b!r}" for a, b in spelling.items() if a != b]:
        notes.warn(f"In {path}, read the label {', '.join(merged[:10])}.")
    return spelling


def _unescaped(label: str | None) -> str | None:
    """Undoes `writing.text_cell`."""
    return label[1:] if label and label[0] == "'" and writing.is_formula(label[1:]) else label


def _warn_of_several(classes: Collection[str], path: Path, notes: Notes) -> None:
    if found := sorted(_combined(classes)):
        notes.warn(
            f"Some cells of {path} seem to hold several labels: {_headings.listed(found, 5)}. Each "
            "image has one class, so each different cell is a class of its own. To score on "
            "another column, give --label-column."
        )


def _combined(classes: Collection[str]) -> Iterable[str]:
    """`red oak` is one label, unless its words also come alone or in other combinations."""
    parts = {name: frozenset(re.findall(r"[^\s,;|+/&]+", name)) for name in classes}
    twins = collections.Counter(parts.values())
    is_mixture = len(classes) > len(frozenset().union(*twins))
    for name, words in parts.items():
        is_listed = re.search(r"[^;|][;|]+[^;|]|^\[.+,.+\]$", name)
        is_made_up = is_mixture or twins[words] > 1 or all(word in classes for word in words)
        if is_listed or (len(words) > 1 and is_made_up):
            yield name
