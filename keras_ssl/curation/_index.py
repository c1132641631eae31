"""Nearest neighbours by cosine similarity."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from keras_ssl._base import checks
from keras_ssl._maths import arrays
from keras_ssl.curation import _rows, _stores
from keras_ssl.evaluation.internal import sample_rows

MOST_FOR_EXACT = 20_000
# An index aims above 95%, since it measures its recall on only so many of its rows.
_RECALL, _TRIALS, _TRIAL_K = 0.98, 200, 10
# When every row is a query, so that the time never grows with the square of their number.
_MOST_CELLS_FOR_ALL = 16


class Neighbours(NamedTuple):
    similarities: np.ndarray
    rows: np.ndarray


class Index:
    """Finds the rows that are most like a query, by cosine similarity.

    An approximate index sorts the rows into cells, and looks only in those nearest to a query. It
    tries some of its own rows to learn how many cells give 98% of the true ten nearest. Features
    that are mostly zeros, such as the codes of a sparse head, are stored sparse.

    Args:
        features: (samples, features), as an array or a SciPy sparse array.
        exact: Whether to compare a query with every row. By default, up to 20,000 rows.

    Attributes:
        recall: The share of the true neighbours that it found in that trial. It is 1 if exact.
        nbytes: The memory that the stored rows take.

    Example:

    >>> index = kssl.curation.Index([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])
    >>> similarities, rows = index.search([[0.1, 2.0]], k=2)
    >>> rows.tolist()
    [[1, 2]]
    """

    def __init__(self, features: Any, *, exact: bool | None = None) -> None:
        x = _rows.checked(features)
        self._count, self._width = x.shape
        exact = self._count <= MOST_FOR_EXACT if exact is None else checks.flag("exact", exact)
        self._all_cells = 1 if exact else min(math.isqrt(16 * self._count), self._count // 40) or 1
        dense: _stores.Packing = np.asarray if self._all_cells == 1 else _stores.halved
        packing = sparse.csr_array if _rows.is_mostly_zeros(x) else dense
        self._store = _stores.Store(x, _stores.centres_of(x, self._all_cells), packing)
        self.nbytes, self.recall, self._cells = self._store.nbytes, 1.0, 1
        if self._all_cells > 1:
            self._choose_cells(x)

    def search(self, queries: Any, k: int = 10) -> Neighbours:
        """The `similarities` and the `rows` of each query's `k` nearest, from the nearest on.

        Args:
            queries: (queries, features).
            k: It is capped at the number of rows.
        """
        if np.ndim(queries) == 1:
            raise ValueError("`queries` must have a row for each query. For one, pass `[query]`.")
        x = _rows.checked(queries, "queries")
        if x.shape[1] != self._width:
            raise ValueError(
                f"The index has {self._width} features, and `queries` has {x.shape[1]}. Compute "
                "both with the same model and tap."
            )
        return self._search(x, checks.integer("k", k), self._cells)

    def _search(self, x: _rows.Matrix, k: int, cells: int, most: int = 0) -> Neighbours:
        most = max(most or self._count, k)
        k, found = min(k, self._count), []
        for queries in _rows.unit_chunks(x):
            values, rows = self._store.search(queries, k, wider := cells, most)
            while (is_short := rows[:, -1] < 0).any():
                wider = min(2 * wider, self._all_cells)
                values[is_short], rows[is_short] = self._store.search(
                    queries[is_short], k, wider, most
                )
            found.append((values.clip(-1, 1), rows))
        return Neighbours(*map(np.concatenate, zip(*found, strict=True)))

    def _choose_cells(self, x: _rows.Matrix) -> None:
        queries = _rows.unit(x[sample_rows(np.arange(self._count), _TRIALS, seed=1)])
        # By the similarities, since rows that tie are equally right. Each query finds itself first.
        least = self._search(queries, _TRIAL_K + 1, self._all_cells).similarities[:, -1:]
        while True:
            found = self._search(queries, _TRIAL_K + 1, self._cells).similarities[:, 1:]
            self.recall = float(np.mean(found >= least - 1e-6))
            if self.recall >= _RECALL or self._cells == self._all_cells:
                return
            self._cells = min(math.ceil(1.3 * self._cells), self._all_cells)


def nearest_others(x: _rows.Matrix, k: int) -> Neighbours:
    """Of each row, without the row itself. There are fewer than `k` if the rows run out."""
    index = Index(x)
    # Equal rows all land in one cell, so the rows are limited too.
    most = 4 * _MOST_CELLS_FOR_ALL * x.shape[0] // index._all_cells
    values, rows = index._search(x, k + 1, min(index._cells, _MOST_CELLS_FOR_ALL), most)
    # Among equal rows it need not come first, or come at all.
    for part in arrays.chunks(*rows.shape):
        own = np.arange(len(rows))[part, None]
        order = np.argsort(rows[part] == own, axis=1, kind="stable")
        values[part], rows[part] = (np.take_along_axis(a[part], order, 1) for a in (values, rows))
    return Neighbours(values[:, :-1], rows[:, :-1])
