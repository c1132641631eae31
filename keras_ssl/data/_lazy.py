"""Arrays whose rows are read or computed only when they are indexed."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np


class LazyArray:
    """It is indexed as an array is, and `np.asarray` reads it all.

    `read` takes some of `rows`, and gives their values.
    """

    def __init__(
        self,
        read: Callable[[np.ndarray], np.ndarray],
        rows: np.ndarray,
        row_shape: Sequence[int],
        dtype: Any,
    ) -> None:
        self._read, self._rows = read, rows
        self.shape, self.dtype = (len(rows), *row_shape), np.dtype(dtype)
        self.ndim = len(self.shape)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> np.ndarray:
        if isinstance(index, tuple):
            return np.asarray(self)[index]
        rows = self._rows[index]
        found = self._read(rows.ravel()) if rows.size else np.zeros(0, self.dtype)
        return found.reshape(*rows.shape, *self.shape[1:])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"LazyArray(shape={self.shape}, dtype={self.dtype})"


Images: TypeAlias = np.ndarray | LazyArray


def subset(x: Images, index: Any) -> Images:
    """Some rows. They are not read, and a run of an array's rows is not copied."""
    if isinstance(x, LazyArray):
        return LazyArray(x._read, x._rows[index], x.shape[1:], x.dtype)
    rows = np.arange(len(x))[index]
    return x[rows[0] : rows[-1] + 1] if len(rows) and (np.diff(rows) == 1).all() else x[rows]


def mapped(
    x: Images, change: Callable[[np.ndarray], np.ndarray], row_shape: Sequence[int], dtype: Any
) -> LazyArray:
    """`change` takes a batch of rows."""
    return LazyArray(lambda rows: change(x[rows]), np.arange(len(x)), row_shape, dtype)


def joined(parts: Sequence[Images]) -> Images:
    if len(parts) == 1:
        return parts[0]
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    starts = np.cumsum([0, *map(len, parts)])
    shape, dtype = parts[0].shape[1:], np.result_type(*(part.dtype for part in parts))

    def read(rows: np.ndarray) -> np.ndarray:
        found = np.empty((len(rows), *shape), dtype)
        for part, start, end in zip(parts, starts, starts[1:], strict=False):
            is_inside = (rows >= start) & (rows < end)
            found[is_inside] = part[rows[is_inside] - start]
        return found

    return LazyArray(read, np.arange(starts[-1]), shape, dtype)
