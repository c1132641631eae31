"""A source of images that are an array already."""

import hashlib
from collections.abc import Sequence

import numpy as np

from keras_ssl._base.rules import Rule
from keras_ssl.data import _arrays, _copies, _lazy
from keras_ssl.data._images import _scale
from keras_ssl.data._images._preprocessing import Preprocessing
from keras_ssl.data._sources import _source
from keras_ssl.data._sources._source import FACTS, Decoded, Report, Source


class InMemory(Source):
    """One split of the file `name`. The training split, `train`, says what white is."""

    def __init__(self, x: np.ndarray, name: str, train: np.ndarray | None = None) -> None:
        self.name, self.is_test = name, np.full(len(x), train is not None)
        self._key, self._train = ("x_train", x) if train is None else ("x_test", train)
        self._x = x.reshape(len(x), *_arrays.image_shape(x, self._key))

    def sample(self, places: np.ndarray, wanted: Preprocessing) -> np.ndarray:
        return np.array([(*self._x.shape[1:], _max_value_of(self._train, wanted), 0, 1, 0)], FACTS)

    def read(self, places: np.ndarray, wanted: Sequence[Preprocessing], report: Report) -> Decoded:
        x, first = np.asarray(_lazy.subset(self._x, places)), wanted[0]
        facts = np.repeat(self.sample(places, first), len(x))
        facts["hash"] = [_source.short_hash(hashlib.sha256(row.tobytes())) for row in x]
        top = first.max_value or _max_value_of(self._train, first)
        if top not in (_scale.BYTES, 255) and _max_value_of(self._x, first):
            x = _scale.to_byte_scale(x, float(top))
        x = _arrays.checked_images(x, self._key)
        signatures = _lazy.mapped(x, _copies.signatures, [_copies.SIGNATURE_BYTES], "uint8")
        keys = _source.pixel_keys(facts, first.table(), top, self._x.shape[1:], self._x.dtype.str)
        return Decoded(places, facts, signatures, keys, [self._conformed(x, p) for p in wanted], {})

    def _conformed(self, x: np.ndarray, wanted: Preprocessing) -> _lazy.Images:
        if wanted.keeps(x.shape[1:3]) and x.shape[3] == wanted.channels:
            return x
        try:
            # Wrong channels are refused now, and not at the first batch.
            wanted.conform(x[0])
        except ValueError as error:
            raise ValueError(f"Cannot use `{self._key}` of {self.name}: {error}.") from error
        images = _source.enlarged(x, wanted)
        return images if _source.is_much_smaller(x.shape[1:3], wanted) else np.asarray(images)


def _max_value_of(x: np.ndarray, wanted: Preprocessing) -> int:
    """Arrays are on the 0-255 scale, unless they are in 0-1 or fill more of 16 bits."""
    is_deep = x.dtype.kind in "iu" and x.dtype.itemsize == 2
    is_deep = is_deep and (x.dtype.isnative or wanted.follows(Rule.TAGS))
    if not x.size or not (is_deep or x.dtype.kind in "bf"):
        return _scale.BYTES
    low, high = float(x.min()), float(x.max())
    if is_deep:
        return 65535 if low < 0 or high > 255 else 255
    return 1 if low >= 0 and high <= 1 else 255
