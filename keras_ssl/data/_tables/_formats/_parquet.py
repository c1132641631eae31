"""A parquet file of paths and labels. One that holds the images themselves is a container."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_ssl.data._tables._formats._grid import LARGEST_BYTES, MOST_CELLS, Grid, Row, too_large

# About what the largest CSV holds.
_MOST_ROWS = 10**7


def is_parquet(content: bytes) -> bool:
    # A CSV may begin with these letters too, but has no zero bytes.
    return content.startswith(b"PAR1") and b"\0" in content


def grids(path: Path, content: bytes) -> list[Grid]:
    import pyarrow.parquet

    with _explaining(path):
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
        facts = file.metadata
        size = sum(facts.row_group(i).total_byte_size for i in range(facts.num_row_groups))
    if facts.num_rows > _MOST_ROWS or facts.num_rows * facts.num_columns > MOST_CELLS:
        raise too_large(path, f"has {facts.num_rows:,} rows of {facts.num_columns:,} columns")
    if size > 4 * LARGEST_BYTES:
        raise too_large(path, f"unpacks to {size >> 20:,} MiB")

    def rows() -> Iterator[Row]:
        yield 0, [name.strip() for name in file.schema_arrow.names]
        with _explaining(path):
            batches = (x.columns for x in file.iter_batches(1024, use_threads=False))
            found = (row for x in batches for row in zip(*(y.to_pylist() for y in x), strict=True))
            for number, values in enumerate(found, 1):
                if any(cells := list(map(_text, values))):
                    yield number, cells

    return [Grid(path, rows, facts.num_rows + 1, has_header=True)]


@contextlib.contextmanager
def _explaining(path: Path) -> Iterator[None]:
    import pyarrow

    try:
        yield
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise ValueError(
            f"{path} is a parquet file that is damaged or cut short. Copy or download it again."
        ) from error


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list):
        return ";".join(map(_text, value))
    # Hugging Face describes an image by its path and its bytes.
    if isinstance(value, dict):
        return _text(value.get("path"))
    # Older writers do not mark text as such.
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip() if len(value) < 4096 else ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None or value != value else str(value)
