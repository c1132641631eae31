"""Zip, tar and parquet files. Each is a shard of numbered rows, and several are one set."""

import abc
import dataclasses
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_ssl._base.settings import DataConfig
from keras_ssl.data._cache import stamp
from keras_ssl.data._containers import _columns
from keras_ssl.data._containers._container import Container, Opener
from keras_ssl.data._layout import _entries, _splits
from keras_ssl.data._layout._names import Folder, in_order
from keras_ssl.data._listing import Listing


class Members(NamedTuple):
    """The images of one shard."""

    names: Sequence[str]
    rows: Sequence[int]
    folders: Sequence[Folder]
    # The cell of each image under each heading. A column that does not matter has no cells.
    columns: Mapping[str, Sequence[str]]
    # Under the headings whose classes the shard names.
    classes: Mapping[str, Sequence[str]]


class Shard(abc.ABC):
    """One file. Of each row it keeps only a few numbers, since there may be millions."""

    # Whether it stands for a folder, which is read in the order of its names and may give classes.
    is_tree = True
    # Which of its columns holds the images, if it has several.
    column = ""

    def __init__(self, path: Path) -> None:
        self.path, self.stamp = path, (os.path.realpath(path), stamp(path.stat()))

    @abc.abstractmethod
    def members(self, config: DataConfig) -> Members: ...

    @staticmethod
    @abc.abstractmethod
    def distinct(inside: Mapping[str, Sequence[str]]) -> list[str]:
        """The names in all shards of this kind, changed so that none repeats."""

    @abc.abstractmethod
    def openers(self, rows: Sequence[int]) -> Iterator[Opener]:
        """One for each of these rows, which rise."""

    def damaged(self, reason: object) -> ValueError:
        return ValueError(
            f"{self.path} is cut short or damaged ({str(reason).rstrip('.')}), so some of it "
            "would be missing. Copy or download it again."
        )


class Packed(Container):
    """Shards of one kind, by their paths under a folder. It opens the names of its last listing."""

    def __init__(self, root: Path, shards: Mapping[str, Shard]) -> None:
        self.root, self._files, self._shards = root, list(shards), list(shards.values())
        # A member's address is its shard's number above its row.
        self._addresses: dict[str, int] = {}

    def listing(self, config: DataConfig) -> Listing:
        kind, parts = self._shards[0], [shard.members(config) for shard in self._shards]
        inside = dict(zip(self._files, parts, strict=True))
        names = kind.distinct({file: part.names for file, part in inside.items()})
        addresses = (number << 32 | row for number, part in enumerate(parts) for row in part.rows)
        self._addresses = dict(zip(names, addresses, strict=True))
        headings = _union(part.columns for part in parts)

        def cells(heading: str) -> list[str]:
            return [x for y in parts for x in y.columns.get(heading) or [""] * len(y.names)]

        declared = _union(part.classes for part in parts)
        hinted = (x for x in filter(_columns.looks_like_labels, headings) if any(cells(x)))
        labels = None if kind.is_tree else _entries.Labels([None] * len(names), (), "the columns")
        if heading := _columns.label_column(
            _union([hinted, declared]), headings, config, self.root
        ):
            classes = _union(part.classes.get(heading, ()) for part in parts)
            labels = _columns.labels(cells(heading), classes, heading, self.root)
            if not (heading in declared or any(cells(heading))):
                raise ValueError(
                    f"No image of {self.root} has one word or number as its {heading!r}. Give "
                    f"--label-column another of {headings}."
                )
        folders = _splits.of_shards({file: part.folders for file, part in inside.items()}, config)
        found = _entries.listing(names, folders, config, labels)
        if kind.is_tree:
            entries = sorted(found.entries, key=lambda entry: in_order(entry.name))
            found = dataclasses.replace(found, entries=entries)
        group = config.group_column or ""
        # A table may have it instead. These columns have no numbers.
        if _columns.named(group, headings) or (headings and group.isdigit() and not config.labels):
            group = _columns.required(group, headings, "--group-column", self.root)
            groups = {name: x for name, x in zip(names, cells(group), strict=True) if x}
            found = dataclasses.replace(found, groups=groups)
        return dataclasses.replace(found, headings=headings)

    def stamp(self, name: str) -> object:
        if name not in self._addresses:
            raise ValueError(f"it is not in {self.root.name}")
        number, row = divmod(self._addresses[name], 2**32)
        return self._shards[number].stamp, self._shards[number].column, row

    def openers(self, names: Sequence[str]) -> Iterator[tuple[int, Opener]]:
        addresses = np.fromiter((self._addresses[name] for name in names), "int64", len(names))
        order = np.argsort(addresses, kind="stable")
        for number, group in itertools.groupby(map(int, order), lambda x: addresses[x] >> 32):
            places, shard = list(group), self._shards[number]
            if stamp(shard.path.stat()) != shard.stamp[1]:
                raise OSError(f"{shard.path} changed while it was read. Run the command again.")
            rows = (addresses[places] % 2**32).tolist()
            yield from zip(places, shard.openers(rows), strict=True)


def plain_name(name: str) -> str:
    """Relative and with forward slashes, so that it is never taken for a path on the disk."""
    parts = re.sub(r"^[A-Za-z]:/", "", name.replace("\\", "/")).split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))


def _union(lists: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(name for each in lists for name in each))
