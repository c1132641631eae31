"""A zip archive."""

import contextlib
import functools
import os
import stat
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, BinaryIO

from keras_ssl.data._containers import _archives
from keras_ssl.data._containers._container import Opener

MAGIC = (b"PK\3\4", b"PK\5\6", b"PK\7\x08")
_ENCRYPTED, _UTF_8 = 0x1, 0x800
_DAMAGED = "it is damaged inside the archive, or fails its checksum"
_ERRORS = (*_archives.DAMAGE, NotImplementedError, ValueError, OverflowError)


def names_in(path: Path) -> list[str]:
    """None, if it is no sound zip."""
    with contextlib.suppress(*_ERRORS), zipfile.ZipFile(path) as file:
        return file.namelist()
    return []


class Zip(_archives.Archive):
    """It is opened for each pass, since a `ZipFile` holds a large object for each member."""

    def files(self) -> Iterator[tuple[str, None]]:
        try:
            with zipfile.ZipFile(self.path) as file:
                infos = file.infolist()
        except _ERRORS as error:
            raise self.damaged("the list of files at its end cannot be read") from error
        # `ZipFile` checks neither their number nor their places.
        with self.path.open("rb") as raw:
            raw.seek(max(0, raw.seek(0, os.SEEK_END) - 2**16 - 22))
            count = int.from_bytes(raw.read().rpartition(MAGIC[1])[2][6:8], "little")
        if count not in (len(infos) % 2**16, 2**16 - 1) or any(x.header_offset < 0 for x in infos):
            raise self.damaged("the list of files at its end does not fit the rest")
        return ((_name(info), None) for info in filter(_is_file, infos))

    def openers(self, rows: Sequence[int]) -> Iterator[Opener]:
        with zipfile.ZipFile(self.path) as file:
            infos = list(filter(_is_file, file.infolist()))
            yield from (_opener(file, infos[row]) for row in rows)


def _is_file(info: zipfile.ZipInfo) -> bool:
    return not info.filename.endswith(("/", "\\"))


def _opener(file: Any, info: zipfile.ZipInfo) -> Opener:
    """A member that is open keeps the archive open. It is unpacked by the thread that reads it."""
    if reason := _refusal(info):
        return _archives.refusing(reason)
    # Early versions of Python 3.12 and 3.13 lose their place if a thread reads during `open`.
    with contextlib.suppress(*_ERRORS), file._lock:
        return functools.partial(_unpacked, file.open(info), info.file_size)
    return _archives.refusing(_DAMAGED)


def _unpacked(stream: IO[bytes], size: int) -> BinaryIO:
    try:
        with stream:
            return _archives.held(stream, size)
    except OSError:  # A fault of the disk has its own words.
        raise
    except _archives.DAMAGE as error:
        raise ValueError(_DAMAGED) from error


def _name(info: zipfile.ZipInfo) -> str:
    if not info.flag_bits & _UTF_8:
        # The tools of macOS and Linux write UTF-8 without saying so.
        with contextlib.suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename


def _refusal(info: zipfile.ZipInfo) -> str | None:
    if stat.S_IFMT(info.external_attr >> 16) in (stat.S_IFLNK, stat.S_IFCHR, stat.S_IFBLK):
        return _archives.NOT_A_FILE
    if info.flag_bits & _ENCRYPTED:
        return "it is encrypted; unpack the archive with its password first"
    # `ZipFile` sets no limit on what bzip2 and LZMA unpack to.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        method = zipfile.compressor_names.get(info.compress_type, "an unknown method")  # type: ignore[attr-defined]
        return f"it is compressed with {method}, which is not read; unpack the archive first"
    return _archives.too_large(info.file_size)
