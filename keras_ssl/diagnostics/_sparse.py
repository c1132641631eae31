"""The interpretability measures of Wang et al. (2024)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from keras_ssl._base import checks
from keras_ssl._maths import arrays

_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda z: np.maximum(z, 0),
    "absolute": np.abs,
    "raw": np.asarray,
}


def class_consistency(z: Any, labels: Any, threshold: float = 1e-5) -> float:
    """For each feature, the share of the samples that activate it held by their commonest class.

    The result is the mean over the features that some sample activates, or 0 if there is none.
    It grows as the set shrinks, so compare only values from sets of the same size.

    Args:
        z: (samples, features).
        labels: One per sample. Samples with a negative one are left out.
        threshold: An entry of a normalized row is active above this magnitude.

    Example:

    >>> kssl.diagnostics.class_consistency(np.array([[1, 1], [0, 1]]), [0, 1])
    0.75
    """
    z = arrays.features(z, "z")
    labels = arrays.labels(labels, len(z), "labels")
    classes = np.unique(labels[arrays.is_labelled(labels)])
    if not len(classes):
        raise ValueError("Class consistency needs labels, but all of `labels` are negative.")
    counts = np.zeros((len(classes), z.shape[1]))
    for part in arrays.chunks(len(z), z.shape[1] + len(classes)):
        active = np.abs(arrays.unit_rows(z[part])) > checks.number("threshold", threshold)
        counts += (classes[:, None] == labels[part]).astype("float32") @ active.astype("float32")
    counts = counts[:, counts.any(axis=0)]
    return float(np.mean(counts.max(axis=0) / counts.sum(axis=0))) if counts.size else 0.0


def sparsity(z: Any, threshold: float = 1e-5, normalize: bool = True) -> float:
    """The share of entries whose magnitude is below `threshold`.

    Args:
        z: (samples, features).
        threshold: The magnitude below which an entry counts as zero.
        normalize: Scale rows to unit length first.

    Example:

    >>> kssl.diagnostics.sparsity(np.eye(4))
    0.75
    """
    z, threshold = arrays.features(z, "z"), checks.positive("threshold", threshold)
    parts = (z[part] for part in arrays.chunks(*z.shape))
    scaled = map(arrays.unit_rows, parts) if normalize else parts
    return sum(int(np.count_nonzero(np.abs(part) < threshold)) for part in scaled) / z.size


def dimension_correlation(z: Any) -> float:
    """The mean of |C - I|, where C holds the cosines between the columns that are not all zero.

    Args:
        z: (samples, features).

    Example:

    >>> round(kssl.diagnostics.dimension_correlation(np.ones((3, 2))), 3)
    0.5
    """
    z = arrays.features(z, "z")
    columns = arrays.unit_rows(z.T[z.any(axis=0)])
    width = len(columns)
    if not width:
        return 0.0
    parts = arrays.chunks(width, width)
    total = sum(np.abs(columns[part] @ columns.T).sum(dtype="float64") for part in parts)
    return max(float(total) - width, 0.0) / width**2


def dead_dimensions(z: Any) -> int:
    """The number of columns that are zero for every sample.

    Example:

    >>> kssl.diagnostics.dead_dimensions([[0.0, 2.0, 0.0], [0.0, 0.0, 1.0]])
    1
    """
    return int(np.sum(~arrays.features(z, "z").any(axis=0)))


def expected_activation(z: Any, mode: str = "relu") -> np.ndarray:
    """The importance of each feature: its mean over the normalized rows.

    Args:
        z: (samples, features).
        mode: What is done to signed features first: `"relu"`, `"absolute"` or `"raw"`.

    Example:

    >>> kssl.diagnostics.expected_activation([[2.0, -1.0], [0.0, 3.0]]).tolist()
    [0.5, 0.5]
    """
    z, activate = arrays.features(z, "z"), _ACTIVATIONS[checks.choice("mode", mode, _ACTIVATIONS)]
    parts = (arrays.unit_rows(activate(z[part])) for part in arrays.chunks(*z.shape))
    return np.sum([part.sum(axis=0, dtype="float64") for part in parts], axis=0) / len(z)
