"""Finds the file that a cell of a table means."""

# `pathlib` would take most of the time of a large table.
# ruff: noqa: PTH111, PTH113, PTH117, PTH118

import functools
import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from keras_ssl.data._listing import TEST_NAMES

IMAGE = re.compile(
    r"\.(jpe?g|jfif|png|webp|bmp|gif|tiff?|p[bgpn]m|hei[cf]|avif|jp2|j2k|dcm|dicom)$", re.IGNORECASE
)
# Annotations lie beside images under the same names, and a title may be that of the table itself.
_DOCUMENT = re.compile(r"\.([ct]sv|txt|md|xml|jsonl?|ya?ml|xlsx?|parquet|zip|tar)$", re.IGNORECASE)
# It starts with a letter, since some scanners number their files after a dot.
_ENDING = re.compile(r"(?<=[^/])\.[a-z]\w{0,5}$")
# How Label Studio names a file that it serves, and one that was uploaded to it.
_SERVED = re.compile(r"/data/local-files/?\?d=(.+)")
_UPLOADED = re.compile(r"(?:^|/)upload/(?:\d+/)?[0-9a-f]{8}-([^/]+)$")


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
        self._is_settled, self._has_paths = False, True

    def places(self) -> str:
        return " or ".join(self._folders)

    def settle(self, cells: Sequence[str]) -> None:
        """If most cells are paths from one folder, all are. Cameras reuse their file names."""
        counts = {x: sum(bool(self._path_from(x, cell)) for cell in cells) for x in self._bases}
        self._has_paths = any(counts.values()) or not self._is_folder
        if usual := [folder for folder, count in counts.items() if 2 * count > len(cells)]:
            self._folders, self._is_settled = usual[:1], True

    def as_path(self, cell: str) -> str | None:
        """The quickest way, which need not list a folder."""
        return next(filter(None, (self._path_from(x, cell) for x in self._bases)), None)

    def find(self, cell: str) -> str | None:
        if served := _SERVED.search(cell):
            cell = unquote(served[1])
        if not cell:
            return None
        name = (self._has_paths and self.as_path(cell)) or self._by_ending(cell)
        if not name and (uploaded := _UPLOADED.search(cell)):
            name = self._endings.only(_as_uploaded, unquote(uploaded[1]))
        # A spreadsheet makes 12 of 0012.
        if not name and cell.isdigit():
            name = self._endings.only(_without_zeros, cell)
        return name or next(filter(None, (self._on_disk(x, cell) for x in self._folders)), None)

    @property
    def _bases(self) -> list[str]:
        return self._folders if self._is_folder else [self._root]

    def _path_from(self, folder: str, cell: str) -> str | None:
        if self._is_folder:
            return self._on_disk(folder, cell)
        return name if (name := _plain(cell)) in self._endings.names else None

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
    def _endings(self) -> "Endings":
        return Endings(name for name in self._known() if not _DOCUMENT.search(name))


class Endings:
    """Finds a name by its end, in a time that does not grow with the number of names.

    Case, the kind of slash and a missing file ending make no difference.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self.names = dict.fromkeys(names)
        self._height = max((name.count("/") + 1 for name in self.names), default=0)
        self._by_end = functools.cache(lambda depth: self._index(lambda x: _stem(_end(x, depth))))
        self._by_key = functools.cache(self._index)
        self._best = functools.lru_cache(4096)(self._choice)

    def find(self, path: str, is_whole: bool = False) -> str | None:
        """A bare name may lie anywhere, but folders that are named must agree."""
        parts = _end(path, 0).split("/")
        tries = [(0 if is_whole else len(parts), parts)]
        # A whole name may be the end of a path from another machine.
        tries += [] if is_whole else [(0, parts[-x:]) for x in range(self._height, 0, -1)]
        choices = (self._best(x, "/".join(end)) for x, end in tries if len(end) <= self._height)
        best = next(filter(None, choices), ())
        return best[0] if len(best) == 1 else None

    def only(self, key: Callable[[str], str], name: str) -> str | None:
        """The one name that has the same key."""
        found = self._by_key(key).get(key(name), ())
        return found[0] if len(found) == 1 else None

    def _index(self, key: Callable[[str], str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.names:
            found.setdefault(key(name), []).append(name)
        return found

    def _choice(self, depth: int, end: str) -> list[str]:
        """An image goes before its namesakes, and then a training file before a test file."""
        index = self._by_end(depth)
        names = {
            *index.get(end, ()),
            *(x for x in index.get(_stem(end), ()) if _end(x, depth) == end),
        }
        if len(names) < 2:
            return list(names)
        ranks = {
            x: (bool(IMAGE.search(x)), set(TEST_NAMES).isdisjoint(x.lower().split("/")[:-1]))
            for x in names
        }
        best = max(ranks.values())
        return [name for name, rank in ranks.items() if rank == best]


def _plain(cell: str) -> str:
    return posixpath.normpath(cell.replace("\\", "/"))


def _end(path: str, depth: int) -> str:
    """Its last parts, or all of them for 0."""
    return "/".join(_plain(unicodedata.normalize("NFKC", path).casefold()).split("/")[-depth:])


def _stem(end: str) -> str:
    return _ENDING.sub("", end)


def _without_zeros(name: str) -> str:
    return _stem(_end(name, 1)).lstrip("0")


def _as_uploaded(name: str) -> str:
    """Django, which stores Label Studio's uploads, keeps only these characters of a name."""
    return re.sub(r"[^-\w.]", "", _end(name, 1).replace(" ", "_"))
