"""A folder of files."""

import functools
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from keras_ssl._base.settings import DataConfig
from keras_ssl.data._cache import stamp
from keras_ssl.data._containers._container import Container, Opener
from keras_ssl.data._layout import _entries
from keras_ssl.data._layout._names import OUTPUTS, folders_of, in_order, is_ordinary, is_run
from keras_ssl.data._listing import Listing

MOST_LEVELS = 100


class Folder(Container):
    """It also opens absolute names, of files elsewhere."""

    is_folder = True

    def __init__(self, path: Path) -> None:
        self.root = Path(os.path.realpath(path))

    def listing(self, config: DataConfig) -> Listing:
        names = sorted(walk(self.root), key=in_order)
        return _entries.listing(names, folders_of(names), config)

    def stamp(self, name: str) -> object:
        status = os.stat(path := self._located(name))  # noqa: PTH116
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("it is not an ordinary file, or cannot be opened")
        return path, stamp(status)

    def openers(self, names: Sequence[str]) -> Iterator[tuple[int, Opener]]:
        for place, name in enumerate(names):
            yield place, functools.partial(self._open, name)

    def _open(self, name: str) -> BinaryIO:
        return Path(self._located(name)).open("rb")

    def _located(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.root, name))  # noqa: PTH118


def too_deep(root: Path) -> ValueError:
    return ValueError(
        f"{root} has folders inside each other beyond the limit of {MOST_LEVELS} levels. Remove "
        "them, or give the folder that holds the images."
    )


def walk(root: Path) -> Iterator[str]:
    """The names of the files that are not hidden, in no order."""
    visited = set()
    unlisted: list[OSError] = []
    for parent, children, files in os.walk(root, onerror=unlisted.append, followlinks=True):
        real = os.path.realpath(parent)
        parts = Path(parent).relative_to(root).parts
        if len(parts) > MOST_LEVELS:
            raise too_deep(root)
        # A link to a folder that was already listed would repeat images, or loop.
        if real in visited or (parts and is_run(files)):
            children.clear()
            continue
        visited.add(real)
        children[:] = sorted(filter(is_ordinary, children))
        # What `explore` or `concepts` wrote is no broken image.
        ours = [x for names in OUTPUTS if all(y in files for y in names[:3]) for x in names]
        kept = (x for x in files if is_ordinary(x) and x not in ours)
        yield from ("/".join((*parts, name)) for name in kept)
    # These fail again when they are read, and are then named with the other skipped files.
    yield from ("/".join(Path(error.filename).relative_to(root).parts) for error in unlisted)
