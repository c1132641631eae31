"""Reads a set of images, or one image, for a program."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl._base import checks
from keras_ssl._base.settings import DataConfig, PathLike
from keras_ssl.data._images import _decoding, _scale
from keras_ssl.data._images._preprocessing import Preprocessing
from keras_ssl.data._lazy import Images
from keras_ssl.data._opening import open_dataset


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


def load(
    source: PathLike | None = None,
    *,
    image_size: int | Sequence[int] | None = None,
    channels: int | None = None,
    progress: Callable[[int, int], None] | None = None,
    framing: str = "whole",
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
    for key in layout:
        checks.choice("argument", key, DataConfig.settings().keys() - {"data", "labels"})
    asked = {"image_size": image_size, "channels": channels, "framing": framing, "white": white}
    wanted = Preprocessing.from_table({**asked, "rules_off": layout.get("rules_off")})
    config = DataConfig.of({**layout, "data": source})
    dataset = open_dataset(config, progress or (lambda *_: None)).read(wanted)
    fields: dict[str, Any] = {"class_names": dataset.class_names, "skipped": dataset.skipped}
    for name, is_test in (("train", False), ("test", True)):
        if len(split := dataset.take(dataset.is_test == is_test)) or not is_test:
            fields[f"x_{name}"] = split.images
            fields[f"y_{name}"] = split.labels if (split.labels >= 0).any() else None
            fields[f"{name}_paths"] = tuple(split.ids) if dataset.source.has_files else ()
    return ImageSet(**fields)


def read_image(
    path: PathLike,
    channels: int | None = 3,
    size: int | Sequence[int] | None = None,
    *,
    framing: str = "whole",
    white: float | None = None,
) -> np.ndarray:
    """Reads an image file, upright, as (height, width, channels) on the 0-255 scale.

    It reads JPEG, PNG, WebP, HEIC, AVIF, JPEG 2000, BMP, GIF, TIFF, DICOM and `.npy`, told by
    content, of up to 120 million pixels. The result is `uint8`, or `float32` for a file of more
    than 8 bits. Of several frames it is the first.

    Args:
        path: The file.
        channels: Grey and RGB convert to each other, and alpha is dropped unless there is a
            channel for it. `None` keeps the file's own.
        size: A side, or (height, width).
        framing: `"whole"` stretches all of the image to `size`. `"centre"` resizes it to cover
            `size`, and crops it about its centre.
        white: The value that becomes 255, in a file of floats or of 32-bit integers. By default it
            is 1, 255 or 65,535, whichever fits the file. For a run's encoder, give the `white` and
            the `framing` of its recipe.

    Example:

    >>> keras.utils.save_img(folder / "white.png", np.full((4, 6, 3), 255), scale=False)
    >>> kssl.data.read_image(folder / "white.png", channels=1).shape
    (4, 6, 1)
    """
    sides = None if size is None else checks.size("size", size)
    asked = {"image_size": sides, "channels": channels, "framing": framing, "white": white}
    wanted = Preprocessing.from_table(asked)
    try:
        with Path(path).open("rb") as file, _decoding.quietly():
            decoded = next(_decoding.frames(file, wanted))
        image = _scale.to_byte_scale(decoded.pixels, decoded.max_value or white)
        height, width, found = image.shape
        own = wanted.replace(size=sides or (height, width), channels=channels or found)
        return np.array(own.conform(image))
    except ValueError as error:
        raise ValueError(f"Cannot read {path} as an image: {error}.") from error
