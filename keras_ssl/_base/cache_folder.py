"""The folder of the cache: who may read it, how large it may grow, and how it is emptied."""

import contextlib
import os
import re
import shutil
from pathlib import Path

import platformdirs

IMAGES, FEATURES, DOWNLOADS = "images", "features", "zoo"
# KERAS_SSL_CACHE may name a folder that holds other things, which are not ours to delete.
_ROWS = r"[0-9a-f]{32}\.(bin|lock|partial)"
_OURS = {IMAGES: _ROWS, FEATURES: _ROWS, DOWNLOADS: r"[0-9a-f]{64}(\.keras|\.json)?"}
_in_use: set[Path] = set()


def root() -> Path:
    chosen = os.environ.get("KERAS_SSL_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("keras-ssl", False)


def limit() -> int:
    """In bytes."""
    text = os.environ.get("KERAS_SSL_CACHE_GB", "20")
    if not re.fullmatch(r"\d*\.?\d+", text):
        raise ValueError(f"KERAS_SSL_CACHE_GB must be a number, such as 20. Received {text!r}.")
    return int(float(text) * 1e9)


def use(file: Path) -> None:
    """Creates it if need be, for this user alone, since it holds copies of their photos."""
    root().mkdir(0o700, parents=True, exist_ok=True)
    file.parent.mkdir(0o700, exist_ok=True)
    with contextlib.suppress(PermissionError):
        file.parent.chmod(0o700)
    file.touch(0o600)
    _in_use.add(file)


def make_room(needed: int) -> None:
    """Deletes the rows that were used longest ago, but none that this process has used."""
    with contextlib.suppress(OSError):
        files = {x: x.stat() for kind in (IMAGES, FEATURES) for x in _entries(kind)}
        excess = sum(each.st_size for each in files.values()) + needed - limit()
        for file in sorted(files.keys() - _in_use, key=lambda file: files[file].st_mtime):
            if needed and excess > 0 and file.suffix == ".bin":
                file.unlink()
                excess -= files[file].st_size
    if needed > (free := shutil.disk_usage(root()).free):
        sizes = f"it needs {needed / 2**30:.1f} GiB more, and {free / 2**30:.1f} GiB is free"
        raise OSError(None, f"{sizes}; a smaller `image_size` or `picture_size` needs less")


def sizes() -> dict[str, int]:
    """The bytes of each kind of content."""
    return {
        kind: sum(x.lstat().st_size for each in _entries(kind) for x in (each, *each.glob("*")))
        for kind in _OURS
    }


def clear() -> None:
    for entry in (x for kind in _OURS for x in _entries(kind)):
        is_folder = entry.is_dir() and not entry.is_symlink()
        shutil.rmtree(entry) if is_folder else entry.unlink(missing_ok=True)


def _entries(kind: str) -> list[Path]:
    return [each for each in (root() / kind).glob("*") if re.fullmatch(_OURS[kind], each.name)]
