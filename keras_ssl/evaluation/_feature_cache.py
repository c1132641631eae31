"""Keeps the results of slow passes over images on disk, under each image's content.

Every batch is stored as soon as it is computed, so a pass that is stopped loses only that batch.
"""

import dataclasses
import math
import tempfile
import time
from collections.abc import Callable, Sequence

import numpy as np

from keras_ssl._base import cache_folder, notes
from keras_ssl.data.internal import Cache, digest

# Below this, a pass is not worth a note.
_SECONDS_TO_TELL = 10
# Features are stored if a megabyte of them takes this long to compute, or the whole pass does.
_SECONDS_PER_MEGABYTE = 2
_SECONDS_TO_KEEP = 120
_MOST_BYTES_IN_MEMORY = 2**27
_BYTES_PER_READ = 2**24
_PIXELS_PER_BATCH = 256 * 32 * 32


@dataclasses.dataclass
class Pass:
    """What to compute for each image.

    Attributes:
        identity: All that the results depend on besides the key, or `None` if that is unknown.
        keys: For each image, all that its own result depends on.
        shape: That of one image's result.
        compute: From some row numbers to their results.
        name: Of the model, for notes.
        keep: Whether to store results even if they are cheap.
    """

    identity: object
    keys: Sequence[object] | None
    shape: Sequence[int]
    compute: Callable[[np.ndarray], np.ndarray]
    name: str
    keep: bool = False


def inference_batch_size(shape: Sequence[int]) -> int:
    """For images of this shape, or for stored features."""
    return int(np.clip(_PIXELS_PER_BATCH // math.prod(shape[:-1]), 8, 256))


def results(
    job: Pass, images_shape: Sequence[int], report: Callable[[int, int], None] | None
) -> np.ndarray:
    """The result for each image. Only those that the cache lacks are computed."""
    found = empty((images_shape[0], *job.shape))
    store = _Store(job, found)
    missing, size = store.fill(), inference_batch_size(images_shape[1:])
    is_kept, written = job.keep or store.exists(), 0
    for start in range(0, len(missing), size):
        rows, began = missing[start : start + size], time.perf_counter()
        found[rows] = job.compute(rows)
        done = start + len(rows)
        # The first batch also pays for tracing, as a short one does, so the second one is timed.
        if (start, len(rows)) == (size, size) and job.keys is not None:
            each = (time.perf_counter() - began) / len(rows)
            is_kept = is_kept or _is_worth_keeping(each, len(missing), found[0].nbytes)
            _tell(job.name, each, len(missing), len(found), is_kept and store.cache is not None)
        if is_kept:
            store.add(missing[written:done])
            written = done
        if report is not None:
            report(done, len(missing))
    return found


def empty(shape: Sequence[int]) -> np.ndarray:
    """A float32 array. A large one is in a file that vanishes with it."""
    if 4 * math.prod(shape) <= _MOST_BYTES_IN_MEMORY:
        return np.empty(shape, "float32")
    # The system's temporary folder may itself be in memory.
    cache_folder.root().mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_folder.root()) as file:
        # A mapped file that meets a full disk ends the process, where a write raises an error.
        for start in range(0, size := 4 * math.prod(shape), _BYTES_PER_READ):
            file.write(bytes(min(_BYTES_PER_READ, size - start)))
        file.flush()
        return np.asarray(np.memmap(file, "float32", "r+", shape=tuple(shape)))


class _Store:
    """One pass's part of the cache. It only saves time, so its failures stop nothing."""

    def __init__(self, job: Pass, found: np.ndarray) -> None:
        self._job, self._found, self.cache = job, found, None
        # Feature maps can be larger than their images.
        if job.identity is not None and (job.keep or found.nbytes <= cache_folder.limit() / 4):
            self.cache = Cache(cache_folder.FEATURES, job.identity, job.shape, "float32")

    def exists(self) -> bool:
        return self.cache is not None and self.cache.path.is_file()

    def fill(self) -> np.ndarray:
        """Copies the stored rows into the results, and returns the numbers of the others."""
        rows = np.arange(len(self._found))
        if self.cache is None or not self.exists():
            return rows
        try:
            stored, is_stored = self.cache.find(list(map(self._key, rows.tolist())))
            places, size = rows[is_stored], max(1, _BYTES_PER_READ // self._found[0].nbytes)
            for start in range(0, len(places), size):
                self._found[places[start : start + size]] = stored[start : start + size]
        except OSError:
            notes.tell(f"The stored features of {self._job.name} cannot be read.")
            return rows
        return rows[~is_stored]

    def add(self, rows: np.ndarray) -> None:
        if self.cache is None:
            return
        try:
            with self.cache.appending(len(rows)) as add:
                for row in rows:
                    add(self._key(row), self._found[row])
        except OSError as error:
            notes.warn(f"{error} The work goes on, but is not kept.")
            self.cache = None

    def _key(self, row: int) -> bytes:
        assert self._job.keys is not None
        return digest(self._job.keys[row])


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
    notes.tell(note)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{5 * round(seconds / 5)} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"
