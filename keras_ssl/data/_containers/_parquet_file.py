"""One parquet file, which is read a few rows at a time."""

import contextlib
import functools
import io
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from keras_ssl.data._containers._container import Opener
from keras_ssl.data._containers._packed import Shard
from keras_ssl.data._images._decoding import begins_as_image

MAGIC = b"PAR1"
_IMAGES_AT_ONCE = 16
_CELLS_AT_ONCE = 4096
_BUFFER = 2**18


class ParquetFile(Shard):
    """Its members are the cells of one column.

    Attributes:
        image_columns: Those whose first cells hold the bytes of an image.
        image_column: The one that `openers` reads.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._opened() as file:
            self.schema, self.rows = file.schema_arrow, file.metadata.num_rows
        self._features = _features(self.schema.metadata)
        self.image_columns = list(filter(self._holds_images, dict.fromkeys(self.schema.names)))
        self.image_column = ""

    def class_names(self, heading: str) -> list[str]:
        """By their numbers, if Hugging Face's metadata has them. Each is made distinct."""
        names = self._feature(heading).get("names")
        if self._feature(heading).get("_type") != "ClassLabel" or not isinstance(names, list):
            return []
        firsts: dict[str, int] = {}
        return [
            name if firsts.setdefault(name, number) == number else f"{name} ({number})"
            for number, name in enumerate(map(str, names))
        ]

    def is_plain(self, heading: str) -> bool:
        """Whether each cell is one word or number."""
        kind = self._type(heading)
        return kind is not None and not kind.num_fields and heading not in self.image_columns

    def cells(self, heading: str | None, field: str | None = None) -> Iterator[Any]:
        """Of a column, or of one field of its structs. They are `None` if there is no such one."""
        if heading is None or self._type(heading, field) is None:
            yield from [None] * self.rows
            return
        with self._opened() as file:
            yield from _values(file, heading, field, _CELLS_AT_ONCE)

    def openers(self, rows: Sequence[int]) -> Iterator[Opener]:
        wanted, start = iter(rows), 0
        row = next(wanted, None)
        with self._opened() as file:
            for group in range(file.num_row_groups):
                end = start + file.metadata.row_group(group).num_rows
                contents = enumerate(self._contents(file, self.image_column, [group]), start)
                while row is not None and row < end:
                    content = next((x for number, x in contents if number == row), None)
                    yield functools.partial(_as_file, content)
                    row = next(wanted, None)
                start = end

    def _contents(self, file: Any, heading: str, groups: list[int] | None) -> Iterator[Any]:
        field = "bytes" if self._type(heading).num_fields else None
        return _values(file, heading, field, _IMAGES_AT_ONCE, groups)

    def _holds_images(self, heading: str) -> bool:
        kind = self._type(heading, "bytes") or self._type(heading)
        if "binary" not in str(kind) or kind.num_fields:
            return False
        is_declared = self._feature(heading).get("_type") == "Image"
        with self._opened() as file:
            filled = filter(None, self._contents(file, heading, None))
            first = (x for _, x in zip(range(_IMAGES_AT_ONCE), filled, strict=False))
            return any(is_declared or begins_as_image(x) for x in first)

    def _type(self, heading: str, field: str | None = None) -> Any:
        if (place := self.schema.get_field_index(heading)) < 0:
            return None
        kind = self.schema.field(place).type
        if field is None:
            return kind
        fields = map(kind.field, range(kind.num_fields))
        return next((each.type for each in fields if each.name == field), None)

    def _feature(self, heading: str) -> dict[str, Any]:
        return found if isinstance(found := self._features.get(heading), dict) else {}

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        # From an open file, so that the path is never taken for an address on a network.
        with pa.OSFile(os.fsencode(self.path)) as handle:
            try:
                # Without a buffer, a whole group of rows would be read at once.
                yield pq.ParquetFile(
                    handle, buffer_size=_BUFFER, pre_buffer=False, page_checksum_verification=True
                )
            except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
                raise self.damaged("it is not whole as a parquet file") from error


def _values(
    file: Any, heading: str, field: str | None, size: int, groups: list[int] | None = None
) -> Iterator[Any]:
    import pyarrow as pa

    column = heading if field is None else f"{heading}.{field}"
    count = 0
    for batch in file.iter_batches(size, groups, [column], use_threads=False):
        values = batch.column(0) if field is None else batch.column(0).flatten()[0]
        count += len(values)
        # It would keep the memory of several pages, each of which may hold a thousand images.
        pa.default_memory_pool().release_unused()
        yield from values.to_pylist()
    if groups is None and count != file.metadata.num_rows:
        raise ValueError("A column lacks rows.")


def _features(metadata: dict[bytes, bytes] | None) -> dict[str, Any]:
    try:
        return dict(json.loads((metadata or {})[b"huggingface"])["info"]["features"])
    except (LookupError, TypeError, ValueError):
        return {}


def _as_file(content: bytes | None) -> io.BytesIO:
    if content is None:
        raise ValueError("it has no image bytes in its row")
    return io.BytesIO(content)
