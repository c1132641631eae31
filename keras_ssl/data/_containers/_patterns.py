"""Finds the files that a pattern names, such as `train-*.tar` or `{000..009}.tar`."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path

from keras_ssl.data._containers._folder import too_deep

_WILD = re.compile(r"[*?[]")
_BRACES = re.compile(r"\{(?:(\d+)\.\.(\d+)|([^{}]*,[^{}]*))\}")


def divided(path: Path) -> tuple[Path, str] | None:
    """The folder that it starts in and the rest, if it is a pattern and not the name of a file."""
    if path.exists():
        return None
    folder = next((parent for parent in path.parents if parent.is_dir()), Path())
    rest = path.relative_to(folder).as_posix()
    return (folder, rest) if _WILD.search(rest) or _BRACES.search(rest) else None


def matches(folder: Path, pattern: str) -> set[str]:
    """The files under the folder. Each name that braces spell out must have one."""
    found = set()
    for each in _spelled_out(pattern):
        try:
            names = glob.glob(each, root_dir=folder, recursive=True)  # noqa: PTH207
        except RecursionError:
            raise too_deep(folder) from None
        # A link that leads nowhere is kept, so that it is reported.
        files = {Path(name).as_posix() for name in names if not (folder / name).is_dir()}
        if not files:
            part = f", which {pattern} includes" * (each != pattern)
            raise FileNotFoundError(f"No file matches {folder / each}{part}.")
        found |= files
    return found


def _spelled_out(pattern: str) -> Iterator[str]:
    if (found := _BRACES.search(pattern)) is None:
        yield pattern
        return
    first, last, choices = found.groups()
    if choices is None:
        low, high = sorted((int(first), int(last)))
        texts = (f"{number:0{min(len(first), len(last))}}" for number in range(low, high + 1))
    for text in texts if choices is None else choices.split(","):
        yield from _spelled_out(pattern[: found.start()] + text + pattern[found.end() :])
