"""A bounded summary of normal patches, with the distance to it that few normal images pass."""

import dataclasses
import math
from collections.abc import Sequence

import keras
import numpy as np

from keras_ssl._base import notes
from keras_ssl._maths import Tensor, arrays
from keras_ssl.data.internal import Images, subset
from keras_ssl.evaluation.internal import conformal_rank, sample_rows
from keras_ssl.transfer import _tiles
from keras_ssl.transfer._heads import dense, shifted

# In float32, these take 24 MB.
_MOST_VALUES, _MOST_PATCHES = 6_000_000, 10_000
# The threshold is measured on about so many patches, unless its rate needs more images.
_PATCHES_TO_MEASURE = 150_000
# A tile scores the mean of its worst patch in a hundred, since one alone is often a speck.
_ONE_IN = 100
_MOST_TO_CLUSTER, _ROUNDS = 2048, 3


@dataclasses.dataclass
class Bank:
    """Each image gives the centres of its own patches' clusters, which depend on no other image.

    So the bank without one image is part of the whole, and has never seen that image. A new image
    lies no farther from the whole, and the threshold's rate holds however small the bank is.
    Clustering all images together would break that.
    """

    # Of the patches at unit length. Without it, float32 keeps small distances between them.
    mean: np.ndarray
    # (features, patches), less the mean.
    patches: np.ndarray
    threshold: float
    false_alarms: float

    @staticmethod
    def check(groups: Sequence[int]) -> None:
        if len(set(groups)) < 2:
            raise ValueError(
                "A threshold needs several normal images that are no copies of each other, and not "
                f"all of one group. There are {len(groups)}, and 19 are enough for a rate of 5%."
            )

    @classmethod
    def fit(cls, x: Images, groups: Sequence[int], false_alarms: float) -> "Bank":
        cls.check(groups)
        *grid, width = next(_tiles.each(x)).shape
        most = max(min(_MOST_VALUES // width, _MOST_PATCHES), 2)
        givers = sample_rows(np.arange(len(x)), most)
        parts = [
            _centres(tiles.reshape(-1, width), most // len(givers))
            for tiles in _tiles.each(subset(x, givers))
        ]
        unit = np.concatenate(parts)
        patches = (unit - (mean := unit.mean(axis=0))).T
        owners = np.repeat(np.array(groups)[givers], list(map(len, parts)))
        count = max(_PATCHES_TO_MEASURE // math.prod(grid), math.ceil(2 / false_alarms))
        rows = sample_rows(np.arange(len(x)), min(count, max(1000, math.ceil(2 / false_alarms))))
        distances = np.sort(
            [
                _distances(tiles, mean, patches, owners == groups[row]).max()
                for row, tiles in zip(rows, _tiles.each(subset(x, rows)), strict=True)
            ]
        )
        # Copies tell no more than one image does.
        if (least := 1 / (len({groups[row] for row in rows}) + 1)) > false_alarms:
            notes.tell(
                f"With so few normal images, false alarms can be kept only to {least:.0%}. "
                f"A rate of {false_alarms:.0%} needs {math.ceil(1 / false_alarms) - 1}."
            )
        place = -1 if least > false_alarms else conformal_rank(len(rows), false_alarms)
        # The floor is well above the rounding of a cosine.
        return cls(mean, patches, max(float(distances[place]), 1e-5), max(false_alarms, least))

    def __call__(self, x: Images) -> np.ndarray:
        found = (_distances(tiles, self.mean, self.patches) for tiles in _tiles.each(x))
        return _tiles.objects(each / self.threshold for each in found)

    def layers(self, x: Tensor) -> Tensor:
        x = shifted(keras.layers.UnitNormalization(dtype="float32")(x), 1.0, -self.mean)
        nearest = keras.ops.max(dense(x, self.patches, -_halves(self.patches)), -1, keepdims=True)
        distances = keras.ops.sum(x * x, axis=-1, keepdims=True) / 2 - nearest
        count = math.prod(x.shape[1:3])
        worst, _ = keras.ops.top_k(keras.ops.reshape(distances, (-1, count)), _worst_of(count))
        limit = keras.ops.reshape(keras.ops.mean(worst, axis=1), (-1, 1, 1, 1))
        return keras.ops.minimum(distances, limit) / self.threshold


def _centres(patches: np.ndarray, count: int) -> np.ndarray:
    """Spherical k-means. It starts from the farthest patches, so that rare ones keep a centre."""
    rows = sample_rows(np.arange(len(patches)), max(count, _MOST_TO_CLUSTER))
    x = arrays.unit_rows(patches[rows].astype("float32"))
    if len(x) <= count:
        return x
    chosen, nearest = [0], x @ x[0]
    while len(chosen) < count:
        chosen.append(int(nearest.argmin()))
        nearest = np.maximum(nearest, x @ x[chosen[-1]])
    centres = x[chosen]
    for _ in range(_ROUNDS):
        is_member = np.arange(count)[:, None] == (x @ centres.T).argmax(axis=1)
        centres = arrays.unit_rows(np.float32(is_member) @ x + 1e-6 * centres)
    return centres


def _worst_of(count: int) -> int:
    return max(1, count // _ONE_IN)


def _distances(
    tiles: np.ndarray, mean: np.ndarray, patches: np.ndarray, is_barred: np.ndarray | bool = False
) -> np.ndarray:
    """One minus the cosine to the nearest patch, which is half of the squared distance.

    They are cut off at their tile's score, so the largest one is the image's.
    """
    x = arrays.unit_rows(tiles.reshape(-1, len(mean)).astype("float32")) - mean
    halves = np.where(is_barred, np.inf, _halves(patches))
    parts = arrays.chunks(len(x), patches.shape[1])
    nearest = np.concatenate([(x[part] @ patches - halves).max(axis=1) for part in parts])
    found = (_halves(x.T) - nearest).reshape(-1, math.prod(tiles.shape[2:4]))
    limits = np.sort(found)[:, -_worst_of(found.shape[1]) :].mean(axis=1, keepdims=True)
    return np.minimum(found, limits).reshape(*tiles.shape[:-1], 1)


def _halves(columns: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", columns, columns) / 2
