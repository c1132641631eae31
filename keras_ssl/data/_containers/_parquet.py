"""Parquet files that hold images, as those of Hugging Face do."""

import collections
import contextlib
import dataclasses
import functools
import io
import itertools
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl._base.settings import DataConfig
from keras_ssl.data._containers import _columns
from keras_ssl.data._containers._archives import plain_name
from keras_ssl.data._containers._container import Opener
from keras_ssl.data._containers._packed import Packed, Shard
from keras_ssl.data._images._decoding import begins_as_image
from keras_ssl.data._layout import _entries, _shards
from keras_ssl.data._layout._names import SPLIT_WORDS, folded
from keras_ssl.data._layout._tree import Folder
from keras_ssl.data._listing import Listing

MAGIC = b"PAR1"
_IMAGES_AT_ONCE, _CELLS_AT_ONCE = 16, 4096
_BUFFER = 2**18
_SPLIT_HEADINGS = ("split", "set", "subset", "partition")


class ParquetFile(Shard):
    """One file, which is read a few rows at a time. Its members are the cells of one column.

    Attributes:
        image_columns: Those whose first cells hold the bytes of an image.
        image_column: The one that `openers` reads.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._opened() as file:
            self.schema, self.rows = file.schema_arrow, file.metadata.num_rows
            sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
            self._starts = np.cumsum([0, *sizes])
            if self._starts[-1] != self.rows or min(sizes, default=0) < 0:
                raise ValueError("Its groups of rows do not add up.")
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

    def cells(
        self, heading: str | None, field: str | None = None, groups: list[int] | None = None
    ) -> Iterator[Any]:
        """Of a column, or of one field of its structs. They are `None` if there is no such one."""
        import pyarrow as pa

        if heading is None or (kind := self._type(heading, field)) is None:
            yield from [None] * self.rows
            return
        size = _IMAGES_AT_ONCE if "binary" in str(kind) else _CELLS_AT_ONCE
        left = self.rows if groups is None else np.diff(self._starts)[groups].sum()
        with self._opened() as file:
            column = heading if field is None else f"{heading}.{field}"
            for batch in file.iter_batches(size, groups, [column], use_threads=False):
                values = batch.column(0) if field is None else batch.column(0).flatten()[0]
                left -= len(values)
                # It would keep the memory of several pages, each of which may hold many images.
                pa.default_memory_pool().release_unused()
                yield from values.to_pylist()
            if left:
                raise ValueError("A column lacks rows.")

    def openers(self, rows: Sequence[int]) -> Iterator[Opener]:
        groups = np.unique(np.searchsorted(self._starts, rows, "right") - 1).tolist()
        numbers = (row for group in groups for row in range(*self._starts[group : group + 2]))
        contents = zip(numbers, self._contents(self.image_column, groups), strict=True)
        number, content = -1, None
        for row in rows:
            while number < row:
                number, content = next(contents)
            yield functools.partial(_as_file, content)

    def _contents(self, heading: str, groups: list[int] | None = None) -> Iterator[Any]:
        return self.cells(heading, "bytes" if self._type(heading).num_fields else None, groups)

    def _holds_images(self, heading: str) -> bool:
        kind = self._type(heading, "bytes") or self._type(heading)
        if "binary" not in str(kind) or kind.num_fields:
            return False
        is_declared = self._feature(heading).get("_type") == "Image"
        first = itertools.islice(filter(None, self._contents(heading)), _IMAGES_AT_ONCE)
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


class Parquet(Packed[ParquetFile]):
    """Its entries are in the order of its rows."""

    _image = ""

    def listing(self, config: DataConfig) -> Listing:
        files = self.shards.values()
        candidates = _union(file.image_columns for file in files)
        self._image, assumptions = _columns.image_column(candidates, config, self.root)
        for file in files:
            if self._image not in file.schema.names:
                raise ValueError(
                    f"{file.path} lacks the column {self._image!r}, which holds the images of the "
                    'files beside it. Give a pattern that leaves it out, such as "train-*.parquet".'
                )
            file.image_column = self._image
        names = self._names()
        self.remember(names, (range(file.rows) for file in files))
        headings = _union(filter(file.is_plain, file.schema.names) for file in files)
        inside = {name: _split_folders(file) for name, file in self.shards.items()}
        labels = self._labels(headings, config)
        found = _entries.listing(names, _shards.placed(inside, config), config, labels)
        group = _columns.named(config.group_column, headings)
        return dataclasses.replace(
            found,
            assumptions=[*found.assumptions, *assumptions],
            groups=None if group is None else _columns.groups(names, self._cells(group)),
            headings=[self._image, *headings],
        )

    def stamp(self, name: str) -> object:
        return super().stamp(name), self._image

    def _names(self) -> list[str]:
        """A row's `path`. Where that is missing or repeats, its file and its number come first."""
        cells = (x for file in self.shards.values() for x in file.cells(self._image, "path"))
        paths = [plain_name(cell) if isinstance(cell, str) else "" for cell in cells]
        counts = collections.Counter(paths)
        rows = ((name, row) for name, file in self.shards.items() for row in range(file.rows))
        # A path that begins with a shard's name could equal one of ours.
        ours = tuple(f"{name}/" for name in self.shards)
        return [
            path
            if path and counts[path] == 1 and not path.startswith(ours)
            else f"{name}/{row:06}/{path}".rstrip("/")
            for path, (name, row) in zip(paths, rows, strict=True)
        ]

    def _cells(self, heading: str | None) -> list[str | None]:
        return [_columns.cell(x) for file in self.shards.values() for x in file.cells(heading)]

    def _labels(self, headings: list[str], config: DataConfig) -> _entries.Labels:
        files = self.shards.values()
        candidates = [
            heading
            for heading in headings
            if _columns.looks_like_labels(heading) or any(x.class_names(heading) for x in files)
        ]
        heading = _columns.label_column(candidates, headings, config, self.root)
        if heading is None:
            return _columns.labels(self._cells(None), "the columns")
        source = f"the column `{heading}`"
        if not (names := _union(file.class_names(heading) for file in files)):
            return _columns.labels(self._cells(heading), source)
        cells = [
            x for file in files for x in _named(file, heading, file.class_names(heading) or names)
        ]
        return _columns.labels(cells, source, names)


