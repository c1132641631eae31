"""Reads an `.npz` of arrays."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from keras_ssl.data import _arrays, _image

_KEYS = ("x_train", "y_train", "x_test", "y_test")


def load(path: Path, size: tuple[int, int] | None, channels: int | None) -> _arrays.ImageSet:
    arrays = _read(path)
    classes = _number_named_labels(arrays)
    scale = _byte_scale(arrays["x_train"])
    shape = None
    for x, y in (_KEYS[:2], _KEYS[2:]):
        if x not in arrays:
            continue
        images = _arrays.images(arrays[x] if scale == 1 else arrays[x] * np.float32(scale), x)
        shape = shape or (*(size or images.shape[1:3]), channels or images.shape[3])
        if images.shape[1:] != shape and len(images):
            images = np.stack([_image.conform(image, shape) for image in images])
        arrays[x] = images
        if y in arrays:
            arrays[y] = _arrays.labels(arrays[y], len(images), y)
    return _arrays.ImageSet(**arrays, class_names=classes)


def _read(path: Path) -> dict[str, np.ndarray]:
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is not a whole .npz file. Expected that, a folder or tfds:NAME.")
    try:
        with np.load(path) as file:
            names, arrays = file.files, {key: file[key] for key in _KEYS if key in file}
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise ValueError(f"Cannot read {path}, which must hold plain arrays: {error}") from error
    if "x_train" not in arrays or ("y_test" in arrays and "x_test" not in arrays):
        raise ValueError(
            f"{path} holds the arrays {names}. Expected `x_train`, and optionally `y_train`, and "
            "`x_test` with `y_test`. Write it with np.savez(path, x_train=images)."
        )
    return arrays


def _byte_scale(images: np.ndarray) -> float:
    """The factor that brings images in 0-1, or of 16 bits, to 0-255."""
    if not images.size or images.dtype.kind not in "buf":
        return 1
    if images.dtype == np.uint16 and images.max() > 255:
        return 1 / 257
    return 255 if images.dtype.kind != "u" and images.min() >= 0 and images.max() <= 1 else 1


def _number_named_labels(arrays: dict[str, np.ndarray]) -> tuple[str, ...]:
    """Replaces class names by numbers that both splits share."""
    named = [key for key in _KEYS[1::2] if key in arrays and arrays[key].dtype.kind in "US"]
    names = sorted({str(name) for key in named for name in np.unique(arrays[key].astype(str))})
    for key in named:
        arrays[key] = np.searchsorted(names, arrays[key].astype(str))
    return tuple(names)
