"""Tells what kind of source a name is."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

from keras_ssl import _checks
from keras_ssl.data import _folder, _npz, _tfds
from keras_ssl.data._arrays import ImageSet

TFDS_PREFIX = "tfds:"
_SAMPLE = Path(__file__).parent / "sample" / "fashion_mnist.npz"
_SAMPLE_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)


def load(
    source: str | os.PathLike[str] | None = None,
    *,
    image_size: int | Sequence[int] | None = None,
    channels: int | None = None,
) -> ImageSet:
    """Reads a set of images into memory.

    Args:
        source: One of these:
            - An `.npz` with `x_train`, and optionally `y_train`, `x_test` and `y_test`.
            - A folder of images, whose subfolders are the classes. If it holds the folders `train`
              and `test` or `val`, those are the splits.
            - `"tfds:NAME"`, a set from TensorFlow Datasets.
            - `None`, for the bundled sample of Fashion-MNIST.
        image_size: A side, or (height, width). Images are resized to cover it, and cropped about
            their centre. By default arrays keep their size, and so do files that share one of up
            to 128 pixels; other files become squares of at most 64.
        channels: By default those of the arrays; for files, 1 if they look grey, otherwise 3.

    Example:

    >>> sample = kssl.data.load()
    >>> sample.x_train.shape, sample.x_test.shape
    ((5000, 28, 28, 1), (2000, 28, 28, 1))
    """
    size = None if image_size is None else _checks.size("image_size", image_size)
    channels = None if channels is None else _checks.integer("channels", channels)
    if source is None:
        return dataclasses.replace(_npz.load(_SAMPLE, size, channels), class_names=_SAMPLE_CLASSES)
    if str(source).startswith(TFDS_PREFIX):
        return _tfds.load(str(source).removeprefix(TFDS_PREFIX), size, channels)
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(
            f"There is no file or folder {path}. Expected a folder, an .npz file or tfds:NAME."
        )
    return (_folder if path.is_dir() else _npz).load(path, size, channels)
