"""Reads a folder of image files."""

import os
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from keras_ssl.data import _arrays, _image

_TEST_NAMES = ("test", "val", "valid", "validation")
_SYSTEM_NAMES = ("thumbs.db", "desktop.ini", "__macosx")


def load(root: Path, size: tuple[int, int] | None, channels: int | None) -> _arrays.ImageSet:
    children = {
        child.name.lower(): child
        for child in sorted(root.iterdir())
        if child.is_dir() and _is_ordinary(child.name)
    }
    folders = [root]
    # Among other classes, `train` is a vehicle.
    tests = [children[name] for name in _TEST_NAMES if name in children]
    if "train" in children and (tests or len(children) == 1):
        folders = [children["train"], *tests[:1]]
    files = [_list(folder) for folder in folders]
    shape = _choose_shape(files[0], folders[0], size, channels)
    names = [[path.parts[0] if len(path.parts) > 1 else None for path in each] for each in files]
    decoded = [_read(folder, each, shape) for folder, each in zip(folders, files, strict=True)]
    names = [[each[i] for i in kept] for each, (_, kept) in zip(names, decoded, strict=True)]
    classes = sorted({name for each in names for name in each if name is not None})
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(classes)}
    arrays: list[np.ndarray | None] = []
    for (images, _), each in zip(decoded, names, strict=True):
        labels = np.array([numbers.get(name, -1) for name in each], "int32")
        arrays += [images, labels if (labels >= 0).any() else None]
    x_train, y_train, x_test, y_test = (*arrays, None, None)[:4]
    assert x_train is not None
    return _arrays.ImageSet(x_train, y_train, x_test, y_test, tuple(classes))


def _list(folder: Path) -> list[Path]:
    """Paths within `folder`, sorted, so that a run does not depend on the file system."""
    found, visited = [], set()
    for parent, children, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        # A link to a folder that was already listed would repeat images, or loop.
        children[:] = [] if real in visited else sorted(filter(_is_ordinary, children))
        if real not in visited:
            found += [
                Path(parent, name).relative_to(folder) for name in filter(_is_ordinary, files)
            ]
        visited.add(real)
    return sorted(found)


def _is_ordinary(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _SYSTEM_NAMES


def _try_reading(path: Path, channels: int) -> np.ndarray | None:
    try:
        return _image.read_image(path, channels) if path.is_file() else None
    except (OSError, ValueError):
        return None


def _choose_shape(
    files: Sequence[Path], folder: Path, size: tuple[int, int] | None, channels: int | None
) -> tuple[int, int, int]:
    if channels is not None:
        _image.check_channels(channels)
    sizes: list[tuple[int, ...]] = []
    grey = True
    # Spread over the classes first; the rest matters only if all of those are unreadable.
    for candidates in (files[:: max(1, len(files) // 32)], files):
        for path in candidates:
            if len(sizes) < 64 and (image := _try_reading(folder / path, 3)) is not None:
                sizes.append(image.shape[:2])
                grey = grey and bool((image == image[..., :1]).all())
        if sizes:
            return (*(size or _image.common_size(sizes)), channels or (1 if grey else 3))
    raise ValueError(f"There is no readable image in {folder}, among {len(files)} files.")


def _read(
    folder: Path, files: Sequence[Path], shape: tuple[int, int, int]
) -> tuple[np.ndarray, list[int]]:
    """The readable images, and their places among `files`."""

    def decode(path: Path) -> np.ndarray | None:
        image = _try_reading(folder / path, shape[2])
        return None if image is None else _image.conform(image, shape)

    images = _arrays.allocate(len(files), shape)
    kept: list[int] = []
    skipped = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for index, image in enumerate(pool.map(decode, files)):
            if image is None:
                skipped.append(str(files[index]))
            else:
                images[len(kept)] = image
                kept.append(index)
    if skipped:
        more = f" and {len(skipped) - 20} more" if len(skipped) > 20 else ""
        warnings.warn(
            f"Skipped {len(skipped)} unreadable files in {folder}: {', '.join(skipped[:20])}{more}",
            stacklevel=2,
        )
    return images[: len(kept)], kept
