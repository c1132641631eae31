"""Small images that are enlarged only as they are read, so that no large copy is ever kept."""

import zlib
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from keras_ssl.data import _arrays, _image
from keras_ssl.data._cache import Cache, StoredImages


def is_worthwhile(size: Sequence[int], shape: Sequence[int], interpolation: str | None) -> bool:
    """Only a network that names its interpolation reads this way. Others get plain arrays."""
    return interpolation is not None and size[0] * size[1] < shape[0] * shape[1]


class Enlarged(StoredImages):
    """The pixels that `cache` would hold for these images. Nothing is written to it."""

    def __init__(self, small: _arrays.Images, cache: Cache) -> None:
        self._small = small
        self.cache, self.dtype, self.ndim = cache, cache.dtype, 4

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

    def __getitem__(self, index: Any) -> np.ndarray:
        if isinstance(index, tuple):
            return np.asarray(self)[index]
        small = self._small[index]
        images = np.empty((*small.shape[:-3], *self.cache.shape), self.dtype)
        for place in np.ndindex(small.shape[:-3]):
            images[place] = _image.conform(small[place], self.cache.shape, self.cache.interpolation)
        return images

    def subset(self, index: Any) -> Self:
        return type(self)(_arrays.subset(self._small, index), self.cache)
