"""Reads the cells of a column of labels, of one-hot columns, and of a column of splits."""

import functools
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from keras_ssl._base import writing
from keras_ssl._base.rules import Rule
from keras_ssl._base.settings import DataConfig
from keras_ssl.data._layout import _settings
from keras_ssl.data._layout._names import UNLABELLED
from keras_ssl.data._listing import TEST_NAMES, TRAIN_NAMES, Assumption, Topic, plain_label
from keras_ssl.data._tables._formats._grid import cell_of
from keras_ssl.data._tables._headings import listed, split_of

NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?|nan|inf", re.IGNORECASE)
_REAL = re.compile(r"[-+−]?(\d[\d.,]*)?[.,]\d+(e[-+]?\d+)?%?", re.IGNORECASE)
_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null")
# In lower case, what a table may read as no label.
NO_LABELS = (*_MISSING, *UNLABELLED, "-1")
# No program writes a missing value so, and `Na` is sodium.
_WORDS = ("Na", "Nan", "Null")
_EXCEL_ERROR = re.compile(r"#(REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)")
# A scale such as 0, 0.5, 1, 2 has no more steps than this, and each comes up several times.
_MOST_GRADES = 10


class NoClasses(ValueError):
    """The columns cannot be read as one class for each row."""


class Notes:
    """What the user is told of a table. It is held back, so that an error comes alone."""

    def __init__(self, path: Path) -> None:
        self.path, self.assumptions, self.warnings = path, list[Assumption](), list[str]()

    def leave_out(self, count: int, reason: str, advice: str = "") -> None:
        """The reason follows a number of rows. With advice, there is a warning too."""
        if count:
            finding = f"No label is taken from {rows(count)} of {self.path.name} {reason}."
            self.assumptions.append(Assumption(Topic.LEFT_OUT, finding, "--label-column NAME"))
            self.warnings += [f"{finding} {advice}"] if advice else []


def rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def value_of(cell: str) -> str | None:
    # A numeric column with gaps is written as floats.
    cell = re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFC", cell))
    is_missing = cell.lower() in _MISSING and cell not in _WORDS
    return None if is_missing or _EXCEL_ERROR.fullmatch(cell) else cell


def classes(cells: Sequence[str], config: DataConfig, notes: Notes) -> list[str | None]:
    """The class of each row."""
    counts = Counter(cells)
    values = {cell: value_of(cell) for cell in counts}
    if config.follows(Rule.SIDE_FILES):
        # `numpy.savetxt` writes the code 12 as 1.2000e+01.
        codes = (x for x in counts if re.fullmatch(r"-?\d\.\d+[eE]\+0\d", x))
        values |= {x: str(int(float(x))) for x in codes if float(x).is_integer()}
        _refuse_other_targets(Counter(filter(None, map(values.get, cells))), notes.path)
    spelling = spellings(Counter(filter(None, map(values.get, cells))), notes)
    # Two classes are often written -1 and 1. Otherwise -1 means no label.
    if spelling.keys() != {"-1", "1"}:
        spelling = {label: usual for label, usual in spelling.items() if usual != "-1"}
    found = {cell: unescaped(spelling.get(value or "")) for cell, value in values.items()}
    notes.leave_out(counts[""], "with an empty label")
    if marks := sorted(cell for cell in counts if cell and found[cell] is None):
        advice = f"To keep one as a class, give it a name in the table, such as 'class {marks[0]}'."
        notes.leave_out(sum(counts[x] for x in marks), f"labelled {listed(marks)}", advice)
    if lists := combined(set(filter(None, found.values()))):
        notes.warnings.append(
            f"Some cells of {notes.path} seem to hold several labels: {listed(lists, 5)}. Each "
            "image has one class, so each different cell is a class of its own. To learn each "
            "label, use `fit --task multilabel`. Or give another --label-column."
        )
    return [found[cell] for cell in cells]


def _refuse_other_targets(counts: Counter[str], path: Path) -> None:
    reals = [x for x in counts if _REAL.fullmatch(x)]
    numbers = len(reals) + sum(x.lstrip("-").isdigit() for x in counts)
    is_scale = len(counts) <= min(_MOST_GRADES, counts.total() / 2)
    if reals and 2 * numbers > len(counts) and not is_scale:
        raise NoClasses(
            f"The labels of {path} look like measurements, as for regression, and not like classes:"
            f" there are {len(counts):,} different ones, such as {listed(reals, 3)}. For that, use "
            "`fit --task regress`. Or give another --label-column, or put the values into a "
            "few named ranges. If they are the codes of classes, put a letter before each."
        )
    if any(re.match(r"\[\{['\"]", x) for x in counts):
        raise NoClasses(
            f"The labels of {path} are lists of boxes or regions. Expected one class for each "
            "image. Give another --label-column."
        )


