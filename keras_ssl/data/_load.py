"""Opens a set of images for a program."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from keras_ssl._base import checks
from keras_ssl.data._arrays import ImageSet
from keras_ssl.data._config import DataConfig
from keras_ssl.data._dataset import Dataset
from keras_ssl.data._images._preprocessing import Preprocessing

Source = str | os.PathLike[str] | None

_LAYOUT = (
    *("test_split", "class_depth", "leave_out"),
    *("label_column", "path_column", "labels_encoding"),
)


def load(
    source: Source = None,
    *,
    image_size: int | Sequence[int] | None = None,
    channels: int | None = None,
    progress: Callable[[int, int], None] | None = None,
    framing: str = "centre",
    white: float | None = None,
    **layout: Any,
) -> ImageSet:
    """Opens a set of images.

    Arrays are read into memory. Files and TensorFlow Datasets are decoded once into a cache on
    disk, and are then read a batch at a time. Unreadable files are skipped with a warning.

    Args:
        source: One of these:
            - A folder of images, whose subfolders are the classes. If it holds folders such as
              `train` and `val`, those are the splits.
            - A zip or tar archive of such a folder, WebDataset shards, or parquet files of images.
              Several go by their folder, or by a pattern such as `"shards/*.tar"`.
            - A table with a column of paths, and optionally labels and splits.
            - An `.npz` with `x_train`, and optionally `y_train`, `x_test` and `y_test`, or other
              usual names; or an `.npy` of images.
            - One image file.
            - `"tfds:NAME"`, a set from TensorFlow Datasets.
            - `None`, for the bundled sample of Fashion-MNIST.
        image_size: A side, or (height, width). By default arrays keep their size, and so do files
            that share one of up to 128 pixels; other files become squares of at most 64.
        channels: By default those of most images, and 1 if all look grey.
        progress: Called with the number of images decoded so far, and the number to decode.
        framing: As for `read_image`, like `white`.
        **layout: In place of what is inferred: `test_split`, `class_depth`, `leave_out`,
            `label_column`, `path_column` and `labels_encoding`, as in a recipe.

    Example:

    >>> sample = kssl.data.load()
    >>> sample.x_train.shape, sample.x_test.shape
    ((5000, 28, 28, 1), (2000, 28, 28, 1))
    """
    wanted = Preprocessing.asked(image_size, channels, framing, white)
    for key in layout:
        checks.choice("argument", key, _LAYOUT)
    origin = DataConfig.of({**layout, "data": None if source is None else os.fspath(source)})
    return Dataset(origin, progress or (lambda *_: None)).images(wanted)
