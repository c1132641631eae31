"""Measures what a quantized export gains and loses against the float32 one."""

import dataclasses
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl import evaluation
from keras_ssl._maths import arrays
from keras_ssl.data.internal import Dataset, Images
from keras_ssl.evaluation.internal import (
    has_classes,
    inference_batch_size,
    sample_rows,
    split_for_testing,
)
from keras_ssl.runs._exporting._formats import Format, Run
from keras_ssl.zoo.internal import TrainedModel

_MOST_TO_CALIBRATE_ON = 256
_MOST_TO_TEST = 5000
_MOST_TO_COMPARE = 500
_MOST_TIMINGS, _SECONDS_OF_TIMING = 100, 2.0
_NOTABLE_LOSS, _NOTABLE_SIMILARITY = 0.01, 0.95


@dataclasses.dataclass(frozen=True)
class QuantizationData:
    """The images that set the ranges of a quantized model, and the others that test it."""

    calibration: Images
    tested: Images
    labels: np.ndarray | None = None
    # For an encoder, the labelled images among which kNN votes.
    bank: tuple[Images, np.ndarray] | None = None
    is_classifier: bool = False

    def samples(self) -> Iterator[np.ndarray]:
        for row in range(len(self.calibration)):
            yield self.calibration[row : row + 1].astype("float32")


def data_for(model: TrainedModel, dataset: Dataset) -> QuantizationData:
    """Accuracy is measured only on images that may test the model."""
    task, rows = model.task, np.arange(len(dataset))
    split = None
    if (dataset.labels >= 0).any() if task else has_classes(dataset):
        split = split_for_testing(dataset, model.provenance(), task is not None, most_to_cross=0)
    labelled, labels, bank = None if split is None or split.problem else split.dataset, None, None
    if split and labelled and task:
        try:
            labelled = task.relabelled(labelled)
        except ValueError as error:
            labelled = None
            warnings.warn(f"{error} So accuracy is not measured.", stacklevel=2)
    if split and labelled:
        tested = labelled.take(sample_rows(split.folds.tested, _MOST_TO_TEST))
        if np.isin(dataset.keys, tested.keys).all():
            tested = tested.take(sample_rows(np.arange(len(tested)), 2 * len(tested) // 3))
        labels = tested.labels
        if task is None:
            known = labelled.take(sample_rows(split.folds.taught, _MOST_TO_TEST))
            bank = known.images, known.labels
    elif dataset.is_test.any():
        tested = dataset.take(sample_rows(rows[dataset.is_test], _MOST_TO_COMPARE))
    else:
        tested = dataset.take(sample_rows(rows, min(_MOST_TO_COMPARE, (len(rows) + 3) // 5)))
    is_other = ~np.isin(dataset.keys, tested.keys)
    others = rows[is_other & (dataset.is_train | ~dataset.is_train[is_other].any())]
    if not len(others):
        raise ValueError("Quantizing needs several training images. Give more with --data.")
    calibration = dataset.take(sample_rows(others, _MOST_TO_CALIBRATE_ON)).images
    return QuantizationData(calibration, tested.images, labels, bank, task is not None)


def measure(
    kind: Format,
    files: Mapping[str, Path],
    data: QuantizationData,
    report: Callable[[int, int], None],
) -> dict[str, Any]:
    """`files` are the float32 export and then the quantized one, by their precision."""
    runners = [kind.open(file) for file in files.values()]
    count, total = len(data.tested), len(data.tested) + len(data.bank[0] if data.bank else ())
    outputs, similarity = _run(runners, data.tested, lambda done: report(done, total))
    metric = None
    scores: list[Any] = [None] * len(runners)
    if data.bank is not None:
        metric, (bank, votes) = "knn_top1", data.bank
        banks, _ = _run(runners, bank, lambda done: report(count + done, total))
        pairs = zip(banks, outputs, strict=True)
        scores = [evaluation.knn(known, votes, x, data.labels) for known, x in pairs]
    elif data.labels is not None:
        metric, scores = "top1", [float(np.mean(x.argmax(1) == data.labels)) for x in outputs]
    image = data.tested[:1].astype("float32")
    rows = zip(files.items(), _milliseconds(runners, image), scores, strict=True)
    same = float(np.mean(outputs[0].argmax(1) == outputs[1].argmax(1)))
    return {
        "images": count,
        "metric": metric,
        "change": None if metric is None else scores[1] - scores[0],
        "agreement": same if data.is_classifier else similarity,
        "files": {
            name: {"bytes": file.stat().st_size, "milliseconds": taken, "accuracy": score}
            for (name, file), taken, score in rows
        },
    }


def warn_of_loss(found: Mapping[str, Any], remedy: str) -> None:
    if found["change"] is not None and found["change"] < -_NOTABLE_LOSS:
        lost = round(-found["change"] * found["images"])
        loss = f"gets {lost:,} fewer of {found['images']:,} held-out images right"
    elif found["change"] is None and found["agreement"] < _NOTABLE_SIMILARITY:
        loss = f"agrees with the float32 one only to {found['agreement']:.2f}"
    else:
        return
    warnings.warn(f"The quantized model {loss}. {remedy}", stacklevel=2)


def _run(
    runners: Sequence[Run], images: Images, report: Callable[[int], None]
) -> tuple[list[np.ndarray], float]:
    """Each runner's outputs, with feature maps averaged, and the mean cosine between the two."""
    pooled, cosines, step = [], [], inference_batch_size(images.shape[1:])
    for start in range(0, len(images), step):
        batch = images[start : start + step].astype("float32")
        pair = np.stack([runner(batch) for runner in runners])
        if not np.isfinite(pair).all():
            raise ValueError("its outputs are not finite")
        pooled.append(pair.mean(axis=tuple(range(2, pair.ndim - 1))))
        first, second = (arrays.unit_rows(x.reshape(len(batch), -1)) for x in pair)
        # Rows of zeros have no direction, but two of them agree.
        cosines.append(np.where((first == second).all(axis=1), 1, np.sum(first * second, axis=1)))
        report(start + len(batch))
    return list(np.concatenate(pooled, axis=1)), float(np.concatenate(cosines).mean())


def _milliseconds(runners: Sequence[Run], image: np.ndarray) -> list[float]:
    """The median for one image, after a first call that prepares for its shape."""
    medians = []
    for runner in runners:
        runner(image)
        seconds: list[float] = []
        while len(seconds) < _MOST_TIMINGS and (
            len(seconds) < 3 or sum(seconds) < _SECONDS_OF_TIMING
        ):
            start = time.perf_counter()
            runner(image)
            seconds.append(time.perf_counter() - start)
        medians.append(1000 * float(np.median(seconds)))
    return medians
