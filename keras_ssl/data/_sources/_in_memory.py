"""A source of images that are arrays already."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_ssl.data import _arrays, _lazy
from keras_ssl.data._arrays import ImageSet
from keras_ssl.data._images import _scale
from keras_ssl.data._images._preprocessing import Preprocessing
from keras_ssl.data._listing import Assumption
from keras_ssl.data._sources._source import Report, Source


class InMemory(Source):
    """`stored` has its labels checked, and its images as the file `name` holds them."""

    def __init__(self, stored: ImageSet, name: object, assumptions: Sequence[Assumption]) -> None:
        self._stored, self._name, self.assumptions = stored, name, assumptions

    def sample(self, wanted: Preprocessing) -> np.ndarray:
        x = np.asarray(self._stored.x_train)
        return np.array([[*_arrays.image_shape(x, "x_train"), _white_of(x, wanted.rules)]])

    def read(self, rendering: Preprocessing, report: Report) -> ImageSet:
        white = rendering.fixed_white or self.sample(rendering)[0, 3]
        changes: dict[str, Any] = {
            key: self._rendered(x, key, rendering, white)
            for key in ("x_train", "x_test")
            if (x := getattr(self._stored, key)) is not None
        }
        return dataclasses.replace(self._stored, **changes)

    def _rendered(
        self, x: np.ndarray, key: str, rendering: Preprocessing, white: float
    ) -> _arrays.Images:
        is_scaled = white > 0 and white != 255 and _white_of(x, rendering.rules)
        images = _arrays.checked_images(_scale.to_byte_scale(x, white) if is_scaled else x, key)
        if images.shape[1:] == rendering.shape or not len(images):
            return images
        try:
            # Wrong channels are refused now, and not at the first batch.
            rendering.conform(images[0])
        except ValueError as error:
            raise ValueError(f"Cannot use `{key}` of {self._name}: {error}.") from error
        if _lazy.is_worthwhile(images.shape[1:3], rendering):
            return _lazy.Enlarged(images, rendering)
        return np.stack([rendering.conform(image) for image in images])


def _white_of(x: np.ndarray, rules: int) -> int:
    """Arrays are on the 0-255 scale, unless they are in 0-1 or fill more of 16 bits."""
    is_deep = x.dtype.kind in "iu" and x.dtype.itemsize == 2 and (x.dtype.isnative or rules > 1)
    if not x.size or not (is_deep or x.dtype.kind in "bf"):
        return _scale.BYTES
    low, high = float(x.min()), float(x.max())
    if is_deep:
        return 65535 if low < 0 or high > 255 else 255
    return 1 if low >= 0 and high <= 1 else 255
