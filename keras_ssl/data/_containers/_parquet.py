"""A parquet file. It may hold images, as those of Hugging Face do, or be a table of paths."""

import collections
import contextlib
import functools
import io
import itertools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl._base.settings import DataConfig
from keras_ssl.data._containers import _columns
from keras_ssl.data._containers._container import Opener
from keras_ssl.data._containers._packed import Members, Shard, plain_name
from keras_ssl.data._images._decoding import begins_as_image
from keras_ssl.data._layout._names import SPLIT_WORDS, folded, folders_of
from keras_ssl.data._tables import _headings

_IMAGES_AT_ONCE, _CELLS_AT_ONCE = 16, 4096


def is_parquet(start: bytes) -> bool:
    """A table's first heading may begin alike, but text has no zero bytes."""
    return start.startswith(b"PAR1") and b"\0" in start


class Parquet(Shard):
    """It is read a few rows at a time."""

    is_tree = False

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._opened() as file:
            self._types = {field.name: field.type for field in file.schema_arrow}
            self.headings, self.facts = file.schema_arrow.names, file.metadata
            self.groups = list(map(self.facts.row_group, range(file.num_row_groups)))
            self._starts = np.cumsum([0, *(group.num_rows for group in self.groups)])
            if self._starts[-1] != self.facts.num_rows or (np.diff(self._starts) < 0).any():
                raise ValueError("Its groups of rows do not add up.")
            self._features = _features(file.schema_arrow.metadata)
        # Those whose first cells hold the bytes of an image.
        self.image_columns = list(filter(self._holds_images, self._types))

    def batches(
        self, size: int, groups: Any = None, columns: Any = None, **options: Any
    ) -> Iterator[Any]:
        """The arguments are those of `iter_batches`, and the options those of `ParquetFile`."""
        import pyarrow as pa

        left = self.facts.num_rows if groups is None else np.diff(self._starts)[groups].sum()
        with self._opened(**options) as file:
            for batch in file.iter_batches(size, groups, columns, use_threads=False):
                left -= len(batch)
                # It would keep the memory of several pages, each of which may hold many images.
                pa.default_memory_pool().release_unused()
                yield batch
            if left:
                raise ValueError("A column lacks rows.")

    def members(self, config: DataConfig) -> Members:
        self.column = _columns.image_column(self.image_columns, config, self.path)
        if self.column not in self._types:
            raise ValueError(
                f"{self.path} lacks the column {self.column!r}, which holds the images of the "
                'files beside it. Give a pattern that leaves it out, such as "train-*.parquet".'
            )
        rows = range(self.facts.num_rows)
        paths = self._cells(self.column, "path") if self._field(self.column, "path") else rows
        names = [plain_name(path) if isinstance(path, str) else "" for path in paths]
        plain = [x for x, y in self._types.items() if not (y.num_fields or x in self.image_columns)]
        classes = {x: found for x in plain if (found := self._class_names(x))}
        columns: dict[str, Sequence[str]] = dict.fromkeys([self.column, *plain], ())
        for heading in (x for x in plain if x in classes or _columns.matters(x, config)):
            known = dict(enumerate(classes.get(heading, ())))
            columns[heading] = [known.get(x) or _columns.cell(x) for x in self._cells(heading)]
        # A column that names each row's split stands for folders of those names.
        splits = ([*map(_columns.cell, self._cells(plain[i]))] for i in _headings.of_splits(plain))
        cells = next((x for x in splits if SPLIT_WORDS & {*map(folded, x)}), [""] * len(rows))
        return Members(names, rows, folders_of(f"{x}/" for x in cells), columns, classes)

    @staticmethod
    def distinct(inside: Mapping[str, Sequence[str]]) -> list[str]:
        """A row's `path`. Where that is missing or repeats, its file and its number come first."""
        counts = collections.Counter(itertools.chain(*inside.values()))
        # A path that begins with a shard's name could equal one of ours.
        ours = tuple(f"{file}/" for file in inside)
        return [
            path
            if path and counts[path] == 1 and not path.startswith(ours)
            else f"{file}/{row:06}/{path}".rstrip("/")
            for file, paths in inside.items()
            for row, path in enumerate(paths)
        ]

    def openers(self, rows: Sequence[int]) -> Iterator[Opener]:
        groups = np.unique(np.searchsorted(self._starts, rows, "right") - 1).tolist()
        numbers = (row for group in groups for row in range(*self._starts[group : group + 2]))
        contents = zip(numbers, self._cells(self.column, "bytes", groups), strict=True)
        number, content = -1, None
        for row in rows:
            while number < row:
                number, content = next(contents)
            yield functools.partial(_as_file, content)

    def _cells(self, heading: str, field: str = "", groups: Any = None) -> Iterator[Any]:
        """Of a column, or of this field of it if it has one."""
        has_field = self._field(heading, field) is not None
        size = _IMAGES_AT_ONCE if field == "bytes" else _CELLS_AT_ONCE
        for batch in self.batches(size, groups, [f"{heading}.{field}" if has_field else heading]):
            yield from (batch[0].flatten()[0] if has_field else batch[0]).to_pylist()

    def _field(self, heading: str, name: str) -> Any:
        fields = (self._types[heading].field(i) for i in range(self._types[heading].num_fields))
        return next((each.type for each in fields if each.name == name), None)

    def _holds_images(self, heading: str) -> bool:
        kind = self._field(heading, "bytes") or self._types[heading]
        if "binary" not in str(kind) or kind.num_fields:
            return False
        is_declared = self._features.get(heading, {}).get("_type") == "Image"
        first = itertools.islice(filter(None, self._cells(heading, "bytes")), _IMAGES_AT_ONCE)
        return any(is_declared or begins_as_image(x) for x in first)

    def _class_names(self, heading: str) -> list[str]:
        """By their numbers, if Hugging Face's metadata has them. Each is made distinct."""
        names, firsts = self._features.get(heading, {}).get("names"), dict[str, int]()
        return [
            name if firsts.setdefault(name, number) == number else f"{name} ({number})"
            for number, name in enumerate(map(str, names if isinstance(names, list) else ()))
        ]

    @contextlib.contextmanager
    def _opened(self, **options: Any) -> Iterator[Any]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        # Without a buffer, a whole group of rows would be read at once.
        options |= {"buffer_size": 2**18, "pre_buffer": False, "page_checksum_verification": True}
        # From an open file, so that the path is never taken for an address on a network.
        with pa.OSFile(os.fsencode(self.path)) as handle:
            try:
                yield pq.ParquetFile(handle, **options)
            except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
                raise self.damaged("it is not whole as a parquet file") from error


def _features(metadata: Any) -> dict[str, dict[str, Any]]:
    with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
        found = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {heading: each for heading, each in found.items() if isinstance(each, dict)}
    return {}


def _as_file(content: object) -> io.BytesIO:
    if not isinstance(content, bytes):
        raise ValueError("it has no image bytes in its row")
    return io.BytesIO(content)
