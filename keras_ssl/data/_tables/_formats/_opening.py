"""Tells the format of a table by its content."""

import codecs
from pathlib import Path

from keras_ssl._base import file_kinds, texts
from keras_ssl._base.rules import Rule
from keras_ssl._base.settings import DataConfig
from keras_ssl.data._listing import Topic
from keras_ssl.data._tables._formats import _grid, _json, _parquet, _text, _workbook
from keras_ssl.data._tables._formats._grid import Grid, NotATable, TooLarge
from keras_ssl.data._tables._notes import Notes

_EXPECTED = "a table: a CSV, a list of names and labels, JSON, an .xlsx workbook or a parquet file"


def content_of(path: Path) -> bytes:
    if not path.is_file():
        raise NotATable(f"{path} is not an ordinary file. Expected {_EXPECTED}.")
    if path.stat().st_size > _grid.LARGEST_BYTES:
        kind = file_kinds.describe_file(path)
        if kind != file_kinds.TEXT and path.suffix.lower() not in (".xlsx", ".parquet"):
            raise _other_kind(path, kind)
        raise TooLarge(path, f"is {kind} of over 256 MiB")
    return path.read_bytes()


def grids(
    path: Path, content: bytes, config: DataConfig, is_binding: bool, notes: Notes
) -> list[Grid]:
    """The likeliest first. Unless `is_binding`, the encoding is only for what is not Unicode."""
    # A zip archive lists its members at its end.
    if content.startswith(b"PK\3\4") and b"xl/workbook.xml" in content:
        return _workbook.grids(path, content)
    # A CSV may begin with these letters too, but has no zero bytes.
    if content.startswith(b"PAR1") and b"\0" in content:
        return _parquet.grids(path, content)
    kind = file_kinds.describe(content[: file_kinds.ENOUGH_BYTES])
    # UTF-16 need not have a byte order mark.
    if content and kind not in (file_kinds.TEXT, file_kinds.UNKNOWN):
        raise _other_kind(path, kind)
    encoding = _checked(config.labels_encoding)
    fallback = encoding or (None if config.follows(Rule.SIDE_FILES) else texts.ASSUMED)
    remedy = "Give its encoding with --labels-encoding, or save it as UTF-8."
    try:
        text, guessed = texts.decode(
            content, path, _EXPECTED, remedy, encoding if is_binding else None, fallback
        )
    except ValueError as error:
        if kind == file_kinds.UNKNOWN and not encoding:
            raise _other_kind(path, kind) from error
        raise
    if guessed:
        finding = f"{path.name} is not Unicode, and is read as {guessed}."
        notes.assume(Topic.ENCODING, finding, "--labels-encoding NAME")
        notes.warn(
            f"{path} is not Unicode, so it was read as {guessed}. If its letters come out "
            "wrong, give --labels-encoding (`labels_encoding`), such as cp1251, shift_jis or gbk."
        )
    if not text.strip():
        raise ValueError(f"{path} is an empty file. Expected rows such as `cats/1.jpg,cat`.")
    return (_json if _json.START.match(text) else _text).grids(path, text)


def _other_kind(path: Path, kind: str) -> NotATable:
    kind = "a Keras model" if path.suffix == ".keras" else kind
    return NotATable(f"{path} is {kind}. Expected {_EXPECTED}.")


def _checked(encoding: str | None) -> str | None:
    try:
        # Unlike a look-up alone, this refuses codecs that are not for text.
        "".encode(codecs.lookup(encoding or "utf-8").name)
    except (LookupError, ValueError):
        raise ValueError(
            f"There is no encoding {encoding!r}. Expected a name such as utf-8, cp1251, shift_jis "
            "or gbk for --labels-encoding."
        ) from None
    return encoding
