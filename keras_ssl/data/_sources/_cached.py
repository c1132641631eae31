"""Sources that decode each image once, into the cache. The usual one is of image files."""

import abc
import collections
import contextlib
import functools
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from keras_ssl._base.cache_folder import IMAGES
from keras_ssl._base.rules import OF_PIXELS, Rule
from keras_ssl._base.settings import DataConfig
from keras_ssl.data import _copies
from keras_ssl.data._cache import Cache, digest
from keras_ssl.data._containers._container import Container, Opener
from keras_ssl.data._dataset import Dataset
from keras_ssl.data._images import _decoding, _scale
from keras_ssl.data._images._preprocessing import Preprocessing
from keras_ssl.data._listing import Listing
from keras_ssl.data._sources import _source
from keras_ssl.data._sources._source import FACTS, Decoded, Report, Source

_SAMPLE = 48
# Enough to keep a thread busy. Each may hold a whole file.
_QUEUED_PER_THREAD = 4
_RECORD = np.dtype([("facts", FACTS), ("signature", "u1", _copies.SIGNATURE_BYTES)])

# It passes each frame of one place to a function, and returns the hash of the content.
Job = Callable[[Preprocessing, Callable[[_decoding.Decoded], None]], int]


class CachedSource(Source):
    """`rules_off` are the data's own, which say what is an image."""

    rules_off: frozenset[Rule] = frozenset()
    # A random sample of a stream would cost a pass over all of it.
    is_stream = False
    _last_sample: np.ndarray | None = None

    @abc.abstractmethod
    def _stamp(self, place: int) -> object:
        """Its `repr` changes when the image does. It may raise `OSError` or `ValueError`."""

    @abc.abstractmethod
    def _jobs(self, places: Sequence[int]) -> Iterator[tuple[int, Job]]:
        """In the order that is quickest to read. Any thread may run a job."""

    def sample(self, places: np.ndarray, wanted: Preprocessing) -> np.ndarray:
        small = Preprocessing((32, 32), wanted.channels, rules_off=wanted.rules_off)
        # More than one round is needed only if hardly any file is an image.
        # They grow, since each may be a whole pass through a compressed archive.
        ends = _SAMPLE * 2 ** np.arange((len(places) // _SAMPLE).bit_length())
        order = places if self.is_stream else np.random.default_rng(0).permutation(places)
        for some in np.split(order, ends):
            if len(facts := self._fetch(np.sort(some), small, [], "uint8", lambda *_: None).facts):
                break
        self._last_sample = facts[facts["frame"] == 0]
        return self._last_sample

    def read(self, places: np.ndarray, wanted: Sequence[Preprocessing], report: Report) -> Decoded:
        # The sample is only a guess at how to store the pixels, so any will do.
        first, sample = wanted[0], self._last_sample
        if sample is None:
            train = places[~self.is_test[places]]
            sample = self.sample(train if len(train) else places, first)

        def fetch(each: Sequence[Preprocessing]) -> Decoded:
            dtype = "float32" if sample["max_value"].any() else "uint8"
            found = self._fetch(places, each[0], each, dtype, report)
            # Bytes would round a deep file that the sample missed.
            if dtype == "uint8" and found.facts["max_value"].any() and first.follows(Rule.TAGS):
                return self._fetch(places, each[0], each, "float32", report)
            return found

        sizes = set(sample[["height", "width"]].tolist())
        if len(sizes) == 1 and _source.is_much_smaller(size := next(iter(sizes)), first):
            found = fetch([first.replace(size=size, framing="whole", interpolation="bilinear")])
            # A file that the sample missed may have had more detail.
            if set(found.facts[["height", "width"]].tolist()) == sizes:
                images = [_source.enlarged(found.images[0], each) for each in wanted]
                keys = _source.pixel_keys(found.facts, first.table())
                return found._replace(images=images, keys=keys)
        return fetch(wanted)

    def _fetch(
        self,
        places: np.ndarray,
        decoding: Preprocessing,
        wanted: Sequence[Preprocessing],
        dtype: str,
        report: Report,
    ) -> Decoded:
        decoding = decoding.replace(rules_off=decoding.rules_off | self.rules_off, pixel_range=None)
        identity = self.name, decoding.table(), bool(wanted)
        caches = [
            Cache(IMAGES, identity, (), _RECORD),
            *(Cache(IMAGES, (*identity[:2], x.framing), x.shape, dtype) for x in wanted),
        ]
        stamps, skipped = {}, {}
        for place in places.tolist():
            try:
                stamps[place] = digest(self._stamp(place))
            except (OSError, ValueError) as error:
                skipped[place] = _reason(error)

        owners, found, missing = _look_up(stamps, caches)
        if missing:
            with contextlib.ExitStack() as stack:
                # A sample must not evict the rows that the reading after it will want.
                count = len(missing) if wanted else 0
                adders = [stack.enter_context(x.appending(count)) for x in caches]
                stack.enter_context(_decoding.quietly())
                work = ((_records, *each, decoding, wanted) for each in self._jobs(missing))
                for done, (place, frames) in enumerate(_in_threads(work), 1):
                    if isinstance(frames, str):
                        skipped[place], frames = frames, []
                    for frame, rows in enumerate(frames):
                        for add, row in zip(adders, rows, strict=True):
                            add(_key(stamps[place], frame), row)
                    report(done, len(missing))
            stamps = {place: stamps[place] for place in stamps if place not in skipped}
            owners, found, missing = _look_up(stamps, caches)
        if missing:
            raise OSError(f"{self.name} or its cache changed while it was read. Try again.")
        records = found[0][:]
        keys = _source.pixel_keys(records["facts"], decoding.table())
        return Decoded(owners, records["facts"], records["signature"], keys, found[1:], skipped)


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
        return found.replace(has_fixed_classes=bool(listing.classes), listings=(listing,))

    def file_sizes(self, places: np.ndarray) -> np.ndarray:
        sizes = np.zeros(len(places), int)
        for index, opener in self.container.openers([self._entries[x].name for x in places]):
            with opener() as file:
                sizes[index] = file.seek(0, os.SEEK_END)
        return sizes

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
        return _source.short_hash(hashlib.file_digest(file, "sha256"))  # type: ignore[call-overload]


def _key(stamp: bytes, frame: int) -> bytes:
    return digest(stamp, frame) if frame else stamp


def _look_up(
    stamps: dict[int, bytes], caches: Sequence[Cache]
) -> tuple[np.ndarray, list[Any], list[int]]:
    """The place of each frame, each cache's rows, and the places of which any row is missing."""
    first, is_known = caches[0].find(list(stamps.values()))
    counts = np.ones(len(stamps), int)
    counts[is_known] = first[:]["facts"]["frames"]
    keys = [_key(x, i) for x, n in zip(stamps.values(), counts, strict=True) for i in range(n)]
    owners, found = np.repeat(np.array(list(stamps), int), counts), [x.find(keys) for x in caches]
    is_whole = np.all([is_there for _, is_there in found], axis=0)
    return owners, [rows for rows, _ in found], np.unique(owners[~is_whole]).tolist()


def _records(
    place: int, job: Job, decoding: Preprocessing, wanted: Sequence[Preprocessing]
) -> tuple[int, list[list[np.ndarray]] | str]:
    """For each frame, a row for each cache. Or else why the place cannot be read."""
    frames: list[list[np.ndarray]] = []

    def convert(frame: _decoding.Decoded) -> None:
        pixels, channels = frame.pixels, frame.pixels.shape[2]
        if not wanted and channels == 3 and (pixels == pixels[..., :1]).all():
            channels = 1
        kind = _scale.DEEP if frame.max_value else _scale.max_value_of(pixels)
        image = _scale.to_byte_scale(pixels, frame.max_value or decoding.max_value)  # type: ignore[arg-type]
        facts = (*frame.size, channels, kind, len(frames), 0, 0)
        record = np.array((facts, _copies.signatures(image[None])[0]), _RECORD)
        frames.append([record, *(each.conform(image) for each in wanted)])

    try:
        content = job(decoding, convert)
    except (OSError, ValueError) as error:
        return place, _reason(error)
    for record, *_ in frames:
        record["facts"]["frames"], record["facts"]["hash"] = len(frames), content
    return place, frames


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _in_threads(calls: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
    """Their results in order. `Executor.map` would take all the calls at once."""
    threads = os.cpu_count() or 1
    queued: collections.deque[Future[Any]] = collections.deque()
    with ThreadPoolExecutor(threads) as pool:
        for call in calls:
            queued.append(pool.submit(*call))
            if len(queued) > _QUEUED_PER_THREAD * threads:
                yield queued.popleft().result()
        yield from (each.result() for each in queued)
