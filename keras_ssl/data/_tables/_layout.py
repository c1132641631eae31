"""Finds the grid, the header and the column of paths, by the files that the cells name."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from keras_ssl._base.settings import DataConfig
from keras_ssl.data._tables import _headings
from keras_ssl.data._tables._formats._grid import Grid, Row, TooLarge, cell_of, unclosed_quote
from keras_ssl.data._tables._headings import listed, path_hint, places_of, plain
from keras_ssl.data._tables._paths import IMAGE, Finder

# How many rows decide at first, and how many if those name few files.
_SAMPLE, _LARGE_SAMPLE = 200, 10_000
# Further to the right, only a column that looks like paths is tried.
_MOST_TRIED = 50
# Enough different cells to tell flags, splits and numbers from other columns.
_MOST_VALUES = 32
_FILE_ENDING = re.compile(r"\.[a-zA-Z]")
_KNOWN = {*_headings.LABELS, *_headings.PERHAPS_LABELS, *_headings.SPLITS}


class _Reading(NamedTuple):
    """A grid, with one of its columns taken for the paths."""

    grid: Grid
    column: int
    # Empty if there is none.
    header: list[str]
    # The first rows below the header, and perhaps some from further down.
    sample: list[Row]
    # The file of each row of the sample.
    files: list[str | None]
    # Row numbers can match file names too, so endings and a heading count for more than files do.
    has_endings: bool
    hint: int
    file_count: int

    @property
    def headings(self) -> list[str]:
        """Without a header, the columns go by their numbers."""
        return self.header or [str(i + 1) for i in range(max(len(x) for _, x in self.sample))]

    def cells(self, column: int) -> list[str]:
        return [cell_of(cells, column) for _, cells in self.sample]


class Table:
    """The rows below a header, which may lie in several sheets.

    Attributes:
        values: The counts of the filled cells of each column, until it has many kinds.
    """

    def __init__(self, grids: Sequence[Grid], finder: Finder, config: DataConfig) -> None:
        self._parts, self._finder = _readings(grids, finder, config), finder
        first = self._parts[0]
        self.path, self.path_column = first.grid.path, first.column
        self.has_header, self.headings = bool(first.header), first.headings
        self.sheets = [x.grid.sheet for x in self._parts if x.grid.sheet]
        # Sheets that are called `train` and `test` stand for a column.
        self._sheet_column = None
        if _headings.are_splits(self.sheets) and not _headings.of_splits(self.headings):
            self._sheet_column, self.headings = len(self.headings), [*self.headings, "sheet"]
        # How many cells a line may have, and how many of them a longer one may fill.
        self._width = self._filled = 0
        if first.header:
            self._width = len(first.header)
            self._filled = max((i for i, x in enumerate(first.header, 1) if x), default=0)
        elif not config.label_column:
            # A row may lack its label.
            widths = Counter(len(cells) for _, cells in first.sample if len(cells) > 1)
            self._width = self._filled = max(sorted(widths), key=widths.__getitem__, default=0)
        cells = [cell for each in self._parts for cell in each.cells(each.column)]
        finder.settle(cells[:: 1 + len(cells) // _SAMPLE])
        self.values: list[Counter[str]] = [Counter() for _ in self.headings]
        rows = itertools.starmap(self._checked, self.rows())
        while batch := list(itertools.islice(rows, 256)):
            # The first rows may all lack a label.
            while not self.has_header and len(self.values) < max(map(len, batch)):
                self.values.append(Counter())
                self.headings.append(str(len(self.values)))
            for values, column in zip(self.values, itertools.zip_longest(*batch), strict=False):
                if len(values) <= _MOST_VALUES:
                    values.update(filter(None, column))

    def rows(self) -> Iterator[tuple[Grid, int, list[str]]]:
        for grid, _, header, sample, *_ in self._parts:
            for number, cells in grid.limited():
                # Tables that were joined repeat their header.
                if number < sample[0][0] or cells == header:
                    continue
                if (place := self._sheet_column) is not None:
                    cells = [*(cells + [""] * place)[:place], grid.sheet or ""]
                yield grid, number, cells

    def _checked(self, grid: Grid, number: int, cells: list[str]) -> list[str]:
        if grid.is_text and 0 < self._width < len(cells) and any(cells[self._filled :]):
            others = "the header has" if self.has_header else "most lines have"
            raise ValueError(
                f"Line {number} of {self.path} has {len(cells)} cells, and {others} {self._width}: "
                f"{listed(cells)}. If a cell has a delimiter in it, put it in quotes, such as "
                '"oak, red". Otherwise give every column a heading.'
            )
        # Two stray quotes make one cell of the rows between them.
        for line in "\t".join(cells).splitlines()[1:] if grid.is_text else ():
            if self._finder.find(cell_of(re.split(r"[,;\t|]", line), self.path_column).strip()):
                raise unclosed_quote(self.path, number)
        return cells


def _readings(grids: Sequence[Grid], finder: Finder, config: DataConfig) -> list[_Reading]:
    """One, or one for each sheet of the table."""
    wanted = config.path_column
    named = [x for x in (wanted, config.label_column, config.group_column) if x]

    def rank(x: _Reading) -> tuple[int, ...]:
        is_divided = 2 * sum(len(cells) > 1 for _, cells in x.sample) > len(x.sample)
        is_named = x.column in places_of(wanted, x.headings)
        return is_named, x.has_endings, x.hint, x.file_count, is_divided

    # The first way need not list a folder. The last suits a table of a larger set than is here.
    ways = (finder.as_path, _SAMPLE), (finder.find, _SAMPLE), (finder.find, _LARGE_SAMPLE)
    for lookup, size in ways:
        found = [x for grid in grids for x in _candidates(grid, size, lookup, named)]
        found.sort(key=rank, reverse=True)
        if found and _is_convincing(found[0], wanted, len(grids), lookup == finder.as_path):
            break
    if not found:
        # Reading them names a quote that is left open.
        top, *_ = [list(itertools.islice(grid.rows(), _SAMPLE)) for grid in grids]
        start = listed([",".join(cells) for _, cells in top[:3]])
        raise ValueError(
            f"No column of {grids[0].path} names a file that exists. Expected rows such as "
            f"`cats/1.jpg,cat`, with paths relative to {finder.places()}. It begins: {start}."
        )
    best = found[0]
    if not places_of(wanted, best.headings):
        _refuse_doubt(best, [x for x in found[1:] if x.grid is best.grid], finder)
    if not best.grid.sheet:
        return [best]
    firsts = {x.grid.sheet or "": x for x in reversed(found) if x.has_endings == best.has_endings}
    sheets = [firsts[name] for name in sorted(firsts)]
    sheets = [x for x in sheets if places_of(config.label_column, x.header)] or sheets
    if len({(x.column, *map(plain, x.header)) for x in sheets}) > 1:
        each = "; ".join(f"{x.grid.sheet!r} has {listed(x.headings)}" for x in sheets)
        raise ValueError(
            f"Several sheets of {best.grid.path} name images, under different headings: {each}. "
            "Give --label-column a heading that only the right one has, or hide the others."
        )
    return sheets


def _is_convincing(best: _Reading, path_column: str | None, grids: int, is_first: bool) -> bool:
    """Whether a more thorough search could hardly find a better column."""
    if (places := places_of(path_column, best.headings)) and best.column not in places:
        return False
    is_best_headed = best.hint >= max(map(path_hint, best.header), default=0)
    if not is_first:
        # Labels such as 1 and 2 may name a few files too.
        return best.has_endings or (is_best_headed and 2 * best.file_count > len(best.files))
    # Another column or sheet may have bare names.
    is_usual = 2 * sum(map(bool, best.files)) > len(best.files)
    return is_usual and best.has_endings and is_best_headed and not (best.grid.sheet and grids > 1)


def _candidates(
    grid: Grid, size: int, lookup: Callable[[str], str | None], named: Sequence[str]
) -> Iterator[_Reading]:
    rows: list[Row] = []
    try:
        rows.extend(itertools.islice(each := grid.limited(), _SAMPLE))
        if size > _SAMPLE:
            rows.extend(itertools.islice(each, 0, None, 1 + grid.most_rows // size))
    except ValueError as error:
        # It may be the wrong way to divide the file. The right one fails again when it is read.
        if isinstance(error, TooLarge):
            raise
    for column in range(max((len(cells) for _, cells in rows), default=0)):
        top = [cell_of(cells, column) for _, cells in rows[:10]]
        # Looking for a heading would list the folder, or find a file that is called `image.png`.
        headings = {x for x in top if path_hint(x) > 0}
        is_likely = headings or any(_FILE_ENDING.search(x) or x in named for x in top)
        if column >= _MOST_TRIED and not is_likely:
            continue
        cells = [cell_of(each, column) for _, each in rows]
        known = {cell: lookup(cell) for cell in set(cells) - headings}
        files = [known.get(cell) for cell in cells]
        if any(files[grid.has_header :]):
            header, at = (rows[0][1], 1) if grid.has_header else _header(rows, files, column, named)
            has_endings = any(name and _FILE_ENDING.search(x) for x, name in known.items())
            hint = path_hint(cell_of(header, column)) if header else 0
            count = len(set(files[at:]) - {None})
            yield _Reading(grid, column, header, rows[at:], files[at:], has_endings, hint, count)


def _header(
    rows: Sequence[Row], files: Sequence[str | None], column: int, named: Sequence[str]
) -> tuple[list[str], int]:
    """The header, if any, and the place of the first row of data. `files` are those of `column`."""
    start = next(place for place, name in enumerate(files) if name)
    body = [cells for _, cells in rows[start:]]
    ending = os.path.splitext(name := body[0][column])[1].lower()  # noqa: PTH122
    alike = f"(?i).*{re.escape(ending)}" if ending else re.sub(r"\d+", r"\\d+", re.escape(name))
    # The files of the first rows may be missing.
    while start and re.fullmatch(alike, cell_of(rows[start - 1][1], column)):
        start -= 1
    # Without an ending to tell by, a row is data if it has a cell that later rows have too.
    words = set() if ending else {(i, x) for cells in body for i, x in enumerate(cells[:50]) if x}
    wanted = _KNOWN | {plain(name) for name in named if not name.isdigit()}
    is_list = all(sum(map(bool, cells)) == 1 for cells in body)
    # A title fills one cell.
    wide = [place for place in range(start) if sum(map(bool, rows[place][1])) > 1]

    def rank(place: int) -> tuple[bool, ...]:
        cells = rows[place][1]
        is_wide, is_fresh = sum(map(bool, cells)) > 1, words.isdisjoint(enumerate(cells))
        is_known = is_fresh and not wanted.isdisjoint(map(plain, cells))
        return (
            (is_wide or is_list) and _heads(cells, column),
            (is_wide or is_list) and is_known,
            is_wide and is_fresh,
            # As in `,label`, the paths alone may lack a heading.
            is_known and len(cells) > 1 and not cell_of(cells, column),
        )

    place = max(reversed(range(start)), key=rank, default=None)
    if place is None or not any(rank(place)):
        return [], min([start, *wide])
    header = rows[place][1]
    # R leaves out the heading of its row names.
    is_short = all(len(cells) == len(header) + 1 and cells[-1] for cells in body)
    is_shifted = is_short and column > 0 and _heads(header, column - 1) > _heads(header, column)
    return [""] * is_shifted + header, place + 1


def _heads(cells: Sequence[str], column: int) -> bool:
    return path_hint(cell_of(cells, column)) > 0


def _refuse_doubt(best: _Reading, others: Sequence[_Reading], finder: Finder) -> None:
    rivals = [
        each.column
        for each in others
        if (each.has_endings, each.hint) == (best.has_endings, best.hint)
        and each.file_count >= 0.9 * best.file_count > 1
        and 2 * sum(a != b for a, b in zip(each.files[::-1], best.files[::-1], strict=False))
        > best.file_count
    ]
    if rivals:
        names = [cell_of(best.headings, x) for x in sorted((best.column, *rivals))]
        raise ValueError(
            f"The columns {listed(names)} of {best.grid.path} each name files. Choose that of the "
            "images with --path-column."
        )
    # Patients, tasks or rows may be numbered as the files are.
    is_number = all(map(str.isdigit, filter(None, best.cells(best.column))))
    headings = [] if best.has_endings else best.headings
    for column, heading in enumerate(headings):
        cells = best.cells(column) if column != best.column else []
        is_headed = path_hint(heading) > max(0, best.hint)
        if any(
            (is_number and IMAGE.search(x)) or (is_headed and re.search(r"\.[a-zA-Z]|/", x))
            for x in cells
        ):
            raise ValueError(
                f"The column {heading!r} of {best.grid.path} names no file in {finder.places()}. "
                f"If {cell_of(headings, best.column)!r} names them, give it as --path-column."
            )
