"""Tells the titles and the header of a table from its rows."""

import os
import re
from collections.abc import Sequence

from keras_ssl.data._tables import _headings
from keras_ssl.data._tables._formats._grid import Row

_KNOWN = {*_headings.LABELS, *_headings.PERHAPS_LABELS, *_headings.SPLITS}


def cell_of(cells: Sequence[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


def find(
    rows: Sequence[Row],
    files: Sequence[str | None],
    column: int,
    named: Sequence[str],
    is_first: bool,
) -> tuple[list[str], int]:
    """The header, if any, and the place of the first row of data. `files` are those of `column`."""
    if is_first:
        return rows[0][1], 1
    first = next(place for place, name in enumerate(files) if name)
    body = [cells for _, cells in rows[first:]]
    start = first
    # The files of the first rows may be missing.
    while start and _looks_like(cell_of(rows[start - 1][1], column), body[0][column]):
        start -= 1
    # Without an ending to tell by, a row is data if it has a cell that later rows have too.
    later = [] if os.path.splitext(body[0][column])[1] else body  # noqa: PTH122
    words = {(i, cell) for cells in later for i, cell in enumerate(cells[:50]) if cell}
    before = [(place, cells) for place, (_, cells) in enumerate(rows[:start])]
    wanted = _KNOWN | {_headings.plain(name) for name in named if not name.isdigit()}
    # A title fills one cell.
    wide = [(place, cells) for place, cells in before if sum(map(bool, cells)) > 1]
    fresh = [(place, cells) for place, cells in before if words.isdisjoint(enumerate(cells))]
    is_list = all(sum(map(bool, cells)) == 1 for cells in body)
    of_paths = [x for x in (before if is_list else wide) if _heads_paths(x[1], column)]
    known = [x for x in fresh if not wanted.isdisjoint(map(_headings.plain, x[1]))]
    plausible = [x for x in wide if x in fresh]
    # As in `,label`, the paths alone may lack a heading.
    partial = [x for x in known if len(x[1]) > 1 and not cell_of(x[1], column)]
    known = [x for x in known if x in wide or is_list]
    for found in ([x for x in known if x in of_paths], of_paths, known, plausible, partial):
        if found:
            place, header = found[-1]
            return _aligned(header, body, column), place + 1
    return [], min([start, *(place for place, _ in wide)])


def _heads_paths(cells: Sequence[str], column: int) -> bool:
    return _headings.path_hint(cell_of(cells, column)) > 0


def _looks_like(cell: str, name: str) -> bool:
    if ending := os.path.splitext(name)[1].lower():  # noqa: PTH122
        return cell.lower().endswith(ending)
    return re.sub(r"\d+", "0", cell) == re.sub(r"\d+", "0", name)


def _aligned(header: list[str], body: Sequence[Sequence[str]], column: int) -> list[str]:
    """R and CelebA leave out the heading of the first column."""
    if any(len(cells) != len(header) + 1 or not cells[-1] for cells in body):
        return header
    if column:
        is_shifted = _heads_paths(header, column - 1)
    else:
        is_shifted = len(header) > 2 and all(x.lstrip("-").isdigit() for x in body[0][1:])
    return ["", *header] if is_shifted and not _heads_paths(header, column) else header
