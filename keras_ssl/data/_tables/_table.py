"""Reads a table of paths and labels, as people and programs write one."""

import dataclasses
import functools
import itertools
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_ssl.data._config import DataConfig
from keras_ssl.data._listing import Entry, Listing
from keras_ssl.data._tables import _classes, _columns, _headings, _layout, _one_hot, _splits
from keras_ssl.data._tables._body import Body
from keras_ssl.data._tables._columns import Columns
from keras_ssl.data._tables._formats._opening import grids
from keras_ssl.data._tables._header import cell_of
from keras_ssl.data._tables._notes import Notes, rows
from keras_ssl.data._tables._paths import Finder


@dataclasses.dataclass
class _Cells:
    """The chosen columns, with an item for each row."""

    # `None` if the row matches no file.
    names: list[str | None] = dataclasses.field(default_factory=list)
    # A cell, or the places of the marks in one-hot columns.
    labels: list[Any] = dataclasses.field(default_factory=list)
    splits: list[str] = dataclasses.field(default_factory=list)
    groups: dict[str, str] = dataclasses.field(default_factory=dict)
    # Why the one-hot columns cannot be read.
    flaw: str | None = None


def read_table(path: Path, finder: Finder, config: DataConfig, needs_labels: bool) -> Listing:
    """One entry for each file that a row names. Without `needs_labels`, the table is the data."""
    notes = Notes()
    # Then what the user says of labels is about another table.
    is_relabelled = not needs_labels and config.labels is not None
    try:
        body = _body(path, finder, config, is_relabelled, notes)
    except ValueError as error:
        # A wrong encoding may be why no name matches.
        if any(each.topic == "Encoding" for each in notes.assumptions):
            raise ValueError(f"{error} {notes.warnings[0]}") from error
        raise
    columns = _columns.choose(body, config, needs_labels)
    if needs_labels and not columns.labels:
        raise ValueError(_columns.question(body, columns.candidates))
    cells = _cells(body, columns, finder, notes)
    labels = _labels(
        body, columns, cells, config, needs_labels, Notes() if is_relabelled else notes
    )
    splits = _splits.Splits()
    if columns.split is not None:
        splits = _splits.read(cells.splits, labels, config, path, notes)
    elif config.test_split not in (None, "none") and not (needs_labels or is_relabelled):
        raise ValueError(
            f"{path} has no column of splits, so it has no split {config.test_split!r}. Expected "
            "one with the heading `split`, for --test-split."
        )
    entries = _entries(body, cells, labels, splits)
    _tell(body, columns._replace(labels=columns.labels if any(labels) else ()), entries, notes)
    groups = None if columns.group is None else cells.groups
    return Listing(entries, notes.assumptions, groups=groups, headings=body.headings)


def _body(
    path: Path, finder: Finder, config: DataConfig, is_relabelled: bool, notes: Notes
) -> Body:
    named = [x for x in (config.path_column, config.label_column, config.group_column) if x]
    found = grids(path, config.labels_encoding, not is_relabelled, notes)
    body = Body(_layout.layouts(found, finder, config.path_column, named), finder, config, notes)
    name = config.path_column
    # Of two tables only one need have it, which is checked when both have been read.
    if name and (config.labels is None or _headings.places_of(name, body.headings)):
        place = _headings.column_named(name, body.headings, "--path-column", path)
        if place != body.path_column:
            raise ValueError(
                f"The column {name!r} of {path} names no file that exists. Expected paths relative "
                f"to {finder.places()}, as under {body.headings[body.path_column]!r}, for "
                "--path-column."
            )
    return body


