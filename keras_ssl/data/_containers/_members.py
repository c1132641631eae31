"""Gives the members of an archive as files, without letting one fill the memory."""

import abc
import io
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NoReturn, cast

from keras_ssl._base import file_kinds
from keras_ssl.data._containers._packed import Shard
from keras_ssl.data._images import _decoding
from keras_ssl.data._images._decoders import _decoder

# What the standard library raises for a stream that is damaged.
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
NOT_A_FILE = "it is a link or a device, and not an ordinary file"

_MOST_IN_MEMORY = 2**24
_PIECE = 2**20

# Gives a member's content, until the next one is listed.
Reader = Callable[[], bytes]


class Archive(Shard):
    @abc.abstractmethod
    def members(self) -> Iterator[tuple[str, Reader | None]]:
        """The name of each row, as it is written. Folders have no row."""


def too_large(size: int) -> str | None:
    """The reason, if not even 64-bit values could make an image within the limit so large."""
    if size <= 3 * _decoder.MOST_PIXELS * 8 + _PIECE:
        return None
    limit = f"the limit of {_decoder.MOST_PIXELS:,} pixels"
    return f"it has {size:,} bytes, which is more than an image within {limit} can have"


def refuse(reason: str) -> NoReturn:
    raise ValueError(reason)


def held(stream: Any, size: int) -> BinaryIO:
    """The next `size` bytes of a stream that cannot seek, as a file that can."""
    if size <= _MOST_IN_MEMORY:
        return io.BytesIO(_exactly(stream, size))
    start = _exactly(stream, file_kinds.ENOUGH_BYTES)
    if not _decoding.begins_as_image(start):
        raise ValueError(f"it is {file_kinds.describe(start)}, and no image that can be read")
    # It has no name, and is gone when it is closed.
    file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        file.write(start)
        for done in range(len(start), size, _PIECE):
            file.write(_exactly(stream, min(_PIECE, size - done)))
        file.seek(0)
    except BaseException:
        file.close()
        raise
    return cast(BinaryIO, file)


def part_of(path: Path, offset: int, size: int) -> BinaryIO:
    """Some bytes of a file, which are read only as they are asked for."""
    return cast(BinaryIO, io.BufferedReader(_Window(path, offset, size)))


def _exactly(stream: Any, size: int) -> bytes:
    if len(content := stream.read(size)) < size:
        raise EOFError("it ends too soon")
    return content


class _Window(io.RawIOBase):
    def __init__(self, path: Path, offset: int, size: int) -> None:
        self._offset, self._size, self._position, self._file = offset, size, 0, io.RawIOBase()
        self._file = path.open("rb", buffering=0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("it points before its own start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        self._file.seek(self._offset + self._position)
        count = self._file.readinto(memoryview(buffer)[: self._size - self._position]) or 0
        self._position += count
        return count

    def close(self) -> None:
        self._file.close()
        super().close()
