"""The nearest others of each image, in any orientation, at a cost that hardly grows with the set.

Every 16th row is the centre of a cell, which holds rows that are near it, turned to face it. A
query looks in the cells of its nearest centres, which are found in the same way from every 256th.
An entry is a row in one orientation, as the number 8 * row + turn.
"""

from collections.abc import Iterator

import numpy as np

from keras_ssl.data._copies._fitting import TURNS, explained

# A row is offered to the cells of its `_HOMES` nearest centres, and a query looks in `_PROBES`.
_STRIDE, _CELL, _HOMES, _PROBES = 16, 64, 4, 16
# Up to this many rows are all compared. A query then has the most entries to choose from.
_MOST_FOR_EXACT = 512
_PLACE_BITS = 8 * _MOST_FOR_EXACT - 1
# Small enough for the processor's cache.
_CHUNK = 128

# The turn that does one and then another, and the turn that undoes each.
_THEN = np.einsum("abij,cij->abc", TURNS[:, None] @ TURNS, TURNS).argmax(axis=2)
_BACK = _THEN.argmin(axis=1)


class Search:
    """Finds, for the unit rows of `x`, the nearest of every `stride`th row."""

    def __init__(self, x: np.ndarray, stride: int = 1) -> None:
        self._turns = TURNS[:, : x.shape[1], : x.shape[1]]
        rows, self._probes = x[::stride], None
        self._members = np.arange(8 * len(rows))
        if len(rows) > _MOST_FOR_EXACT:
            centres, parts = Search(x, stride * _STRIDE), chunks(np.arange(len(x)))
            found = (centres._entries(i, x[i, None], _HOMES * _PROBES) for i in parts)
            self._probes = np.concatenate([_distinct(each, _PROBES) for each in found])
            self._members = _cells(self._probes[::stride, :_HOMES], len(rows[::_STRIDE]))
        turned = (rows @ self._turns)[self._members % 8, self._members // 8]
        self._turned = np.ascontiguousarray(turned.mT)

    def nearest(self, rows: np.ndarray, bases: np.ndarray, count: int) -> np.ndarray:
        """For these rows, the `count` that lie nearest to the span of their (terms, features)."""
        return _distinct(self._entries(rows, bases, 8 * count) // 8, count)

    def _entries(self, rows: np.ndarray, bases: np.ndarray, count: int) -> np.ndarray:
        """From the nearest on. One comes again for each further cell that holds it."""
        if self._probes is None:
            return _best(bases @ self._turned, count)
        cells, turns = np.divmod(self._probes[rows], 8)
        own = np.arange(len(rows))[:, None]
        facing = (bases[:, None] @ self._turns)[own, _BACK[turns]]
        best = _best((facing @ self._turned[cells]).swapaxes(1, 2), count)
        probes = best // _CELL
        found = self._members[cells[own, probes], best % _CELL]
        return found & ~7 | _THEN[found & 7, turns[own, probes]]


def chunks(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK))


def _cells(homes: np.ndarray, count: int) -> np.ndarray:
    """Each cell's entries. A full cell prefers the rows that have it as their nearest."""
    cells, turns = np.divmod(homes.T.ravel(), 8)
    order = np.argsort(cells, kind="stable")
    places = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    order, places = order[places < _CELL], places[places < _CELL]
    # Spare places hold the first row, which does no harm.
    members = np.zeros((count, _CELL), int)
    members[cells[order], places] = 8 * (order % len(homes)) + _BACK[turns[order]]
    return members


def _best(along: np.ndarray, count: int) -> np.ndarray:
    """The places of the entries that a basis explains best."""
    left = np.abs(1 - explained(along)).reshape(len(along), -1)
    # The bits of positive floats sort as their values do. With its place in the lowest of them,
    # a plain sort does the work of `argsort` several times as quickly.
    keys = left.view("int32") & ~_PLACE_BITS | np.arange(left.shape[1], dtype="int32")
    return np.sort(np.partition(keys, min(count, keys.shape[1]) - 1)[:, :count]) & _PLACE_BITS


def _distinct(names: np.ndarray, count: int) -> np.ndarray:
    """The first `count` different names of each row, and then repeats if those run out."""
    width = names.shape[1]
    ordered, places = np.divmod(np.sort(names.astype("int64") * width + np.arange(width)), width)
    places += width * (np.diff(ordered, prepend=-1) == 0)
    return np.take_along_axis(names, np.sort(places)[:, :count] % width, 1)
