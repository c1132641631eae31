"""Reads a column of labels, or one-hot columns with a 1 under the right class."""

import functools
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from keras_ssl._base import writing
from keras_ssl._base.rules import Rule
from keras_ssl._base.settings import DataConfig
from keras_ssl.data._layout._names import UNLABELLED
from keras_ssl.data._tables._formats._grid import cell_of
from keras_ssl.data._tables._headings import listed
from keras_ssl.data._tables._notes import Notes, rows

NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?|nan|inf", re.IGNORECASE)
_REAL = re.compile(r"[-+−]?(\d[\d.,]*)?[.,]\d+(e[-+]?\d+)?%?", re.IGNORECASE)
_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null")
# No program writes a missing value so, and `Na` is sodium.
_WORDS = ("Na", "Nan", "Null")
_EXCEL_ERROR = re.compile(r"#(REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)")
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\0\x1a\xad\u200b\u200e\u200f\u2060\ufeff]")
# A scale such as 0, 0.5, 1, 2 has no more steps than this, and each comes up several times.
_MOST_GRADES = 10


class NoClasses(ValueError):
    """The columns cannot be read as one class for each row."""


def value_of(cell: str) -> str | None:
    # A numeric column with gaps is written as floats.
    cell = re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFC", cell))
    is_missing = cell.lower() in _MISSING and cell not in _WORDS
    return None if is_missing or _EXCEL_ERROR.fullmatch(cell) else cell


def read(cells: Sequence[str], config: DataConfig, path: Path, notes: Notes) -> list[str | None]:
    """The class of each row."""
    counts = Counter(cells)
    lost = () if config.follows(Rule.NAMES) else _WORDS
    values = {x: None if x in lost else value_of(x) for x in counts}
    if is_strict := config.follows(Rule.SIDE_FILES):
        # `numpy.savetxt` writes the code 12 as 1.2000e+01.
        codes = (x for x in counts if re.fullmatch(r"-?\d\.\d+[eE]\+0\d", x))
        values |= {x: str(int(float(x))) for x in codes if float(x).is_integer()}
    totals = Counter(filter(None, map(values.get, cells)))
    if is_strict:
        _refuse_other_targets(totals, path)
    spelling = _spellings(totals, path, notes)
    # Two classes are often written -1 and 1. Otherwise -1 means no label.
    if spelling.keys() != {"-1", "1"}:
        spelling = {label: usual for label, usual in spelling.items() if usual != "-1"}
    classes = {cell: _unescaped(spelling.get(value or "")) for cell, value in values.items()}
    notes.leave_out(counts[""], "with an empty label")
    if marks := sorted(cell for cell in counts if cell and classes[cell] is None):
        count = sum(counts[cell] for cell in marks)
        each = ", ".join(f"{cell!r} ({counts[cell]:,})" for cell in marks[:10])
        notes.leave_out(
            count,
            f"labelled {listed(marks)}",
            f"Left {rows(count)} of {path} without a label, since these mean that there is none: "
            f"{each}. To keep one as a class, give it a name in the table, such as "
            f"'class {marks[0]}'.",
        )
    if found := sorted(_combined(set(filter(None, classes.values())))):
        notes.warn(
            f"Some cells of {path} seem to hold several labels: {listed(found, 5)}. Each image has "
            "one class, so each different cell is a class of its own. To score on another column, "
            "give --label-column."
        )
    return [classes[cell] for cell in cells]


def _refuse_other_targets(counts: Counter[str], path: Path) -> None:
    reals = [x for x in counts if _REAL.fullmatch(x)]
    numbers = len(reals) + sum(x.lstrip("-").isdigit() for x in counts)
    is_scale = len(counts) <= min(_MOST_GRADES, counts.total() / 2)
    if reals and 2 * numbers > len(counts) and not is_scale:
        raise NoClasses(
            f"The labels of {path} look like measurements, as for regression, and not like classes:"
            f" there are {len(counts):,} different ones, such as {listed(reals, 3)}. Give another "
            "--label-column, or put the values into a few named ranges. If they are the codes of "
            "classes, put a letter before each."
        )
    if any(re.match(r"\[\{['\"]", x) for x in counts):
        raise NoClasses(
            f"The labels of {path} are lists of boxes or regions. Expected one class for each "
            "image. Give another --label-column."
        )


def _spellings(counts: Counter[str], path: Path, notes: Notes) -> dict[str, str]:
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


def _combined(classes: Collection[str]) -> Iterable[str]:
    """`red oak` is one label, unless its words also come alone or in other combinations."""
    parts = {name: frozenset(re.findall(r"[^\s,;|+/&]+", name)) for name in classes}
    twins = Counter(parts.values())
    is_mixture = len(classes) > len(frozenset().union(*twins))
    for name, words in parts.items():
        is_listed = re.search(r"[^;|][;|]+[^;|]|^[\[{].+,.+[\]}]$", name)
        is_made_up = is_mixture or twins[words] > 1 or all(word in classes for word in words)
        if is_listed or (len(words) > 1 and is_made_up):
            yield name


@functools.lru_cache(256)
def flag(cell: str) -> bool | None:
    """`None` if the cell is neither a yes nor a no."""
    text = (value_of(cell) or "0").lower().replace(",", ".")
    try:
        return {0.0: False, 1.0: True}.get(float(text))
    except ValueError:
        return {"false": False, "true": True}.get(text)


def are_flags(counts: Counter[str]) -> bool:
    """A few other cells may be slips, or lie in a row of totals."""
    return 10 * sum(n for cell, n in counts.items() if flag(cell) is None) <= counts.total()


def marked(cells: Sequence[str], places: Sequence[int]) -> tuple[int, ...] | None:
    """The columns that say yes, or `None` if a cell is no flag."""
    flags = [flag(cell_of(cells, place)) for place in places]
    return None if None in flags else tuple(itertools.compress(places, flags))


def read_one_hot(
    marks: Sequence[tuple[int, ...]], headings: Sequence[str], path: Path, notes: Notes
) -> list[str | None]:
    """The class of each row."""
    sizes = Counter(min(len(each), 2) for each in marks)
    if sizes[2] >= max(sizes[1], 1):
        names = [headings[i] for i in sorted({i for each in set(marks) for i in each})]
        raise NoClasses(
            f"{path} marks several classes in {sizes[2]:,} of {rows(len(marks))}, and each image "
            f"may have only one. To score on one column, give --label-column one of "
            f"{listed(names, 40)}."
        )
    # Roboflow adds a column for the rows without a class.
    classes: dict[tuple[int, ...], str] = {
        (place,): unicodedata.normalize("NFC", heading)
        for place, heading in enumerate(headings)
        if heading.lower() not in UNLABELLED
    }
    none = sum(each not in classes for each in marks) - sizes[2]
    for count, what in ((none, "no class"), (sizes[2], "several classes")):
        notes.leave_out(
            count,
            f"with {what} marked",
            f"{path} marks {what} in {rows(count)}, which are left without a label. To score on "
            "one column alone, give --label-column.",
        )
    return [classes.get(each) for each in marks]
