"""Reads an `.npz` of arrays, or an `.npy` of images."""

import dataclasses
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl.data import _arrays
from keras_ssl.data._origin import Origin
from keras_ssl.data._sources._in_memory import InMemory

_KEYS = ("x_train", "y_train", "x_test", "y_test")
_SAMPLE = Path(__file__).parents[1] / "sample" / "fashion_mnist.npz"
_SAMPLE_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)


def holds_arrays(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(6) == b"\x93NUMPY" or path.suffix.lower() in (".npz", ".npy")


def bundled_sample(origin: Origin) -> InMemory:
    return InMemory(dataclasses.replace(_stored(_SAMPLE), class_names=_SAMPLE_CLASSES), _SAMPLE, ())


def open_arrays(path: Path, origin: Origin) -> InMemory:
    return InMemory(_stored(path), path, ())


def _stored(path: Path) -> _arrays.ImageSet:
    arrays: dict[str, Any] = _read(path)
    classes = _number_named_labels(arrays)
    for x, y in (_KEYS[:2], _KEYS[2:]):
        if x in arrays:
            _arrays.image_shape(arrays[x], x)
        if y in arrays:
            arrays[y] = _arrays.checked_labels(arrays[y], len(arrays[x]), y)
    return _arrays.ImageSet(**arrays, class_names=classes)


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


def _number_named_labels(arrays: dict[str, np.ndarray]) -> tuple[str, ...]:
    """Replaces class names by numbers that both splits share."""
    named = [key for key in _KEYS[1::2] if key in arrays and arrays[key].dtype.kind in "US"]
    names = sorted({str(name) for key in named for name in np.unique(arrays[key].astype(str))})
    for key in named:
        arrays[key] = np.searchsorted(names, arrays[key].astype(str))
    return tuple(names)
