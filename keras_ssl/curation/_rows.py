"""Features as unit rows, whether they are dense or sparse."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from keras_ssl._maths import arrays
from keras_ssl.evaluation.internal import sample_rows

Matrix: TypeAlias = Any


def checked(features: Any, name: str = "features") -> Matrix:
    """An array, or a SciPy sparse one by rows. A large array is not copied."""
    if not sparse.issparse(features):
        return arrays.features(features, name)
    if features.ndim != 2 or 0 in features.shape:
        raise ValueError(f"`{name}` must be (samples, features). Received shape {features.shape}.")
    found = sparse.csr_array(features, dtype="float32")
    if not np.isfinite(found.data).all():
        raise ValueError(f"`{name}` holds NaN or infinite values.")
    return found


def dense(x: Matrix) -> np.ndarray:
    return x.toarray() if sparse.issparse(x) else np.asarray(x)


def unit(x: Matrix) -> np.ndarray:
    """Dense, in float32. A row of zeros stays one."""
    x = dense(x)
    # So that no square overflows or vanishes.
    largest = np.abs(x).max(axis=1, keepdims=True)
    return np.ascontiguousarray(arrays.unit_rows(x / np.where(largest, largest, 1)), "float32")


def unit_chunks(x: Matrix) -> Iterator[np.ndarray]:
    return (unit(x[part]) for part in arrays.chunks(*x.shape))


def is_mostly_zeros(x: Matrix) -> bool:
    """Below this share of other entries, sparse rows take less room than dense ones."""
    some = dense(x[sample_rows(np.arange(x.shape[0]), 1000)])
    return sparse.issparse(x) or int(np.count_nonzero(some)) <= 0.3 * some.size
