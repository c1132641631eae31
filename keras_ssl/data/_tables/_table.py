"""Reads a table of paths and labels, as people and spreadsheets write one."""

import codecs
import collections
import csv
import io
import os
import re
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

from keras_ssl.data._listing import TEST_NAMES, Entry, Listing
from keras_ssl.data._origin import Origin
from keras_ssl.data._tables._paths import Finder

_LARGEST_FILE = 2**28
# How many rows decide the delimiter and the columns.
_SAMPLE = 200
_PATH_HEADERS = re.compile(r"(image|img|photo|picture)?(file)?(path|name)?")
_LABEL_HEADERS = ("label", "labels", "class", "classname", "classlabel", "category", "target", "y")
_SPLIT_HEADERS = ("split", "set", "subset", "partition")
_NO_LABEL = ("", "na", "n/a", "#n/a", "nan", "null")

Row = tuple[int, list[str]]


def read_table(path: Path, finder: Finder, origin: Origin, needs_labels: bool) -> Listing:
    """One entry per file that a row names."""
    found = columns(path, finder) if origin.group_column else {}
    groups = found.get(heading(origin.group_column or ""))
    listed = entries(path, finder, needs_labels, origin.group_column)
    return Listing(listed, groups=groups, headings=list(found))


def entries(
    path: Path, finder: Finder, needs_labels: bool, group_column: str | None = None
) -> list[Entry]:
    """One entry per file, sorted, so that the order of the rows does not matter."""
    header, rows, column = _table(path, finder)
    split = next((header.index(name) for name in _SPLIT_HEADERS if name in header), None)
    group = next((i for i, x in enumerate(header) if x and x == heading(group_column or "")), None)
    label = _label_column(path, header, rows, {column, split, group}, needs_labels)
    # As in folders, neither `val` nor `test` is trained on, and one of them is scored on.
    splits = {_cell(cells, split).lower() for _, cells in rows if _label(_cell(cells, label))}
    unscored = [name for name in TEST_NAMES if name in splits][1:]
    spelling = _spellings(path, [_label(_cell(cells, label)) for _, cells in rows])
    # Two classes are often written -1 and 1. Otherwise -1 means no label.
    is_signed = spelling.keys() == {"-1", "1"}
    found: dict[str, tuple[int, Entry]] = {}
    missing = []
    for line, cells in rows:
        name = finder.find(_cell(cells, column))
        if name is None:
            missing.append(f"{_cell(cells, column)!r} (line {line})")
            continue
        kind, part = spelling.get(_label(_cell(cells, label))), _cell(cells, split).lower()
        is_unused = part in unscored or (kind == "-1" and not is_signed)
        entry = Entry(name, None if is_unused else kind, part in TEST_NAMES)
        first, earlier = found.setdefault(name, (line, entry))
        if earlier != entry:
            raise ValueError(
                f"Lines {first} and {line} of {path} give {name} different labels or splits. "
                "Expected one class for each image. Remove one of the lines."
            )
    if missing:
        warnings.warn(
            f"Left out {len(missing)} rows of {path} that match no file, or several: "
            f"{', '.join(missing[:10])}{', ...' if len(missing) > 10 else ''}",
            stacklevel=2,
        )
    return [found[name][1] for name in sorted(found, key=lambda name: name.split("/"))]


def columns(path: Path, finder: Finder) -> dict[str, dict[str, str]]:
    """Under each heading, the cell of each file that has one."""
    header, rows, column = _table(path, finder)
    named = [(name, cells) for _, cells in rows if (name := finder.find(_cell(cells, column)))]
    return {
        title: {name: value for name, cells in named if (value := _label(_cell(cells, place)))}
        for place, title in enumerate(header)
        if title and place != column
    }


