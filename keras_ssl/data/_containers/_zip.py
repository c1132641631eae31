"""A zip archive."""

import array
import bz2
import contextlib
import functools
import os
import stat
import struct
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from keras_ssl.data._containers import _members
from keras_ssl.data._containers._container import Opener

MAGIC = (b"PK\3\4", b"PK\5\6", b"PK\7\x08")
# Workbooks, other documents and Keras models are zips with all the members of one of these.
_DOCUMENTS = (
    {"[Content_Types].xml"},
    {"mimetype", "META-INF/manifest.xml"},
    {"config.json", "metadata.json", "model.weights.h5"},
)
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_FIELDS = ("header_offset", "compress_size", "file_size", "compress_type", "CRC")
# The lengths of the name and of the extras, which come between this header and the content.
_HEADER = struct.Struct("<4s22xHH")
_ENCRYPTED, _UTF_8 = 0x1, 0x800
_ERRORS = (*_members.DAMAGE, NotImplementedError, ValueError, struct.error)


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


class Zip(_members.Archive):
    """A `ZipFile` only lists it, since one holds a large object for each member."""

    def members(self) -> Iterator[tuple[str, None]]:
        try:
            with zipfile.ZipFile(self.path) as file:
                infos = file.infolist()
        except _ERRORS as error:
            raise self.damaged("the list of files at its end cannot be read") from error
        if self._declared_count() not in (len(infos) % 2**16, 2**16 - 1):
            raise self.damaged("the list of files at its end is incomplete")
        self._numbers = array.array("Q")
        for row, info in enumerate(x for x in infos if not x.filename.endswith(("/", "\\"))):
            if not 0 <= info.header_offset < 2**63:
                raise self.damaged("its beginning is missing")
            self._numbers.extend(getattr(info, field) for field in _FIELDS)
            if reason := _refusal(info):
                self.refusals[row] = reason
            yield _name(info), None

    def openers(self, rows: Sequence[int]) -> Iterator[Opener]:
        return (functools.partial(self._open, row) for row in rows)

    def _open(self, row: int) -> BinaryIO:
        info = zipfile.ZipInfo()
        for place, field in enumerate(_FIELDS, row * len(_FIELDS)):
            setattr(info, field, self._numbers[place])
        try:
            with self.path.open("rb") as file:
                file.seek(info.header_offset)
                magic, *lengths = _HEADER.unpack(file.read(_HEADER.size))
                if magic != MAGIC[0]:
                    raise zipfile.BadZipFile
                file.seek(sum(lengths), os.SEEK_CUR)
                with _unpacking(file, info) as stream:
                    return _members.held(stream, info.file_size)
        except (*_members.DAMAGE, struct.error) as error:
            # A fault of the disk has a number, and its own words.
            if getattr(error, "errno", None):
                raise
            raise ValueError("it is damaged inside the archive, or fails its checksum") from error

    def _declared_count(self) -> int:
        with self.path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 2**16 - 22))
            end = file.read()
        return int.from_bytes(end[end.rfind(MAGIC[1], 0, -18) + 10 :][:2], "little")


def _unpacking(file: BinaryIO, info: zipfile.ZipInfo) -> Any:
    # `ZipExtFile` would unpack a few bytes of bzip2 into gigabytes at once.
    if info.compress_type == zipfile.ZIP_BZIP2:
        return bz2.BZ2File(file)
    return zipfile.ZipExtFile(file, "r", info)


def _name(info: zipfile.ZipInfo) -> str:
    if not info.flag_bits & _UTF_8:
        # The tools of macOS and Linux write UTF-8 without saying so.
        with contextlib.suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename


def _refusal(info: zipfile.ZipInfo) -> str | None:
    if stat.S_IFMT(info.external_attr >> 16) in (stat.S_IFLNK, stat.S_IFCHR, stat.S_IFBLK):
        return _members.NOT_A_FILE
    if info.flag_bits & _ENCRYPTED:
        return "it is encrypted; unpack the archive with its password first"
    if info.compress_type not in _METHODS:
        method = zipfile.compressor_names.get(info.compress_type, "an unknown method")  # type: ignore[attr-defined]
        return f"it is compressed with {method}, which is not read; unpack the archive first"
    return _members.too_large(info.file_size)
