"""Stand-ins for stored images, which need no file of their own."""

import zlib
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from keras_ssl.data import _arrays
from keras_ssl.data._cache import StoredImages
from keras_ssl.data._images._preprocessing import Preprocessing


def is_worthwhile(size: Sequence[int], rendering: Preprocessing) -> bool:
    """Only a network that names its interpolation reads this way. Others get plain arrays."""
    height, width, _ = rendering.shape
    return rendering.interpolation is not None and size[0] * size[1] < height * width


class Unchecked(StoredImages):
    """Features in the place of images. As a plain array, they would be checked as pixels are."""

    def __init__(self, rows: np.ndarray) -> None:
        self._array, self.dtype, self.ndim = rows, rows.dtype, rows.ndim

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, index: Any) -> np.ndarray:
        return self._array[index]

    def subset(self, index: Any) -> Self:
        return type(self)(self._array[index])


class Enlarged(StoredImages):
    """Small images that are enlarged only as they are read, so that no large copy is ever kept."""

    def __init__(self, small: _arrays.Images, rendering: Preprocessing) -> None:
        self._small, self._rendering, self.dtype, self.ndim = small, rendering, small.dtype, 4

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self._rendering.shape)

    @property
    def whites(self) -> np.ndarray:
        return self._small.whites if isinstance(self._small, StoredImages) else np.zeros(0, "int32")

    @property
    def source_shapes(self) -> np.ndarray:
        if isinstance(self._small, StoredImages):
            return self._small.source_shapes
        return np.tile(self._small.shape[1:], (len(self), 1))

    @property
    def checksums(self) -> np.ndarray:
        if isinstance(self._small, StoredImages):
            return self._small.checksums
        return np.array([zlib.crc32(image.tobytes()) for image in self._small], "uint32")

    def __len__(self) -> int:
        return len(self._small)

    def _take(self, index: Any) -> np.ndarray:
        small = self._small[index]
        images = np.empty((*small.shape[:-3], *self._rendering.shape), self.dtype)
        for place in np.ndindex(small.shape[:-3]):
            images[place] = self._rendering.conform(small[place])
        return images

    def subset(self, index: Any) -> Self:
        return type(self)(_arrays.subset(self._small, index), self._rendering)

    def followed_by(self, other: Self) -> Self:
        return type(self)(_arrays.joined(self._small, other._small), self._rendering)
