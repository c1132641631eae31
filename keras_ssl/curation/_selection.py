"""Which images to label next."""

import heapq
from typing import Any

import numpy as np

from keras_ssl._base import checks
from keras_ssl._maths import arrays
from keras_ssl.curation import _rows
from keras_ssl.evaluation.internal import sample_rows

MOST_TO_SELECT = 5000
# The choice is made among a sample, which bounds its cost.
POOL = 6000


def select(features: Any, count: int, labelled: Any = None, *, seed: int = 0) -> np.ndarray:
    """The rows to label next, from the most useful on.

    Each is the row that best stands for those that no labelled or chosen row is like yet. So they
    are typical, and unlike each other. This is greedy facility location (Nemhauser et al., 1978).

    Args:
        features: (samples, features).
        count: How many to choose, up to 5,000. There are fewer if the unlabelled rows run out.
        labelled: The rows that have a label already, as their numbers or as a flag for each row.
        seed: Of more than 6,000 unlabelled rows, a sample of that many is considered.

    Example:

    >>> features = [[1.0, 0.0], [1.0, 0.1], [0.0, 1.0], [0.1, 1.0], [0.2, 1.0]]
    >>> kssl.curation.select(features, 1, labelled=[0]).tolist()
    [3]
    """
    x = _rows.checked(features)
    count = checks.integer("count", count, maximum=MOST_TO_SELECT)
    is_labelled = _flags(labelled, x.shape[0])
    free = np.flatnonzero(~is_labelled)
    if not len(free):
        return free
    pool = sample_rows(free, POOL, checks.integer("seed", seed, minimum=0))
    # What all images share says nothing of how well one stands for another.
    mean = sum(chunk.sum(axis=0) for chunk in _rows.unit_chunks(x)) / x.shape[0]

    def centred(rows: np.ndarray) -> np.ndarray:
        return arrays.unit_rows(_rows.unit(x[rows]) - mean)

    z, covered = centred(pool), np.zeros(len(pool), "float32")
    known = np.flatnonzero(is_labelled)
    for part in arrays.chunks(len(known), max(z.shape)):
        covered = np.maximum(covered, (centred(known[part]) @ z.T).max(axis=0))
    return pool[_greedy(z @ z.T, covered, min(count, len(pool)))]


def _greedy(similarities: np.ndarray, covered: np.ndarray, count: int) -> list[int]:
    """A row's gain only ever falls, so only the leader's is computed again (Minoux, 1978)."""
    queue = [(-np.inf, row) for row in range(len(covered))]
    chosen: list[int] = []
    while len(chosen) < count:
        _, row = heapq.heappop(queue)
        entry = -float(np.maximum(similarities[row] - covered, 0).sum()), row
        if queue and entry > queue[0]:
            heapq.heappush(queue, entry)
        else:
            chosen.append(row)
            covered = np.maximum(covered, similarities[row])
    return chosen


def _flags(labelled: Any, count: int) -> np.ndarray:
    given = arrays.as_array([] if labelled is None else labelled)
    if given.dtype == bool and given.shape == (count,):
        return given
    flags = np.zeros(count, bool)
    if given.size:
        # A label for each row would pass for row numbers, but for its repeats.
        are_rows = given.ndim == 1 and given.dtype.kind in "iu" and len(set(given)) == len(given)
        if not are_rows or given.min() < 0 or given.max() >= count:
            raise ValueError(
                f"`labelled` must be distinct row numbers below {count}, or {count} flags such as "
                f"`labels >= 0`. Received {given.dtype} of shape {given.shape}."
            )
        flags[given] = True
    return flags