def _cells(body: Body, columns: Columns, finder: Finder, notes: Notes) -> _Cells:
    found, examples = _Cells(), list[str]()
    # Equal cells share one object.
    shared: dict[Any, Any] = {}
    group_of = functools.lru_cache(4096)(_classes.value_of)
    label = columns.labels[0] if columns.labels else None
    is_one_hot = len(columns.labels) > 1
    for grid, number, cells in body.rows():
        found.names.append(name := finder.find(cell_of(cells, body.path_column)))
        if name is None:
            if len(examples) < 10:
                examples.append(
                    f"{cell_of(cells, body.path_column)[:200]!r} ({grid.place(number)})"
                )
            continue
        kind = _one_hot.marked(cells, columns.labels) if is_one_hot else cell_of(cells, label)
        if kind is None and not found.flaw:
            found.flaw = (
                f"Expected 0 or 1 in each one-hot column of {body.path}, but {grid.place(number)} "
                f"has {_headings.listed(cells, 20)}. Correct it, or give --label-column."
            )
        split = cell_of(cells, columns.split)
        found.labels.append(shared.setdefault(kind, kind))
        found.splits.append(shared.setdefault(split, split))
        if columns.group is not None and (group := group_of(cell_of(cells, columns.group))):
            found.groups[name] = group
    count = len(found.names) - len(found.labels)
    notes.leave_out(
        count,
        "matching no file or several",
        f"Left out {rows(count)} of {body.path}, matching no file or several: "
        f"{', '.join(examples)}{', ...' if count > len(examples) else ''}",
    )
    return found


def _labels(
    body: Body, columns: Columns, cells: _Cells, config: DataConfig, is_needed: bool, notes: Notes
) -> Sequence[str | None]:
    if len(columns.labels) == 1:
        return _classes.read(cells.labels, config.data_rules, body.path, notes)
    if not columns.labels:
        doubt = _columns.question(body, columns.candidates) if columns.is_likely else None
    elif not (doubt := cells.flaw or _one_hot.refusal(cells.labels, body.headings, body.path)):
        return _one_hot.read(cells.labels, body.headings, body.path, notes)
    if doubt and (is_needed or config.label_column):
        raise ValueError(doubt)
    # Pretraining needs no labels.
    if doubt:
        notes.warn(f"{doubt} Until then, the images have no labels.")
    return [None] * len(cells.labels)


def _entries(
    body: Body, cells: _Cells, labels: Sequence[str | None], splits: _splits.Splits
) -> list[Entry]:
    """Sorted, so that the order of the rows does not matter."""
    entries = [
        Entry(name, None if split in splits.unscored else label, split in splits.held_out)
        for name, label, split in zip(filter(None, cells.names), labels, cells.splits, strict=True)
    ]
    # As if they were split at their slashes.
    ordered = sorted(entries, key=lambda entry: entry.name.replace("/", "\0"))
    for first, second in itertools.pairwise(ordered):
        if first.name == second.name and first != second:
            raise _conflict(body, cells, entries, first.name)
    return [entry for entry, _ in itertools.groupby(ordered)]


def _conflict(body: Body, cells: _Cells, entries: Sequence[Entry], name: str) -> ValueError:
    places = (
        x.place(y) for (x, y, _), z in zip(body.rows(), cells.names, strict=True) if z == name
    )
    own = (entry for entry in entries if entry.name == name)
    (usual, first), *others = zip(own, places, strict=True)
    second = next(place for entry, place in others if entry != usual)
    return ValueError(
        f"In {body.path}, {first} and {second} give {name} different labels or splits. Expected "
        "one class for each image. Remove one of them, or give another --label-column."
    )


def _tell(body: Body, columns: Columns, entries: Sequence[Entry], notes: Notes) -> None:
    name = body.path.name
    flags = "--path-column NAME, --label-column NAME"
    notes.infer("Columns", _columns.described(body, columns), flags)
    classes = sorted({entry.label for entry in entries if entry.label})
    if classes:
        count = "1 class" if len(classes) == 1 else f"{len(classes):,} classes"
        finding = f"{name} has {count}: {_headings.listed(classes, 5)}."
    else:
        finding = f"No column of {name} is taken as labels."
    notes.infer("Classes", finding, "--label-column NAME")
    if notes.left_out:
        finding = f"No label is taken from {'; '.join(notes.left_out)}, in {name}."
        notes.infer("Left out", finding, flags)
    order = ("Encoding", "Columns", "Splits", "Classes", "Left out")
    notes.assumptions.sort(key=lambda each: order.index(each.topic))
    for message in notes.warnings:
        warnings.warn(message, stacklevel=2)
