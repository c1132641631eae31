"""Images that are like no others."""

from typing import Any

import numpy as np

from keras_ssl._base import checks
from keras_ssl.curation import _rows
from keras_ssl.curation._index import Neighbours, nearest_others


def outliers(features: Any, k: int = 10) -> np.ndarray:
    """How odd each row is: its mean cosine distance to its `k` nearest others.

    Args:
        features: (samples, features).
        k: Odd images hide each other if they come in a group of more than this many.

    Example:

    >>> scores = kssl.curation.outliers([[1.0, 0.0], [1.0, 0.1], [0.0, 1.0], [1.0, 0.2]], k=2)
    >>> int(scores.argmax())
    2
    """
    return oddness(nearest_others(_rows.checked(features), checks.integer("k", k)))


def oddness(neighbours: Neighbours) -> np.ndarray:
    distances = 1 - neighbours.similarities
    return distances.sum(axis=1) / max(distances.shape[1], 1)