def spellings(counts: Counter[str], notes: Notes) -> dict[str, str]:
    """From each label to its commonest spelling."""
    usual: dict[str, str] = {}
    spelling: dict[str, str] = {}
    for label, _ in counts.most_common():
        spelling[label] = usual.setdefault(plain_label(label), label)
    if merged := [f"{a!r} as {b!r}" for a, b in spelling.items() if a != b]:
        notes.warnings.append(f"In {notes.path}, read the label {', '.join(merged[:10])}.")
    return spelling


def unescaped(label: str | None) -> str | None:
    """Undoes `writing.text_cell`."""
    return label[1:] if label and label[0] == "'" and writing.is_formula(label[1:]) else label


def combined(names: Collection[str]) -> list[str]:
    """`red oak` is one label, unless its words also come alone or in other combinations."""
    parts = {name: frozenset(re.findall(r"[^\s,;|+/&]+", name)) for name in names}
    twins = Counter(parts.values())
    is_mixture = len(names) > len(frozenset().union(*twins))
    return sorted(
        name
        for name, words in parts.items()
        if re.search(r"[^;|][;|]+[^;|]|^[\[{].+,.+[\]}]$", name)
        or (len(words) > 1 and (is_mixture or twins[words] > 1 or all(x in names for x in words)))
    )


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


def one_hot(
    marks: Sequence[tuple[int, ...]], headings: Sequence[str], notes: Notes
) -> list[str | None]:
    """The class of each row."""
    sizes = Counter(min(len(each), 2) for each in marks)
    if sizes[2] >= max(sizes[1], 1):
        names = [headings[i] for i in sorted({i for each in set(marks) for i in each})]
        raise NoClasses(
            f"{notes.path} marks several classes in {sizes[2]:,} of {rows(len(marks))}, and each "
            f"image may have only one. To learn them all, use `fit --task multilabel`. To score on "
            f"one column, give --label-column one of {listed(names, 40)}."
        )
    # Roboflow adds a column for the rows without a class.
    found: dict[tuple[int, ...], str] = {
        (place,): unicodedata.normalize("NFC", heading)
        for place, heading in enumerate(headings)
        if heading.lower() not in UNLABELLED
    }
    advice = "To score on one column alone, give --label-column."
    notes.leave_out(sum(x not in found for x in marks) - sizes[2], "with no class marked", advice)
    notes.leave_out(sizes[2], "with several classes marked", advice)
    return [found.get(each) for each in marks]


def splits(
    cells: Sequence[str], labels: Sequence[str | None], config: DataConfig, notes: Notes
) -> tuple[set[str], set[str]]:
    """The cells of the one split that is scored on, and those of the other test splits."""
    kinds = {cell: split_of(cell) for cell in sorted(set(cells))}
    labelled = Counter(cell for cell, label in zip(cells, labels, strict=True) if label)
    tests = [x for name in TEST_NAMES for x in kinds if kinds[x] == name]
    if _settings.trains_on_all(config):
        scored = tests = []
    elif wanted := (config.test_split or "").strip().casefold():
        if not (scored := [x for x in kinds if wanted in (x.casefold(), x.removesuffix(".0"))]):
            raise _settings.no_such_split(config.test_split or "", list(filter(None, kinds)))
    else:
        first = max(tests, key=lambda x: labelled[x] > 0, default="")
        scored = [x for x in tests if kinds[x] == kinds[first]]
        # Some tables mark only their test rows.
        has_train = not set(TRAIN_NAMES).isdisjoint(kinds.values())
        if unclear := [x for x, kind in kinds.items() if not kind and (x or has_train)]:
            notes.warnings.append(
                f"In {notes.path}, the split {listed(unclear)} names neither a training nor a test "
                "split. Its rows are trained on. To score on one instead, give --test-split."
            )
    unscored = [x for x in tests if x not in scored]
    trained = [x for x in kinds if x and x not in tests and x not in scored]
    notes.assumptions.append(_settings.of_splits(trained, scored, unscored))
    advice = f"Scores come from {listed(scored)}. To score on another, give --test-split."
    notes.leave_out(sum(labelled[x] for x in unscored), f"in the split {listed(unscored)}", advice)
    return set(scored), set(unscored)
