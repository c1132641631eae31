"""Reads a table of paths and labels, as people and programs write one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from keras_ssl._base.notes import warn
from keras_ssl._base.settings import NONE, DataConfig, Targets
from keras_ssl.data._layout import _settings
from keras_ssl.data._layout._names import in_order
from keras_ssl.data._listing import Assumption, Entry, Listing, Topic
from keras_ssl.data._tables import _cells, _columns, _targets
from keras_ssl.data._tables._cells import NoClasses, Notes
from keras_ssl.data._tables._columns import Columns
from keras_ssl.data._tables._formats._grid import UNCOMPUTED, Grid, cell_of
from keras_ssl.data._tables._formats._opening import grids
from keras_ssl.data._tables._headings import column_named, places_of
from keras_ssl.data._tables._layout import Table
from keras_ssl.data._tables._paths import Finder

_COLUMN_FLAGS = "--path-column NAME, --label-column NAME"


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
    notes = Notes(path)
    # Then what the user says of labels is about another table.
    is_relabelled = not needs_labels and config.labels is not None
    table = _opened(found, finder, config, is_relabelled, notes)
    is_for_targets = config.targets in (Targets.NUMBERS, Targets.LISTS) and not is_relabelled
    columns = _columns.choose(table, config, needs_labels or is_for_targets, is_given=found is None)
    described = _columns.described(table, columns)
    notes.assumptions.append(Assumption(Topic.COLUMNS, described, _COLUMN_FLAGS))
    matched = _matched(table, columns, finder, notes)
    labels: Sequence[str | None] = [None] * len(matched)
    try:
        if needs_labels or config.class_depth != 0:
            labels = _labels(
                table, columns, matched, config, Notes(path) if is_relabelled else notes
            )
    except NoClasses as error:
        if needs_labels or is_for_targets or (config.label_column and not is_relabelled):
            raise
        # Pretraining needs no labels.
        if not is_relabelled:
            notes.warnings.append(f"{error} Until then, the images have no labels from this table.")
    scored, unscored = set[str](), set[str]()
    if columns.split is not None:
        scored, unscored = _cells.splits([row.split for row in matched], labels, config, notes)
    elif config.test_split not in (None, NONE) and not (needs_labels or is_relabelled):
        raise ValueError(
            f"{path} has no column of splits, so it has no split {config.test_split!r}. Expected "
            "one with the heading `split`, for --test-split."
        )
    entries = _entries(matched, labels, scored | unscored, unscored)
    classes = sorted({entry.label for entry in entries if entry.label})
    notes.assumptions.append(
        _targets.described(classes, config.targets, path.name)
        if is_for_targets
        else _settings.of_classes(path.name, classes, "--label-column NAME")
    )
    for message in notes.warnings:
        warn(message)
    told = sorted(notes.assumptions, key=lambda each: list(Topic).index(Topic(each.topic)))
    groups = {
        x.name: y for x in matched if x.group and (y := _cells.unescaped(_cells.value_of(x.group)))
    }
    return Listing(entries, told, (), None if columns.group is None else groups, table.headings)


def _opened(
    content: bytes | None, finder: Finder, config: DataConfig, is_relabelled: bool, notes: Notes
) -> Table:
    path, name = notes.path, config.path_column
    ways, guessed = grids(path, content, config, not is_relabelled)
    if guessed:
        finding = f"{path.name} is not Unicode, so it was read as {guessed}."
        notes.assumptions.append(Assumption(Topic.ENCODING, finding, "--labels-encoding NAME"))
        notes.warnings.append(
            f"{finding} If its letters come out wrong, give --labels-encoding (`labels_encoding`), "
            "such as cp1251, shift_jis or gbk."
        )
    try:
        table = Table(ways, finder, config)
    except ValueError as error:
        # A wrong encoding may be why no name matches.
        raise ValueError(" ".join([str(error), *notes.warnings])) from error
    # Of two tables only one need have it, which is checked when both have been read.
    if not name or (config.labels is not None and not places_of(name, table.headings)):
        return table
    if column_named(name, table.headings, "--path-column", path) != table.path_column:
        raise ValueError(
            f"The column {name!r} of {path} names no file that exists. Expected paths relative to "
            f"{finder.places()}, as under {table.headings[table.path_column]!r}, for --path-column."
        )
    return table


def _matched(table: Table, columns: Columns, finder: Finder, notes: Notes) -> list[_Row]:
    """The chosen cells of the rows that name a file."""
    found, examples, count = [], list[str](), 0
    # Equal cells share one object.
    shared: dict[Any, Any] = {}
    places = table.path_column, next(iter(columns.labels), None), columns.split, columns.group
    for grid, number, cells in table.rows():
        cell, label, split, group = chosen = [cell_of(cells, place) for place in places]
        if grid.sheet and (formula := next((x for x in chosen if x.startswith(UNCOMPUTED)), None)):
            raise ValueError(
                f"The sheet {grid.sheet!r} of {table.path} has {formula[1:-1]}. Open the workbook "
                "in a spreadsheet program and save it, which stores the values."
            )
        if name := finder.find(cell):
            kind = _cells.marked(cells, columns.labels) if len(columns.labels) > 1 else label
            kind, split, group = (shared.setdefault(x, x) for x in (kind, split, group))
            found.append(_Row(name, kind, split, group, grid, number))
        elif (count := count + 1) <= 10:
            examples.append(f"{cell[:200]!r} ({grid.place(number)})")
    if count:
        finding = f"Left out {_cells.rows(count)} of {table.path.name}, matching no file or several"
        notes.assumptions.append(Assumption(Topic.LEFT_OUT, f"{finding}.", _COLUMN_FLAGS))
        notes.warnings.append(f"{finding}: {', '.join(examples)}{', ...' * (count > 10)}")
    return found


def _labels(
    table: Table, columns: Columns, matched: Sequence[_Row], config: DataConfig, notes: Notes
) -> Sequence[str | None]:
    cells = [row.label for row in matched]
    if columns.question:
        raise NoClasses(columns.question)
    if not columns.labels:
        return [None] * len(cells)
    if len(columns.labels) == 1 and config.targets is not Targets.LISTS:
        if config.targets is Targets.NUMBERS:
            return _targets.numbers(cells, notes)
        return _cells.classes(cells, config, notes)
    if stray := next((row for row in matched if row.label is None), None):
        raise NoClasses(
            f"Expected 0 or 1 in each one-hot column of {table.path}, but "
            f"{stray.grid.place(stray.number)} has something else. Correct it, or give "
            "--label-column."
        )
    if config.targets is not Targets.LISTS:
        return _cells.one_hot(cells, table.headings, notes)
    # A split without any label is one that has not been labelled.
    splits = {row.split for row in matched if row.label}
    labelled = [row for row in matched if row.split in splits]
    names, cells = [row.name for row in labelled], [row.label for row in labelled]
    if len(columns.labels) == 1:
        lists = _targets.lists(cells, notes)
    else:
        lists = [[table.headings[place] for place in places] for places in cells]
    found = iter(_targets.joined(names, lists, notes))
    return [next(found) if row.split in splits else None for row in matched]


def _entries(
    matched: Sequence[_Row], labels: Sequence[str | None], held_out: set[str], unscored: set[str]
) -> list[Entry]:
    """Sorted, so that the order of the rows does not matter."""
    found: dict[str, Entry] = {}
    # A row without a label, such as that of a skipped task, gives way to one that has one.
    for row, label in sorted(zip(matched, labels, strict=True), key=lambda x: x[1] is None):
        entry = Entry(row.name, label, row.split in held_out, row.split)
        if row.split in unscored:
            entry = entry._replace(label=None, unscored=label)
        usual = found.setdefault(row.name, entry)
        if usual.is_test != entry.is_test or (label and usual.label != entry.label):
            first = next(x for x in matched if x.name == row.name and x is not row)
            raise ValueError(
                f"In {row.grid.path}, {first.grid.place(first.number)} and "
                f"{row.grid.place(row.number)} give {row.name} different labels or splits. "
                "Expected one class for each image. Remove one, or give another --label-column."
            )
    return [found[name] for name in sorted(found, key=in_order)]
