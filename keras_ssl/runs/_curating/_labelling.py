"""What the explorer needs in order to save one table with all the labels, old and new."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl._base import writing
from keras_ssl._base.settings import DataConfig, PathLike
from keras_ssl.data.internal import NO_LABELS, Dataset
from keras_ssl.report.internal import next_fit
from keras_ssl.runs import _inputs, _tables
from keras_ssl.runs._curating import _findings

_GROUP = "group"


def of(dataset: Dataset, every: Dataset, listed: np.ndarray, shown: int) -> dict[str, Any]:
    """For the `listed` rows, of which the first have photos. `every` is the set before reading."""
    labels = list(map(dataset.label, listed))
    # The browser keeps unsaved work under this, so other images or other labels start afresh.
    key = repr((dataset.facts["hash"][listed].tolist(), dataset.ids[listed].tolist(), labels))
    return {
        "key": hashlib.sha256(key.encode()).hexdigest()[:16],
        "labels": labels,
        "classes": [every.class_name(x) for x in np.unique(every.labels) if x >= 0],
        "is_test": dataset.is_test[listed].tolist(),
        "cells": [_cells([_findings.path(dataset, row)]) for row in listed],
        "table": _table(dataset.take(listed[:shown]), every) if every.source.has_files else None,
    }


def _table(shown: Dataset, every: Dataset) -> dict[str, Any] | None:
    """Splits and groups go with the labels, or a later score would leak."""
    # A table has one label for a file, and none for each of its frames.
    if shown.facts["frames"].max() > 1:
        return None
    has_splits, has_groups = bool(every.is_test.any()), _has_groups(every)

    def rest(dataset: Dataset, row: int) -> list[str]:
        split = "test" if dataset.is_test[row] else "train"
        return [split] * has_splits + [writing.text_cell(dataset.groups[row])] * has_groups

    def are_needed(dataset: Dataset) -> np.ndarray:
        return dataset.is_test | (dataset.groups != "")

    # Those that the page does not show, with any that could not be read.
    others = every.take(~np.isin(every.places, shown.places))
    others = others.take((others.labels >= 0) | are_needed(others))
    lines = (_findings.with_label(others, x) + rest(others, x) for x in range(len(others)))
    ends = (rest(shown, row) for row in range(len(shown)))
    return {
        "header": ",".join(["path", "label", *["split"] * has_splits, *[_GROUP] * has_groups])
        + "\r\n",
        # What follows each label, and whether the row is written even without one.
        "ends": [
            ("," * bool(x) + _cells(x), int(y))
            for x, y in zip(ends, are_needed(shown), strict=True)
        ],
        "others": "".join(map(_tables.line, lines)),
        "labelled_elsewhere": int(np.sum(others.labels >= 0)),
        "no_labels": NO_LABELS,
    }


def command(folder: Path, model: PathLike, config: DataConfig, every: Dataset) -> list[Any]:
    """What was said of the old labels does not hold for the new table."""
    stale = "labels", "label_column", "labels_encoding", "class_depth", "group_column"
    own = _inputs.without(config, *stale, *["path_column"] * bool(config.labels))
    if config.labels and every.is_test.any() and own.test_split:
        own = _inputs.without(own, "test_split")
    groups = ["--group-column", _GROUP] * _has_groups(every)
    return [*next_fit(folder, model, own), "--labels", "labels.csv", *groups, "--out", "classifier"]


def _has_groups(dataset: Dataset) -> bool:
    return bool((dataset.groups != "").any())


def _cells(values: list[str]) -> str:
    return _tables.line(values).removesuffix("\r\n")
