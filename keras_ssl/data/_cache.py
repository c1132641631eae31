"""Decoded images on disk, so that each is decoded once and no set has to fit in memory.

A cache is one file of equal records: a key, a checksum, notes on the source and the pixels.
Records are only ever appended, so a run can read while another writes, and an interrupted pass
loses at most its last record.
"""

import contextlib
import copy
import hashlib
import os
import shutil
import threading
import weakref
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, BinaryIO, Self

import filelock
import numpy as np

from keras_ssl._base.writing import cache_folder

# Raise it when the same file would decode to other pixels.
_VERSION = 2
_HEADER = np.dtype([("key", "V16"), ("checksum", "<u4"), ("source", "<i4", 4)])
_SPARE_BYTES = 2**28

# An image with its source's height, width, channels and `white_of`, or `None` if it is unreadable.
CacheItem = tuple[np.ndarray, Sequence[int]] | None


def digest(*parts: object) -> bytes:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).digest()


def stamp(status: os.stat_result) -> tuple[int, int, int]:
    # Copying tools restore the time of modification, but nothing restores the time of change.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Cache:
    def __init__(
        self,
        identity: Any,
        shape: Sequence[int],
        dtype: Any,
        kind: str = "image",
    ) -> None:
        self._kind = kind
        self.shape, self.dtype = tuple(map(int, shape)), np.dtype(dtype)
        name = digest(_VERSION, identity, self.shape, self.dtype.str).hex()
        self.path = cache_folder() / f"{kind}s" / f"{name}.bin"
        self._lock = self.path.with_suffix(".lock")
        self.record_size = _HEADER.itemsize + int(np.prod(self.shape)) * self.dtype.itemsize

    def fetch(
        self,
        keys: Sequence[bytes],
        produce: Callable[[list[int]], Iterable[tuple[int, CacheItem]]],
        tidy: bool = True,
    ) -> tuple["StoredImages", list[int]]:
        """The images of those keys that have one, and the places of those keys.

        `produce` is given the places of the keys that are not cached, and yields each with its
        item, in any order. With `tidy`, other records are dropped once they outweigh these.
        """
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch()
        except OSError as error:
            raise self._unwritable(error.strerror) from error
        with filelock.FileLock(self._lock):
            rows = self._rows(self._headers())
            stale = len(rows.keys() - set(keys))
            if tidy and stale > max(len(keys), _SPARE_BYTES // self.record_size):
                self._keep_only([rows[key] for key in keys if key in rows])
                rows = self._rows(self._headers())
            if missing := [place for place, key in enumerate(keys) if key not in rows]:
                self._check_room(len(missing))
                self._append((keys[place], item) for place, item in produce(missing))
            return self._stored(keys)

    def add(self, keys: Sequence[bytes], rows: np.ndarray) -> None:
        """Appends without a look at what is there. Of equal keys, the last counts."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(self._lock):
                self.path.touch()
                self._append(
                    (key, (row, (0, 0, 0, 0))) for key, row in zip(keys, rows, strict=True)
                )
        except OSError as error:
            raise self._unwritable(error.strerror) if error.strerror else error from None

    def receiver(self) -> Callable[[bytes, CacheItem], None]:
        """A function that any thread may call to offer a record that is at hand anyway."""
        lock, known = threading.Lock(), set[bytes]()

        def offer(key: bytes, item: CacheItem) -> None:
            # A record that is not written now is made when it is fetched.
            with contextlib.suppress(OSError), lock, filelock.FileLock(self._lock, timeout=0):
                if not known:
                    self.path.touch()
                    known.update([b"", *self._rows(self._headers())])
                if key not in known:
                    self._append([(key, item)])

        return offer

    def find(self, keys: Sequence[bytes]) -> tuple["StoredImages", list[int]]:
        """As `fetch`, for the keys that are cached already."""
        with filelock.FileLock(self._lock):
            self.path.touch()
            return self._stored(keys)

    def forget_damage(self) -> None:
        """Wipes the keys of damaged records in place, since Windows cannot delete an open file."""
        with contextlib.suppress(OSError), self.path.open("r+b", buffering=0) as file:
            for row, checksum in enumerate(self._headers()["checksum"].tolist()):
                file.seek(row * self.record_size + _HEADER.itemsize)
                if zlib.crc32(file.read(self.record_size - _HEADER.itemsize)) != checksum:
                    file.seek(row * self.record_size)
                    file.write(bytes(_HEADER["key"].itemsize))

    def _stored(self, keys: Sequence[bytes]) -> tuple["StoredImages", list[int]]:
        headers = self._headers()
        rows = self._rows(headers)
        places = [place for place, key in enumerate(keys) if key in rows]
        chosen = np.array([rows[keys[place]] for place in places], "int64")
        return StoredImages(self, chosen, headers[chosen]), places

    def _headers(self) -> np.ndarray:
        content = bytearray()
        with self.path.open("rb", buffering=0) as file:
            for row in range(self.path.stat().st_size // self.record_size):
                file.seek(row * self.record_size)
                content += file.read(_HEADER.itemsize)
        return np.frombuffer(content, _HEADER)

    def _rows(self, headers: np.ndarray) -> dict[bytes, int]:
        return {key: row for row, key in enumerate(headers["key"].tolist())}

    def _check_room(self, count: int) -> None:
        needed, free = count * self.record_size, shutil.disk_usage(self.path.parent).free
        if needed > free:
            raise self._unwritable(
                f"{count:,} images of shape {self.shape} need {needed / 2**30:.1f} GiB, and "
                f"{free / 2**30:.1f} GiB is free; a smaller `image_size` or "
                "`picture_size` needs less"
            )

    def _append(self, items: Iterable[tuple[bytes, CacheItem]]) -> None:
        with self.path.open("r+b") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(size - size % self.record_size)
            for key, item in items:
                if item is None:
                    continue
                image = item[0].round().clip(0, 255) if self.dtype.kind == "u" else item[0]
                pixels = image.astype(self.dtype, copy=False).reshape(self.shape).tobytes()
                header = np.array((key, zlib.crc32(pixels), item[1]), _HEADER)
                try:
                    file.write(header.tobytes() + pixels)
                    file.flush()
                except OSError as error:
                    raise self._unwritable(error.strerror) from error

    def _keep_only(self, rows: Sequence[int]) -> None:
        partial = self.path.with_suffix(".partial")
        # This only saves space, so a full disk or a file in use is no reason to stop.
        with contextlib.suppress(OSError):
            with self.path.open("rb") as old, partial.open("wb") as new:
                for row in rows:
                    old.seek(row * self.record_size)
                    new.write(old.read(self.record_size))
            partial.replace(self.path)
        partial.unlink(missing_ok=True)

    def _unwritable(self, reason: str | None) -> OSError:
        return OSError(
            f"Cannot write the {self._kind} cache in {cache_folder()}: {reason}. "
            "Free some space, or set KERAS_SSL_CACHE to another folder."
        )


class _Reader:
    """An open cache. It stays valid if the file is replaced or deleted."""

    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self.file: BinaryIO = cache.path.open("rb", buffering=0)
        self.lock = threading.Lock()
        weakref.finalize(self, self.file.close)

    def read(self, rows: np.ndarray, checksums: np.ndarray) -> np.ndarray:
        # Not a memory map, whose pages would count as this process's memory.
        images = np.zeros((len(rows), *self.cache.shape), self.cache.dtype)
        with self.lock:
            for image, row, checksum in zip(images, rows.tolist(), checksums.tolist(), strict=True):
                self.file.seek(row * self.cache.record_size + _HEADER.itemsize)
                self.file.readinto(image)  # type: ignore[attr-defined]
                if zlib.crc32(image) != checksum:
                    self.cache.forget_damage()
                    raise OSError(
                        f"The image cache {self.cache.path} was damaged. Your images are "
                        "untouched. Run the command again, or resume the run, and it is mended."
                    )
        return images


class StoredImages:
    """Images in a cache, read when they are indexed as an array is. `np.asarray` reads them all."""

    def __init__(self, cache: Cache, rows: np.ndarray, headers: np.ndarray) -> None:
        self._reader, self._rows, self._headers = _Reader(cache), rows, headers
        self.cache, self.dtype, self.ndim = cache, cache.dtype, 1 + len(cache.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.cache.shape)

    @property
    def source_shapes(self) -> np.ndarray:
        return self._headers["source"][:, :3]

    @property
    def whites(self) -> np.ndarray:
        return self._headers["source"][:, 3]

    @property
    def checksums(self) -> np.ndarray:
        return self._headers["checksum"]

    @property
    def identities(self) -> list[bytes]:
        """One for each image of this cache, which changes with its file or its pixels."""
        return [digest(header.tobytes()) for header in self._headers]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.asarray(self)[index] if isinstance(index, tuple) else self._take(index)

    def _take(self, index: Any) -> np.ndarray:
        rows = self._rows[index]
        images = self._reader.read(rows.ravel(), self._headers["checksum"][index].ravel())
        return images.reshape(*rows.shape, *self.shape[1:])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"StoredImages(shape={self.shape}, dtype={self.dtype})"

    def subset(self, index: Any) -> Self:
        """Some of the images, without reading them."""
        part = copy.copy(self)
        part._rows, part._headers = self._rows[index], self._headers[index]
        return part

    def followed_by(self, other: Self) -> Self:
        """Both must be subsets of the same images."""
        both = copy.copy(self)
        both._rows = np.concatenate([self._rows, other._rows])
        both._headers = np.concatenate([self._headers, other._headers])
        return both
