"""Unit rows, kept in cells around centres. A search looks in the cells nearest to its query.

faiss is imported late, since nothing else in the package needs its threads.
"""

from typing import Protocol

import numpy as np
from scipy import sparse

from keras_ssl._maths import arrays
from keras_ssl.curation import _rows
from keras_ssl.evaluation.internal import sample_rows

_ROWS_PER_CENTRE = 40


class Store(Protocol):
    nbytes: int

    def search(
        self, queries: np.ndarray, k: int, cells: int, most: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Similarities and rows, from the nearest on. The row is -1 where the cells ran out.

        It may stop after comparing a query with `most` rows.
        """


def centres_of(x: _rows.Matrix, count: int) -> np.ndarray:
    import faiss

    if count == 1:
        return np.zeros((1, x.shape[1]), "float32")
    means = faiss.Kmeans(x.shape[1], count, niter=8, spherical=True, min_points_per_centroid=1)
    # Of very wide rows, no more than a GiB.
    most = max(count, min(_ROWS_PER_CENTRE * count, 2**28 // x.shape[1]))
    means.train(_rows.unit(x[sample_rows(np.arange(x.shape[0]), most)]))
    return means.centroids


class Dense:
    """Exact with one cell. With more, values are kept in 16 bits."""

    def __init__(self, x: _rows.Matrix, centres: np.ndarray) -> None:
        import faiss

        self._index = faiss.IndexFlatIP(width := x.shape[1])
        if len(centres) > 1:
            self._index.add(centres)
            self._index = faiss.IndexIVFScalarQuantizer(
                self._index,
                width,
                len(centres),
                faiss.ScalarQuantizer.QT_fp16,
                faiss.METRIC_INNER_PRODUCT,
                False,
            )
            self._index.train(centres)
        for chunk in _rows.unit_chunks(x):
            self._index.add(chunk)
        self._has_cells = len(centres) > 1
        self.nbytes = x.shape[0] * self._index.code_size

    def search(
        self, queries: np.ndarray, k: int, cells: int, most: int
    ) -> tuple[np.ndarray, np.ndarray]:
        import faiss

        options = (
            faiss.SearchParametersIVF(nprobe=cells, max_codes=most) if self._has_cells else None
        )
        return self._index.search(queries, k, params=options)


class Sparse:
    """faiss has no sparse rows, so it only finds the cells."""

    def __init__(self, x: _rows.Matrix, centres: np.ndarray) -> None:
        import faiss

        self._centres = faiss.IndexFlatIP(x.shape[1])
        self._centres.add(centres)
        blocks, homes = [], []
        for chunk in _rows.unit_chunks(x):
            blocks.append(sparse.csr_array(chunk))
            homes.append(self._centres.assign(chunk, 1)[:, 0])
        whole = sparse.vstack(blocks, "csr")
        self._members = _places_of_each(np.concatenate(homes), len(centres))
        self._cells = [whole[rows] for rows in self._members]
        self.nbytes = sum(each.data.nbytes + each.indices.nbytes for each in self._cells)

    def search(
        self, queries: np.ndarray, k: int, cells: int, most: int
    ) -> tuple[np.ndarray, np.ndarray]:
        best = np.full((len(queries), k), -np.inf, "float32")
        rows = np.full(best.shape, -1)
        visitors = _places_of_each(self._centres.assign(queries, cells).ravel(), len(self._cells))
        for cell, members, places in zip(self._cells, self._members, visitors, strict=True):
            if len(members) > most:
                cell, members = cell[:most], members[:most]
            for part in arrays.chunks(len(places) if len(members) else 0, len(members) + k):
                asking = places[part] // cells
                values = np.hstack([best[asking], (cell @ queries[asking].T).T])
                names = np.hstack([rows[asking], np.tile(members, (len(asking), 1))])
                kept = np.argpartition(-values, k - 1)[:, :k]
                best[asking], rows[asking] = (
                    np.take_along_axis(x, kept, 1) for x in (values, names)
                )
        order = np.lexsort((rows, -best))
        return np.take_along_axis(best, order, 1), np.take_along_axis(rows, order, 1)


def _places_of_each(numbers: np.ndarray, count: int) -> list[np.ndarray]:
    ends = np.cumsum(np.bincount(numbers, minlength=count))
    return np.split(np.argsort(numbers, kind="stable"), ends[:-1])
