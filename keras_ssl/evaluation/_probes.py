"""Classifiers on feature arrays."""

import contextlib
import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import threadpoolctl

from keras_ssl._base import checks
from keras_ssl._maths import arrays
from keras_ssl.evaluation._regression import Linear, Regression
from keras_ssl.evaluation._retrieval import nearest_others

_PENALTIES = (300.0, 30.0, 3.0)
_MOST_ROWS_TO_CHOOSE_ON = 10_000


class Guesses(NamedTuple):
    """For each row, the class that was named, and by how much it led the true one."""

    classes: np.ndarray
    leads: np.ndarray


def knn(
    x_train: Any, y_train: Any, x_test: Any, y_test: Any, k: int = 200, temperature: float = 0.1
) -> float:
    """The top-1 accuracy, as a fraction, of a vote among the nearest training rows.

    A neighbour at cosine similarity s votes with weight exp(s / temperature). Test rows are taken
    in chunks, so memory does not grow with the product of the two sizes.

    Args:
        x_train: (samples, features).
        y_train: A label for each. Rows with a negative label are left out, in both splits.
        x_test: (samples, features).
        y_test: A label for each.
        k: The number of neighbours, capped at the number of training rows.
        temperature: Lower values favour the nearest neighbours more.

    Example:

    >>> kssl.evaluation.knn(np.eye(2), [0, 1], [[5, 1], [1, 5]], [0, 0])
    0.5
    """
    x_train, y_train, x_test, y_test = _labelled(x_train, y_train, x_test, y_test)
    k, temperature = checks.integer("k", k), checks.positive("temperature", temperature)
    ((guesses, _),) = knn_guesses(x_train, y_train, x_test, y_test, False, k, temperature)
    return float(np.mean(guesses == y_test))


def knn_guesses(
    x_train: np.ndarray,
    y_train: np.ndarray,
    x_test: np.ndarray,
    y_test: np.ndarray,
    with_balanced: bool,
    k: int = 200,
    temperature: float = 0.1,
) -> list[Guesses]:
    """Those of the plain vote, and then of one in which each class's votes count per member."""
    classes, numbers, counts = np.unique(y_train, return_inverse=True, return_counts=True)
    bank, k = arrays.unit_rows(x_train), min(k, len(x_train))
    found = []
    for part in arrays.chunks(len(x_test), len(bank)):
        similarity = arrays.unit_rows(x_test[part]) @ bank.T
        nearest = np.argpartition(similarity, -k, axis=1)[:, -k:]
        similarity = np.take_along_axis(similarity, nearest, axis=1)
        votes = _votes(numbers[nearest], similarity, temperature, len(classes))
        kinds = [votes, votes / counts][: 1 + with_balanced]
        found.append([_guesses(each, classes, y_test[part]) for each in kinds])
    return [
        Guesses(*map(np.concatenate, zip(*parts, strict=True)))
        for parts in zip(*found, strict=True)
    ]


