"""Reads an `.npz` of arrays, or an `.npy` of images."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl.data import _arrays, _cache, _decoding, _image, _lazy

_KEYS = ("x_train", "y_train", "x_test", "y_test")


def load(path: Path, wanted: _image.RequestedShape) -> _arrays.ImageSet:
    arrays: dict[str, Any] = _read(path)
    classes = _number_named_labels(arrays)
    is_scaled = _needs_scaling(arrays["x_train"])
    shape = None
    for x, y in (_KEYS[:2], _KEYS[2:]):
        if x not in arrays:
            continue
        scaled = _decoding.to_byte_scale(arrays[x], white=1) if is_scaled else arrays[x]
        images: _arrays.Images = _arrays.checked_images(scaled, x)
        shape = shape or (*(wanted.size or images.shape[1:3]), wanted.channels or images.shape[3])
        if images.shape[1:] != shape and len(images):
            try:
                images = _conformed(images, shape, wanted.interpolation)
            except ValueError as error:
                raise ValueError(f"Cannot use `{x}` of {path}: {error}.") from error
        arrays[x] = images
        if y in arrays:
            arrays[y] = _arrays.checked_labels(arrays[y], len(images), y)
    return _arrays.ImageSet(**arrays, class_names=classes)


def _conformed(images: Any, shape: tuple[int, ...], interpolation: str | None) -> _arrays.Images:
    if not _lazy.is_worthwhile(images.shape[1:3], shape, interpolation):
        return np.stack([_image.conform(image, shape, interpolation) for image in images])
    # Wrong channels are refused now, and not at the first batch.
    _image.conform(images[0], shape)
    return _lazy.Enlarged(images, _cache.Cache(None, shape, images.dtype, interpolation))


def _read(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as handle:
            file = np.load(handle)
            file = {"x_train": file} if isinstance(file, np.ndarray) else file
            names, arrays = list(file), {key: file[key] for key in _KEYS if key in file}
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise ValueError(
            f"Cannot read {path}, which must be whole and hold plain arrays: {error}"
        ) from error
    if "x_train" not in arrays or ("y_test" in arrays and "x_test" not in arrays):
        raise ValueError(
            f"{path} holds the arrays {names}. Expected `x_train`, and optionally `y_train`, and "
            "`x_test` with `y_test`. Write it with np.savez(path, x_train=images)."
        )
    return arrays


def _needs_scaling(images: np.ndarray) -> bool:
    """Whether the images are in 0-1, or of 16 bits."""
    if not images.size or images.dtype.kind not in "buif":
        return False
    low, high = float(images.min()), float(images.max())
    if images.dtype in (np.uint16, np.int16):
        return low < 0 or high > 255
    return images.dtype.kind in "bf" and low >= 0 and high <= 1


def _number_named_labels(arrays: dict[str, np.ndarray]) -> tuple[str, ...]:
    """Replaces class names by numbers that both splits share."""
    named = [key for key in _KEYS[1::2] if key in arrays and arrays[key].dtype.kind in "US"]
    names = sorted({str(name) for key in named for name in np.unique(arrays[key].astype(str))})
    for key in named:
        arrays[key] = np.searchsorted(names, arrays[key].astype(str))
    return tuple(names)
