"""Keeps the results of slow passes over images on disk, under each image's content.

Every batch is stored as soon as it is computed, so a pass that is stopped loses only that batch.
"""

import contextlib
import dataclasses
import functools
import logging
import math
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from keras_ssl._base.writing import cache_folder
from keras_ssl.data.internal import Cache, Images, content_hashes, digest
from keras_ssl.evaluation._features import inference_batch_size

# Raise it when the same model would give other features.
_VERSION = 1
# Below this, a pass is not worth a note.
_SECONDS_TO_TELL = 10
# Features are stored if a megabyte of them takes this long to compute, or the whole pass does.
_SECONDS_PER_MEGABYTE = 2
_SECONDS_TO_KEEP = 120
# Beyond this, the models that were used longest ago are forgotten.
_MOST_BYTES = 4 * 2**30
_MOST_BYTES_IN_MEMORY = 2**27
_BYTES_PER_READ = 2**24

_logger = logging.getLogger("keras_ssl")


@dataclasses.dataclass
class Pass:
    """What to compute for each image.

    Attributes:
        identity: All that the results depend on besides the image, or `None` if that is unknown.
        shape: That of one image's result.
        compute: From a batch of images and their row numbers to their results.
        name: Of the model, for notes.
        keep: Whether to store results even if they are cheap.
        variant: What else one row's result depends on, such as the seed of its views.
    """

    identity: object
    shape: Sequence[int]
    compute: Callable[[np.ndarray, np.ndarray], np.ndarray]
    name: str
    keep: bool = False
    variant: Callable[[int], object] = lambda row: None


def features(job: Pass, images: Images, report: Callable[[int, int], None] | None) -> np.ndarray:
    """The result for each image. Only those that the cache lacks are computed."""
    results = empty((len(images), *job.shape))
    store = _Store(job, images)
    missing = store.fill(results)
    size = inference_batch_size(images.shape[1:])
    is_kept, written = job.keep or store.exists(), 0
    for start in range(0, len(missing), size):
        rows, began = missing[start : start + size], time.perf_counter()
        results[rows] = job.compute(images[rows], rows)
        done = start + len(rows)
        # The first batch also pays for tracing, as a short one does, so the second one is timed.
        if (start, len(rows)) == (size, size):
            each = (time.perf_counter() - began) / len(rows)
            is_kept = is_kept or _is_worth_keeping(each, len(missing), results[0].nbytes)
            _tell(job.name, each, len(missing), len(images), is_kept and store.can_hold(results))
        if is_kept and store.can_hold(results):
            store.add(missing[written:done], results)
            written = done
        if report is not None:
            report(done, len(missing))
    return results


def empty(shape: Sequence[int]) -> np.ndarray:
    """A float32 array. A large one is in a file that vanishes with it."""
    if 4 * math.prod(shape) <= _MOST_BYTES_IN_MEMORY:
        return np.empty(shape, "float32")
    # The system's temporary folder may itself be in memory.
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_folder()) as file:
        # A mapped file that meets a full disk ends the process, where a write raises an error.
        for start in range(0, size := 4 * math.prod(shape), _BYTES_PER_READ):
            file.write(bytes(min(_BYTES_PER_READ, size - start)))
        file.flush()
        return np.asarray(np.memmap(file, "float32", "r+", shape=tuple(shape)))


class _Store:
    """One pass's part of the cache. It only saves time, so its failures stop nothing."""

    def __init__(self, job: Pass, images: Images) -> None:
        self._job, self._images, self._has_room = job, images, False
        identity = job.identity
        self._cache = (
            None
            if identity is None
            else Cache((_VERSION, identity), job.shape, "float32", kind="feature")
        )

    def exists(self) -> bool:
        return self._cache is not None and self._cache.path.is_file()

    def can_hold(self, results: np.ndarray) -> bool:
        # Feature maps can be larger than their images.
        return self._cache is not None and (self._job.keep or results.nbytes <= _MOST_BYTES)

    def fill(self, results: np.ndarray) -> np.ndarray:
        """Copies the stored rows into `results`, and returns the numbers of the others."""
        rows = np.arange(len(results))
        if self._cache is None or not self.exists():
            return rows
        try:
            stored, places = self._cache.find(self._keys(rows))
            size = max(1, _BYTES_PER_READ // results[0].nbytes)
            for start in range(0, len(places), size):
                results[places[start : start + size]] = stored[start : start + size]
        except OSError:
            _logger.info(f"The stored features of {self._job.name} cannot be read.")
            return rows
        return np.delete(rows, places)

    def add(self, rows: np.ndarray, results: np.ndarray) -> None:
        assert self._cache is not None
        if not self._has_room:
            _make_room(self._cache.path, results.nbytes)
            self._has_room = True
        try:
            self._cache.add(self._keys(rows), results[rows])
        except OSError as error:
            warnings.warn(f"{error} The work goes on, but is not kept.", stacklevel=1)
            self._cache = None

    @functools.cached_property
    def _contents(self) -> list[bytes]:
        return content_hashes(self._images)

    def _keys(self, rows: np.ndarray) -> list[bytes]:
        shape, kind = tuple(self._images.shape[1:]), self._images.dtype.str
        return [digest(self._contents[x], shape, kind, self._job.variant(x)) for x in rows.tolist()]


def _make_room(own: Path, needed: int) -> None:
    with contextlib.suppress(OSError):
        files = {file: file.stat() for file in own.parent.glob("*.bin")}
        excess = sum(each.st_size for each in files.values()) + needed - _MOST_BYTES
        for file in sorted(files.keys() - {own}, key=lambda file: files[file].st_mtime):
            if excess > 0:
                file.unlink()
                excess -= files[file].st_size


def _is_worth_keeping(seconds_each: float, count: int, bytes_each: int) -> bool:
    is_dear = seconds_each >= _SECONDS_PER_MEGABYTE * max(bytes_each, 2**11) / 2**20
    return is_dear or seconds_each * count >= _SECONDS_TO_KEEP


def _tell(name: str, seconds_each: float, count: int, total: int, is_kept: bool) -> None:
    if (seconds := seconds_each * count) < _SECONDS_TO_TELL:
        return
    note = f"Running {name} on {count:,} images will take about {_duration(seconds)}."
    if count < total:
        note += f" The other {total - count:,} are in the cache."
    if is_kept:
        note += " The features are kept for later commands, even if you stop this one."
    _logger.info(note)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{5 * round(seconds / 5)} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"
