"""Images and labels in memory, and the checks that all sources share."""

import dataclasses
import warnings

import numpy as np
import psutil


@dataclasses.dataclass(frozen=True)
class ImageSet:
    """What `load` returns.

    Attributes:
        x_train: (images, height, width, channels) on the 0-255 scale.
        y_train: A class number for each, with -1 for none; or `None`.
        x_test: The test images, or `None`.
        y_test: Their class numbers, or `None`.
        class_names: The name of each class, where the source has them.

    Example:

    >>> kssl.data.ImageSet(np.zeros((4, 8, 8, 3), "uint8")).x_test is None
    True
    """

    x_train: np.ndarray
    y_train: np.ndarray | None = None
    x_test: np.ndarray | None = None
    y_test: np.ndarray | None = None
    class_names: tuple[str, ...] = ()


def images(x: np.ndarray, name: str) -> np.ndarray:
    """Checks an array of images. Grey ones get a channel axis, and all but bytes become float32."""
    if x.ndim not in (3, 4) or x.dtype.kind not in "buif" or 0 in x.shape[1:]:
        raise ValueError(
            f"`{name}` must be numbers of shape (images, height, width, channels). "
            f"Received {x.dtype} of shape {x.shape}."
        )
    x = x[..., None] if x.ndim == 3 else x
    if x.shape[1] in (1, 3) and x.shape[2] == x.shape[3] > 4:
        raise ValueError(
            f"`{name}` has shape {x.shape}, which looks channels-first. Expected (images, height, "
            "width, channels): transpose it with the axes (0, 2, 3, 1)."
        )
    if x.dtype == np.uint8 or not x.size:
        return x
    low, high = float(x.min()), float(x.max())
    if not np.isfinite([low, high]).all():
        raise ValueError(f"`{name}` holds NaN or infinite pixels. Replace them or drop the images.")
    if 0 < high <= 1 or low < 0 or high > 255.5:
        warnings.warn(
            f"`{name}` ranges from {low:g} to {high:g}, but pixels are taken to be on the 0-255 "
            "scale. Rescale them first.",
            stacklevel=2,
        )
    return x.astype("float32", copy=False)


def labels(y: np.ndarray, count: int, name: str) -> np.ndarray:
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


def allocate(count: int, shape: tuple[int, ...]) -> np.ndarray:
    """Room for decoded images. A set that cannot fit is refused before it is read."""
    needed, available = count * int(np.prod(shape)), psutil.virtual_memory().available
    if needed > 0.8 * available:
        raise ValueError(
            f"{count:,} images of shape {shape} need {needed / 2**30:.1f} GiB, and "
            f"{available / 2**30:.1f} GiB is free. Set a smaller `image_size`, or use fewer images."
        )
    return np.empty((count, *shape), "uint8")
