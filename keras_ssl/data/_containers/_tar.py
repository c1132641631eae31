"""A tar archive, plain or compressed."""

import array
import bz2
import contextlib
import functools
import gzip
import lzma
import tarfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from keras_ssl.data._containers import _packed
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
_ERRORS = (*_packed.DAMAGE, ValueError, LookupError, OverflowError, RuntimeError)


def recognise(path: Path, start: bytes) -> "Tar | None":
    if _is_header(start):
        return Tar(path, open)
    for magic, decompress in _COMPRESSIONS.items():
        if start.startswith(magic):
            tar = Tar(path, decompress)
            with decompress(path) as stream, tar.checked():
                return tar if _is_header(stream.read(tarfile.BLOCKSIZE)) else None
    return None


def _is_header(start: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(start[: tarfile.BLOCKSIZE], "utf-8", "surrogateescape")
    except _ERRORS:
        return False
    return True


class Tar(_packed.Archive):
    """A compressed one can only be read from its start, so each call of `openers` is one pass."""

    def __init__(self, path: Path, opener: Callable[..., Any]) -> None:
        super().__init__(path)
        self._open, self._refusals = opener, dict[int, str]()

    def members(self) -> Iterator[tuple[str, _packed.Reader | None]]:
        self._offsets, self._sizes = array.array("q"), array.array("q")
        with self._open(self.path, "rb") as stream:
            for row, info in enumerate(x for x in self._headers(stream) if not x.isdir()):
                if self._open is not open and (reason := _packed.too_large(info.size)):
                    raise ValueError(
                        f"{self.path} holds {info.name}, and {reason}. All of it would have to be "
                        "unpacked to reach the next file. Unpack the archive, or pack it without."
                    )
                self._offsets.append(info.offset_data)
                self._sizes.append(info.size)
                if reason := _refusal(info):
                    self._refusals[row] = reason
                is_note = not reason and info.size <= _LARGEST_NOTE
                yield info.name, functools.partial(self._note, stream, info) if is_note else None

    def openers(self, rows: Sequence[int]) -> Iterator[Opener]:
        with self._open(self.path, "rb") as stream, tarfile.TarFile(fileobj=stream) as tar:
            yield from (self._opener(tar, row) for row in rows)

    def _opener(self, tar: Any, row: int) -> Opener:
        if row in self._refusals:
            return _packed.refusing(self._refusals[row])
        info = tarfile.TarInfo()
        info.offset_data, info.size = self._offsets[row], self._sizes[row]
        try:
            file = _packed.held(tar.extractfile(info), info.size)
        except (ValueError, tarfile.TarError) as error:
            return _packed.refusing(str(error))
        return lambda: file

    def _headers(self, stream: BinaryIO) -> Iterator[tarfile.TarInfo]:
        """It reads to the very end, which checks a compressed one and finds any joined to it."""
        watched: Any = _Watched(stream)
        with self.checked():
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

    def _note(self, stream: BinaryIO, info: tarfile.TarInfo) -> bytes:
        with self.checked():
            return stream.read(info.size)

    @contextlib.contextmanager
    def checked(self) -> Iterator[None]:
        try:
            yield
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


def _refusal(info: tarfile.TarInfo) -> str | None:
    if info.issparse():
        return "it is stored as a sparse file; unpack the archive first"
    return _packed.too_large(info.size) if info.isreg() else _packed.NOT_A_FILE
