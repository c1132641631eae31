"""A source of image files."""

import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from keras_ssl._base.rules import OF_PIXELS
from keras_ssl.data._config import DataConfig
from keras_ssl.data._containers._container import Container, Opener
from keras_ssl.data._dataset import Dataset
from keras_ssl.data._images import _decoding
from keras_ssl.data._images._preprocessing import Preprocessing
from keras_ssl.data._listing import Listing
from keras_ssl.data._sources._cached import CachedSource, Job
from keras_ssl.data._sources._source import short_hash


class Files(CachedSource):
    has_files = True

    def __init__(self, container: Container, listing: Listing, config: DataConfig) -> None:
        self.container, self.listing, self.name = container, listing, str(container.root)
        self.rules_off = frozenset(config.rules_off) - OF_PIXELS
        self._entries = sorted(listing.entries, key=lambda entry: entry.is_test)
        self.is_test = np.array([entry.is_test for entry in self._entries], bool)

    def dataset(self) -> Dataset:
        listing, names = self.listing, [entry.name for entry in self._entries]
        classes = listing.classes or sorted({x.label for x in self._entries if x.label is not None})
        numbers: dict[str | None, int] = {name: number for number, name in enumerate(classes)}
        labels = np.array([numbers.get(entry.label, -1) for entry in self._entries])
        found = Dataset.of(self, labels, classes, listing.assumptions, names)
        return found.replace(has_fixed_classes=bool(listing.classes))

    def _stamp(self, place: int) -> object:
        return self.container.stamp(self._entries[place].name)

    def _jobs(self, places: Sequence[int]) -> Iterator[tuple[int, Job]]:
        for index, opener in self.container.openers([self._entries[x].name for x in places]):
            yield places[index], functools.partial(_decode, opener)


def _decode(
    opener: Opener, decoding: Preprocessing, receive: Callable[[_decoding.Decoded], None]
) -> int:
    with opener() as file:
        for frame in _decoding.frames(file, decoding):
            receive(frame)
        file.seek(0)
        return short_hash(hashlib.file_digest(file, "sha256"))  # type: ignore[call-overload]
