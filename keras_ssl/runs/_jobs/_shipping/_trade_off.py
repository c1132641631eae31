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
from keras_ssl.data import ImageSet
from keras_ssl.data.internal import Images, Scored, only_labelled, subset
from keras_ssl.evaluation.internal import inference_batch_size, sample_rows
from keras_ssl.runs._jobs._shipping._formats import Format, Runner

_MOST_TO_CALIBRATE_ON = 256
_MOST_TO_TEST = 5000
_MOST_TO_COMPARE = 500
_MOST_TIMINGS, _SECONDS_OF_TIMING = 100, 2.0
_NOTABLE_LOSS, _NOTABLE_SIMILARITY = 0.01, 0.95


@dataclasses.dataclass(frozen=True)
class Trial:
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


def trial(images: ImageSet, scored: Scored | None, names: Sequence[str] | None) -> Trial:
    """`names` are those of a classifier's outputs."""
    if scored is None:
        return _without_labels(images, is_classifier=names is not None)
    labelled = only_labelled(scored)
    assert labelled.x_test is not None
    assert labelled.y_test is not None
    assert labelled.y_train is not None
    # A held-out image is in the training split too, and only its name tells it from the others.
    held = set(labelled.test_paths)
    others = [row for row, path in enumerate(images.train_paths) if path not in held]
    training = subset(images.x_train, others) if others and held else labelled.x_train
    rows = _some(labelled.x_test, _MOST_TO_TEST)
    calibration = subset(training, _some(training, _MOST_TO_CALIBRATE_ON))
    tested, labels = subset(labelled.x_test, rows), labelled.y_test[rows]
    if names is not None:
        numbers = _renumbered(labels, labelled.class_names, names)
        return Trial(calibration, tested, numbers, is_classifier=True)
    rows = _some(labelled.x_train, _MOST_TO_TEST)
    bank = subset(labelled.x_train, rows), labelled.y_train[rows]
    return Trial(calibration, tested, labels, bank)


def _without_labels(images: ImageSet, is_classifier: bool) -> Trial:
    training, others = images.x_train, images.x_test
    if others is None or not len(others):
        order = np.random.default_rng(0).permutation(len(training))
        held, kept = np.split(order, [min(_MOST_TO_COMPARE, (len(order) + 3) // 5)])
        training, others = subset(training, np.sort(kept)), subset(training, np.sort(held))
    if not len(training) or not len(others):
        raise ValueError("Quantizing needs several training images. Give more with --data.")
    calibration = subset(training, _some(training, _MOST_TO_CALIBRATE_ON))
    tested = subset(others, _some(others, _MOST_TO_COMPARE))
    return Trial(calibration, tested, is_classifier=is_classifier)


def _some(images: Images, most: int) -> np.ndarray:
    return sample_rows(np.arange(len(images)), most)


def _renumbered(labels: np.ndarray, own: Sequence[str], names: Sequence[str]) -> np.ndarray | None:
    """Other data numbers its classes in another way, so they are matched by name."""
    given = [own[label] if own else str(label) for label in labels]
    numbers = {name: number for number, name in enumerate(names)}
    if unknown := sorted(set(given) - set(numbers)):
        is_alien = not set(given) & set(numbers)
        warnings.warn(
            f"The classifier does not know these classes of the data: {', '.join(unknown[:10])}. "
            + ("So accuracy is not measured." if is_alien else "Their images count as mistakes."),
            stacklevel=2,
        )
        if is_alien:
            return None
    return np.array([numbers.get(name, -1) for name in given])


def measure(
    kind: Format, files: Mapping[str, Path], trial: Trial, report: Callable[[int, int], None]
) -> dict[str, Any]:
    """`files` are the float32 export and then the quantized one, by their precision."""
    runners = [kind.open(file) for file in files.values()]
    count, total = len(trial.tested), len(trial.tested) + len(trial.bank[0] if trial.bank else ())
    outputs, similarity = _run(runners, trial.tested, lambda done: report(done, total))
    metric = None
    scores: list[Any] = [None] * len(runners)
    if trial.bank is not None:
        metric, (bank, votes) = "knn_top1", trial.bank
        banks, _ = _run(runners, bank, lambda done: report(count + done, total))
        pairs = zip(banks, outputs, strict=True)
        scores = [evaluation.knn(known, votes, x, trial.labels) for known, x in pairs]
    elif trial.labels is not None:
        metric, scores = "top1", [float(np.mean(x.argmax(1) == trial.labels)) for x in outputs]
    image = trial.tested[:1].astype("float32")
    rows = zip(files.items(), _milliseconds(runners, image), scores, strict=True)
    same = float(np.mean(outputs[0].argmax(1) == outputs[1].argmax(1)))
    return {
        "images": count,
        "metric": metric,
        "change": None if metric is None else scores[1] - scores[0],
        "agreement": same if trial.is_classifier else similarity,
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
    runners: Sequence[Runner], images: Images, report: Callable[[int], None]
) -> tuple[list[np.ndarray], float]:
    """Each runner's outputs, with feature maps averaged, and the mean cosine between the two."""
    pooled, cosines, step = [], [], inference_batch_size(images.shape[1:])
    for start in range(0, len(images), step):
        batch = images[start : start + step].astype("float32")
        pair = np.stack([runner.run(batch) for runner in runners])
        if not np.isfinite(pair).all():
            raise ValueError("its outputs are not finite")
        pooled.append(pair.mean(axis=tuple(range(2, pair.ndim - 1))))
        first, second = (arrays.unit_rows(x.reshape(len(batch), -1)) for x in pair)
        # Rows of zeros have no direction, but two of them agree.
        cosines.append(np.where((first == second).all(axis=1), 1, np.sum(first * second, axis=1)))
        report(start + len(batch))
    return list(np.concatenate(pooled, axis=1)), float(np.concatenate(cosines).mean())


def _milliseconds(runners: Sequence[Runner], image: np.ndarray) -> list[float]:
    """The median for one image, after a first call that prepares for its shape."""
    medians = []
    for runner in runners:
        runner.run(image)
        seconds: list[float] = []
        while len(seconds) < _MOST_TIMINGS and (
            len(seconds) < 3 or sum(seconds) < _SECONDS_OF_TIMING
        ):
            start = time.perf_counter()
            runner.run(image)
            seconds.append(time.perf_counter() - start)
        medians.append(1000 * float(np.median(seconds)))
    return medians
