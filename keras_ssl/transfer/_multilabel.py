"""Any number of labels for each image."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
from scipy import special

from keras_ssl._base import notes
from keras_ssl._base.settings import Targets
from keras_ssl._maths import Tensor, arrays
from keras_ssl.data.internal import SEPARATOR, Dataset
from keras_ssl.evaluation.internal import (
    WORST_CASES,
    Case,
    Folds,
    Measured,
    Regression,
    mean_of_known,
    ratio,
)
from keras_ssl.transfer import _heads
from keras_ssl.transfer._task import Makers, MaskSource, Size, Task

_PENALTY, _MOST_LABELS = 10.0, 1000
# With fewer positives, a label shares its threshold with the others.
_FEWEST_FOR_A_THRESHOLD = 5


@dataclasses.dataclass(frozen=True, kw_only=True)
class Multilabel(Task):
    """Scores each label from 0 to 1, by a logistic regression. A label applies above 0.5.

    Its threshold, which has the best F1 on held-out rows, is built into that score. The targets are
    a list of names for each row, or a matrix of 0 and 1 with NaN for what is not known.

    Example:
    >>> x = np.tile([[1, 0], [0, 1], [1, 1]], (5, 1))
    >>> task = kssl.transfer.Multilabel().fit(x, [["oak"], ["fence"], ["oak", "fence"]] * 5)
    >>> task.classes, (task.predict([[1, 1], [1, 0]]) > 0.5).tolist()
    (('fence', 'oak'), [[True, True], [False, True]])
    """

    name, targets = "multilabel", Targets.LISTS
    gives = "a score for each label, which applies above 0.5"
    thresholds: Sequence[float] = ()

    def with_targets(self, dataset: Dataset, masks: MaskSource) -> tuple[Self, Dataset]:
        task, y = self._marked([dataset.label(row) or "" for row in range(len(dataset))])
        return task, dataset.replace(targets=y)

    def _marked(self, cells: Sequence[Any]) -> tuple[Self, np.ndarray]:
        lists = [x.split(SEPARATOR) if isinstance(x, str) else x for x in cells]
        names = sorted({str(x) for own in lists for x in own} - {""})
        if len(names) > _MOST_LABELS:
            raise ValueError(f"There may be {_MOST_LABELS:,} labels, and these are {len(names):,}.")
        task = self if self.kind else self.replace(classes=tuple(names))
        if unknown := [x for x in names if x not in task.classes]:
            problem = f"The model does not know these labels: {', '.join(unknown[:10])}."
            if unknown == names:
                raise ValueError(f"{problem} Its own are {', '.join(self.classes[:10])}.")
            notes.warn(f"{problem} They are not scored.")
        marks = [np.isin(task.classes, list(map(str, own))) for own in lists]
        return task, np.array(marks, "float32").reshape(len(lists), len(task.classes))

    def ready_for(self, dataset: Dataset) -> Self:
        return self._ready(dataset.truth)

    def _ready(self, y: np.ndarray) -> Self:
        if not ((y == 0).any(axis=0) & (y == 1).any(axis=0)).any():
            raise ValueError(
                "Expected a label that some images have and others lack. Give --labels, a table "
                "with cells such as `oak;fence`, or with a column of 0 and 1 for each label."
            )
        return self

    def _of_array(self, targets: Any, count: int, _: Any) -> tuple[Self, np.ndarray, np.ndarray]:
        if not isinstance(targets, list | tuple):
            targets = arrays.as_array(targets)
        if any(isinstance(x, str) for own in targets for x in (own if np.ndim(own) else [own])):
            task, y = self._marked(targets)
        else:
            y = np.asarray(targets, "float32")
            task = self.replace(classes=tuple(map(str, range(y.shape[-1]))))
        if y.ndim != 2 or len(y) != count or not np.isin(y[~np.isnan(y)], (0, 1)).all():
            raise ValueError(
                f"`targets` must hold names for each of {count} rows, or be a matrix of 0 and 1 "
                f"with so many rows. Received shape {y.shape}."
            )
        return task._ready(y), y, ~np.isnan(y).all(axis=1)

    def _makers(self, rows: int) -> Makers:
        def fit(x: np.ndarray, y: np.ndarray) -> _heads.Linear:
            return _heads.Linear.of(Regression(x[:], y.shape[1]).fit_each(y, _PENALTY))

        return {"linear": fit}

    def calibrated(self, raw: np.ndarray, y: np.ndarray) -> Self:
        shared, counts = _best_threshold(raw.ravel(), y.ravel()), np.nansum(y, axis=0)
        own = [
            _best_threshold(logits, marks) if count >= _FEWEST_FOR_A_THRESHOLD else shared
            for logits, marks, count in zip(raw.T, y.T, counts, strict=True)
        ]
        return self.replace(thresholds=tuple(own))

    def _offsets(self) -> np.ndarray:
        return -np.array(self.thresholds or [0] * len(self.classes), "float32")

    def outputs(self, raw: np.ndarray) -> np.ndarray:
        return special.expit(raw + self._offsets())

    def _output_layers(self, raw: Tensor) -> Tensor:
        logits = _heads.shifted(raw, 1.0, self._offsets())
        return keras.layers.Activation("sigmoid", dtype="float32")(logits)

    def losses(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.nansum(np.square(outputs - y), axis=1)

    def outcome(self, outputs: np.ndarray, folds: Folds, dataset: Dataset) -> Measured:
        y, named = dataset.truth[folds.tested], outputs > 0.5
        order = np.argsort(-outputs, axis=0, kind="stable")
        ranked, falling = (np.take_along_axis(x, order, axis=0) for x in (y, outputs))
        # Equal scores share the precision after the last of them.
        ends = np.stack([np.searchsorted(-x, -x, "right") - 1 for x in falling.T], axis=1)

        def precisions(counts: np.ndarray) -> np.ndarray:
            hits = ranked * counts[order]
            found, seen = (np.take_along_axis(x.cumsum(0), ends, 0) for x in (hits, counts[order]))
            return ratio((hits * found / np.maximum(seen, 1)).sum(axis=0), hits.sum(axis=0))

        def f1(counts: np.ndarray) -> np.ndarray:
            return ratio(2 * counts @ (y * named), counts @ (y + named))

        def said(marks: np.ndarray) -> str:
            return ", ".join(np.array(self.classes)[marks > 0]) or "none"

        wrong = np.where(named != y, np.abs(outputs - y), 0).sum(axis=1)
        places = [i for i in np.argsort(-wrong)[:WORST_CASES] if wrong[i]]
        once = np.ones(len(y))
        columns = self.classes, y.sum(axis=0).astype(int).tolist(), precisions(once), f1(once)
        keys = "Label", "Images", "Average precision", "F1"
        return Measured(
            folds,
            {
                "map": lambda counts: mean_of_known(precisions(counts)),
                "f1_macro": lambda counts: mean_of_known(f1(counts)),
            },
            worst=[Case(i, [said(y[i]), f"given {said(named[i])}"]) for i in places],
            parts=[dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)],
            guessing=mean_of_known(np.where(y.any(axis=0), y.mean(axis=0), np.nan)),
        )

    def row(self, output: np.ndarray, size: Size, in_full: bool) -> dict[str, Any]:
        scores = dict(zip(self.classes, output.tolist(), strict=True))
        labels = SEPARATOR.join(name for name, score in scores.items() if score > 0.5)
        return {"labels": labels, **{f"p_{name}": x for name, x in scores.items() if in_full}}

    def agreement(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        ours, theirs = before > 0.5, after > 0.5
        return np.nan_to_num(ratio((ours & theirs).sum(axis=1), (ours | theirs).sum(axis=1)), nan=1)


def _best_threshold(logits: np.ndarray, marks: np.ndarray) -> float:
    """The logit with the best F1. A step is smoothed, so that no single row decides."""
    logits, marks = logits[~np.isnan(marks)], marks[~np.isnan(marks)]
    # A label that hardly varies is named for all rows or for none.
    if not len(logits) or (width := logits.std() / 8) < 1e-3:
        return 0.0
    tried = np.linspace(logits.min() - 4 * width, logits.max(), 100)
    named = (special.expit((logits - each) / width) for each in tried)
    return float(tried[np.argmax([x @ marks / (x.sum() + marks.sum() + 1e-9) for x in named])])
