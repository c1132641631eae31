"""A parquet file of paths and labels. One that holds the images themselves is a container."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_ssl.data._tables._formats import _grid
from keras_ssl.data._tables._formats._grid import Grid, Row, TooLarge, text_of

# About what the largest CSV holds.
_MOST_ROWS = 10**7


def grids(path: Path, content: bytes) -> list[Grid]:
    import pyarrow.parquet

    try:
        facts = pyarrow.parquet.read_metadata(pyarrow.BufferReader(content))
        groups = list(map(facts.row_group, range(facts.num_row_groups)))
        chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
        if facts.num_rows > _MOST_ROWS or sum(x.num_values for x in chunks) > _grid.MOST_CELLS:
            raise TooLarge(path, f"has {facts.num_rows:,} rows of {facts.num_columns:,} columns")
        if (size := sum(x.total_uncompressed_size for x in chunks)) <= _grid.LARGEST_BYTES:
            # Repeated text stays encoded, so that it is measured before it is copied to each row.
            repeated = {x.path_in_schema for x in chunks if x.has_dictionary_page}
            file = pyarrow.parquet.ParquetFile(
                pyarrow.BufferReader(content), read_dictionary=list(repeated)
            )
            size = 0
            for batch in file.iter_batches(8192):
                if (size := size + sum(map(_decoded_size, batch.columns))) > _grid.LARGEST_BYTES:
                    break
        if size > _grid.LARGEST_BYTES:
            raise TooLarge(path, f"unpacks to over {_grid.LARGEST_BYTES >> 20} MiB")
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(
            f"{path} is a parquet file that is damaged or cut short. Copy or download it again."
        ) from error

    def rows() -> Iterator[Row]:
        yield 0, [name.strip() for name in file.schema_arrow.names]
        batches = (x.columns for x in file.iter_batches(8192))
        found = (row for x in batches for row in zip(*(y.to_pylist() for y in x), strict=True))
        for number, values in enumerate(found, 1):
            if any(cells := list(map(text_of, values))):
                yield number, cells

    return [Grid(path, rows, facts.num_rows + 1, has_header=True)]


def _decoded_size(array: Any) -> int:
    import pyarrow.compute

    if pyarrow.types.is_dictionary(array.type):
        lengths = pyarrow.compute.binary_length(array.dictionary)
        return pyarrow.compute.sum(lengths.take(array.indices)).as_py() or 0
    if pyarrow.types.is_struct(array.type):
        return sum(map(_decoded_size, array.flatten()))
    return _decoded_size(array.values) if pyarrow.types.is_nested(array.type) else array.nbytes
