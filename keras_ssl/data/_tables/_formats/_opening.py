"""Tells the format of a table by its content."""

import codecs
import functools
from pathlib import Path

from keras_ssl._base import file_kinds, texts
from keras_ssl.data._tables._formats import _delimited, _lists, _parquet, _workbook
from keras_ssl.data._tables._formats._grid import LARGEST_BYTES, Grid, too_large
from keras_ssl.data._tables._notes import Notes

_FLAG = "--labels-encoding NAME"
_EXPECTED = "a table: a CSV, a list of names and labels, an .xlsx workbook or a parquet file"


def grids(path: Path, encoding: str | None, is_binding: bool, notes: Notes) -> list[Grid]:
    """The likeliest first. Unless `is_binding`, the encoding is only for what is not Unicode."""
    if not path.is_file():
        raise ValueError(f"{path} is not an ordinary file. Expected {_EXPECTED}.")
    if path.stat().st_size > LARGEST_BYTES:
        raise too_large(path, f"is {file_kinds.describe_file(path)} of over 256 MiB")
    content = path.read_bytes()
    if _workbook.is_workbook(content):
        return _workbook.grids(path, content)
    if _parquet.is_parquet(content):
        return _parquet.grids(path, content)
    _check_name(encoding)
    remedy = "Give its encoding with --labels-encoding, or save it as UTF-8."
    decode = functools.partial(texts.decode, content, path, _EXPECTED, remedy)
    text, is_assumed = decode(encoding if is_binding else None)
    if is_assumed and encoding:
        text = decode(encoding).text
    elif is_assumed:
        notes.infer(
            "Encoding", f"{path.name} is not Unicode, and is read as {texts.ASSUMED}.", _FLAG
        )
        notes.warn(
            f"{path} is not Unicode, so it was read as {texts.ASSUMED}. If its letters come out "
            "wrong, give --labels-encoding (`labels_encoding`), such as cp1251, shift_jis or gbk."
        )
    if not text.strip():
        raise ValueError(f"{path} is an empty file. Expected rows such as `cats/1.jpg,cat`.")
    return [*_delimited.grids(path, text), *_lists.grids(path, text)]


def _check_name(encoding: str | None) -> None:
    try:
        # Unlike a look-up alone, this refuses codecs that are not for text.
        "".encode(codecs.lookup(encoding or "utf-8").name)
    except (LookupError, ValueError):
        raise ValueError(
            f"There is no encoding {encoding!r}. Expected a name such as utf-8, cp1251, shift_jis "
            "or gbk for --labels-encoding."
        ) from None
