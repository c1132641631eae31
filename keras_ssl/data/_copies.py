"""Finds copies of images by their content, with no model."""

import numpy as np
from scipy import spatial

_SIDE = 8
SIGNATURE_BYTES = _SIDE**2


def signatures(images: np.ndarray) -> np.ndarray:
    """(n, height, width, channels) on the 0-255 scale, to (n, SIGNATURE_BYTES) bytes."""
    down, across = (_averaging(side) for side in images.shape[1:3])
    x = (down @ images.mean(axis=3, dtype="float32") @ across.T).reshape(-1, SIGNATURE_BYTES)
    mean = x.mean(axis=1, keepdims=True)
    spread = x.std(axis=1, keepdims=True)
    found = np.where(spread > 1e-3, 128 + 32 * (x - mean) / np.maximum(spread, 1e-3), mean)
    return found.round().clip(0, 255).astype("uint8")


def matches(a: np.ndarray, b: np.ndarray | None = None) -> np.ndarray:
    """(pairs, 2) row numbers of copies: within `a`, or a row of `a` and one of `b`."""
    if not len(a) or (b is not None and not len(b)):
        return np.empty((0, 2), int)
    distances, rows = spatial.KDTree(a if b is None else b).query(a, 2, distance_upper_bound=8)
    asking, places = np.nonzero(np.isfinite(distances))
    pairs = np.stack([asking, rows[asking, places]], axis=1)
    return pairs if b is not None else pairs[pairs[:, 0] != pairs[:, 1]]


def _averaging(side: int) -> np.ndarray:
    edges = np.clip(np.linspace(0, side, _SIDE + 1)[:, None] - np.arange(side), 0, 1)
    return (np.diff(edges, axis=0) * _SIDE / side).astype("float32")
