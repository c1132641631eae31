"""Reads a table of paths and labels, as people and programs write one."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from keras_ssl._base.settings import DataConfig
from keras_ssl.data._layout._names import in_order
from keras_ssl.data._listing import Entry, Listing, Topic
from keras_ssl.data._tables import _classes, _columns, _layout, _splits
from keras_ssl.data._tables._classes import NoClasses
from keras_ssl.data._tables._columns import Body, Columns
from keras_ssl.data._tables._formats._grid import UNCOMPUTED, Grid, NotATable, cell_of
from keras_ssl.data._tables._formats._opening import content_of, grids
from keras_ssl.data._tables._headings import column_named, listed, places_of
from keras_ssl.data._tables._notes import Notes, rows
from keras_ssl.data._tables._paths import Finder

__all__ = ["NotATable", "read_table"]


class _Row(NamedTuple):
    name: str
    # A cell, or the places of the marks in one-hot columns.
    label: Any
    split: str
    group: str
    grid: Grid
    number: int


def read_table(
    path: Path, finder: Finder, config: DataConfig, needs_labels: bool, found: bytes | None = None
) -> Listing:
    """One entry for each file that a row names. Without `needs_labels`, the table is the data.

    `found` is the content of a table that lies among the images, and that nobody has asked for.
    """
    notes = Notes()
    # Then what the user says of labels is about another table.
    is_relabelled = not needs_labels and config.labels is not None
    content = content_of(path) if found is None else found
    ways = grids(path, content, config, not is_relabelled, notes)
    try:
        body = Body(_layout.layouts(ways, finder, config, notes), finder, config)
    except ValueError as error:
        # A wrong encoding may be why no name matches.
        if any(each.topic == Topic.ENCODING for each in notes.assumptions):
            raise ValueError(f"{error} {notes.warnings[0]}") from error
        raise
    _check_path_column(body, finder, config)
    columns = _columns.choose(body, config, needs_labels, is_given=found is None)
    if needs_labels and not columns.labels:
        raise ValueError(_columns.question(body, columns.candidates))
    matched = _matched(body, columns, finder, notes)
    labels: Sequence[str | None] = [None] * len(matched)
    try:
        if needs_labels or config.class_depth != 0:
            labels = _labels(body, columns, matched, config, Notes() if is_relabelled else notes)
    except NoClasses as error:
        if needs_labels or (config.label_column and not is_relabelled):
            raise
        # Pretraining needs no labels.
        if not is_relabelled:
            notes.warn(f"{error} Until then, the images have no labels from this table.")
    splits = _splits.Splits()
    if columns.split is not None:
        splits = _splits.read([row.split for row in matched], labels, config, path, notes)
    elif config.test_split not in (None, "none") and not (needs_labels or is_relabelled):
        raise ValueError(
            f"{path} has no column of splits, so it has no split {config.test_split!r}. Expected "
            "one with the heading `split`, for --test-split."
        )
    entries = _entries(matched, labels, splits)
    _tell(body, columns._replace(labels=columns.labels if any(labels) else ()), entries, notes)
    groups = {x.name: group for x in matched if x.group and (group := _classes.value_of(x.group))}
    return Listing(
        entries, notes.assumptions, (), None if columns.group is None else groups, body.headings
    )


def _check_path_column(body: Body, finder: Finder, config: DataConfig) -> None:
    name = config.path_column
    # Of two tables only one need have it, which is checked when both have been read.
    if not name or (config.labels is not None and not places_of(name, body.headings)):
        return
    if column_named(name, body.headings, "--path-column", body.path) != body.path_column:
        raise ValueError(
            f"The column {name!r} of {body.path} names no file that exists. Expected paths "
            f"relative to {finder.places()}, as under {body.headings[body.path_column]!r}, for "
            "--path-column."
        )


def _matched(body: Body, columns: Columns, finder: Finder, notes: Notes) -> list[_Row]:
    """The chosen cells of the rows that name a file."""
    found, examples, count = [], list[str](), 0
    # Equal cells share one object.
    shared: dict[Any, Any] = {}
    places = body.path_column, next(iter(columns.labels), None), columns.split, columns.group
    for grid, number, cells in body.rows():
        cell, label, split, group = chosen = [cell_of(cells, place) for place in places]
        if grid.sheet and (formula := next((x for x in chosen if x.startswith(UNCOMPUTED)), None)):
            raise ValueError(
                f"The sheet {grid.sheet!r} of {body.path} has {formula[1:-1]}. Open the workbook "
                "in a spreadsheet program and save it, which stores the values."
            )
        if name := finder.find(cell):
            kind = _classes.marked(cells, columns.labels) if len(columns.labels) > 1 else label
            kind, split, group = (shared.setdefault(x, x) for x in (kind, split, group))
            found.append(_Row(name, kind, split, group, grid, number))
        elif (count := count + 1) <= 10:
            examples.append(f"{cell[:200]!r} ({grid.place(number)})")
    notes.leave_out(
        count,
        "matching no file or several",
        f"Left out {rows(count)} of {body.path}, matching no file or several: "
        f"{', '.join(examples)}{', ...' if count > len(examples) else ''}",
    )
    return found


def _labels(
    body: Body, columns: Columns, matched: Sequence[_Row], config: DataConfig, notes: Notes
) -> Sequence[str | None]:
    cells = [row.label for row in matched]
    if len(columns.labels) == 1:
        return _classes.read(cells, config, body.path, notes)
    if not columns.labels:
        if columns.is_likely:
            raise NoClasses(_columns.question(body, columns.candidates))
        return [None] * len(cells)
    if None in cells:
        *_, grid, number = matched[cells.index(None)]
        raise NoClasses(
            f"Expected 0 or 1 in each one-hot column of {body.path}, but {grid.place(number)} has "
            f"{listed(next(x for n, x in grid.rows() if n == number), 20)}. Correct it, or give "
            "--label-column."
        )
    return _classes.read_one_hot(cells, body.headings, body.path, notes)


def _entries(
    matched: Sequence[_Row], labels: Sequence[str | None], splits: _splits.Splits
) -> list[Entry]:
    """Sorted, so that the order of the rows does not matter."""
    found: dict[str, Entry] = {}
    # A row without a label, such as that of a skipped task, gives way to one that has one.
    for row, label in sorted(zip(matched, labels, strict=True), key=lambda x: x[1] is None):
        entry = Entry(
            row.name, None if row.split in splits.unscored else label, row.split in splits.held_out
        )
        usual = found.setdefault(row.name, entry)
        if usual.is_test != entry.is_test or (label and usual.label != entry.label):
            first = next(x for x in matched if x.name == row.name and x is not row)
            raise ValueError(
                f"In {row.grid.path}, {first.grid.place(first.number)} and "
                f"{row.grid.place(row.number)} give {row.name} different labels or splits. "
                "Expected one class for each image. Remove one, or give another --label-column."
            )
    return [found[name] for name in sorted(found, key=in_order)]


def _tell(body: Body, columns: Columns, entries: Sequence[Entry], notes: Notes) -> None:
    name, flags = body.path.name, "--path-column NAME, --label-column NAME"
    notes.assume(Topic.COLUMNS, _columns.described(body, columns), flags)
    finding = f"No column of {name} is taken as labels."
    if classes := sorted({entry.label for entry in entries if entry.label}):
        count = "1 class" if len(classes) == 1 else f"{len(classes):,} classes"
        finding = f"{name} has {count}: {listed(classes, 5)}."
    notes.assume(Topic.CLASSES, finding, "--label-column NAME")
    if notes.left_out:
        finding = f"No label is taken from {'; '.join(notes.left_out)}, in {name}."
        notes.assume(Topic.LEFT_OUT, finding, flags)
    notes.assumptions.sort(key=lambda each: list(Topic).index(Topic(each.topic)))
    for message in notes.warnings:
        warnings.warn(message, stacklevel=2)
