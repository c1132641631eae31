"""Finds what differs from normal images."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from keras_ssl._base import checks, notes
from keras_ssl._base.settings import Targets
from keras_ssl._maths import arrays
from keras_ssl.data.internal import Dataset, Images, Provenance, subset
from keras_ssl.evaluation.internal import (
    WORST_CASES,
    Case,
    Folds,
    LabelledSplit,
    Measured,
    auroc,
    related,
    sample_rows,
)
from keras_ssl.transfer import _dense, _tiles
from keras_ssl.transfer._bank import Bank
from keras_ssl.transfer._heads import Head
from keras_ssl.transfer._task import Makers, MaskSource, Size

_FAULT = r"def|bad|fault|anomal|abnormal|crack|damag|broken|reject|fail|scratch|positive|ng\b|nok\b"
_GOOD = r"(good|normal|ok|okay|pass|passed|nominal|healthy|intact|negative)\b"
_NOT = r"(no|non|not|un|without) ?"
# For a class's name, with its words in lower case and a space between them.
_NORMAL = re.compile(rf"\b({_GOOD}|{_NOT}({_FAULT})|(defect|fault|mt) ?free)")
_FAULTY = re.compile(rf"\b({_FAULT}|{_NOT}{_GOOD})")
# More add nothing to a bank of a fixed size, though a low rate of false alarms may need them.
_MOST_TO_LEARN = 300
# Pixels are ranked by their scores in so many steps.
_STEPS = 1024
_BLUE = np.array([0, 114, 255, 200], "uint8")


@dataclasses.dataclass
class _Truth:
    is_anomalous: bool
    # Its copies and its group share this number.
    group: int
    mask: Callable[[], np.ndarray] | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Anomaly(_dense.DenseTask):
    """Scores each patch by its distance to the nearest one of normal images.

    It follows AnomalyDINO (Damm et al., 2025). The scores are divided by the threshold, so an image
    is anomalous if any exceeds 1. On arrays, the features are maps of (images, height, width,
    channels) or rows of (images, features), and `predict` gives a score for each patch or row.

    Args:
        false_alarms: The share of new normal images that it may call anomalous. Once it is fitted,
            this is higher if there were too few images to promise it.
        normal: The classes of a labelled set that are normal. By default their names tell.
        max_tiles: A larger image than so many tiles can cover is shrunk.

    Example:
    >>> normal = np.random.default_rng(0).normal([9, 0, 0], 1, size=(100, 3))
    >>> (kssl.transfer.Anomaly().fit(normal).predict([[9, 0, 0], [0, 9, 0]]) > 1).tolist()
    [False, True]
    """

    name, targets, _is_local = "anomaly", Targets.CONDITIONS, True
    gives = "a grid of scores. The image is anomalous if any exceeds 1"
    classes: Sequence[str] = ("score",)
    false_alarms: float = 0.05
    # The cosine distance that has the score 1.
    threshold: float | None = None
    normal: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("false_alarms", self.false_alarms, 0.001, 0.5)

    def fit(self, features: Any, targets: Any = None, groups: Any = None) -> Self:
        """Learns from normal images. With `targets`, those are the ones that have a 0."""
        return super().fit(features, targets, groups)

    def predict(self, features: Any) -> np.ndarray:
        return super().predict(features).reshape(np.shape(features)[:-1])

    def _as_features(self, features: Any) -> np.ndarray:
        x = arrays.as_array(features)
        return super()._as_features(x[:, None, None] if x.ndim == 2 else x)

    def _of_array(self, targets: Any, count: int, groups: Any) -> tuple[Self, Any, np.ndarray]:
        marks = np.zeros(count) if targets is None else arrays.labels(targets, count, "targets")
        truths = (_Truth(False, x) for x in (range(count) if groups is None else groups))
        return self, _tiles.objects(truths), marks == 0

    def wanted(self, dataset: Dataset, masks: MaskSource) -> Dataset:
        # Only a label tells what a test image is, while all that it learns from is normal.
        may_learn = ~dataset.is_test & (self.kind is None)
        are_anomalous = self._are_anomalous(dataset)
        # Where faults lie among the training images, one without a label may be another.
        may_learn &= (dataset.labels >= 0) | ~(may_learn & are_anomalous).any()
        rows = np.flatnonzero(may_learn & ~are_anomalous)
        is_kept = may_learn | (dataset.labels >= 0)
        if len(rows) > (most := max(_MOST_TO_LEARN, round(3 / self.false_alarms))):
            notes.tell(f"It learns from {most:,} of the {len(rows):,} normal images.")
            is_kept[np.setdiff1d(rows, sample_rows(rows, most))] = False
        return dataset.take(is_kept)

    def _normal_classes(self, dataset: Dataset) -> set[str]:
        names = {dataset.class_name(x) for x in np.unique(dataset.labels) if x >= 0}
        if self.normal and not self.kind:
            return {checks.choice("class", x, names) for x in self.normal}
        words = {x: re.sub(r"[\W_\d]+", " ", x.lower()) for x in names}
        named = {x for x in names if _NORMAL.search(re.sub(_NOT + _GOOD, "", words[x]))}
        named |= {x for x in names if x.lower() in ("0", "false", "no") and len(names) <= 2}
        if self.kind or named:
            return named | set(self.normal)
        taught = {
            dataset.class_name(x) for x in np.unique(dataset.labels[~dataset.is_test]) if x >= 0
        }
        if len(taught) > 1 and (faulty := sorted(x for x in taught if _FAULTY.search(words[x]))):
            raise ValueError(
                f"The training images have a class {faulty[0]!r}, and none that is plainly normal. "
                "Name the normal ones with --normal CLASS. If all are, give --class-depth 0."
            )
        return taught

    def _are_anomalous(self, dataset: Dataset) -> np.ndarray:
        normal = {None, *self._normal_classes(dataset)}
        return np.array([dataset.label(row) not in normal for row in range(len(dataset))], bool)

    def with_targets(self, dataset: Dataset, masks: MaskSource) -> tuple[Self, Dataset]:
        are_anomalous, groups = self._are_anomalous(dataset), related(dataset)
        normal = sorted(self._normal_classes(dataset))
        if normal:
            notes.tell(f"Taken as normal: {', '.join(normal[:10])}. Any other class is anomalous.")
        readers: list[Any] = [None] * len(dataset)
        if masks.path and not are_anomalous.any():
            raise ValueError(
                "--masks only score where the faults lie, and no image is labelled as faulty. Put "
                "the images into folders such as `good` and `faulty`, or use --task segment."
            )
        if are_anomalous.any() and (path := masks.path or _ground_truth(dataset)):
            _, readers = _dense.masks_of(dataset, masks._replace(path=path), binary=True)
        numbers = range(len(dataset)) if groups is None else groups
        targets = _tiles.objects(map(_Truth, are_anomalous, numbers, readers))
        # An image without a class gets one, since it is to be learned from.
        names = [dataset.class_name(x) for x in range(dataset.labels.max() + 1)]
        labels = np.where(dataset.labels < 0, len(names), dataset.labels)
        dataset = dataset.replace(labels=labels, class_names=(*names, "normal"), targets=targets)
        return self if self.kind else self.replace(normal=tuple(normal)), dataset

    def split(self, dataset: Dataset, past: Provenance, **options: Any) -> LabelledSplit:
        """Each fold would cost a threshold, so a fifth of the normal images is tested."""
        only_tests = np.array([x.is_anomalous for x in dataset.truth], bool)
        own = {"most_to_cross": 0, "only_tests": only_tests}
        return super().split(dataset, past, **options | own)

    def ready_for(self, dataset: Dataset) -> Self:
        Bank.check([x.group for x in dataset.truth if not x.is_anomalous])
        return self

    def _makers(self, rows: int) -> Makers:
        def fit(x: Images, y: np.ndarray) -> Bank:
            rows = [row for row, truth in enumerate(y) if not truth.is_anomalous]
            return Bank.fit(subset(x, rows), [y[row].group for row in rows], self.false_alarms)

        return {"nearest": fit}

    def with_head(self, head: Head) -> Self:
        assert isinstance(head, Bank)
        return self.replace(head=head, threshold=head.threshold, false_alarms=head.false_alarms)

    def outcome(self, outputs: Images, folds: Folds, dataset: Dataset) -> Measured:
        truths, sizes = dataset.truth[folds.tested], _tiles.sizes_of(dataset.take(folds.tested))
        y = np.array([x.is_anomalous for x in truths], bool)
        scores = np.array([x.max() for x in _tiles.each(outputs)])
        ranks = np.unique(scores, return_inverse=True)[1]

        def by_image(times: np.ndarray) -> float:
            return auroc(*(np.bincount(ranks, times * kind) for kind in (~y, y)))

        metrics = {"auroc": by_image}
        if any(x.mask for x in truths):
            pixels = np.stack(list(map(_pixels, _tiles.each(outputs), truths, sizes)), axis=1)
            metrics["pixel_auroc"] = lambda times: auroc(*(times @ pixels))
        # The faults that it sees least, and the normal images that it doubts most.
        order = np.argsort(scores)
        places = [*order[y[order]][: WORST_CASES // 2], *order[~y[order]][::-1][: WORST_CASES // 2]]
        worst = [
            Case(
                i,
                [dataset.label(folds.tested[i]) or "", _said(scores[i], y[i])],
                _overlays(output, truths[i], sizes[i]),
            )
            for i, output in zip(places, outputs[np.array(places)], strict=True)
        ]
        alarms, labels = 1.0 * (scores > 1), dataset.labels[folds.tested]
        parts = [
            {"Class": dataset.class_name(x), "Images": len(own), "Called anomalous": own.mean()}
            for x in np.unique(labels)
            for own in [alarms[labels == x]]
        ]
        rates = {"false_alarms": np.where(y, np.nan, alarms), "found": np.where(y, alarms, np.nan)}
        return Measured(folds, metrics, rates, worst, parts, guessing=0.5)

    def remarks(self) -> list[str]:
        return [
            f"Its threshold is set for {self.false_alarms:.1%} of false alarms, on normal images "
            "that are taken as these were."
        ]

    def row(self, output: np.ndarray, size: Size, in_full: bool) -> dict[str, Any]:
        return {"score": float(output.max()), "anomalous": int(output.max() > 1)}

    def picture(self, output: np.ndarray, size: Size) -> Image.Image:
        """The threshold is mid-grey."""
        (scores,) = _tiles.enlarged(output, size)
        return Image.fromarray(np.clip(127.5 * scores, 0, 255).round().astype("uint8"))

    def agreement(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """By the scores, since the images at hand may all be far below the threshold."""
        ours, theirs = (x.max(axis=(1, 2, 3)) for x in (before, after))
        return np.abs(ours - theirs) <= 0.05 * np.maximum(ours, 1)


def _ground_truth(dataset: Dataset) -> Path | None:
    """Where MVTec AD has its masks, for an object's folder or for its `test`."""
    root = Path(dataset.source.name)
    folder = (root.parent if root.name == "test" else root) / "ground_truth"
    return folder if dataset.source.has_files and folder.is_dir() else None


