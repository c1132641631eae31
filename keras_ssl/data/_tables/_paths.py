"""Finds the file that a cell of a table means."""

import functools
import os
import posixpath
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from keras_ssl.data._listing import TEST_NAMES


class Finder:
    """Tries a cell as a path, and then as the end of one known path.

    So bare names work, with or without their ending, and so do paths from another machine.

    Args:
        root: Names are returned relative to it.
        beside: Another folder that paths may be relative to.
        known: Lists the names under `root`. It is called only if a cell is no path.
        is_folder: If not, `root` is an archive, and its files have no paths on the disk.
    """

    def __init__(
        self, root: Path, beside: Path, known: Callable[[], Iterable[str]], is_folder: bool = True
    ) -> None:
        self._root = Path(os.path.realpath(root))
        self._folders = list(dict.fromkeys([Path(os.path.realpath(beside)), self._root]))
        self._known = known
        self._is_settled = False

    def places(self) -> str:
        return " or ".join(map(str, self._folders))

    def settle(self, cells: Sequence[str]) -> None:
        """If most cells are paths from one folder, all are. Cameras reuse their file names."""
        for folder in self._folders:
            if 2 * sum(self._in(folder, cell) is not None for cell in cells) > len(cells):
                self._folders, self._is_settled = [folder], True
                return

    def find(self, cell: str) -> str | None:
        if not cell:
            return None
        direct = (self._in(folder, cell) for folder in self._folders)
        if name := next(filter(None, direct), None):
            return name
        if not self._is_settled:
            return self._by_ending(_parts(cell))
        # The whole path must match, but for its case and its ending.
        whole = _parts((self._folders[0] / cell.replace("\\", "/")).as_posix())
        names = self._by_last_part.get(whole[-1], ())
        same = [x for x in names if _parts((self._root / x).as_posix())[:-1] == whole[:-1]]
        return same[0] if len(same) == 1 else None

    def _in(self, folder: Path, cell: str) -> str | None:
        if "\0" in cell:
            return None
        for text in dict.fromkeys((cell, cell.replace("\\", "/"))):
            path = Path(os.path.normpath(folder / os.path.expanduser(text)))  # noqa: PTH111
            if os.path.isfile(path):  # noqa: PTH113
                for each in (path, path.parent.resolve() / path.name):
                    if each.is_relative_to(self._root):
                        return each.relative_to(self._root).as_posix()
                return path.as_posix()
        return None

    def _by_ending(self, parts: list[str]) -> str | None:
        fitting = []
        for name in self._by_last_part.get(parts[-1], ()):
            folders = _parts(name)[:-1]
            # A bare name may lie anywhere, but folders that are named must agree.
            if all(a == b for a, b in zip(folders[::-1], parts[-2::-1], strict=False)):
                is_training = not set(folders) & set(TEST_NAMES)
                fitting.append(((min(len(folders), len(parts) - 1), is_training), name))
        best = [name for fit, name in fitting if fit == max(fitting)[0]]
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
