"""The checks that arrays of images and of labels pass."""

from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np

from keras_ssl._base import checks, notes
from keras_ssl._maths.arrays import as_array
from keras_ssl.data._lazy import Images, LazyArray


def as_images(x: Any) -> Images:
    """An array, or else images that are still on disk."""
    return x if isinstance(x, LazyArray) else as_array(x)


def image_shape(x: np.ndarray, name: str) -> tuple[int, ...]:
    """The (height, width, channels) of an array of images, if it is one."""
    if x.ndim not in (3, 4) or x.dtype.kind not in "buif" or 0 in x.shape[1:]:
        raise ValueError(
            f"`{name}` must be numbers of shape (images, height, width, channels). "
            f"Received {x.dtype} of shape {x.shape}."
        )
    x = x[..., None] if x.ndim == 3 else x
    if x.shape[3] > 4 and (x.shape[1] in (1, 3) or 2 * x.shape[1] <= x.shape[2] == x.shape[3]):
        raise ValueError(
            f"`{name}` has shape {x.shape}, which looks channels-first. Expected (images, height, "
            "width, channels): transpose it with the axes (0, 2, 3, 1)."
        )
    return x.shape[1:]


def checked_images(x: np.ndarray, name: str) -> np.ndarray:
    """Checks an array of images. Grey ones get a channel axis, and all but bytes become float32."""
    x = x.reshape(*x.shape[:1], *image_shape(x, name))
    if x.dtype == np.uint8 or not x.size:
        return x
    if not np.isfinite([x.min(), x.max()]).all():
        raise ValueError(f"`{name}` holds NaN or infinite pixels. Replace them or drop the images.")
    check_scale(x, name)
    return x.astype("float32", copy=False)


def check_scale(x: Any, name: str) -> None:
    """Warns of an array of pixels that are plainly not on the 0-255 scale."""
    if not isinstance(x, np.ndarray) or x.dtype == np.uint8 or not x.size:
        return
    low, high = float(x.min()), float(x.max())
    if 0 < high <= 1 or low < 0 or high > 255.5:
        notes.warn(
            f"`{name}` ranges from {low:g} to {high:g}, but pixels are taken to be on the 0-255 "
            "scale. Rescale them first."
        )


def checked_labels(y: np.ndarray, count: int, name: str) -> np.ndarray:
    """Checks labels: a class number, a one-hot row or a class name per image."""
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) <= 1).all():
        y = np.where(y.any(axis=1), y.argmax(axis=1), -1)
    if y.shape != (count,):
        raise ValueError(
            f"`{name}` must hold one label for each of {count} images. Received shape {y.shape}."
        )
    if y.dtype.kind in "USO":
        return np.unique(y.astype(str), return_inverse=True)[1].astype("int32")
    if y.dtype.kind == "f":
        y = np.where(np.isnan(y), -1, y)
    if (y != np.round(y.astype("float64"))).any() or (y >= 2**24).any():
        raise ValueError(f"`{name}` must hold whole class numbers below 2**24, with -1 for none.")
    return np.maximum(y.astype("int64"), -1).astype("int32")


def is_stream(x: Any) -> bool:
    """A `tf.data.Dataset`, a `keras.utils.PyDataset` or a generator."""
    return hasattr(x, "element_spec") or isinstance(x, keras.utils.PyDataset | Iterator)


def batches_of(stream: Any, name: str) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Images, and labels if there are any. Of several views, it takes the first."""
    for batch in stream:
        if isinstance(batch, Mapping):
            batch = batch[checks.choice("field", "image", batch)], batch.get("label")
        x, y, *_ = (*batch, None) if isinstance(batch, tuple | list) else (batch, None)
        x, y = as_array(keras.tree.flatten(x)[0]), None if y is None else as_array(y)
        y = None if y is None or y.shape == x.shape else y
        if x.ndim == 3:
            x, y = x[None], None if y is None else y[None]
        yield checked_images(x, name), y
