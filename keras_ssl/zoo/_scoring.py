"""Scores an entry's stored weights, and knows the data again that scores are of."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from keras_ssl._base import stages
from keras_ssl.data.internal import DataConfig, Dataset, Preprocessing, Scored, content_hashes
from keras_ssl.evaluation.internal import Folds, examine, labelled_features, score_rows
from keras_ssl.zoo._rendering import rendering_of

Rows = list[dict[str, Any]]


@dataclasses.dataclass
class Exam:
    """Labelled data, and whether it may be cross-validated for want of a test split."""

    origin: DataConfig
    may_cross: bool = True
    progress: stages.Report | None = None

    @classmethod
    def again(
        cls,
        scored_on: Mapping[str, Any],
        data: str | None,
        labels: str | None,
        progress: stages.Report | None,
    ) -> "Exam":
        """This data, read and divided in the way that `scored_on` records."""
        origin = DataConfig.of({**scored_on, "data": data, "labels": labels})
        return cls(origin, scored_on.get("folds", 1) > 1, progress)

    def description(self) -> dict[str, Any]:
        """A manifest's `scored_on`."""
        # Small, and the same for every model: enlarging a set only to know it would be slow.
        images = self._images(Preprocessing())
        folds = Folds.of(images, self.may_cross)
        said = {k: v for k, v in self.origin.table().items() if k not in ("data", "labels")}
        return {
            "train": len(folds.taught),
            "test": len(folds.tested),
            **({"folds": folds.count} if folds.count > 1 else {}),
            **said,
            "checksum": _checksum(images),
        }

    def results(self, encoder: keras.Model, name: str) -> Rows:
        images = self._images(rendering_of(encoder))
        folds, report = (
            Folds.of(images, self.may_cross),
            stages.counting(self.progress, "embedding"),
        )
        features = labelled_features(encoder, images.splits, folds, name=name, report=report)
        (self.progress or stages.silent)(stages.Progress("evaluating"))
        return without_class_names(score_rows({"trained": examine(features)}, images))

    def _images(self, wanted: Preprocessing) -> Scored:
        return Dataset(self.origin, stages.counting(self.progress, "reading")).labelled(wanted)


def without_class_names(rows: Rows) -> Rows:
    """An entry is for others to read, and the names of the classes may be private."""
    return [{key: value for key, value in row.items() if key != "never_named"} for row in rows]


def is_same_data(recorded: Mapping[str, Any], found: Mapping[str, Any]) -> bool:
    """Both are a `scored_on`. Where none was recorded, the counts stand for the checksum."""
    keys = ("train", "test", "checksum") if recorded.get("checksum") else ("train", "test")
    return all(recorded[key] == found[key] for key in keys)


def _checksum(images: Scored) -> str:
    """Of the pixels, and of which images share a class and a split. Names and order are not."""
    hashes = [each for split in images.splits for each in content_hashes(split)]
    labels, first_test = images.labels, len(images.x_train)

    def of_class(label: int) -> bytes:
        rows = np.flatnonzero(labels == label).tolist()
        members = sorted(bytes([row >= first_test]) + hashes[row] for row in rows)
        return hashlib.sha256(b"".join(members)).digest()

    return hashlib.sha256(b"".join(sorted(map(of_class, np.unique(labels))))).hexdigest()
