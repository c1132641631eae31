"""Reads cells that hold a number, or a list of labels, where the others hold one class."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from keras_ssl._base.settings import NONE, Targets
from keras_ssl.data._listing import Assumption, Topic
from keras_ssl.data._tables import _cells
from keras_ssl.data._tables._cells import NoClasses, Notes
from keras_ssl.data._tables._headings import listed

# It joins the labels of one image. Alone, it stands for none.
SEPARATOR = ";"
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_GROUPING = re.compile(r"(?<=\d)[ '’\xa0\u202f](?=\d{3})")
_GROUPED = r"[-+]?[1-9]\d{{0,2}}([{0}]\d{{2,3}})*[{0}]\d{{3}}([{1}]\d*)?"
_LISTED = re.compile(r"(?:\{.*:\s*)?[\[({](.*?)[\])}]\}?")


def numbers(cells: Sequence[str], notes: Notes) -> list[str | None]:
    """Each row's number, as Python writes it."""
    values = {cell: _cells.value_of(cell) for cell in cells}
    # The cell itself, since `1,000` is no whole number with a decimal comma.
    texts = {
        cell: _GROUPING.sub("", cell).replace("−", "-").removesuffix("%").strip()
        for cell, value in values.items()
        if value is not None
    }
    point = _decimal_mark(list(texts.values()), notes)
    found = {}
    for cell, text in texts.items():
        other = ",.".replace(point, "")
        is_grouped = re.fullmatch(_GROUPED.format(other, point), text)
        if other in text and _cells.NUMBER.fullmatch(text) and not is_grouped:
            raise NoClasses(
                f"The numbers of {notes.path} have {point!r} before their decimals, and {cell!r} "
                "does not fit that. Write them all in one way."
            )
        if (number := as_number(text.replace(other, "").replace(point, "."))) is None:
            raise NoClasses(
                f"Expected a number for each image in {notes.path}, and found {cell!r}. Correct "
                "it or empty the cell, or give another --label-column."
            )
        found[cell] = repr(number)
    notes.leave_out(sum(cell not in found for cell in cells), "with no number")
    return [found.get(cell) for cell in cells]


def as_number(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) and "_" not in text else None
    except ValueError:
        return None


def _decimal_mark(texts: Sequence[str], notes: Notes) -> str:
    if both := next((x for x in texts if "," in x and "." in x), None):
        return max(",.", key=both.rindex)
    commas = [x for x in texts if "," in x]
    if any(x.count(",") == 1 and not _THOUSANDS.fullmatch(x) for x in commas):
        return ","
    if commas and not any("." in x or x.count(",") > 1 for x in texts):
        raise NoClasses(
            f"In {notes.path}, {commas[0]!r} may have a decimal comma or one between thousands. "
            "Save the numbers with a decimal point, and with no mark between thousands."
        )
    return "."


def lists(cells: Sequence[str], notes: Notes) -> list[list[str]]:
    """Each row's labels."""
    values = {cell: _cells.value_of(cell) or "" for cell in cells}
    marks = next((x for x in (";|", ",") if any(set(x) & set(y) for y in values.values())), None)
    marks = marks or (" " if _cells.combined(set(filter(None, values.values()))) else SEPARATOR)
    parts = {cell: _parts(value, marks) for cell, value in values.items()}
    spelling = _cells.spellings(Counter(x for cell in cells for x in parts[cell]), notes)
    empty = sum(not values[cell] for cell in cells)
    if 2 * empty > len(cells):
        raise NoClasses(
            f"The labels are empty in {_cells.rows(empty)} of {notes.path}, which is most. That "
            "may mean that none applies, or that nobody has looked. Write `none` where none "
            "applies, and remove the rows that are still to be labelled."
        )
    if empty:
        finding = f"No label applies to {_cells.rows(empty)} of {notes.path.name}, which are empty."
        notes.assumptions.append(Assumption(Topic.CLASSES, finding, "remove unlabelled rows"))
    return [[spelling[x] for x in parts[cell]] for cell in cells]


def _parts(text: str, marks: str) -> list[str]:
    # As Python, JSON and Label Studio write a list.
    if match := _LISTED.fullmatch(text):
        text, marks = match[1], ","
    parts = (_cells.unescaped(x.strip()) or "" for x in re.split(f"[{marks}]", text))
    return [x for x in (x.strip("'\"") if match else x for x in parts) if x and x.lower() != NONE]


def joined(names: Sequence[str], labels: Sequence[Sequence[str]], notes: Notes) -> list[str | None]:
    """An image may also have a row for each of its labels."""
    found = defaultdict[str, set[str]](set)
    for name, own in zip(names, labels, strict=True):
        found[name].update(own)
    if odd := sorted({x for own in found.values() for x in own if SEPARATOR in x}):
        raise NoClasses(f"No label may hold {SEPARATOR!r}. Rename {listed(odd)} in {notes.path}.")
    return [SEPARATOR.join(sorted(found[name])) or SEPARATOR for name in names]


def described(labels: Sequence[str], targets: Targets, source: str) -> Assumption:
    if targets is Targets.NUMBERS:
        values = [*map(float, labels)] or [math.nan]
        finding = f"The numbers of {source} go from {min(values):g} to {max(values):g}."
    else:
        names = sorted({x for each in labels for x in each.split(SEPARATOR) if x})
        finding = f"The {len(names):,} labels come from {source}: {listed(names)}."
    return Assumption(Topic.CLASSES, finding, "--label-column NAME")


def other_task(names: Sequence[str], counts: Sequence[int]) -> tuple[str, str] | None:
    """What the classes of a table plainly are instead, and the task for that."""
    if combined := _cells.combined(names):
        return f"lists, such as {listed(combined, 3)}", "multilabel"
    values = [as_number(x.replace(",", ".").removesuffix("%")) for x in names]
    if not (known := [x for x in values if x is not None]) or None in values:
        return None
    # The codes of classes have no gaps, and each comes up several times.
    are_codes = min(known) in (0, 1) and max(known) - min(known) == len(known) - 1
    is_many = len(known) > 10 and (not are_codes or 4 * list(counts).count(1) > len(known))
    if is_many or not all(x.is_integer() for x in known):
        return f"numbers, such as {listed(names, 3)}", "regress"
    return None