def leave_one_out(x: np.ndarray, labels: np.ndarray) -> float:
    """The accuracy of a vote among each row's nearest others. It needs no second split."""
    unit, (classes, numbers) = arrays.unit_rows(x), np.unique(labels, return_inverse=True)
    nearest = nearest_others(unit, int(np.clip(len(x) // (2 * len(classes)), 1, 20)))
    similarity = np.stack([np.einsum("ij,ij->i", unit, unit[each]) for each in nearest.T], axis=1)
    votes = _votes(numbers[nearest], similarity, 0.1, len(classes))
    return float(np.mean(votes.argmax(axis=1) == numbers))


def _votes(
    numbers: np.ndarray, similarity: np.ndarray, temperature: float, classes: int
) -> np.ndarray:
    weights = np.exp((similarity - similarity.max(axis=1, keepdims=True)) / temperature)
    votes = np.zeros((len(numbers), classes))
    np.add.at(votes, (np.arange(len(numbers))[:, None], numbers), weights)
    return votes


def _guesses(scores: np.ndarray, classes: np.ndarray, truth: np.ndarray) -> Guesses:
    # A class that was never taught stands where the least likely one does.
    own = np.where(classes == truth[:, None], scores, scores.min(axis=1, keepdims=True))
    return Guesses(classes[scores.argmax(axis=1)], scores.max(axis=1) - own.max(axis=1))


def linear_probe(x_train: Any, y_train: Any, x_test: Any, y_test: Any) -> float:
    """The top-1 accuracy, as a fraction, of a logistic regression on standardized features.

    The strength of its L2 penalty is chosen on a held-out fifth of the training rows (of at most
    10,000), and it is then fitted on them all. Test labels only score it.

    Args:
        x_train: (samples, features).
        y_train: A label for each. Rows with a negative label are left out, in both splits.
        x_test: (samples, features).
        y_test: A label for each.

    Example:

    >>> kssl.evaluation.linear_probe([[0.0], [1.0]], [0, 1], [[0.2], [0.9]], [0, 1])
    1.0
    """
    x_train, y_train, x_test, y_test = _labelled(x_train, y_train, x_test, y_test)
    classes, linear = fit_linear(x_train, y_train)
    return float(np.mean(classes[linear.predict(x_test)] == y_test))


def linear_guesses(
    x_train: np.ndarray,
    y_train: np.ndarray,
    x_test: np.ndarray,
    y_test: np.ndarray,
    with_balanced: bool,
) -> list[Guesses]:
    """Those of the plain probe, and then of the same with all classes equally likely beforehand.

    That is logit adjustment (Menon et al., 2021). Weighting the loss instead would need a second
    fit, and does little once a few rows of many features are separated.
    """
    classes, linear = fit_linear(x_train, y_train)
    logits, counts = linear.logits(x_test), np.unique(y_train, return_counts=True)[1]
    kinds = [logits, logits - np.log(counts / counts.max())][: 1 + with_balanced]
    return [_guesses(each, classes, y_test) for each in kinds]


def fit_linear(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, Linear]:
    """The classes, and a classifier that gives places among them."""
    classes, numbers = np.unique(y, return_inverse=True)
    regression = Regression(x, len(classes))
    order = np.random.default_rng(0).permutation(len(x))[:_MOST_ROWS_TO_CHOOSE_ON]
    held, kept = np.split(order, [len(order) // 5])

    def held_out_hits(penalty: float) -> int:
        return int(np.sum(regression.fit(kept, numbers, penalty).predict(x[held]) == numbers[held]))

    penalty = _PENALTIES[-1]
    if len(held) >= 20:
        with on_one_thread(), ThreadPoolExecutor() as threads:
            penalty = _PENALTIES[int(np.argmax(list(threads.map(held_out_hits, _PENALTIES))))]
    # Only large products gain from several cores.
    is_large = x.size * len(classes) > 2**28
    with contextlib.nullcontext() if is_large else on_one_thread():
        return classes, regression.fit(slice(None), numbers, penalty)


def on_one_thread() -> contextlib.AbstractContextManager[Any]:
    """NumPy and SciPy each bring a thread pool, and the two fight over the cores."""
    return _thread_pools().limit(limits=1)


@functools.cache
def _thread_pools() -> threadpoolctl.ThreadpoolController:
    # Finding them takes longer than a small probe does.
    return threadpoolctl.ThreadpoolController()


def _labelled(x_train: Any, y_train: Any, x_test: Any, y_test: Any) -> list[np.ndarray]:
    kept = []
    for split, x, y in (("train", x_train, y_train), ("test", x_test, y_test)):
        x = arrays.features(x, f"x_{split}")
        y = arrays.labels(y, len(x), f"y_{split}")
        known = arrays.is_labelled(y)
        if not known.any():
            raise ValueError(f"All of `y_{split}` is negative, which means unlabelled.")
        kept += [x, y] if known.all() else [x[known], y[known]]
    if kept[0].shape[1] != kept[2].shape[1]:
        raise ValueError(
            "The training and test features must have the same width. "
            f"Received {kept[0].shape[1]} and {kept[2].shape[1]}."
        )
    return kept
