"""Feature selection and retrieval (Wang et al., 2024)."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from keras_ssl import diagnostics
from keras_ssl._base import checks
from keras_ssl._maths import arrays

BY_VARIANCE = "explained_variance"
# Their covariance takes 128 MiB.
_MOST_COMPARED = 4096


def select_features(z: Any, count: int, mode: str = "relu") -> np.ndarray:
    """The `count` most useful columns, from the best down.

    Args:
        z: (samples, features).
        count: How many to keep.
        mode: `"explained_variance"` takes each time the column that explains most of what the
            earlier ones leave unexplained, so it skips redundant ones. The modes of
            `kssl.diagnostics.expected_activation` rank by that, as Wang et al. (2024) do.

    Example:

    >>> kssl.evaluation.select_features([[0.0, 3.0, 1.0], [0.0, 1.0, 1.0]], 2).tolist()
    [1, 2]
    """
    z = arrays.features(z, "z")
    count = checks.integer("count", count, maximum=z.shape[1])
    if mode == BY_VARIANCE:
        return most_explaining(lambda: (z[part] for part in arrays.chunks(*z.shape)), count)
    return np.argsort(-diagnostics.expected_activation(z, mode), kind="stable")[:count]


def most_explaining(batches: Callable[[], Iterable[np.ndarray]], count: int) -> np.ndarray:
    """Forward selection on the rows at unit length. It goes through the batches twice."""
    rows, sums, squares = 0, np.zeros(()), np.zeros(())
    for x in map(arrays.unit_rows, batches()):
        rows, sums = rows + len(x), sums + x.sum(axis=0, dtype="float64")
        squares = squares + np.square(x).sum(axis=0, dtype="float64")
    by_variance = np.argsort(sums**2 / rows - squares, kind="stable")
    compared, mean = by_variance[:_MOST_COMPARED], sums / rows
    left = np.zeros((len(compared), len(compared)))
    for x in map(arrays.unit_rows, batches()):
        centred = x[:, compared] - mean[compared]
        left += centred.T @ centred
    chosen: list[int] = []
    least = 1e-9 * left.diagonal().max()
    while len(chosen) < count and (is_open := left.diagonal() > least).any():
        gains = np.einsum("ij,ij->i", left, left) / np.where(is_open, left.diagonal(), np.inf)
        column = left[best := gains.argmax()].copy()
        left -= np.outer(column / column[best], column)
        chosen.append(compared[best])
    return np.concatenate([np.array(chosen, int), by_variance[~np.isin(by_variance, chosen)]])[
        :count
    ]


def retrieval(
    z: Any, labels: Any, k: int = 10, columns: Sequence[int] | None = None
) -> dict[str, float]:
    """How well each sample finds others of its class among its `k` nearest.

    Rows are normalized, `columns` are then kept, and distances are Euclidean.

    Args:
        z: (samples, features).
        labels: One per sample. Samples with a negative one are left out.
        k: The number of results for each query, capped at the number of other samples.
        columns: The features to search by, as from `select_features`. The default is all.

    Returns:
        The fractions `precision` (which the paper calls mAP@10) and `mean_average_precision`.

    Example:

    >>> kssl.evaluation.retrieval([[1, 0], [9, 1], [0, 1], [1, 9]], [0, 0, 1, 1], k=2)
    {'precision': 0.5, 'mean_average_precision': 1.0}
    """
    z = arrays.features(z, "z")
    labels = arrays.labels(labels, len(z), "labels")
    known = arrays.is_labelled(labels)
    z, labels = arrays.unit_rows(z[known]), labels[known]
    if len(z) < 2:
        raise ValueError(f"Retrieval needs at least 2 labelled samples. Received {len(z)}.")
    if columns is not None:
        z = z[:, [checks.integer("columns", each, 0, z.shape[1] - 1) for each in columns]]
    k = min(checks.integer("k", k), len(z) - 1)
    hits = labels[nearest_others(z, k)] == labels[:, None]
    _, numbers, counts = np.unique(labels, return_inverse=True, return_counts=True)
    precisions = hits * hits.cumsum(axis=1) / np.arange(1, k + 1)
    average = precisions.sum(axis=1) / np.clip(counts[numbers] - 1, 1, k)
    return {"precision": float(hits.mean()), "mean_average_precision": float(average.mean())}


def nearest_others(z: np.ndarray, k: int) -> np.ndarray:
    """For each row, its `k` nearest other rows by Euclidean distance, from the nearest on."""
    half_squares = np.einsum("ij,ij->i", z, z) / 2
    found = []
    for part in arrays.chunks(len(z), len(z)):
        distance = half_squares - z[part] @ z.T
        distance[np.arange(len(distance)), np.arange(len(z))[part]] = np.inf
        nearest = np.argpartition(distance, k - 1, axis=1)[:, :k]
        order = np.argsort(np.take_along_axis(distance, nearest, axis=1), axis=1, kind="stable")
        found.append(np.take_along_axis(nearest, order, axis=1))
    return np.concatenate(found)
