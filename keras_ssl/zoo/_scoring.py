"""Scores an entry's weights, and describes the data so that it can be known again."""

import hashlib

import numpy as np

from keras_ssl._base import stages
from keras_ssl._base.rules import OF_PIXELS, Rule
from keras_ssl._base.settings import OF_PREPROCESSING, DataConfig, Table
from keras_ssl.data.internal import Dataset, Preprocessing, Provenance, open_dataset
from keras_ssl.evaluation import internal as evaluation
from keras_ssl.evaluation.internal import Folds, LabelledSplit
from keras_ssl.zoo._model import TrainedModel


def scored(model: TrainedModel, config: DataConfig, progress: stages.Report | None) -> Table:
    """A manifest's `results` and `scored_on`."""
    dataset = open_dataset(config, stages.counting(progress, "reading"))
    split = honest_split(dataset, model)
    scored_on = counts(split.folds) | settings(config) | {"checksum": checksum(dataset, config)}
    return {"results": results(model, split, progress), "scored_on": scored_on}


def honest_split(dataset: Dataset, model: TrainedModel) -> LabelledSplit:
    labelled = evaluation.to_score(dataset).read(model.preprocessing)
    split = evaluation.split_for_testing(labelled, model.provenance())
    split.require_score()
    return split


def plain_split(dataset: Dataset, how: Preprocessing, may_cross: bool) -> LabelledSplit:
    """The split that the data alone gives, with no look at copies or at any model."""
    labelled = evaluation.to_score(dataset).read(how).replace(signatures=None)
    most = evaluation.MOST_TO_CROSS if may_cross else 0
    return evaluation.split_for_testing(labelled, Provenance(), most_to_cross=most)


def results(model: TrainedModel, split: LabelledSplit, report: stages.Report | None) -> list[Table]:
    features = model.features(split.dataset, split.folds, progress=report)
    (report or stages.silent)(stages.Progress("evaluating"))
    rows = evaluation.score_rows({"trained": evaluation.examine(features)}, str)
    return list(map(without_class_names, rows))


def without_class_names(row: Table) -> Table:
    """An entry is for others to read, and the names of the classes may be private."""
    return {key: value for key, value in row.items() if key != "never_named"}


def counts(folds: Folds) -> Table:
    found = {"train": len(folds.taught), "test": len(folds.tested)}
    return found | ({"folds": folds.count} if folds.count > 1 else {})


def settings(config: DataConfig) -> Table:
    """How the data was read, but not where it is."""
    hidden = "data", "labels", *OF_PREPROCESSING
    return {"rules_off": [], **{k: v for k, v in config.changes().items() if k not in hidden}}


def thumbnails(config: DataConfig) -> Preprocessing:
    """Small, and the same for every model: enlarging a set only to know it would be slow."""
    rules_off = OF_PIXELS.intersection(config.rules_off) - {Rule.TAGS}
    return Preprocessing(framing="centre", rules_off=rules_off)


def checksum(dataset: Dataset, config: DataConfig) -> str:
    """Of the pixels, and of which images share a class and a split. Names and order are not."""
    split = plain_split(dataset, dataset.settled(thumbnails(config)), may_cross=False)
    images, labels = split.dataset.images, split.dataset.labels
    is_test = np.isin(np.arange(len(labels)), split.folds.tested)

    def of_class(label: int) -> bytes:
        rows = np.flatnonzero(labels == label).tolist()
        hashes = (hashlib.sha256(images[row].tobytes()).digest() for row in rows)
        members = sorted(bytes([int(is_test[x])]) + y for x, y in zip(rows, hashes, strict=True))
        return hashlib.sha256(b"".join(members)).digest()

    return hashlib.sha256(b"".join(sorted(map(of_class, np.unique(labels))))).hexdigest()
