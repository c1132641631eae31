"""The rows below a table's header, which may lie in several sheets."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from keras_ssl.data._config import DataConfig
from keras_ssl.data._tables import _headings, _splits
from keras_ssl.data._tables._formats._grid import Grid, unclosed_quote
from keras_ssl.data._tables._header import cell_of
from keras_ssl.data._tables._layout import Layout
from keras_ssl.data._tables._notes import Notes
from keras_ssl.data._tables._paths import Finder

# Enough different cells to tell flags, splits and numbers from other columns.
_MOST_VALUES = 32


class Body:
    """Its rows are parsed anew for each pass, so that only the chosen columns are ever held."""

    def __init__(
        self, layouts: Sequence[Layout], finder: Finder, config: DataConfig, notes: Notes
    ) -> None:
        self._layouts, self._finder = _chosen_sheets(layouts, config, notes), finder
        first = self._layouts[0]
        self.path, self.path_column = first.grid.path, first.column
        self.has_header, self.headings = bool(first.header), first.headings
        self.sheets = [x.grid.sheet for x in self._layouts if x.grid.sheet]
        # Sheets that are called `train` and `test` stand for a column.
        self._sheet_column = None
        if _splits.are_splits(self.sheets) and not _splits.headed(self.headings):
            self._sheet_column = len(self.headings)
            self.headings = [*self.headings, "sheet"]
        # The first release did not check this, and its runs must still open.
        is_checked = config.data_rules > 1 and (first.header or not config.label_column)
        self._width = _width(first) if first.grid.is_text and is_checked else None
        cells = [cell_of(cells, x.column) for x in self._layouts for _, cells in x.sample]
        finder.settle(cells[:: 1 + len(cells) // 200])

    def rows(self) -> Iterator[tuple[Grid, int, list[str]]]:
        for grid, _, header, sample, *_ in self._layouts:
            for number, cells in grid.rows():
                # Tables that were joined repeat their header.
                if number < sample[0][0] or cells == header:
                    continue
                if (place := self._sheet_column) is not None:
                    cells = [*(cells + [""] * place)[:place], grid.sheet or ""]
                yield grid, number, cells

    def values(self) -> list[Counter[str]]:
        """Counts the filled cells of each column, until it has many kinds. It checks each row."""
        found: list[Counter[str]] = [Counter() for _ in self.headings]
        rows = itertools.starmap(self._checked, self.rows())
        while batch := list(itertools.islice(rows, 256)):
            # The first rows may all lack a label.
            while not self.has_header and len(found) < max(map(len, batch)):
                found.append(Counter())
                self.headings.append(str(len(found)))
            for values, cells in zip(found, itertools.zip_longest(*batch), strict=False):
                if len(values) <= _MOST_VALUES:
                    values.update(filter(None, cells))
        return found

    def _checked(self, grid: Grid, number: int, cells: list[str]) -> list[str]:
        if self._width and len(cells) > self._width[0] and any(cells[self._width[1] :]):
            others = "the header has" if self.has_header else "most lines have"
            raise ValueError(
                f"Line {number} of {self.path} has {len(cells)} cells, and {others} "
                f"{self._width[0]}: {_headings.listed(cells)}. If a cell has a delimiter in it, "
                'put it in quotes, such as "oak, red". Otherwise give every column a heading.'
            )
        # Two stray quotes make one cell of the rows between them.
        if grid.is_text and len(lines := "\t".join(cells).splitlines()) > 1:
            swallowed = (re.split(r"[,;\t|]", line) for line in lines[1:])
            if any(self._finder.find(cell_of(x, self.path_column).strip()) for x in swallowed):
                raise unclosed_quote(self.path, number)
        return cells


def _width(layout: Layout) -> tuple[int, int] | None:
    """How many cells a row may have, and how many of them a longer row may fill."""
    if layout.header:
        return len(layout.header), _filled(layout.header)
    widths = Counter(len(cells) for _, cells in layout.sample)
    # A row may lack its label.
    usual = max(widths, key=lambda width: (width > 1, widths[width], -width))
    return (usual, usual) if usual > 1 else None


def _filled(cells: Sequence[str]) -> int:
    return max((place for place, cell in enumerate(cells, 1) if cell), default=0)


def _chosen_sheets(layouts: Sequence[Layout], config: DataConfig, notes: Notes) -> Sequence[Layout]:
    """Sheets under the same headings are one table."""
    kept = list(layouts)
    for names in ([config.label_column], [config.path_column], _headings.LABELS):
        having = [x for x in kept if any(_headings.places_of(n, x.header) for n in names)]
        kept = having or kept
    path = kept[0].grid.path
    if len({(x.column, *map(_headings.plain, x.header)) for x in kept}) > 1:
        sheets = "; ".join(f"{x.grid.sheet!r} has {_headings.listed(x.headings)}" for x in kept)
        raise ValueError(
            f"Several sheets of {path} name images, under different headings: {sheets}. Give "
            "--label-column a heading that only the right one has, or hide the others."
        )
    if unused := [x.grid.sheet or "" for x in layouts if not any(x is y for y in kept)]:
        notes.warn(
            f"Left out the sheets {_headings.listed(unused)} of {path}, which name images under "
            "other headings. To read one of them, give --label-column."
        )
    return sorted(kept, key=lambda each: each.grid.sheet or "")
