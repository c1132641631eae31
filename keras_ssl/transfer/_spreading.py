"""Guesses the classes of unlabelled images from a few labels, by a teacher's features."""

import dataclasses

import numpy as np
from scipy import sparse

from keras_ssl._maths import arrays

_NEIGHBOURS = 10
# The share of a row's score that comes from its neighbours, and the steps that settle it.
_ALPHA, _STEPS = 0.8, 50
_RIDGE = 0.5


@dataclasses.dataclass(frozen=True)
class Unlabelled:
    """Unlabelled images, and a teacher's features of them and of each labelled row.

    None of them may be a test image, or a copy of one.
    """

    teacher: np.ndarray
    teacher_of_labelled: np.ndarray

    def classes(self, rows: np.ndarray, y: np.ndarray) -> np.ndarray:
        """A class for each, from the labels `y` of these labelled rows alone.

        Label spreading follows the data's clusters, and a ridge regression reaches the images that
        lie between them. Their sum is right more often than either.
        """
        x = np.concatenate([self.teacher_of_labelled[rows], self.teacher])
        x = arrays.unit_rows(x - x.mean(axis=0))
        classes, numbers = np.unique(y, return_inverse=True)
        known = np.eye(len(classes))[numbers]
        return classes[(_spread(x, known) + _ridge(x, known))[len(y) :].argmax(axis=1)]


def _spread(x: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Zhou et al. (2004), on the graph of Iscen et al. (2019). The labelled rows come first."""
    count, cosines = min(_NEIGHBOURS, len(x) - 1), x @ x.T
    np.fill_diagonal(cosines, -np.inf)
    nearest = np.argpartition(cosines, -count, axis=1)[:, -count:]
    weights = np.take_along_axis(cosines, nearest, axis=1).clip(0) ** 3
    starts = count * np.arange(len(x) + 1)
    graph = sparse.csr_array((weights.ravel(), nearest.ravel(), starts), shape=cosines.shape)
    graph += graph.T
    scale = np.maximum(graph.sum(axis=1), 1e-12)[:, None] ** -0.5
    # Each class spreads the same amount, however many labels it has.
    scores = source = np.pad(known / known.sum(axis=0), ((0, len(x) - len(known)), (0, 0)))
    for _ in range(_STEPS):
        scores = _ALPHA * scale * (graph @ (scale * scores)) + source
    return scores / np.maximum(scores.sum(axis=1, keepdims=True), 1e-30)


def _ridge(x: np.ndarray, known: np.ndarray) -> np.ndarray:
    x, shares = arrays.unit_rows(x - x[: len(known)].mean(axis=0)), known.mean(axis=0)
    taught = x[: len(known)]
    weights = np.linalg.solve(taught @ taught.T + _RIDGE * np.eye(len(known)), known - shares)
    return x @ (taught.T @ weights) + shares
