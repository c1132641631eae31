"""Rows on disk, so that each image is decoded once and no set has to fit in memory.

A cache is one file of equal records: a key, a checksum and a row. Records are only ever appended,
so a run can read while another writes, and an interrupted pass loses at most its last record.
"""

import contextlib
import hashlib
import os
import shutil
import struct
import threading
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from keras_ssl._base import cache_folder, locks
from keras_ssl.data._lazy import LazyArray

# Raise it when the same file would give other pixels, or the same model other features.
_VERSION = 3
_HEADER = struct.Struct("<16sI")


def digest(*parts: object) -> bytes:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).digest()


def stamp(status: os.stat_result) -> tuple[int, ...]:
    # Copying tools restore the time of modification, and one tick of the clock may stamp the change
    # of many files. A file that is moved into another's place still has its own inode.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


class Cache:
    def __init__(self, kind: str, identity: Any, shape: Sequence[int], dtype: Any) -> None:
        self.shape, self.dtype = tuple(map(int, shape)), np.dtype(dtype)
        name = digest(_VERSION, identity, self.shape, self.dtype.descr).hex()
        self.path = cache_folder.root() / kind / f"{name}.bin"
        self._size = _HEADER.size + int(np.prod(self.shape)) * self.dtype.itemsize
        self._numbers: dict[bytes, int] = {}

    def find(self, keys: Sequence[bytes]) -> tuple[LazyArray, np.ndarray]:
        """The rows of those keys that have one, and for each key whether it does."""
        with self._explaining():
            cache_folder.use(self.path)
            reader = _Reader(self)
        self._numbers = numbers = {}
        for number in range(os.fstat(reader.file.fileno()).st_size // self._size):
            reader.file.seek(number * self._size)
            numbers[reader.file.read(16)] = number
        rows = np.array([numbers.get(key, -1) for key in keys], "int64")
        return LazyArray(reader.read, rows[rows >= 0], self.shape, self.dtype), rows >= 0

    @contextlib.contextmanager
    def appending(self, count: int) -> Iterator[Callable[[bytes, np.ndarray], None]]:
        """Makes room for about `count` rows, and yields a function that adds one under a key."""

        def add(key: bytes, row: np.ndarray) -> None:
            if key in self._numbers:
                return
            content = np.asarray(row, self.dtype).reshape(self.shape).tobytes()
            with self._explaining():
                file.write(_HEADER.pack(key, zlib.crc32(content)) + content)
                file.flush()

        with contextlib.ExitStack() as stack:
            with self._explaining():
                cache_folder.use(self.path)
                self._make_room(count)
                stack.enter_context(locks.waiting(self.path.with_suffix(".lock")))
                file = stack.enter_context(self.path.open("r+b"))
            file.seek(file.seek(0, os.SEEK_END) // self._size * self._size)
            yield add

    def _make_room(self, count: int) -> None:
        cache_folder.evict(needed := count * self._size)
        if needed > (free := shutil.disk_usage(self.path.parent).free):
            reason = (
                f"{count:,} rows of shape {self.shape} need {needed / 2**30:.1f} GiB, and "
                f"{free / 2**30:.1f} GiB is free; a smaller `image_size` or `picture_size` needs "
                "less"
            )
            raise OSError(None, reason)

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(
                f"Cannot write the cache in {self.path.parent}: {error.strerror}. Free some space, "
                "or set KERAS_SSL_CACHE to another folder."
            ) from error

    def _forget_damage(self) -> None:
        """Wipes damaged records in place, since Windows cannot delete an open file."""
        self._numbers = {}
        with contextlib.suppress(OSError), self.path.open("r+b", buffering=0) as file:
            while len(record := file.read(self._size)) == self._size:
                if zlib.crc32(record[_HEADER.size :]) != _HEADER.unpack_from(record)[1]:
                    file.seek(-self._size, os.SEEK_CUR)
                    file.write(bytes(self._size))


class _Reader:
    """An open cache. It stays valid if the file is replaced or deleted."""

    def __init__(self, cache: Cache) -> None:
        self._cache, self._lock = cache, threading.Lock()
        self.file = cache.path.open("rb", buffering=0)
        weakref.finalize(self, self.file.close)

    def read(self, rows: np.ndarray) -> np.ndarray:
        # Not a memory map, whose pages would count as this process's memory.
        cache = self._cache
        found = np.zeros((len(rows), cache._size - _HEADER.size), "uint8")
        with self._lock:
            for content, row in zip(found, rows.tolist(), strict=True):
                self.file.seek(row * cache._size)
                header = self.file.read(_HEADER.size).ljust(_HEADER.size)
                self.file.readinto(content.data)
                if zlib.crc32(content.data) != _HEADER.unpack(header)[1]:
                    cache._forget_damage()
                    raise OSError(
                        f"The cache {cache.path} was damaged. Your images are untouched. Run the "
                        "command again, or resume the run, and it is mended."
                    )
        return found.view(cache.dtype)
