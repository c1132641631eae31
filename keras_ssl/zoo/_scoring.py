"""Scores an entry's stored weights, and knows the data again that scores are of."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_ssl._base import stages
from keras_ssl._base.rules import OF_PIXELS, Rule
from keras_ssl._base.settings import OF_PREPROCESSING, DataConfig
from keras_ssl.data.internal import Dataset, Preprocessing, Provenance, open_dataset
from keras_ssl.evaluation.internal import (
    MOST_TO_CROSS,
    Folds,
    LabelledSplit,
    examine,
    score_rows,
    split_for_testing,
    to_score,
)
from keras_ssl.zoo._model import TrainedModel

Rows = list[dict[str, Any]]


def scored(
    model: TrainedModel, config: DataConfig, progress: stages.Report | None
) -> dict[str, Any]:
    """A manifest's `results` and `scored_on`."""
    dataset = open_dataset(config, stages.counting(progress, "reading"))
    split = split_for(model, dataset)
    rows = results(model, split, progress)
    return {"results": rows, "scored_on": description(dataset, config, split.folds)}


def split_for(model: TrainedModel, dataset: Dataset) -> LabelledSplit:
    split = split_for_testing(to_score(dataset).read(model.preprocessing), model.provenance())
    split.require_score()
    return split


def results(model: TrainedModel, split: LabelledSplit, progress: stages.Report | None) -> Rows:
    features = model.features(split.dataset, split.folds, progress=progress)
    (progress or stages.silent)(stages.Progress("evaluating"))
    return without_class_names(score_rows({"trained": examine(features)}, str))


def results_again(
    model: TrainedModel,
    dataset: Dataset,
    scored_on: Mapping[str, Any],
    progress: stages.Report | None,
) -> Rows:
    """By the protocol that `scored_on` records."""
    if scored_on.get("checked_for_leakage", True):
        return results(model, split_for(model, dataset), progress)
    how = model.preprocessing.overridden(DataConfig.of(scored_on))
    return results(model, _unchecked(dataset, how, scored_on.get("folds", 1) > 1), progress)


def _unchecked(dataset: Dataset, how: Preprocessing, may_cross: bool) -> LabelledSplit:
    """The split that the data alone gives, with no look at copies or at any model."""
    read = to_score(dataset).read(how).replace(signatures=None)
    return split_for_testing(read, Provenance(), most_to_cross=MOST_TO_CROSS * may_cross)


def description(
    dataset: Dataset, config: DataConfig, folds: Folds | None, may_cross: bool = False
) -> dict[str, Any]:
    """A manifest's `scored_on`. Without `folds`, it counts what the data alone gives."""
    # Small, and the same for every model: enlarging a set only to know it would be slow.
    rules_off = OF_PIXELS.intersection(config.rules_off) - {Rule.TAGS}
    how = dataset.settled(Preprocessing(framing="centre", rules_off=rules_off))
    plain = _unchecked(dataset, how, False)
    folds = folds or (_unchecked(dataset, how, True) if may_cross else plain).folds
    return {**counts(folds), **settings_of(config), "checksum": _checksum(plain)}


def counts(folds: Folds) -> dict[str, int]:
    found = {"train": len(folds.taught), "test": len(folds.tested)}
    return found | ({"folds": folds.count} if folds.count > 1 else {})


def settings_of(config: DataConfig) -> dict[str, Any]:
    hidden = "data", "labels", *OF_PREPROCESSING
    return {"rules_off": [], **{k: v for k, v in config.changes().items() if k not in hidden}}


def without_class_names(rows: Rows) -> Rows:
    """An entry is for others to read, and the names of the classes may be private."""
    return [{key: value for key, value in row.items() if key != "never_named"} for row in rows]


def is_same_data(recorded: Mapping[str, Any], found: Mapping[str, Any]) -> bool:
    """Both are a `scored_on`. Where none was recorded, the counts stand for the checksum."""
    keys = ("checksum",) if recorded.get("checksum") else ("train", "test")
    return all(recorded[key] == found[key] for key in keys)


def _checksum(split: LabelledSplit) -> str:
    """Of the pixels, and of which images share a class and a split. Names and order are not."""
    images, labels = split.dataset.images, split.dataset.labels
    is_test = np.isin(np.arange(len(labels)), split.folds.tested)

    def of_class(label: int) -> bytes:
        rows = np.flatnonzero(labels == label).tolist()
        hashes = (hashlib.sha256(images[row].tobytes()).digest() for row in rows)
        members = sorted(bytes([int(is_test[x])]) + y for x, y in zip(rows, hashes, strict=True))
        return hashlib.sha256(b"".join(members)).digest()

    return hashlib.sha256(b"".join(sorted(map(of_class, np.unique(labels))))).hexdigest()
