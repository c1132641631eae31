"""Tells how far an image lies from those that a classifier has learned."""

import dataclasses
import math

import keras
import numpy as np

from keras_ssl._maths import Tensor, arrays
from keras_ssl.data.internal import Images
from keras_ssl.transfer._heads import dense, shifted

# More directions would outweigh a small network.
_DIRECTIONS, _SHRINKAGE = 64, 0.3
_FEWEST_HELD_OUT, _TAIL = 10, 10


@dataclasses.dataclass
class Distance:
    """The squared Mahalanobis distance of unit-length features, as in Müller and Hein (2025).

    All classes share one Gaussian. It is shrunk, and is round but for its widest directions.
    """

    mean: np.ndarray
    scale: float
    # Each is as long as the root of the share of a step along it that does not count.
    directions: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray) -> "Distance":
        x = arrays.unit_rows(x).astype("float64")
        x -= (mean := x.mean(axis=0))
        squares, vectors = np.linalg.eigh(x @ x.T)
        # The floor is for features that do not vary at all.
        total, width = max(squares.sum(), 1e-9), x.shape[1]
        kept = np.argsort(-squares)[: min(_DIRECTIONS, width)]
        squares = np.maximum(squares[kept], 1e-9 * total)
        rest = max(total - squares.sum(), 0) / max(width - len(kept), 1)
        least, wide = ((1 - _SHRINKAGE) * y + _SHRINKAGE * total / width for y in (rest, squares))
        directions = x.T @ vectors[:, kept] * np.sqrt(np.maximum(1 - least / wide, 0) / squares)
        scale = math.sqrt(len(x) / width / least)
        return cls(mean.astype("float32"), scale, directions.astype("float32"))

    def __call__(self, x: Images) -> np.ndarray:
        offsets = (arrays.unit_rows(x[:]) - self.mean) * self.scale
        whole, free = (np.square(y).sum(axis=1) for y in (offsets, offsets @ self.directions))
        return (whole - free)[:, None]

    def layers(self, x: Tensor) -> Tensor:
        x = keras.layers.UnitNormalization(dtype="float32")(x)
        offsets = shifted(x, self.scale, -self.mean * self.scale)
        both = offsets, dense(offsets, self.directions, 0)
        whole, free = (keras.ops.sum(y * y, axis=1, keepdims=True) for y in both)
        return whole - free


def threshold(distances: np.ndarray, rate: float) -> float | None:
    """What this share of new images will pass, by an exponential tail through the largest ones.

    The largest alone would follow a single odd image, and of few it is passed too often.
    """
    if not rate or (count := len(distances)) < _FEWEST_HELD_OUT:
        return None
    tail = min(max(_TAIL, math.ceil(2 * rate * count)), count // 2)
    start, *largest = np.sort(distances)[-tail - 1 :]
    excess = (np.median(largest) - start) * math.log2((tail + 1) / (count + 1) / rate)
    # The margin keeps rounding from telling equal images apart.
    return float(start + excess) * 1.01 + 1e-3