def _pixels(output: np.ndarray, truth: _Truth, size: Size) -> np.ndarray:
    """How many normal and how many anomalous pixels have each score."""
    if truth.is_anomalous and truth.mask is None:
        return np.zeros((2, _STEPS))
    (scores,) = _tiles.enlarged(output, size)
    mask = truth.mask() if truth.mask else np.zeros(size, int)
    steps = (np.maximum(scores, 0) / (1 + np.abs(scores)) * (_STEPS - 1)).astype(int)
    counts = np.bincount((steps + _STEPS * mask)[mask >= 0], minlength=2 * _STEPS)
    return counts.reshape(2, _STEPS).astype("float64")


def _said(score: float, is_anomalous: bool) -> str:
    verdicts = ("passed", "false alarm"), ("missed", "found")
    return f"score {score:.2f}: {verdicts[int(is_anomalous)][int(score > 1)]}"


def _overlays(output: np.ndarray, truth: _Truth, size: Size) -> dict[str, np.ndarray]:
    (scores,) = _tiles.enlarged(output, _dense.shown_size(size))
    # It is clear below half of the threshold, and turns from yellow to red at the threshold.
    heat = 255 + 0 * scores, 220 * (scores <= 1), 0 * scores, np.clip(400 * scores - 200, 0, 200)
    found = {"Scores": np.dstack(heat).astype("uint8")}
    if truth.mask:
        found["Mask"] = _BLUE * (_dense.shrunk(truth.mask()) > 0)[..., None]
    return found
