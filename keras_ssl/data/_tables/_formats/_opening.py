"""Tells the format of a table by its content."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_ssl._base import file_kinds, texts
from keras_ssl._base.rules import Rule
from keras_ssl._base.settings import DataConfig
from keras_ssl.data._containers._parquet import Parquet, is_parquet
from keras_ssl.data._tables._formats import _grid, _json, _text, _workbook
from keras_ssl.data._tables._formats._grid import Grid, NotATable, Row, TooLarge, text_of

_EXPECTED = "a table: a CSV, a list of names and labels, JSON, an .xlsx workbook or a parquet file"
_REMEDY = "Give its encoding with --labels-encoding, or save it as UTF-8."
# About what the largest CSV holds.
_MOST_ROWS = 10**7


def grids(
    path: Path, content: bytes | None, config: DataConfig, is_binding: bool
) -> tuple[list[Grid], str | None]:
    """The likeliest first, and the encoding if it was guessed. `content` stands in for the file.

    Unless `is_binding`, the encoding that the user gave is only for what is not Unicode.
    """
    if content is None:
        if not path.is_file():
            raise NotATable(f"{path} is not an ordinary file. Expected {_EXPECTED}.")
        with path.open("rb") as file:
            is_large = path.stat().st_size > _grid.LARGEST_BYTES
            content = file.read(file_kinds.ENOUGH_BYTES if is_large else -1)
    else:
        is_large = len(content) > _grid.LARGEST_BYTES
    kind = file_kinds.describe(content[: file_kinds.ENOUGH_BYTES])
    if is_large and (kind == file_kinds.TEXT or path.suffix.lower() in (".xlsx", ".parquet")):
        raise TooLarge(path, f"is {kind} of over 256 MiB")
    # A zip archive lists its members at its end.
    if content.startswith(b"PK\3\4") and b"xl/workbook.xml" in content and not is_large:
        return _workbook.grids(path, content), None
    if is_parquet(content):
        return [_parquet(Parquet(path))], None
    other = NotATable(f"{path} is {kind}. Expected {_EXPECTED}.")
    # UTF-16 need not have a byte order mark.
    if is_large or (content and kind not in (file_kinds.TEXT, file_kinds.UNKNOWN)):
        raise other
    encoding = _checked(config.labels_encoding)
    fallback = encoding or (None if config.follows(Rule.SIDE_FILES) else texts.ASSUMED)
    try:
        text, guessed = texts.decode(
            content, path, _EXPECTED, _REMEDY, encoding if is_binding else None, fallback
        )
    except ValueError as error:
        raise other if kind == file_kinds.UNKNOWN and not encoding else error from None
    if not text.strip():
        raise ValueError(f"{path} is an empty file. Expected rows such as `cats/1.jpg,cat`.")
    return (_json if _json.START.match(text) else _text).grids(path, text), guessed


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


def _parquet(file: Parquet) -> Grid:
    count, chunks = (
        file.facts.num_rows,
        [x.column(i) for x in file.groups for i in range(x.num_columns)],
    )
    if count > _MOST_ROWS or sum(x.num_values for x in chunks) > _grid.MOST_CELLS:
        raise TooLarge(file.path, f"has {count:,} rows of {file.facts.num_columns:,} columns")
    too_large = TooLarge(file.path, f"unpacks to over {_grid.LARGEST_BYTES >> 20} MiB")
    if sum(x.total_uncompressed_size for x in chunks) > _grid.LARGEST_BYTES:
        raise too_large
    # Repeated text stays encoded, so that it is measured before it is copied to each row.
    repeated, size = list({x.path_in_schema for x in chunks if x.has_dictionary_page}), 0
    for batch in file.batches(8192, read_dictionary=repeated):
        if (size := size + sum(map(_decoded_size, batch.columns))) > _grid.LARGEST_BYTES:
            raise too_large

    def rows() -> Iterator[Row]:
        yield 0, [name.strip() for name in file.headings]
        batches = ([x.to_pylist() for x in batch.columns] for batch in file.batches(8192))
        for number, values in enumerate((x for y in batches for x in zip(*y, strict=True)), 1):
            if any(cells := list(map(text_of, values))):
                yield number, cells

    return Grid(file.path, rows, count + 1, has_header=True)


def _decoded_size(array: Any) -> int:
    import pyarrow.compute

    if pyarrow.types.is_dictionary(array.type):
        lengths = pyarrow.compute.binary_length(array.dictionary)
        return pyarrow.compute.sum(lengths.take(array.indices)).as_py() or 0
    if pyarrow.types.is_struct(array.type):
        return sum(map(_decoded_size, array.flatten()))
    return _decoded_size(array.values) if pyarrow.types.is_nested(array.type) else array.nbytes
