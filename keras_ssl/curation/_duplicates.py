"""Groups of near-copies."""

import math
from typing import Any, NamedTuple

import numpy as np

from keras_ssl._base import checks
from keras_ssl._maths import arrays
from keras_ssl.curation import _overlay, _rows
from keras_ssl.curation._index import Neighbours, nearest_others
from keras_ssl.data.internal import Images, matches, signatures
from keras_ssl.evaluation.internal import nonempty_images

NEIGHBOURS = 20
_THRESHOLD, _THRESHOLD_WITH_IMAGES = 0.35, 0.8
# Of the pixels of two copies: in all, and as a share of that between an image and its look-alikes.
_MOST_MISMATCH, _MOST_RELATIVE_MISMATCH = 0.13, 0.15
# Rounding moves a cosine by less than this, even in 16 bits.
_ROUNDING = 2e-4


class Duplicates(NamedTuple):
    groups: np.ndarray
    crosses_splits: np.ndarray


def duplicates(
    features: Any, images: Any = None, *, threshold: float | None = None, is_test: Any = None
) -> Duplicates:
    """Finds images that are resized, recompressed, turned or slightly cropped copies of others.

    Two rows are copies if they are closer than the rows around them usually are. So one threshold
    suits any encoder, but the set needs some twenty different images to compare with.

    Args:
        features: (samples, features).
        images: The same samples' images, in memory or on disk. Two are then copies only if their
            pixels agree too. Give them if you can, since features alone confuse look-alikes.
            Copies that are plain from their pixels, also mirrored or turned ones, are then found
            whatever the features and the threshold say.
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
    flags = arrays.labels(flags, x.shape[0], "is_test")
    if flags.dtype.kind not in "biu" or not np.isin(flags, (0, 1)).all():
        raise ValueError(
            f"`is_test` must hold flags, such as `splits == 'test'`. Received {flags[:3].tolist()}."
        )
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
    if count == 1:
        return Duplicates(np.array([-1]), np.array([False]))
    usual = np.maximum(np.median(distances[:, :10], axis=1), floor := _floor(distances))
    limits = threshold * np.sqrt(usual[:, None] * usual[neighbours.rows])
    rows, places = np.nonzero(distances <= np.maximum(limits, _ROUNDING))
    pairs = np.unique(np.sort([rows, neighbours.rows[rows, places]], axis=0), axis=1)
    if images is not None:
        # The farthest neighbours are no copies, unless even they are close.
        chunks = arrays.chunks(count, math.prod(images.shape[1:]))
        turned = matches(np.concatenate([signatures(images[part]) for part in chunks])).T
        around = images, neighbours.rows[:, -3:], distances[:, -1] > floor
        pairs = np.hstack([_confirmed(pairs, *around, False), _confirmed(turned, *around, True)])
    parts = arrays.components(pairs.T, count)
    sizes, tested = np.bincount(parts), np.bincount(parts, is_test)
    crosses = (tested > 0) & (tested < sizes)
    numbers = np.argsort(np.lexsort((-sizes, ~crosses)))
    return Duplicates(np.where(sizes > 1, numbers, -1)[parts], crosses[parts])


def _confirmed(
    pairs: np.ndarray, images: Images, others: np.ndarray, has_others: np.ndarray, may_turn: bool
) -> np.ndarray:
    mismatch = 1 - _overlay.agreement(images, pairs.T, may_turn)
    pairs, mismatch = pairs[:, mismatch <= _MOST_MISMATCH], mismatch[mismatch <= _MOST_MISMATCH]
    # Products on a plain ground, or X-rays, all fit each other well. Copies must fit far better.
    rows, usual = np.intersect1d(pairs[0], np.flatnonzero(has_others)), np.ones(len(others))
    beside = np.stack(np.broadcast_arrays(rows[:, None], others[rows]), axis=-1)
    found = _overlay.agreement(images, beside.reshape(-1, 2)).reshape(beside.shape[:2])
    usual[rows] = 1 - found.mean(axis=1)
    return pairs[:, mismatch <= _MOST_RELATIVE_MISMATCH * usual[pairs[0]] + 1e-3]


def _floor(distances: np.ndarray) -> float:
    """An image with many copies has only those around it, so it goes by the set as a whole."""
    return 0.2 * float(np.median(distances[:, -1]))
