"""A tar archive, plain or compressed."""

import array
import bz2
import contextlib
import functools
import gzip
import lzma
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from keras_ssl.data._containers import _archives
from keras_ssl.data._containers._container import Opener

_COMPRESSIONS = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}
_END = bytes(tarfile.BLOCKSIZE)
# Of a long name, or of a file that holds a label.
_LARGEST_NOTE = 2**20
# `tarfile` lets these through from a header that is damaged.
_ERRORS = (*_archives.DAMAGE, ValueError, LookupError, OverflowError, RuntimeError)


class Tar(_archives.Archive):
    """A compressed one can only be read from its start, so each call of `openers` is one pass."""

    def __init__(self, path: Path, start: bytes) -> None:
        super().__init__(path)
        self._open: Any = open if _is_header(start) else _COMPRESSIONS.get(start[:3], open)
        self._refusals: dict[int, str] = {}

    def is_tar(self) -> bool:
        with self._open(self.path, "rb") as stream:
            return _is_header(self._read(stream, tarfile.BLOCKSIZE))

    def files(self) -> Iterator[tuple[str, _archives.Reader | None]]:
        self._offsets, self._sizes = array.array("q"), array.array("q")
        with self._open(self.path, "rb") as stream:
            for row, info in enumerate(filter(_is_file, self._headers(stream))):
                if (reason := _archives.too_large(info.size)) and self._open is not open:
                    raise ValueError(
                        f"{self.path} holds {info.name}, and {reason}. All of it would have to be "
                        "unpacked to reach the next file. Unpack the archive, or pack it without."
                    )
                self._offsets.append(info.offset_data)
                self._sizes.append(info.size)
                if info.issparse():
                    self._refusals[row] = "it is stored as a sparse file; unpack the archive first"
                elif reason or not info.isreg():
                    self._refusals[row] = reason or _archives.NOT_A_FILE
                read = functools.partial(self._read, stream, info.size)
                yield (
                    info.name,
                    None if row in self._refusals or info.size > _LARGEST_NOTE else read,
                )

    def openers(self, rows: Sequence[int]) -> Iterator[Opener]:
        with self._open(self.path, "rb") as stream, tarfile.TarFile(fileobj=stream) as tar:
            yield from (self._opener(tar, row) for row in rows)

    def _opener(self, tar: Any, row: int) -> Opener:
        if row in self._refusals:
            return _archives.refusing(self._refusals[row])
        info = tarfile.TarInfo()
        info.offset_data, info.size = self._offsets[row], self._sizes[row]
        try:
            file = _archives.held(tar.extractfile(info), info.size)
        except (ValueError, tarfile.TarError) as error:
            return _archives.refusing(str(error))
        return lambda: file

    def _headers(self, stream: BinaryIO) -> Iterator[tarfile.TarInfo]:
        """It reads to the very end, which checks a compressed one and finds any joined to it."""
        watched: Any = _Watched(stream)
        try:
            tar: Any = tarfile.TarFile(fileobj=watched, encoding="utf-8")
            has_ended = False
            while (
                (info := tar.next()) or not has_ended or watched.last == _END or any(watched.last)
            ):
                # It would keep them all.
                tar.members.clear()
                if has_ended := info is None and watched.last == _END:
                    tar.offset = stream.tell()
                elif info is None or info.size < 0:
                    raise EOFError("a header is invalid" if watched.last else "it has no end mark")
                else:
                    yield info
        except _ERRORS as error:
            raise self.damaged(error) from error

    def _read(self, stream: BinaryIO, size: int) -> bytes:
        try:
            return stream.read(size)
        except _ERRORS as error:
            raise self.damaged(error) from error


class _Watched:
    """A stream that keeps what was last read, since `tarfile` takes any bad header for the end."""

    def __init__(self, stream: BinaryIO) -> None:
        self._read, self.seek, self.tell, self.last = stream.read, stream.seek, stream.tell, b""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _LARGEST_NOTE:
            raise tarfile.ReadError("a header has an impossible size")
        self.last = self._read(size)
        return self.last


def _is_header(start: bytes) -> bool:
    with contextlib.suppress(*_ERRORS):
        return bool(tarfile.TarInfo.frombuf(start[: tarfile.BLOCKSIZE], "utf-8", "surrogateescape"))
    return False


def _is_file(info: tarfile.TarInfo) -> bool:
    """`tar` stores a file that it is given twice as a link to itself."""
    return not (info.isdir() or (info.islnk() and info.linkname == info.name))
