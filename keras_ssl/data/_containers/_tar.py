"""A tar archive, plain or compressed."""

import array
import contextlib
import functools
import io
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from keras_ssl.data._containers import _archives
from keras_ssl.data._containers._container import Opener

# Of a long name, or of a file that holds a label.
_LARGEST_NOTE = 2**20
# `tarfile` lets these through from a header that is damaged.
_ERRORS = (*_archives.DAMAGE, ValueError, LookupError, OverflowError, RuntimeError)


class _Header(tarfile.TarInfo):
    """`tarfile` would pass over a bad header, and read a long name of any size."""

    @classmethod
    def fromtarfile(cls, tar: Any) -> Any:
        try:
            return super().fromtarfile(tar)
        except (tarfile.InvalidHeaderError, tarfile.TruncatedHeaderError) as error:  # type: ignore[attr-defined]
            raise tarfile.ReadError(error) from error

    def _proc_member(self, tar: Any) -> Any:
        if self.type in b"LKxXg" and not 0 <= self.size <= _LARGEST_NOTE:
            raise tarfile.ReadError("a header has an impossible size")
        return super()._proc_member(tar)  # type: ignore[misc]


def _open(path: Path) -> Any:
    """It reads past an end mark, which checks a compressed one and finds any joined to it."""
    return tarfile.open(path, tarinfo=_Header, ignore_zeros=True, encoding="utf-8")


def is_tar(path: Path, start: bytes) -> bool:
    with contextlib.suppress(*_ERRORS):
        if any(start[: tarfile.BLOCKSIZE]):
            with _open(path) as tar:
                return tar.next() is not None
    # Its first header is damaged.
    return start[257:262] == b"ustar" and b"\0" in start


class Tar(_archives.Archive):
    """A compressed one can only be read from its start, so each call of `openers` is one pass."""

    def files(self) -> Iterator[tuple[str, _archives.Reader | None]]:
        self._offsets, self._sizes = array.array("q"), array.array("q")
        self._refusals: dict[int, str] = {}
        for row, (tar, info) in enumerate(self._headers()):
            reason = _archives.too_large(info.size)
            if reason and not isinstance(tar.fileobj, io.BufferedReader):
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
            is_note = row not in self._refusals and info.size <= _LARGEST_NOTE
            yield info.name, functools.partial(self._note, tar, info) if is_note else None

    def openers(self, rows: Sequence[int]) -> Iterator[Opener]:
        with _open(self.path) as tar:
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

    def _headers(self) -> Iterator[tuple[Any, tarfile.TarInfo]]:
        try:
            with _open(self.path) as tar:
                for info in iter(tar.next, None):
                    # It would keep them all.
                    tar.members.clear()
                    if (end := tar.offset) < info.offset_data or info.size < 0:
                        raise EOFError("a header is invalid")
                    # `tar` stores a file that it is given twice as a link to itself.
                    if not (info.isdir() or (info.islnk() and info.linkname == info.name)):
                        yield tar, info
                if tar.offset == end:
                    raise EOFError("it has no end mark")
        except _ERRORS as error:
            raise self.damaged(error) from error

    def _note(self, tar: Any, info: tarfile.TarInfo) -> bytes:
        try:
            return tar.fileobj.read(info.size)
        except _ERRORS as error:
            raise self.damaged(error) from error
