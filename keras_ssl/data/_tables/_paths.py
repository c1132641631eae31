"""Finds the file that a cell of a table means."""

# `pathlib` would take most of the time of a large table.
# ruff: noqa: PTH111, PTH113, PTH117, PTH118

import functools
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from keras_ssl.data._tables._endings import Endings

# Annotations lie beside images under the same names, and a title may be that of the table itself.
_DOCUMENT = re.compile(r"\.([ct]sv|txt|md|xml|jsonl?|ya?ml|xlsx?|parquet|zip|tar)$", re.IGNORECASE)


class Finder:
    """Tries a cell as a path, and then as the end of one known path.

    So bare names work, with or without their ending, and so do paths from another machine.

    Args:
        root: Names are returned relative to it, and those of files elsewhere are absolute.
        beside: Another folder that paths may be relative to.
        known: Lists the names under `root`. For a folder, it is called only if a cell is no path.
        is_folder: If not, `root` is an archive or a folder of them. Its names then come first, and
            files on the disk last.
    """

    def __init__(
        self, root: Path, beside: Path, known: Callable[[], Iterable[str]], is_folder: bool = True
    ) -> None:
        self._root, self._known, self._is_folder = os.path.realpath(root), known, is_folder
        self._folders = list(dict.fromkeys([os.path.realpath(beside), self._root]))
        self._real = functools.lru_cache(1024)(os.path.realpath)
        self._is_settled = False
        self._has_paths = True

    def places(self) -> str:
        return " or ".join(self._folders)

    def settle(self, cells: Sequence[str]) -> None:
        """If most cells are paths from one folder, all are. Cameras reuse their file names."""
        counts = {x: sum(bool(self._path_from(x, cell)) for cell in cells) for x in self._bases}
        self._has_paths = any(counts.values())
        for folder, count in counts.items():
            if 2 * count > len(cells):
                self._folders, self._is_settled = [folder], True
                return

    def as_path(self, cell: str) -> str | None:
        """The quickest way, which need not list a folder."""
        return next(filter(None, (self._path_from(x, cell) for x in self._bases)), None)

    def as_written(self, cell: str) -> str | None:
        if not cell:
            return None
        if not self._is_folder:
            return self.as_path(cell) or self._by_ending(cell) or self._outside_archive(cell)
        if self._has_paths:
            return self.as_path(cell) or self._by_ending(cell)
        return self._by_ending(cell) or self.as_path(cell)

    def find(self, cell: str) -> str | None:
        """This way also takes a number that has lost its leading zeros."""
        name = self.as_written(cell)
        return (
            self._by_ending(self._endings.with_zeros(cell)) if not name and cell.isdigit() else name
        )

    @property
    def _bases(self) -> list[str]:
        return self._folders if self._is_folder else [self._root]

    def _path_from(self, folder: str, cell: str) -> str | None:
        if self._is_folder:
            return self._on_disk(folder, cell)
        return name if (name := _plain(cell)) in self._members else None

    def _outside_archive(self, cell: str) -> str | None:
        return next(filter(None, (self._on_disk(x, cell) for x in self._folders)), None)

    def _on_disk(self, folder: str, cell: str) -> str | None:
        if not cell or _DOCUMENT.search(cell) or "\0" in cell:
            return None
        for text in dict.fromkeys((cell, cell.replace("\\", "/"))):
            path = os.path.normpath(os.path.join(folder, os.path.expanduser(text)))
            if os.path.isfile(path):
                return self._name_of(path)
        return None

    def _name_of(self, path: str) -> str:
        top = os.path.join(self._root, "")
        if self._is_folder and not path.startswith(top):
            parent, last = os.path.split(path)
            real = os.path.join(self._real(parent), last)
            path = real if real.startswith(top) else path
        return (path.removeprefix(top) if self._is_folder else path).replace(os.sep, "/")

    def _by_ending(self, cell: str) -> str | None:
        if not self._is_settled:
            return self._endings.find(cell)
        # The whole path must match, but for its case and its ending.
        name = _plain(cell)
        if self._is_folder and "\0" not in name:
            name = self._name_of(os.path.normpath(os.path.join(self._folders[0], name)))
        return None if os.path.isabs(name) else self._endings.find(name, is_whole=True)

    @functools.cached_property
    def _members(self) -> set[str]:
        return {name for name in self._known() if not _DOCUMENT.search(name)}

    @functools.cached_property
    def _endings(self) -> Endings:
        return Endings(name for name in self._known() if not _DOCUMENT.search(name))


def _plain(cell: str) -> str:
    return posixpath.normpath(cell.replace("\\", "/"))
