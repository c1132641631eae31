"""Finds the grid, the header and the column of paths, by the files that the cells name."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from keras_ssl.data._tables import _header, _headings
from keras_ssl.data._tables._formats._grid import Grid, Row
from keras_ssl.data._tables._header import cell_of
from keras_ssl.data._tables._paths import Finder

# How many rows decide at first, and how many if those name few files.
_SAMPLE, _LARGE_SAMPLE = 200, 10_000
_MOST_COLUMNS = 50
_FILE_ENDING = re.compile(r"\.[a-zA-Z]")

_Lookup = Callable[[str], str | None]


class Layout(NamedTuple):
    grid: Grid
    column: int
    # Empty if there is none.
    header: list[str]
    # The first rows below the header, and perhaps some from further down.
    sample: list[Row]
    # The file of each row of the sample.
    files: list[str | None]
    has_endings: bool
    # What stopped the reading of the sample.
    error: ValueError | None

    @property
    def file_count(self) -> int:
        return len(set(self.files) - {None})

    @property
    def is_divided(self) -> bool:
        return 2 * sum(len(cells) > 1 for _, cells in self.sample) > len(self.sample)

    @property
    def hint(self) -> int:
        return _headings.path_hint(cell_of(self.header, self.column)) if self.header else 0

    @property
    def headings(self) -> list[str]:
        """Without a header, the columns go by their numbers."""
        width = max(len(cells) for _, cells in self.sample)
        return self.header or [str(number + 1) for number in range(width)]


class _Sample(NamedTuple):
    rows: list[Row]
    error: ValueError | None


def layouts(
    grids: Sequence[Grid], finder: Finder, path_column: str | None, named: Sequence[str]
) -> list[Layout]:
    """The best one, then those of other sheets. `named` are the headings that the user gives."""
    found: list[list[Layout]] = []
    samples = [_sample(grid, _SAMPLE) for grid in grids]
    for lookup, size in _attempts(finder, max((grid.most_rows for grid in grids), default=0)):
        taken = samples if size == _SAMPLE else [_sample(grid, size) for grid in grids]
        found = [list(_candidates(x, y, lookup, named)) for x, y in zip(grids, taken, strict=True)]
        found = sorted(filter(None, (_ranked(x, path_column) for x in found)), key=_grid_rank)
        if found and _is_convincing(found[0][0], lookup == finder.as_path, path_column, grids):
            break
    if not found:
        raise _no_paths(grids, samples, finder)
    (best, *rivals), *others = found
    if error := best.error:
        raise error
    if not _headings.places_of(path_column, best.headings):
        _refuse_rivals(best, rivals)
        _refuse_chance_match(best, finder)
    sheets = [x for x, *_ in others if x.grid.sheet and x.has_endings == best.has_endings]
    return [best, *sheets]


def _attempts(finder: Finder, rows: int) -> Iterator[tuple[_Lookup, int]]:
    yield from ((lookup, _SAMPLE) for lookup in (finder.as_path, finder.as_written))
    # The table may be of a larger set than is here.
    if rows > _SAMPLE:
        yield finder.as_written, _LARGE_SAMPLE
    yield finder.find, _LARGE_SAMPLE


def _is_convincing(
    best: Layout, is_first: bool, path_column: str | None, grids: Sequence[Grid]
) -> bool:
    """Whether a more thorough search could hardly find a better column."""
    if (places := _headings.places_of(path_column, best.headings)) and best.column not in places:
        return False
    if best.error is None and 2 * sum(map(bool, best.files)) <= len(best.files):
        return best.has_endings and not is_first
    if not is_first:
        return True
    # Another column or sheet may have bare names.
    is_best_headed = best.hint >= max(map(_headings.path_hint, best.header), default=0)
    return best.has_endings and is_best_headed and not (best.grid.sheet and len(grids) > 1)


def _sample(grid: Grid, size: int) -> _Sample:
    rows: list[Row] = []
    each = grid.rows()
    try:
        rows.extend(itertools.islice(each, _SAMPLE))
        if size > _SAMPLE:
            rows.extend(itertools.islice(each, 0, None, 1 + grid.most_rows // size))
    except ValueError as error:
        return _Sample(rows, error)
    return _Sample(rows, None)


def _candidates(
    grid: Grid, sample: _Sample, lookup: _Lookup, named: Sequence[str]
) -> Iterator[Layout]:
    rows = sample.rows
    top = [cells for _, cells in rows[:10]]
    for column in range(max((len(cells) for _, cells in rows), default=0)):
        if column >= _MOST_COLUMNS and not any(_may_be_paths(x, column, named) for x in top):
            continue
        cells = [cell_of(each, column) for _, each in rows]
        # Looking for a heading would list the folder, or find a file that is called `image.png`.
        headings = {x for x in cells[:10] if _headings.path_hint(x) > 0}
        known = {cell: lookup(cell) for cell in set(cells) - headings}
        files = [known.get(cell) for cell in cells]
        if any(files[grid.has_header :]):
            header, start = _header.find(rows, files, column, named, grid.has_header)
            has_endings = any(name and _FILE_ENDING.search(x) for x, name in known.items())
            if any(files[start:]):
                yield Layout(
                    grid, column, header, rows[start:], files[start:], has_endings, sample.error
                )


def _may_be_paths(cells: list[str], column: int, named: Sequence[str]) -> bool:
    cell = cell_of(cells, column)
    return bool(_FILE_ENDING.search(cell)) or _headings.path_hint(cell) > 0 or cell in named


def _ranked(candidates: list[Layout], path_column: str | None) -> list[Layout]:
    """Row numbers can match file names too, so an ending or a heading counts for more."""

    def rank(each: Layout) -> tuple[int, ...]:
        is_named = each.column in _headings.places_of(path_column, each.headings)
        return is_named, each.has_endings, each.hint, each.file_count, each.column

    return sorted(candidates, key=rank, reverse=True)


def _grid_rank(candidates: list[Layout]) -> tuple[int, ...]:
    best = candidates[0]
    # A sample that an error cut short is not the worse reading for that.
    is_cut = best.error is not None and best.is_divided
    return -best.has_endings, -is_cut, -best.file_count, -best.is_divided


def _refuse_rivals(best: Layout, others: Sequence[Layout]) -> None:
    rivals = [
        each
        for each in others
        if (each.has_endings, each.hint) == (best.has_endings, best.hint)
        and each.file_count >= 0.9 * best.file_count > 1
        and 2 * sum(a != b for a, b in zip(each.files[::-1], best.files[::-1], strict=False))
        > best.file_count
    ]
    if rivals:
        names = [cell_of(best.headings, x) for x in sorted(x.column for x in (best, *rivals))]
        raise ValueError(
            f"The columns {_headings.listed(names)} of {best.grid.path} each name files. Choose "
            "that of the images with --path-column."
        )


def _refuse_chance_match(best: Layout, finder: Finder) -> None:
    """Patients or row numbers may be called as some files are."""
    for column, heading in enumerate(
        best.header if best.hint <= 0 and not best.has_endings else ()
    ):
        cells = (cell_of(cells, column) for _, cells in best.sample)
        if _headings.path_hint(heading) > 0 and any(map(_FILE_ENDING.search, cells)):
            raise ValueError(
                f"The column {heading!r} of {best.grid.path} names no file in {finder.places()}. "
                f"If {cell_of(best.header, best.column)!r} names them, give it as --path-column."
            )


def _no_paths(grids: Sequence[Grid], samples: Sequence[_Sample], finder: Finder) -> ValueError:
    if error := next((sample.error for sample in samples if sample.error), None):
        return error
    rows = next((sample.rows for sample in samples if sample.rows), [])
    start = _headings.listed([",".join(cells) for _, cells in rows[:3]])
    return ValueError(
        f"No column of {grids[0].path} names a file that exists. Expected rows such as "
        f"`cats/1.jpg,cat`, with paths relative to {finder.places()}. "
        + (f"It begins: {start}." if rows else "It is empty.")
    )
