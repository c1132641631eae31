"""Feature selection and retrieval (Wang et al., 2024)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_ssl import diagnostics
from keras_ssl._base import checks
from keras_ssl._maths import arrays


def select_features(z: Any, count: int, mode: str = "relu") -> np.ndarray:
    """The `count` columns with the largest expected activation, from the largest down.

    Args:
        z: (samples, features).
        count: How many to keep.
        mode: As for `kssl.diagnostics.expected_activation`.

    Example:

    >>> kssl.evaluation.select_features([[0.0, 3.0, 1.0], [0.0, 1.0, 1.0]], 2).tolist()
    [1, 2]
    """
    return largest_columns(diagnostics.expected_activation(z, mode), count, "count")


def largest_columns(activation: np.ndarray, count: int, name: str) -> np.ndarray:
    count = checks.integer(name, count, maximum=len(activation))
    return np.argsort(-activation, kind="stable")[:count]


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
