"""Chooses the columns of labels, splits and groups. It asks where a hint is weak."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from keras_ssl._base.rules import Rule
from keras_ssl._base.settings import DataConfig
from keras_ssl.data._tables import _classes, _headings, _splits
from keras_ssl.data._tables._formats._grid import Grid, cell_of, unclosed_quote
from keras_ssl.data._tables._headings import column_named, is_label_like, listed, places_of
from keras_ssl.data._tables._layout import Layout
from keras_ssl.data._tables._paths import Finder

# Enough different cells to tell flags, splits and numbers from other columns.
_MOST_VALUES = 32
# What Label Studio adds to each row of an export.
_BOOKKEEPING = {"annotation_id", "annotator", "created_at", "id", "lead_time", "updated_at"}


class Body:
    """The rows below a table's header, which may lie in several sheets.

    Attributes:
        values: The counts of the filled cells of each column, until it has many kinds.
    """

    def __init__(self, layouts: Sequence[Layout], finder: Finder, config: DataConfig) -> None:
        self._layouts, self._finder, first = layouts, finder, layouts[0]
        self.path, self.path_column = first.grid.path, first.column
        self.has_header, self.headings = bool(first.header), first.headings
        self.sheets = [x.grid.sheet for x in layouts if x.grid.sheet]
        # Sheets that are called `train` and `test` stand for a column.
        self._sheet_column = None
        if _splits.are_splits(self.sheets) and not _splits.headed(self.headings):
            self._sheet_column, self.headings = len(self.headings), [*self.headings, "sheet"]
        # How many cells a row may have, and how many of them a longer row may fill.
        self._width = self._filled = 0
        if first.grid.is_text and config.follows(Rule.NAMES):
            if first.header:
                self._width = len(first.header)
                self._filled = max(i for i, heading in enumerate(first.header, 1) if heading)
            elif not config.label_column and first.width() > 1:
                self._width = self._filled = first.width()
        cells = [cell for each in layouts for cell in each.cells(each.column)]
        finder.settle(cells[:: 1 + len(cells) // 200])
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
        for grid, _, header, sample, *_ in self._layouts:
            for number, cells in grid.limited():
                # Tables that were joined repeat their header.
                if number < sample[0][0] or cells == header:
                    continue
                if (place := self._sheet_column) is not None:
                    cells = [*(cells + [""] * place)[:place], grid.sheet or ""]
                yield grid, number, cells

    def _checked(self, grid: Grid, number: int, cells: list[str]) -> list[str]:
        if 0 < self._width < len(cells) and any(cells[self._filled :]):
            others = "the header has" if self.has_header else "most lines have"
            raise ValueError(
                f"Line {number} of {self.path} has {len(cells)} cells, and {others} {self._width}: "
                f"{listed(cells)}. If a cell has a delimiter in it, put it in quotes, such as "
                '"oak, red". Otherwise give every column a heading.'
            )
        # Two stray quotes make one cell of the rows between them.
        if grid.is_text and len(lines := "\t".join(cells).splitlines()) > 1:
            swallowed = (re.split(r"[,;\t|]", line) for line in lines[1:])
            if any(self._finder.find(cell_of(x, self.path_column).strip()) for x in swallowed):
                raise unclosed_quote(self.path, number)
        return cells


class Columns(NamedTuple):
    # Several are one-hot.
    labels: Sequence[int]
    split: int | None
    group: int | None
    # If there are no labels, the columns that may hold them.
    candidates: Sequence[int] = ()
    # Whether any of the candidates looks more like labels than like measurements or notes.
    is_likely: bool = False


def choose(body: Body, config: DataConfig, needs_labels: bool, is_given: bool) -> Columns:
    """Unless the user has given the table, only a heading can make a column the labels."""
    values, headings = body.values, body.headings
    group = None
    # The other table may have it.
    if config.group_column and places_of(config.group_column, headings):
        group = column_named(config.group_column, headings, "--group-column", body.path)
    named = _named_labels(body, config.label_column) if config.label_column else []
    taken = {body.path_column, *named}
    plain = {i: _headings.plain(x) for i, x in enumerate(headings) if i not in taken}
    headed = [i for name in _headings.LABELS for i in plain if plain[i] == name and values[i]]
    split = next((i for i in _splits.headed(headings) if i in plain), None)
    if split is None and config.follows(Rule.NAMES):
        by_cells = [i for i in plain.keys() - headed if _splits.are_splits(values[i])]
        split = by_cells[0] if len(by_cells) == 1 else None
    found = Columns(named, split, group)
    if named:
        return found
    if len(twins := [i for i in headed if plain[i] == plain[headed[0]]]) > 1:
        return found._replace(candidates=twins, is_likely=True)
    taken = {split, group, *places_of(config.positives_column, headings)}  # type: ignore[arg-type]
    if is_export := _BOOKKEEPING.issubset(headings):
        taken.update(i for i in plain if headings[i] in _BOOKKEEPING)
    others = [
        i for i in plain if i not in taken and values[i] and not _headings.is_unnamed(headings[i])
    ]
    # Numbers under some other heading may be anything, such as widths.
    worded = [i for i in others if not all(map(_classes.NUMBER.fullmatch, values[i]))]
    likely = [i for i in worded if is_given and not _headings.is_aside(headings[i])]
    likely += [i for i in others if is_label_like(headings[i])]
    # Beside a column `label` that is still to be filled in, no other is the labels.
    is_alone = len(others) == 1 and set(_headings.LABELS).isdisjoint(plain.values())
    is_fit = (needs_labels or worded or is_export or not body.has_header) if is_given else likely
    if labels := twins or (others if is_alone and is_fit else _by_heading(body, others, config)):
        return found._replace(labels=labels)
    return found._replace(candidates=others, is_likely=bool(likely))


def _named_labels(body: Body, name: str) -> list[int]:
    """One column, or one-hot columns with commas between their headings."""
    names = [name] if places_of(name, body.headings) else name.split(",")
    places = [column_named(x, body.headings, "--label-column", body.path) for x in names]
    if body.path_column in places:
        raise ValueError(
            f"The column {body.headings[body.path_column]!r} of {body.path} holds the paths. "
            f"Expected another of {listed(body.headings, 40)} for --label-column."
        )
    others = [body.headings[i] for i in places if not _classes.are_flags(body.values[i])]
    if len(places) > 1 and others:
        raise ValueError(
            f"Expected only 0 and 1 in each of several label columns, but {body.path} has other "
            f"values under {listed(others)}. Give --label-column one heading."
        )
    return list(dict.fromkeys(places))


def _by_heading(body: Body, others: list[int], config: DataConfig) -> list[int]:
    plain = {i: _headings.plain(body.headings[i]) for i in others}
    hinted = [i for name in (*_headings.PERHAPS_LABELS, "y") for i in others if plain[i] == name]
    if not config.follows(Rule.NAMES):
        return hinted[:1]
    flags = {i: body.values[i] for i in others if _classes.are_flags(body.values[i])}
    rest = [i for i in others if i not in flags and not _headings.is_aside(body.headings[i])]
    # `target` among flags is a label, unless it is plainly one of several classes.
    marks = sum(n for counts in flags.values() for cell, n in counts.items() if _classes.flag(cell))
    is_class = len(flags) > 2 and marks == max(counts.total() for counts in flags.values())
    if body.has_header and len(flags) > 1 and not rest and (is_class or not hinted):
        return list(flags)
    hinted = [i for i in hinted if plain[i] != "y" or len(others) == 1]
    if len(hinted) != 1:
        return []
    rivals = {plain[i] for i in others if i != hinted[0] and is_label_like(body.headings[i])}
    # `category_id` only numbers `category`.
    return hinted if rivals <= {"y", f"{plain[hinted[0]]}id"} else []


def question(body: Body, candidates: Sequence[int]) -> str:
    if not candidates:
        return (
            f"{body.path} has no column of labels. Expected one beside the paths, as in "
            "`cats/1.jpg,cat`."
        )
    names = "the numbers " * (not body.has_header) + listed(
        [body.headings[i] for i in candidates], 40
    )
    return (
        f"Cannot tell which column of {body.path} holds the labels. Give --label-column one of "
        f"{names}. For one-hot columns, give all of theirs, with commas between them."
    )


def described(body: Body, columns: Columns) -> str:
    def name(*places: int) -> str:
        headings = [body.headings[i] for i in places]
        if body.has_header and all(headings):
            return listed(headings)
        return "column " + ", ".join(str(i + 1) for i in places)

    parts = [f"paths from {name(body.path_column)}"]
    if columns.labels:
        parts.append(f"{'one-hot ' * (len(columns.labels) > 1)}labels from {name(*columns.labels)}")
    for what, place in (("splits", columns.split), ("groups", columns.group)):
        parts.extend([] if place is None else [f"{what} from {name(place)}"])
    sheets = f" ({listed(body.sheets)})" if body.sheets else ""
    return f"{body.path.name}{sheets} gives {'; '.join(parts)}."