def _named(file: ParquetFile, heading: str, names: list[str]) -> Iterator[str | None]:
    known: dict[object, str | None] = {None: None, -1: None, **dict(enumerate(names))}
    known |= {name: name for name in names}
    for row, value in enumerate(file.cells(heading)):
        if value not in known:
            raise ValueError(
                f"Row {row} of {file.path} has {value!r} as its {heading!r}. Expected -1, or the "
                f"number of one of the {len(names)} classes that the file names."
            )
        yield known[value]


def _split_folders(file: ParquetFile) -> list[Folder]:
    """A column that names each row's split stands for folders of those names."""
    for name in _SPLIT_HEADINGS:
        if (heading := _columns.named(name, file.schema.names)) and file.is_plain(heading):
            cells = [_columns.cell(x) or "" for x in file.cells(heading)]
            if SPLIT_WORDS.intersection(map(folded, set(cells))):
                return _entries.folders_of(f"{cell}/" for cell in cells)
    return [()] * file.rows


def _union(lists: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(name for each in lists for name in each))


def _features(metadata: dict[bytes, bytes] | None) -> dict[str, Any]:
    try:
        return dict(json.loads((metadata or {})[b"huggingface"])["info"]["features"])
    except (LookupError, TypeError, ValueError):
        return {}


def _as_file(content: bytes | None) -> io.BytesIO:
    if content is None:
        raise ValueError("it has no image bytes in its row")
    return io.BytesIO(content)