def _table(path: Path, finder: Finder) -> tuple[list[str], list[Row], int]:
    """The headings, the rows, and the column of paths."""
    text = _text(path)
    delimiter, column = _layout(path, text, finder)
    header, rows = _split_header(_rows(path, text, delimiter), column, finder)
    finder.settle([_cell(cells, column) for _, cells in rows[:: -(-len(rows) // _SAMPLE)]])
    return header, rows, column


def _text(path: Path) -> str:
    if path.stat().st_size > _LARGEST_FILE:
        raise ValueError(f"{path} is larger than the limit of 256 MiB for a CSV of paths.")
    content = path.read_bytes()
    if content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise ValueError(f"{path} is a workbook or an archive. Expected a CSV: save it as one.")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        # What Excel's plain "CSV" is in Western locales.
        return content.decode("cp1252", "replace")


def _rows(path: Path, text: str, delimiter: str, most: int | None = None) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows: list[Row] = []
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows.append((reader.line_num, [cell.strip() for cell in cells]))
            if len(rows) == most:
                break
    except csv.Error as error:
        if most is None:
            raise ValueError(f"Cannot read line {reader.line_num} of {path}: {error}") from error
    return rows


def _layout(path: Path, text: str, finder: Finder, most: int | None = _SAMPLE) -> tuple[str, int]:
    """The delimiter and the column under which the most files are found."""
    scores = {}
    for delimiter in ",;\t|":
        rows = _rows(path, text, delimiter, most or len(text))
        # The table may be of a larger set than is here.
        rows = rows[:5] + rows[5 :: 1 + len(rows) // (100 * _SAMPLE)]
        for column in range(min(max((len(cells) for _, cells in rows), default=0), 50)):
            cells = [_cell(each, column) for _, each in rows]
            files = set(map(finder.find, cells)) - {None}
            # Row numbers can match file names too, so a heading or an ending counts for more.
            is_headed = any(_PATH_HEADERS.fullmatch(heading(x) or "-") for x in cells[:5])
            has_endings = any(re.search(r"\.[a-zA-Z]", x) and finder.find(x) for x in cells)
            scores[delimiter, column] = (bool(files), has_endings, is_headed, len(files), column)
    best = max(scores, key=scores.__getitem__, default=None)
    if best is None or not scores[best][0]:
        if most is not None:
            return _layout(path, text, finder, None)
        lines = [line[:80] for line in text[:4000].splitlines() if line.strip()][:3]
        raise ValueError(
            f"No column of {path} names a file that exists. Expected rows such as "
            f"`cats/1.jpg,cat`, with paths relative to {finder.places()}. It begins: {lines}"
        )
    return best


def _split_header(rows: list[Row], column: int, finder: Finder) -> tuple[list[str], list[Row]]:
    """Titles and the header come before the first row that names a file."""
    start = next(i for i, (_, cells) in enumerate(rows) if finder.find(_cell(cells, column)))
    while start and _looks_like(_cell(rows[start - 1][1], column), _cell(rows[start][1], column)):
        start -= 1
    before = [[heading(cell) for cell in cells] for _, cells in rows[:start]]
    known = [cells for cells in before if set(cells) & {*_LABEL_HEADERS, *_SPLIT_HEADERS}]
    # A title fills one cell.
    plausible = [cells for cells in before if sum(map(bool, cells)) > 1]
    return (known or plausible or [[]])[-1], rows[start:]


def _looks_like(cell: str, name: str) -> bool:
    ending = os.path.splitext(name)[1].lower()  # noqa: PTH122
    return cell.lower().endswith(ending) if ending else cell.isdigit() and name.isdigit()


def _label_column(
    path: Path, header: list[str], rows: Sequence[Row], taken: Iterable[int | None], needed: bool
) -> int | None:
    others = [i for i in range(max(len(cells) for _, cells in rows)) if i not in taken]
    for name in _LABEL_HEADERS:
        if named := [i for i in others if _cell(header, i) == name]:
            return named[0]
    # An index has no heading, where other columns have one.
    filled = [
        i
        for i in others
        if (_cell(header, i) or not header) and any(_cell(cells, i) for _, cells in rows)
    ]
    # Numbers under another heading may be anything, such as widths.
    is_doubtful = header and not needed and all(_cell(rows[0][1], i).isdigit() for i in filled)
    if len(filled) == 1 and not is_doubtful:
        return filled[0]
    if needed:
        raise ValueError(
            f"Cannot tell which column of {path} holds the labels: beside the paths it has "
            f"{len(filled)}. Give one column the heading `label`."
        )
    return None


def _spellings(path: Path, labels: Iterable[str | None]) -> dict[str | None, str]:
    """From each label to its commonest spelling. Single letters keep their case."""
    usual: dict[str, str] = {}
    spelling: dict[str | None, str] = {}
    for label, _ in collections.Counter(filter(None, labels)).most_common():
        plain = " ".join(unicodedata.normalize("NFKC", label).split()).rstrip(".")
        spelling[label] = usual.setdefault(plain.casefold() if len(plain) > 1 else label, label)
    if merged := [f"{a!r} as {b!r}" for a, b in spelling.items() if a != b]:
        warnings.warn(f"In {path}, read the label {', '.join(merged[:10])}.", stacklevel=2)
    return spelling


def _cell(cells: Sequence[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


def heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def _label(cell: str) -> str | None:
    # A numeric column with gaps is written as floats.
    cell = re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFC", cell))
    return None if cell.lower() in _NO_LABEL else cell
