"""Finds the file that a cell of a table means."""

import functools
import os
import posixpath
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path


class Finder:
    """Tries a cell as a path, and then as the end of one known path.

    So bare names work, with or without their ending, and so do paths from another machine.

    Args:
        root: Names are returned relative to it.
        beside: Another folder that paths may be relative to.
        known: Lists the names under `root`. It is called only if a cell is no path.
    """

    def __init__(self, root: Path, beside: Path, known: Callable[[], Iterable[str]]) -> None:
        self._folders = list(dict.fromkeys(map(os.path.realpath, (root, beside))))
        self._known = known

    def places(self) -> str:
        return " or ".join(self._folders)

    def find(self, cell: str) -> str | None:
        if not cell or "\0" in cell:
            return None
        for text in dict.fromkeys((cell, cell.replace("\\", "/"))):
            for folder in self._folders:
                path = Path(os.path.normpath(Path(folder, os.path.expanduser(text))))  # noqa: PTH111
                if os.path.isfile(path):  # noqa: PTH113
                    inside = path.is_relative_to(self._folders[0])
                    return (path.relative_to(self._folders[0]) if inside else path).as_posix()
        return self._by_ending(_parts(cell))

    def _by_ending(self, parts: list[str]) -> str | None:
        fitting = []
        for name in self._by_last_part.get(parts[-1], ()):
            folders = _parts(name)[:-1]
            # A bare name may lie anywhere, but folders that are named must agree.
            if all(a == b for a, b in zip(folders[::-1], parts[-2::-1], strict=False)):
                fitting.append((min(len(folders), len(parts) - 1), name))
        best = [name for depth, name in fitting if depth == max(fitting)[0]]
        return best[0] if len(best) == 1 else None

    @functools.cached_property
    def _by_last_part(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for name in self._known():
            last = _parts(name)[-1]
            for key in {last, posixpath.splitext(last)[0]}:
                index.setdefault(key, []).append(name)
        return index


def _parts(text: str) -> list[str]:
    text = unicodedata.normalize("NFC", text).casefold().replace("\\", "/")
    return posixpath.normpath(text).split("/")
