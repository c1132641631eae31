"""Feature matrices in NumPy, taken a chunk at a time."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from scipy import sparse

from keras_ssl._base import checks

# 64 MiB of float32.
_CHUNK_ENTRIES = 2**24


def as_array(x: Any) -> np.ndarray:
    return keras.ops.convert_to_numpy(x) if keras.ops.is_tensor(x) else np.asarray(x)


def features(x: Any, name: str, minimum_rows: int = 1) -> np.ndarray:
    """A finite matrix of at least float32, with one row per sample."""
    x = as_array(x)
    if x.ndim < 2 or len(x) < minimum_rows or not x.size:
        raise ValueError(
            f"`{name}` must have shape (samples, features), with at least {minimum_rows} rows. "
            f"Received shape {x.shape}."
        )
    x = x.reshape(len(x), -1).astype("float64" if x.dtype == "float64" else "float32", copy=False)
    if not np.isfinite([x.min(), x.max()]).all():
        raise ValueError(f"`{name}` holds NaN or infinite values.")
    return x


def views(**named: Any) -> list[np.ndarray]:
    """Two views' features, which have one shape."""
    found = [features(x, name, minimum_rows=2) for name, x in named.items()]
    if found[0].shape != found[1].shape:
        raise ValueError(
            f"{' and '.join(f'`{name}`' for name in named)} must have the same shape. "
            f"Received {found[0].shape} and {found[1].shape}."
        )
    return found


def labels(y: Any, count: int, name: str) -> np.ndarray:
    y = as_array(y)
    if y.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"`{name}` must hold one label for each of {count} rows. Received shape {y.shape}."
        )
    return y.reshape(count)


def is_labelled(y: np.ndarray) -> np.ndarray:
    return y >= 0 if y.dtype.kind in "if" else np.ones(len(y), bool)


def unit_rows(x: np.ndarray) -> np.ndarray:
    return x / np.maximum(np.sqrt(np.einsum("ij,ij->i", x, x)), 1e-12)[:, None]


def chunks(count: int, entries_per_row: int) -> Iterator[slice]:
    step = max(1, _CHUNK_ENTRIES // entries_per_row)
    return (slice(start, start + step) for start in range(0, count, step))


def full_batches(count: int, batch_size: int) -> list[slice]:
    """Equal batches, for a measure that depends on their size. A smaller set is one batch."""
    size = min(checks.integer("batch_size", batch_size, minimum=2), count)
    return [slice(start, start + size) for start in range(0, count - size + 1, size)]


def components(pairs: np.ndarray, count: int) -> np.ndarray:
    """A number for each of `count` rows, which those that (pairs, 2) connect share."""
    links = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    return sparse.csgraph.connected_components(links, directed=False)[1]
