"""Parquet files that hold images, as those of Hugging Face do."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator

from keras_ssl.data._config import DataConfig
from keras_ssl.data._containers import _columns
from keras_ssl.data._containers._archives import plain_name
from keras_ssl.data._containers._packed import Packed
from keras_ssl.data._containers._parquet_file import ParquetFile
from keras_ssl.data._layout import _entries, _shards
from keras_ssl.data._layout._names import SPLIT_WORDS, folded
from keras_ssl.data._layout._tree import Folder
from keras_ssl.data._listing import Listing

_SPLIT_HEADINGS = ("split", "set", "subset", "partition")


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
