"""A zip archive."""

import bz2
import contextlib
import copy
import functools
import os
import stat
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, BinaryIO

from keras_ssl.data._containers import _packed
from keras_ssl.data._containers._container import Opener

MAGIC = (b"PK\3\4", b"PK\5\6", b"PK\7\x08")
# Workbooks, other documents and Keras models are zips with all the members of one of these.
_DOCUMENTS = (
    {"[Content_Types].xml"},
    {"mimetype", "META-INF/manifest.xml"},
    {"config.json", "metadata.json", "model.weights.h5"},
)
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ENCRYPTED, _UTF_8 = 0x1, 0x800
_DAMAGED = "it is damaged inside the archive, or fails its checksum"
_ERRORS = (*_packed.DAMAGE, NotImplementedError, ValueError)


def names_in(path: Path) -> list[str]:
    """None, if it is no sound zip."""
    try:
        with zipfile.ZipFile(path) as file:
            return file.namelist()
    except _ERRORS:
        return []


def is_document(path: Path) -> bool:
    names = {name for name in names_in(path) if any(name in each for each in _DOCUMENTS)}
    return any(each <= names for each in _DOCUMENTS)


class Zip(_packed.Archive):
    """It is opened for each pass, since a `ZipFile` holds a large object for each member."""

    def members(self) -> Iterator[tuple[str, None]]:
        try:
            with zipfile.ZipFile(self.path) as file:
                infos = file.infolist()
        except _ERRORS as error:
            raise self.damaged("the list of files at its end cannot be read") from error
        if self._declared_count() not in (len(infos) % 2**16, 2**16 - 1):
            raise self.damaged("the list of files at its end is incomplete")
        if not all(0 <= info.header_offset < 2**63 for info in infos):
            raise self.damaged("its beginning is missing")
        return ((_name(info), None) for info in filter(_is_file, infos))

    def openers(self, rows: Sequence[int]) -> Iterator[Opener]:
        # A member that is open keeps the archive open. It is unpacked by the thread that reads it.
        with zipfile.ZipFile(self.path) as file:
            infos = list(filter(_is_file, file.infolist()))
            for info in (infos[row] for row in rows):
                if reason := _refusal(info):
                    yield _packed.refusing(reason)
                    continue
                try:
                    yield functools.partial(_unpacked, _stream(file, info), info)
                except _ERRORS:
                    yield _packed.refusing(_DAMAGED)

    def _declared_count(self) -> int:
        with self.path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 2**16 - 22))
            end = file.read()
        return int.from_bytes(end[end.rfind(MAGIC[1], 0, -18) + 10 :][:2], "little")


def _is_file(info: zipfile.ZipInfo) -> bool:
    return not info.filename.endswith(("/", "\\"))


def _stream(file: Any, info: zipfile.ZipInfo) -> IO[bytes]:
    # `ZipFile` would unpack a few bytes of bzip2 into gigabytes at once, so it gives them raw.
    if info.compress_type == zipfile.ZIP_BZIP2:
        info = copy.copy(info)
        info.compress_type, info.file_size = zipfile.ZIP_STORED, info.compress_size
        del info.CRC
    # Early versions of Python 3.12 and 3.13 lose their place if a thread reads during `open`.
    with file._lock:
        return file.open(info)


def _unpacked(stream: IO[bytes], info: zipfile.ZipInfo) -> BinaryIO:
    try:
        with stream:
            is_raw = info.compress_type == zipfile.ZIP_BZIP2
            return _packed.held(bz2.BZ2File(stream) if is_raw else stream, info.file_size)
    except _packed.DAMAGE as error:
        # A fault of the disk has a number, and its own words.
        if getattr(error, "errno", None):
            raise
        raise ValueError(_DAMAGED) from error


def _name(info: zipfile.ZipInfo) -> str:
    if not info.flag_bits & _UTF_8:
        # The tools of macOS and Linux write UTF-8 without saying so.
        with contextlib.suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename


def _refusal(info: zipfile.ZipInfo) -> str | None:
    if stat.S_IFMT(info.external_attr >> 16) in (stat.S_IFLNK, stat.S_IFCHR, stat.S_IFBLK):
        return _packed.NOT_A_FILE
    if info.flag_bits & _ENCRYPTED:
        return "it is encrypted; unpack the archive with its password first"
    if info.compress_type not in _METHODS:
        method = zipfile.compressor_names.get(info.compress_type, "an unknown method")  # type: ignore[attr-defined]
        return f"it is compressed with {method}, which is not read; unpack the archive first"
    return _packed.too_large(info.file_size)
