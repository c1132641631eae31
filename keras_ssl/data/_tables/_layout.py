"""Finds the grid, the header and the column of paths, by the files that the cells name."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from keras_ssl._base.settings import DataConfig
from keras_ssl.data._tables import _headings
from keras_ssl.data._tables._formats._grid import Grid, Row, TooLarge, cell_of
from keras_ssl.data._tables._headings import listed, path_hint, places_of, plain
from keras_ssl.data._tables._notes import Notes
from keras_ssl.data._tables._paths import IMAGE, Finder

# How many rows decide at first, and how many if those name few files.
_SAMPLE, _LARGE_SAMPLE = 200, 10_000
# Further to the right, only a column that looks like paths is tried.
_MOST_TRIED = 50
_FILE_ENDING = re.compile(r"\.[a-zA-Z]")
_KNOWN = {*_headings.LABELS, *_headings.PERHAPS_LABELS, *_headings.SPLITS}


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
    def hint(self) -> int:
        return path_hint(cell_of(self.header, self.column)) if self.header else 0

    @property
    def headings(self) -> list[str]:
        """Without a header, the columns go by their numbers."""
        width = max(len(cells) for _, cells in self.sample)
        return self.header or [str(number + 1) for number in range(width)]

    def cells(self, column: int) -> list[str]:
        return [cell_of(cells, column) for _, cells in self.sample]

    def width(self) -> int:
        """How many cells most rows have. A row may lack its label."""
        widths = Counter(len(cells) for _, cells in self.sample)
        return max(widths, key=lambda width: (width > 1, widths[width], -width))


def layouts(
    grids: Sequence[Grid], finder: Finder, config: DataConfig, notes: Notes
) -> list[Layout]:
    """One, or one for each sheet of the table."""
    wanted = config.path_column
    named = [x for x in (wanted, config.label_column, config.group_column) if x]

    def rank(each: Layout) -> tuple[int, ...]:
        # Row numbers can match file names too, so an ending or a heading counts for more.
        is_named = each.column in places_of(wanted, each.headings)
        return is_named, each.has_endings, each.hint, each.file_count, each.column

    # The first way need not list a folder. The last suits a table of a larger set than is here.
    for lookup, size in (
        (finder.as_path, _SAMPLE),
        (finder.as_written, _SAMPLE),
        (finder.find, _LARGE_SAMPLE),
    ):
        each = (sorted(_candidates(x, size, lookup, named), key=rank, reverse=True) for x in grids)
        found = sorted(filter(None, each), key=lambda x: _grid_rank(x[0]))
        if found and _is_convincing(found[0][0], lookup == finder.as_path, wanted, len(grids)):
            break
    if not found:
        raise _no_paths(grids, finder)
    (best, *rivals), *others = found
    if best.error:
        raise best.error
    if not places_of(wanted, best.headings):
        _refuse_doubt(best, rivals, finder)
    sheets = [x for x, *_ in others if x.grid.sheet and x.has_endings == best.has_endings]
    return _chosen_sheets([best, *sheets], config, notes)


def _is_convincing(best: Layout, is_first: bool, path_column: str | None, grids: int) -> bool:
    """Whether a more thorough search could hardly find a better column."""
    if (places := places_of(path_column, best.headings)) and best.column not in places:
        return False
    is_usual = best.error is not None or 2 * sum(map(bool, best.files)) > len(best.files)
    if not is_first:
        return is_usual or best.has_endings
    # Another column or sheet may have bare names.
    is_best_headed = best.hint >= max(map(path_hint, best.header), default=0)
    return is_usual and best.has_endings and is_best_headed and not (best.grid.sheet and grids > 1)


def _sample(grid: Grid, size: int) -> tuple[list[Row], ValueError | None]:
    rows: list[Row] = []
    try:
        rows.extend(itertools.islice(each := grid.limited(), _SAMPLE))
        if size > _SAMPLE:
            rows.extend(itertools.islice(each, 0, None, 1 + grid.most_rows // size))
    except TooLarge:
        raise
    except ValueError as error:
        return rows, error
    return rows, None


def _candidates(
    grid: Grid, size: int, lookup: Callable[[str], str | None], named: Sequence[str]
) -> Iterator[Layout]:
    rows, error = _sample(grid, size)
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
            yield Layout(grid, column, header, rows[at:], files[at:], has_endings, error)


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
            (is_wide or is_list) and _heads_paths(cells, column),
            (is_wide or is_list) and is_known,
            is_wide and is_fresh,
            # As in `,label`, the paths alone may lack a heading.
            is_known and len(cells) > 1 and not cell_of(cells, column),
        )

    place = max(reversed(range(start)), key=rank, default=None)
    if place is None or not any(rank(place)):
        return [], min([start, *wide])
    header = rows[place][1]
    # R and CelebA leave out the heading of the first column.
    is_short = all(len(cells) == len(header) + 1 and cells[-1] for cells in body)
    is_numbers = len(header) > 2 and all(x.lstrip("-").isdigit() for x in body[0][1:])
    is_shifted = is_short and (_heads_paths(header, column - 1) if column else is_numbers)
    return [""] * (is_shifted and not _heads_paths(header, column)) + header, place + 1


def _heads_paths(cells: Sequence[str], column: int) -> bool:
    return path_hint(cell_of(cells, column)) > 0


def _grid_rank(best: Layout) -> tuple[int, ...]:
    is_divided = 2 * sum(len(cells) > 1 for _, cells in best.sample) > len(best.sample)
    # A sample that an error cut short is not the worse reading for that.
    return -best.has_endings, -(is_divided and bool(best.error)), -best.file_count, -is_divided


def _refuse_doubt(best: Layout, others: Sequence[Layout], finder: Finder) -> None:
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


def _no_paths(grids: Sequence[Grid], finder: Finder) -> ValueError:
    samples = [_sample(grid, _LARGE_SAMPLE) for grid in grids]
    rows = next((rows for rows, _ in samples if rows), [])
    start = listed([",".join(cells) for _, cells in rows[:3]])
    return next((error for _, error in samples if error), None) or ValueError(
        f"No column of {grids[0].path} names a file that exists. Expected rows such as "
        f"`cats/1.jpg,cat`, with paths relative to {finder.places()}. "
        + (f"It begins: {start}." if rows else "It is empty.")
    )


def _chosen_sheets(layouts: list[Layout], config: DataConfig, notes: Notes) -> list[Layout]:
    """Sheets under the same headings are one table."""
    kept, path = layouts, layouts[0].grid.path
    for names in ([config.label_column], [config.path_column], _headings.LABELS):
        kept = [x for x in kept if any(places_of(name, x.header) for name in names)] or kept
    if len({(x.column, *map(plain, x.header)) for x in kept}) > 1:
        sheets = "; ".join(f"{x.grid.sheet!r} has {listed(x.headings)}" for x in kept)
        raise ValueError(
            f"Several sheets of {path} name images, under different headings: {sheets}. Give "
            "--label-column a heading that only the right one has, or hide the others."
        )
    if unused := [x.grid.sheet or "" for x in layouts if not any(x is y for y in kept)]:
        notes.warn(
            f"Left out the sheets {listed(unused)} of {path}, which name images under other "
            "headings. To read one of them, give --label-column."
        )
    return sorted(kept, key=lambda each: each.grid.sheet or "")
