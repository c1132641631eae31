"""Rows on disk, so that each image is decoded once and no set has to fit in memory.

A cache is one file of equal records: a key, a checksum and a row. Records are only ever appended,
so a run can read while another writes, and an interrupted pass loses at most its last record.
"""

import contextlib
import functools
import hashlib
import io
import os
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
    """Its file stays open, so that another process may delete it at any time."""

    def __init__(self, kind: str, identity: Any, shape: Sequence[int], dtype: Any) -> None:
        self.shape, self.dtype = tuple(map(int, shape)), np.dtype(dtype)
        name = digest(_VERSION, identity, self.shape, self.dtype.descr).hex()
        self.path = cache_folder.root() / kind / f"{name}.bin"
        self._size = _HEADER.size + int(np.prod(self.shape)) * self.dtype.itemsize
        self._numbers: dict[bytes, int] = {}
        self._seeking = threading.Lock()

    @functools.cached_property
    def _file(self) -> io.FileIO:
        # Not a memory map, whose pages would count as this process's memory.
        cache_folder.use(self.path)
        weakref.finalize(self, (file := io.FileIO(self.path, "r+")).close)
        return file

    def find(self, keys: Sequence[bytes]) -> tuple[LazyArray, np.ndarray]:
        """The rows of those keys that have one, and for each key whether it does."""
        with self._using():
            count = self._count()
            self._numbers = {self._at(number).read(16): number for number in range(count)}
        rows = np.array([self._numbers.get(key, -1) for key in keys], "int64")
        # The rows of files that have changed or gone would pile up without end.
        if (rows < 0).any() and count > max(2 * len(keys), cache_folder.limit() // self._size):
            with contextlib.suppress(OSError):
                self.path.unlink()
                del self._file
                rows[:], self._numbers = -1, {}
        return LazyArray(self._read, rows[rows >= 0], self.shape, self.dtype), rows >= 0

    @contextlib.contextmanager
    def appending(self, count: int) -> Iterator[Callable[[bytes, np.ndarray], None]]:
        """Makes room for about `count` rows, and yields a function that adds one under a key."""
        with contextlib.ExitStack() as stack:
            with self._using():
                cache_folder.use(self.path)
                cache_folder.make_room(count * self._size)
                stack.enter_context(locks.waiting(self.path.with_suffix(".lock")))
            yield self._add

    def _add(self, key: bytes, row: np.ndarray) -> None:
        if key not in self._numbers:
            if self.dtype == np.uint8 and row.dtype.kind == "f":
                row = row.round().clip(0, 255)
            content = np.asarray(row, self.dtype).reshape(self.shape).tobytes()
            record = _HEADER.pack(key, zlib.crc32(content)) + content
            with self._using():
                if self._at(self._count()).write(record) != self._size:
                    raise OSError(None, "the disk is full")

    def _read(self, rows: np.ndarray) -> np.ndarray:
        found = np.zeros((len(rows), self._size - _HEADER.size), "uint8")
        with self._seeking:
            if not all(map(self._is_read, rows.tolist(), found)):
                # In place, since Windows cannot delete an open file.
                for key, number in list(self._numbers.items()):
                    if not self._is_read(number, found[0]):
                        self._at(self._numbers.pop(key)).write(bytes(_HEADER.size))
                raise OSError(
                    f"The cache {self.path} was damaged. Your images are untouched. Run the "
                    "command again, or resume the run, and it is mended."
                )
        return found.view(self.dtype)

    def _is_read(self, number: int, content: np.ndarray) -> bool:
        """Reads a row into `content`, and checks it."""
        header = self._at(number).read(_HEADER.size).ljust(_HEADER.size)
        self._file.readinto(content.data)
        return bool(zlib.crc32(content.data) == _HEADER.unpack(header)[1])

    def _count(self) -> int:
        return self._file.seek(0, os.SEEK_END) // self._size

    def _at(self, number: int) -> io.FileIO:
        self._file.seek(number * self._size)
        return self._file

    @contextlib.contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._seeking:
                yield
        except OSError as error:
            raise OSError(
                f"Cannot write the cache in {self.path.parent}: {error.strerror}. Free some space, "
                "or set KERAS_SSL_CACHE to another folder."
            ) from error
