"""Rough clusters, to colour a map by."""

import numpy as np

from keras_ssl.curation import _rows, _stores


def clusters(x: np.ndarray, most: int) -> np.ndarray:
    """Each row's cluster by k-means. The largest is 0."""
    centres = _stores.centres_of(x, min(most, max(1, len(x) // 5)))
    found = np.argmax(_rows.unit(x) @ centres.T, axis=1)
    return np.argsort(np.argsort(-np.bincount(found), kind="stable"))[found]
