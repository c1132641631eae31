"""A source of image files, which are decoded once into the cache."""

import collections
import dataclasses
import functools
import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from keras_ssl.data import _lazy
from keras_ssl.data._arrays import ImageSet
from keras_ssl.data._cache import Cache, CacheItem, StoredImages, digest
from keras_ssl.data._config import RULES
from keras_ssl.data._containers._container import Container, Opener
from keras_ssl.data._images import _decoding, _scale
from keras_ssl.data._images._preprocessing import Preprocessing, Size
from keras_ssl.data._listing import Entry, Listing
from keras_ssl.data._sources._source import Report, Source

_SAMPLE = 48
# Enough to keep a thread busy. Each may hold a whole file.
_QUEUED_PER_THREAD = 4
# A JPEG is decoded at twice a frame's size or more, which serves pictures up to this many frames.
_LARGEST_PICTURE_IN_FRAMES = 2.4

# From a file and its key to the cache's item.
_Convert = Callable[[BinaryIO, bytes], CacheItem]


class _Fetched(NamedTuple):
    images: StoredImages
    entries: list[Entry]
    # The reason for each of the others.
    skipped: dict[str, str]


class Files(Source):
    """With `is_part`, the container has other files too, whose cached images are still of use."""

    def __init__(
        self, container: Container, listing: Listing, rules: int = RULES, is_part: bool = False
    ) -> None:
        self.container, self.listing, self.assumptions = container, listing, listing.assumptions
        self._rules, self._is_part = rules, is_part

    def sample(self, wanted: Preprocessing) -> np.ndarray:
        entries = self.listing.entries
        entries = [entry for entry in entries if not entry.is_test] or entries
        options = self._options(wanted, (32, 32))

        def describe(file: BinaryIO, _: bytes) -> CacheItem:
            decoded = _decoding.decode(file, options)
            height, width, channels, white = _described(decoded)
            is_grey = channels == 3 and (decoded.pixels == decoded.pixels[..., :1]).all()
            row = height, width, 1 if is_grey else channels, white
            return np.array(row), row

        cache = Cache((str(self.container.root), "sample", options), (4,), "int32")
        order = np.random.default_rng(0).permutation(len(entries))
        skipped: dict[str, str] = {}
        # More than one round is needed only if hardly any file is an image.
        # They grow, since each may be a whole pass through a compressed archive.
        ends = _SAMPLE * 2 ** np.arange((len(order) // _SAMPLE).bit_length())
        for places in np.split(order, ends):
            chosen = [entries[place] for place in places]
            found = self._fetch(chosen, cache, describe, lambda *_: None, tidy=False)
            if found.entries:
                return found.images[:]
            skipped |= found.skipped
        raise self._nothing_readable(skipped)

    def read(self, rendering: Preprocessing, report: Report) -> ImageSet:
        return self._as_set(self._small(rendering, report) or self._decoded(rendering, report))

    def read_twice(
        self, rendering: Preprocessing, size: Size, report: Report
    ) -> tuple[ImageSet, ImageSet]:
        """One decoding of each file serves both."""
        whole = rendering.of_pictures(size)
        if min(size) > _LARGEST_PICTURE_IN_FRAMES * max(rendering.shape[:2]):
            return super().read_twice(rendering, size, report)
        frames = self._small(rendering, report) or self._decoded(rendering, report, beside=whole)
        pictures = self._decoded(whole, report, at_least=rendering.size)
        return self._as_set(frames), self._as_set(pictures)

    def content_hashes(self, names: Sequence[str]) -> list[bytes]:
        found = [b""] * len(names)
        for place, opener in self.container.openers(names):
            with opener() as file:
                found[place] = hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]
        return found

    def _small(self, rendering: Preprocessing, report: Report) -> _Fetched | None:
        """Files that share a size below that of the rendering are stored at their own."""
        if rendering.interpolation is None:
            return None
        (height, width), *others = np.unique(self.sample(rendering)[:, :2], axis=0).tolist()
        if others or not _lazy.is_worthwhile((height, width), rendering):
            return None
        own = dataclasses.replace(rendering, size=(height, width), interpolation=None)
        found = self._decoded(own, report)
        # A file that the sample missed may have had more detail.
        if (found.images.source_shapes[:, :2] != (height, width)).any():
            return None
        return found._replace(images=_lazy.Enlarged(found.images, rendering))

    def _decoded(
        self,
        rendering: Preprocessing,
        report: Report,
        at_least: Size | None = None,
        beside: Preprocessing | None = None,
    ) -> _Fetched:
        """The cache of `beside` is filled on the way."""
        options = self._options(rendering, at_least or rendering.size)

        def cache_of(each: Preprocessing, dtype: str) -> Cache:
            return Cache((str(self.container.root), each.identity, options), each.shape, dtype)

        def fetch(dtype: str) -> _Fetched:
            offer = cache_of(beside or rendering, dtype).receiver()

            def convert(file: BinaryIO, key: bytes) -> CacheItem:
                decoded = _decoding.decode(file, options)
                white = decoded.white or rendering.fixed_white
                image, source = _scale.to_byte_scale(decoded.pixels, white), _described(decoded)
                if beside is not None:
                    offer(key, (beside.conform(image), source))
                return rendering.conform(image), source

            return self._fetch(self.listing.entries, cache_of(rendering, dtype), convert, report)

        found = fetch("float32" if self.sample(rendering)[:, 3].any() else "uint8")
        # Bytes would round a deep file that the sample missed, as the first release did.
        if found.images.dtype == np.uint8 and found.images.whites.any() and rendering.rules > 1:
            return fetch("float32")
        return found

    def _options(self, rendering: Preprocessing, at_least: Size | None) -> _decoding.Options:
        return _decoding.Options(rendering.channels, at_least, rendering.rules > 1, self._rules > 1)

    def _fetch(
        self,
        entries: Sequence[Entry],
        cache: Cache,
        convert: _Convert,
        report: Report,
        tidy: bool = True,
    ) -> _Fetched:
        skipped: dict[str, str] = {}
        keys: list[bytes] = []
        present: list[Entry] = []
        for entry in entries:
            try:
                keys.append(digest(self.container.stamp(entry.name)))
                present.append(entry)
            except (OSError, ValueError) as error:
                skipped[entry.name] = _reason(error)

        def attempt(place: int, opener: Opener) -> tuple[int, CacheItem]:
            try:
                with opener() as file:
                    return place, convert(file, keys[place])
            except (OSError, ValueError) as error:
                skipped[present[place].name] = _reason(error)
                return place, None

        def produce(places: list[int]) -> Iterator[tuple[int, CacheItem]]:
            openers = self.container.openers([present[place].name for place in places])
            jobs = (functools.partial(attempt, places[i], opener) for i, opener in openers)
            for done, result in enumerate(_in_threads(jobs), 1):
                yield result
                report(done, len(places))

        with _decoding.quietly():
            images, places = cache.fetch(keys, produce, tidy and not self._is_part)
        return _Fetched(images, [present[place] for place in places], dict(sorted(skipped.items())))

    def _as_set(self, found: _Fetched) -> ImageSet:
        images, kept, skipped = found
        if not kept:
            raise self._nothing_readable(skipped)
        labels = {entry.label for entry in kept if entry.label is not None}
        classes = self.listing.classes or sorted(labels)
        numbers: dict[str | None, int] = {name: number for number, name in enumerate(classes)}
        fields: dict[str, Any] = {"class_names": tuple(classes), "skipped": skipped}
        for split, is_test in (("train", False), ("test", True)):
            rows = [row for row, entry in enumerate(kept) if entry.is_test == is_test]
            y = np.array([numbers.get(kept[row].label, -1) for row in rows], "int32")
            if rows or not is_test:
                fields[f"x_{split}"] = images.subset(rows)
                fields[f"y_{split}"] = y if (y >= 0).any() else None
                fields[f"{split}_paths"] = tuple(kept[row].name for row in rows)
        return ImageSet(**fields)

    def _nothing_readable(self, skipped: Mapping[str, str]) -> ValueError:
        first = " The first is {} ({}).".format(*min(skipped.items())) if skipped else ""
        count = len(self.listing.entries)
        return ValueError(
            f"There is no readable image in {self.container.root}, among {count} files.{first}"
        )


def _described(decoded: _decoding.Decoded) -> tuple[int, int, int, int]:
    white = _scale.DEEP if decoded.white else _scale.white_of(decoded.pixels)
    return (*decoded.size, decoded.pixels.shape[2], white)


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _in_threads(jobs: Iterator[Callable[[], Any]]) -> Iterator[Any]:
    """Their results in order. `Executor.map` would take all the jobs at once."""
    threads = os.cpu_count() or 1
    queued: collections.deque[Future[Any]] = collections.deque()
    with ThreadPoolExecutor(threads) as pool:
        for job in jobs:
            queued.append(pool.submit(job))
            if len(queued) > _QUEUED_PER_THREAD * threads:
                yield queued.popleft().result()
        yield from (each.result() for each in queued)
