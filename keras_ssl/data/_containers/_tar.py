"""A tar archive, plain or compressed."""

import array
import bz2
import functools
import gzip
import lzma
import tarfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from keras_ssl.data._containers import _members
from keras_ssl.data._containers._container import Opener

_COMPRESSIONS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_END = bytes(tarfile.BLOCKSIZE)
# Of a long name, or of a file that holds a label.
_LARGEST_NOTE = 2**20
# `tarfile` lets these through from a header that is damaged.
_ERRORS = (*_members.DAMAGE, tarfile.TarError, ValueError, LookupError, OverflowError, RuntimeError)


def recognise(path: Path, start: bytes) -> "Tar | None":
    if _is_header(start):
        return Tar(path)
    for magic, decompress in _COMPRESSIONS.items():
        if start.startswith(magic):
            tar = CompressedTar(path, decompress)
            try:
                with tar.stream() as stream:
                    return tar if _is_header(stream.read(tarfile.BLOCKSIZE)) else None
            except _members.DAMAGE as error:
                raise tar.damaged(error) from error
    return None


def _is_header(start: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(start[: tarfile.BLOCKSIZE], "utf-8", "surrogateescape")
    except _ERRORS:
        return False
    return True


class Tar(_members.Archive):
    def stream(self) -> BinaryIO:
        return self.path.open("rb")

    def members(self) -> Iterator[tuple[str, _members.Reader | None]]:
        self._offsets, self._sizes = array.array("q"), array.array("q")
        with self.stream() as stream:
            try:
                for row, info in enumerate(x for x in _headers(stream) if not x.isdir()):
                    self._offsets.append(info.offset_data)
                    self._sizes.append(info.size)
                    if reason := _refusal(info):
                        self.refusals[row] = reason
                    is_note = not reason and info.size <= _LARGEST_NOTE
                    yield (
                        info.name,
                        functools.partial(self._note, stream, info) if is_note else None,
                    )
            except _ERRORS as error:
                raise self.damaged(error) from error

    def openers(self, rows: Sequence[int]) -> Iterator[Opener]:
        for row in rows:
            yield functools.partial(
                _members.part_of, self.path, self._offsets[row], self._sizes[row]
            )

    def _note(self, stream: BinaryIO, info: tarfile.TarInfo) -> bytes:
        try:
            return stream.read(info.size)
        except _members.DAMAGE as error:
            raise self.damaged(error) from error


class CompressedTar(Tar):
    """It can only be read from its start, so each call of `openers` is one pass."""

    def __init__(self, path: Path, decompress: Callable[..., Any]) -> None:
        super().__init__(path)
        self._decompress = decompress

    def stream(self) -> BinaryIO:
        return self._decompress(self.path)

    def openers(self, rows: Sequence[int]) -> Iterator[Opener]:
        with self.stream() as stream:
            for row in rows:
                try:
                    stream.seek(self._offsets[row])
                    file = _members.held(stream, self._sizes[row])
                except ValueError as error:
                    yield functools.partial(_members.refuse, str(error))
                else:
                    yield functools.partial(_itself, file)


def _itself(file: BinaryIO) -> BinaryIO:
    return file


class _Watched:
    """A stream that keeps what was last read, since `tarfile` takes any bad header for the end."""

    def __init__(self, stream: BinaryIO) -> None:
        self._read, self.seek, self.tell, self.last = stream.read, stream.seek, stream.tell, b""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _LARGEST_NOTE:
            raise tarfile.ReadError("a header has an impossible size")
        self.last = self._read(size)
        return self.last


def _headers(stream: BinaryIO) -> Iterator[tarfile.TarInfo]:
    """It reads to the very end, which checks a compressed one and finds those that were joined."""
    watched: Any = _Watched(stream)
    tar: Any = tarfile.TarFile(fileobj=watched, encoding="utf-8")
    has_ended = False
    while True:
        info = tar.next()
        # It would keep them all.
        tar.members.clear()
        if info is not None and info.size >= 0:
            has_ended = False
            yield info
        elif info is None and watched.last == _END:
            has_ended, tar.offset = True, stream.tell()
        elif info is None and has_ended and not any(watched.last):
            return
        else:
            raise tarfile.ReadError("a header is invalid" if watched.last else "it has no end mark")


def _refusal(info: tarfile.TarInfo) -> str | None:
    if info.issparse():
        return "it is stored as a sparse file; unpack the archive first"
    return _members.too_large(info.size) if info.isreg() else _members.NOT_A_FILE
