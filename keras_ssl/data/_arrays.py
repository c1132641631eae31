"""Images with their labels, and the checks that all sources share."""

import dataclasses
import warnings
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from keras_ssl._maths.arrays import as_array
from keras_ssl.data._cache import StoredImages

Images: TypeAlias = np.ndarray | StoredImages
WHOLE_RANGE = [0.0, 255.0]


@dataclasses.dataclass(frozen=True)
class ImageSet:
    """What `load` returns.

    Images from files are not in memory. They have a `shape` and a `dtype` and are indexed as an
    array is, `fit` and `kssl.evaluation` stream them, and `np.asarray` reads them all.

    Attributes:
        x_train: (images, height, width, channels) on the 0-255 scale.
        y_train: A class number for each, with -1 for none; or `None`.
        x_test: The test images, or `None`.
        y_test: Their class numbers, or `None`.
        class_names: The name of each class, where the source has them.
        train_paths: The file of each training image, relative to the source's folder.
        test_paths: The same for the test images.
        skipped: Each unreadable file, with the reason.

    Example:

    >>> kssl.data.ImageSet(np.zeros((4, 8, 8, 3), "uint8")).x_test is None
    True
    """

    x_train: Images
    y_train: np.ndarray | None = None
    x_test: Images | None = None
    y_test: np.ndarray | None = None
    class_names: tuple[str, ...] = ()
    train_paths: tuple[str, ...] = ()
    test_paths: tuple[str, ...] = ()
    skipped: Mapping[str, str] = dataclasses.field(default_factory=dict)


def row_names(images: ImageSet) -> Sequence[str]:
    """Of the training images, then the test images. Those of arrays go by split and row."""
    splits = {"train": images.x_train, "test": () if images.x_test is None else images.x_test}
    return images.train_paths + images.test_paths or [
        f"{name}[{row}]" for name, x in splits.items() for row in range(len(x))
    ]


def as_images(x: Any) -> Images:
    """An array, or else images that are still on disk."""
    return x if isinstance(x, StoredImages) else as_array(x)


def subset(x: Images, index: Any) -> Images:
    return x.subset(index) if isinstance(x, StoredImages) else x[index]


def joined(first: Images, second: Images) -> Images:
    """Two splits of one set as one."""
    if isinstance(first, StoredImages) and isinstance(second, StoredImages):
        return first.followed_by(second)
    return np.concatenate([first, second])


def checksum(x: Images) -> int:
    return zlib.crc32(np.ascontiguousarray(x.checksums if isinstance(x, StoredImages) else x).data)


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
        warnings.warn(
            f"`{name}` ranges from {low:g} to {high:g}, but pixels are taken to be on the 0-255 "
            "scale. Rescale them first.",
            stacklevel=3,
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
