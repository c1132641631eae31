"""The interface of all sources, which read the rows of a `Dataset`."""

import abc
import hashlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from keras_ssl.data import _lazy
from keras_ssl.data._cache import digest
from keras_ssl.data._images._preprocessing import Preprocessing
from keras_ssl.data._lazy import Images

# Called with the number of images decoded so far, and the number to decode.
Report = Callable[[int, int], None]
# What decoding tells of an image. `max_value` is from `_scale.max_value_of`, `frames` counts those
# of its file, and `hash` is of that file's bytes.
FACTS = np.dtype(
    [(name, "<i4") for name in ("height", "width", "channels", "max_value", "frame", "frames")]
    + [("hash", "<u8")]
)


class Decoded(NamedTuple):
    """A row for each frame of each place that could be read, in order."""

    places: np.ndarray
    facts: np.ndarray
    signatures: Images
    # Equal keys mean equal pixels, under the first preprocessing.
    keys: np.ndarray
    # One for each preprocessing.
    images: Sequence[Images]
    # The reason for each of the other places.
    skipped: dict[int, str]


class Source(abc.ABC):
    """Images under numbers, their places.

    Attributes:
        name: For messages.
        is_test: For each place, whether the source itself keeps it from training.
    """

    name: str
    is_test: np.ndarray
    has_files = False

    @abc.abstractmethod
    def sample(self, places: np.ndarray, wanted: Preprocessing) -> np.ndarray:
        """The `FACTS` of some of these places, with one channel for what looks grey."""

    @abc.abstractmethod
    def read(self, places: np.ndarray, wanted: Sequence[Preprocessing], report: Report) -> Decoded:
        """`places` are sorted. Each image is decoded once, for the first preprocessing."""

    def file_sizes(self, places: np.ndarray) -> np.ndarray:
        """In bytes, or 0 for what is no file. `places` are sorted."""
        return np.zeros(len(places), int)


class Joined(Source):
    """The places of several sources, one after the other."""

    def __init__(self, parts: Sequence[Source]) -> None:
        self._parts, self.name, self.has_files = parts, parts[0].name, parts[0].has_files
        self.is_test = np.concatenate([part.is_test for part in parts])

    def sample(self, places: np.ndarray, wanted: Preprocessing) -> np.ndarray:
        part, own, _ = self._divided(places)[0]
        return part.sample(own, wanted)

    def read(self, places: np.ndarray, wanted: Sequence[Preprocessing], report: Report) -> Decoded:
        found = [(x.read(own, wanted, report), start) for x, own, start in self._divided(places)]
        return Decoded(
            np.concatenate([each.places + start for each, start in found]),
            np.concatenate([each.facts for each, _ in found]),
            _lazy.joined([each.signatures for each, _ in found]),
            np.concatenate([each.keys for each, _ in found]),
            [_lazy.joined([each.images[i] for each, _ in found]) for i in range(len(wanted))],
            {place + start: why for each, start in found for place, why in each.skipped.items()},
        )

    def file_sizes(self, places: np.ndarray) -> np.ndarray:
        return np.concatenate([places[:0], *(x.file_sizes(y) for x, y, _ in self._divided(places))])

    def _divided(self, places: np.ndarray) -> list[tuple[Source, np.ndarray, int]]:
        found, start = [], 0
        for part in self._parts:
            if len(own := places[(places >= start) & (places < start + len(part.is_test))]):
                found.append((part, own - start, start))
            start += len(part.is_test)
        return found


def short_hash(sha256: "hashlib._Hash") -> int:
    return int.from_bytes(sha256.digest()[:8], "little")


def pixel_keys(facts: np.ndarray, *how: object) -> np.ndarray:
    """`how` is all that the pixels depend on besides the content."""
    return (facts["hash"] ^ np.frombuffer(digest(how), "<u8")[0]) + facts["frame"].astype("<u8")


def is_much_smaller(size: Sequence[int], wanted: Preprocessing) -> bool:
    """Such images are enlarged only as they are read, so that no large copy is ever kept."""
    return 4 * size[0] * size[1] <= wanted.shape[0] * wanted.shape[1]


def enlarged(images: Images, wanted: Preprocessing) -> Images:
    def conform(batch: np.ndarray) -> np.ndarray:
        return np.stack([wanted.conform(image) for image in batch])

    return _lazy.mapped(images, conform, wanted.shape, images.dtype)
