"""Unit rows, kept in cells around centres. A search looks in the cells nearest to its query."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import sparse

from keras_ssl._maths import arrays
from keras_ssl.curation import _rows
from keras_ssl.evaluation.internal import sample_rows

_ROWS_PER_CENTRE, _ROUNDS = 40, 8
_ONE = 2**15 - 1

# Turns unit rows into what a cell keeps of them.
Packing: TypeAlias = Callable[[np.ndarray], _rows.Matrix]


def halved(x: np.ndarray) -> np.ndarray:
    """As 16-bit integers, which NumPy converts many times as quickly as 16-bit floats."""
    return np.rint(x * _ONE).astype("int16")


def centres_of(x: _rows.Matrix, count: int) -> np.ndarray:
    """By spherical k-means, on a sample."""
    if count == 1:
        return np.zeros((1, x.shape[1]), "float32")
    # Of very wide rows, no more than a GiB.
    most = max(count, min(_ROWS_PER_CENTRE * count, 2**28 // x.shape[1]))
    some = _rows.unit(x[sample_rows(np.arange(x.shape[0]), most)])
    every = np.arange(len(some))
    centres = some[sample_rows(every, count)]
    for _ in range(_ROUNDS):
        cells = _homes(some, centres), every
        sums = sparse.csr_array((np.ones(len(some), "float32"), cells), (count, len(some))) @ some
        centres = np.where(sums.any(axis=1, keepdims=True), arrays.unit_rows(sums), centres)
    return centres


class Store:
    def __init__(self, x: _rows.Matrix, centres: np.ndarray, packing: Packing) -> None:
        homes = np.concatenate([_homes(chunk, centres) for chunk in _rows.unit_chunks(x)])
        # Without the empty cells, a query cannot waste its search on equal centres.
        used, self._members = _places_of_each(homes)
        self._centres = centres[used]
        self._cells = [_packed(x, rows, packing) for rows in self._members]
        self._one = _ONE if packing is halved else 1
        self.nbytes = sum(
            cell.data.nbytes + cell.indices.nbytes if sparse.issparse(cell) else cell.nbytes
            for cell in self._cells
        )

    def search(
        self, queries: np.ndarray, k: int, cells: int, most: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Similarities and rows, from the nearest on. The row is -1 where the cells ran out.

        A query is compared with no more than `most` rows of a cell.
        """
        cells = min(cells, len(self._cells))
        parts = arrays.chunks(len(queries), max(cells * k, len(self._cells)))
        found = [self._search(queries[part], k, cells, most) for part in parts]
        values, rows = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort((rows, -values))
        return np.take_along_axis(values, order, 1), np.take_along_axis(rows, order, 1)

    def _search(self, queries: np.ndarray, k: int, cells: int, most: int) -> list[np.ndarray]:
        # The best of each visit that a query pays to a cell.
        best = np.full((len(queries) * cells, k), -np.inf, "float32")
        rows = np.full(best.shape, -1)
        visited = _largest(queries @ self._centres.T, cells).ravel()
        for number, visits in zip(*_places_of_each(visited), strict=True):
            cell, members = self._cells[number], self._members[number]
            cell = (cell[:most] if len(members) > most else cell).astype("float32", copy=False)
            for part in (visits[each] for each in arrays.chunks(len(visits), cell.shape[0])):
                values = queries[part // cells] @ cell.T
                kept = _largest(values, count := min(k, cell.shape[0]))
                best[part, :count] = values[np.arange(len(part))[:, None], kept] / self._one
                rows[part, :count] = members[kept]
        kept = _largest(best.reshape(len(queries), -1), k)
        return [np.take_along_axis(x.reshape(len(queries), -1), kept, 1) for x in (best, rows)]


def _packed(x: _rows.Matrix, rows: np.ndarray, packing: Packing) -> _rows.Matrix:
    blocks = [packing(_rows.unit(x[rows[part]])) for part in arrays.chunks(len(rows), x.shape[1])]
    return sparse.vstack(blocks, "csr") if sparse.issparse(blocks[0]) else np.concatenate(blocks)


def _homes(x: np.ndarray, centres: np.ndarray) -> np.ndarray:
    parts = arrays.chunks(len(x), len(centres))
    return np.concatenate([np.argmax(x[part] @ centres.T, axis=1) for part in parts])


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    return np.argpartition(values, -count)[:, -count:]


def _places_of_each(numbers: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    found, counts = np.unique(numbers, return_counts=True)
    return found, np.split(np.argsort(numbers, kind="stable"), np.cumsum(counts)[:-1])
