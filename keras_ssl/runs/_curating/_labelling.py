"""What the explorer needs in order to save one table with all the labels, old and new."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl._base import writing
from keras_ssl._base.settings import DataConfig, PathLike
from keras_ssl.data.internal import GROUP_HEADING, NO_LABELS, TRAIN_NAMES, Dataset
from keras_ssl.report.internal import next_fit
from keras_ssl.runs import _inputs, _tables
from keras_ssl.runs._curating import _findings


def of(
    folder: Path, dataset: Dataset, every: Dataset, listed: np.ndarray, shown: int
) -> dict[str, Any]:
    """For the `listed` rows, of which the first have photos. `every` is the set before reading."""
    images = list(zip(dataset.facts["hash"][listed].tolist(), dataset.ids[listed], strict=True))
    # A split that is not scored has its labels too.
    unscored = {
        x.name: x.unscored for own in every.listings[-1:] for x in own.entries if x.unscored
    }
    return {
        # The browser keeps work under these, so it outlasts a new page in the same folder.
        "key": _short_hash((str(folder.resolve()), every.source.name)),
        "ids": list(map(_short_hash, images)),
        "labels": [dataset.label(row) or unscored.get(dataset.ids[row]) for row in listed],
        "classes": [every.class_name(x) for x in np.unique(every.labels) if x >= 0],
        "is_test": dataset.is_test[listed].tolist(),
        "cells": [_cells([_findings.path(dataset, row)]) for row in listed],
        "table": _table(dataset.take(listed[:shown]), every, unscored)
        if every.source.has_files
        else None,
    }


def _short_hash(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def _table(shown: Dataset, every: Dataset, unscored: dict[str, str]) -> dict[str, Any] | None:
    """Splits and groups go with the labels, or a later score would leak."""
    # A table has one label for a file, and none for each of its frames.
    if shown.facts["frames"].max() > 1:
        return None
    splits = {x.name: x.split for own in every.listings for x in own.entries if x.split}
    has_splits, has_groups = bool(splits or every.is_test.any()), bool((every.groups != "").any())
    # If the data is a table, its rows are the only record of the images without labels.
    has_tables = [bool(x.headings) for x in every.listings]

    def rest(dataset: Dataset, row: int) -> list[str]:
        split = splits.get(dataset.ids[row], "test" if dataset.is_test[row] else "train")
        cells = [split] * has_splits + [dataset.groups[row]] * has_groups
        return list(map(writing.text_cell, cells))

    def are_needed(dataset: Dataset) -> np.ndarray:
        is_named = np.array([splits.get(x, "train") not in TRAIN_NAMES for x in dataset.ids], bool)
        return is_named | dataset.is_test | (dataset.groups != "") | has_tables[0]

    # Those that the page does not show, with any that could not be read.
    others = every.take(~np.isin(every.places, shown.places))
    labels = [others.label(row) or unscored.get(name) for row, name in enumerate(others.ids)]
    lines = (
        [_findings.path(others, row), writing.text_cell(label or ""), *rest(others, row)]
        for row, (label, is_needed) in enumerate(zip(labels, are_needed(others), strict=True))
        if label or is_needed
    )
    ends = (rest(shown, row) for row in range(len(shown)))
    header = ["path", "label", *["split"] * has_splits, *[GROUP_HEADING] * has_groups]
    return {
        "header": ",".join(header) + "\r\n",
        # What follows each label, and whether the row is written even without one.
        "ends": [
            ("," * bool(x) + _cells(x), int(y))
            for x, y in zip(ends, are_needed(shown), strict=True)
        ],
        "others": "".join(map(_tables.line, lines)),
        "labelled_elsewhere": sum(map(bool, labels)),
        "no_labels": NO_LABELS,
        "has_old_table": any(has_tables),
        "has_class_folders": has_tables == [False] and bool((every.labels >= 0).any()),
    }


def command(folder: Path, model: PathLike, config: DataConfig) -> list[Any]:
    """What was said of the old labels does not hold for the new table."""
    stale = "labels", "label_column", "labels_encoding", "class_depth", "group_column"
    own = _inputs.without(config, *stale, *["path_column"] * bool(config.labels))
    return [*next_fit(folder, model, own), "--labels", "labels.csv"]


def _cells(values: list[str]) -> str:
    return _tables.line(values).removesuffix("\r\n")
