"""Lists a folder's files, with the class and the split that their places imply."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

VIEWS_PICTURE = "keras-ssl-views.png"
TRAIN_NAMES = ("train", "training")
TEST_NAMES = ("test", "testing", "val", "valid", "validation")
_NO_CLASS = ("unlabeled", "unlabelled")
_SYSTEM_NAMES = {
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "icon\r", "@eadir", "$recycle.bin"),
    *("system volume information", "lost+found", "__pycache__", VIEWS_PICTURE),
}


class Entry(NamedTuple):
    # With forward slashes, and relative to the source's folder if it lies within.
    name: str
    label: str | None = None
    is_test: bool = False


def entries(root: Path) -> list[Entry]:
    """Sorted, so that a run does not depend on the file system."""
    paths = sorted(_walk(root))
    depth = 0
    # An unpacked archive often wraps everything in one more folder.
    while len(tops := _folders(paths, depth)) == 1 and _has_only_folders_below(paths, depth):
        depth += 1
    trains = [top for top in tops if top.lower() in TRAIN_NAMES]
    tests = [top for name in TEST_NAMES for top in tops if top.lower() == name]
    # Among other classes, `train` is a vehicle.
    if not (trains and tests):
        return [Entry("/".join(parts), _class(parts[depth:])) for parts in paths]
    labels = {p: _class(p[depth + 1 :]) for p in paths if len(p) > depth + 2}
    labelled = {parts[depth] for parts, label in labels.items() if label}
    # Neither `val` nor `test` is trained on, and one of them is scored on.
    scored = [*trains, *[top for top in tests if top in labelled][:1]]
    found = []
    for parts in paths:
        top = parts[depth] if len(parts) > depth else ""
        found.append(
            Entry("/".join(parts), labels.get(parts) if top in scored else None, top in tests)
        )
    return found


def _folders(paths: list[tuple[str, ...]], depth: int) -> list[str]:
    return sorted({parts[depth] for parts in paths if len(parts) > depth + 1})


def _has_only_folders_below(paths: list[tuple[str, ...]], depth: int) -> bool:
    """Whether the one folder at this depth is more a wrapper than a class."""
    inside = [len(parts) > depth + 2 for parts in paths if len(parts) > depth + 1]
    return 2 * sum(inside) > len(inside)


def _class(parts: tuple[str, ...]) -> str | None:
    if len(parts) < 2 or parts[0].lower() in _NO_CLASS:
        return None
    return unicodedata.normalize("NFC", parts[0])


def _walk(root: Path) -> Iterator[tuple[str, ...]]:
    visited = set()
    unlisted: list[OSError] = []
    for parent, children, files in os.walk(root, onerror=unlisted.append, followlinks=True):
        real = os.path.realpath(parent)
        parts = Path(parent).relative_to(root).parts
        # A link to a folder that was already listed would repeat images, or loop.
        if real in visited or (parts and _is_run(files)):
            children.clear()
            continue
        visited.add(real)
        children[:] = sorted(filter(_is_ordinary, children))
        yield from ((*parts, name) for name in filter(_is_ordinary, files))
    # These fail again when they are read, and are then named with the other skipped files.
    yield from (Path(error.filename).relative_to(root).parts for error in unlisted)


def _is_run(files: list[str]) -> bool:
    return "config.toml" in files and "environment.json" in files


def _is_ordinary(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _SYSTEM_NAMES
