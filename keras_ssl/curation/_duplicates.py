"""Groups of near-copies."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from keras_ssl._base import checks
from keras_ssl._maths import arrays
from keras_ssl.curation import _overlay, _rows
from keras_ssl.curation._index import Neighbours, nearest_others
from keras_ssl.data.internal import Images
from keras_ssl.evaluation.internal import nonempty_images

NEIGHBOURS = 20
_THRESHOLD, _THRESHOLD_WITH_IMAGES = 0.35, 0.8
_LEAST_AGREEMENT = 0.87
# Rounding moves a cosine by less than this, even in 16 bits.
_ROUNDING = 2e-4


class Duplicates(NamedTuple):
    groups: np.ndarray
    crosses_splits: np.ndarray


def duplicates(
    features: Any, images: Any = None, *, threshold: float | None = None, is_test: Any = None
) -> Duplicates:
    """Finds images that are resized, recompressed or slightly cropped copies of each other.

    Two rows are copies if they are closer than the rows around them usually are. So one threshold
    suits any encoder, but the set needs some twenty different images to compare with.

    Args:
        features: (samples, features).
        images: The same samples' images, in memory or on disk. Two are then copies only if their
            pixels agree too. Give them if you can, since features alone confuse look-alikes.
        threshold: The largest cosine distance between copies, as a share of the usual distance
            between neighbours. The default is 0.8 with images, and 0.35 without. A higher one
            finds more copies, and more that only look alike.
        is_test: A flag for each row, which is true in the test split.

    Returns:
        `groups` has each row's group, or -1 if the row has no copy. `crosses_splits` is true for
        the rows of a group that is in both splits. Such groups have the lowest numbers.

    Example:

    >>> features = np.random.default_rng(0).normal(size=(50, 32))
    >>> features[7] = features[3] + 0.1
    >>> groups, _ = kssl.curation.duplicates(features)
    >>> np.flatnonzero(groups == 0).tolist()
    [3, 7]
    """
    x = _rows.checked(features)
    flags = np.zeros(x.shape[0], bool) if is_test is None else is_test
    flags = arrays.labels(flags, x.shape[0], "is_test").astype(bool)
    if images is not None and len(images := nonempty_images(images, "images")) != len(flags):
        raise ValueError(f"`images` has {len(images)} rows, and `features` has {len(flags)}.")
    if threshold is not None:
        checks.number("threshold", threshold, maximum=1)
    return grouped(nearest_others(x, NEIGHBOURS), images, threshold, flags)


def grouped(
    neighbours: Neighbours, images: Images | None, threshold: float | None, is_test: np.ndarray
) -> Duplicates:
    if threshold is None:
        threshold = _THRESHOLD if images is None else _THRESHOLD_WITH_IMAGES
    distances, count = 1 - neighbours.similarities, len(is_test)
    usual = _usual_distances(distances)
    limits = threshold * np.sqrt(usual[:, None] * usual[neighbours.rows])
    rows, places = np.nonzero(distances <= np.maximum(limits, _ROUNDING))
    pairs = np.unique(np.sort([rows, neighbours.rows[rows, places]], axis=0), axis=1)
    if images is not None:
        pairs = pairs[:, _overlay.agreement(images, pairs.T) >= _LEAST_AGREEMENT]
    links = sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (count, count))
    _, parts = csgraph.connected_components(links, directed=False)
    sizes, tested = np.bincount(parts), np.bincount(parts, is_test)
    crosses = (tested > 0) & (tested < sizes)
    numbers = np.argsort(np.lexsort((-sizes, ~crosses)))
    return Duplicates(np.where(sizes > 1, numbers, -1)[parts], crosses[parts])


def _usual_distances(distances: np.ndarray) -> np.ndarray:
    if not distances.size:
        return np.zeros(len(distances))
    own = np.median(distances[:, :10], axis=1)
    # An image with many copies has only those around it, so it goes by the set as a whole.
    return np.maximum(own, 0.2 * np.median(distances[:, -1]))
