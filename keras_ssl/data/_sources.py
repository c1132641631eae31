"""Tells what kind of source a name is."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from keras_ssl._base import checks
from keras_ssl.data import _csv, _files, _image, _listing, _npz, _paths, _tfds
from keras_ssl.data._arrays import ImageSet

Source = str | os.PathLike[str] | None

_TFDS_PREFIX = "tfds:"
_IMAGE_ENDINGS = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_SAMPLE = Path(__file__).parent / "sample" / "fashion_mnist.npz"
_SAMPLE_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)


def load(
    source: Source = None,
    *,
    image_size: int | Sequence[int] | None = None,
    channels: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> ImageSet:
    """Opens a set of images.

    Arrays are read into memory. Files and TensorFlow Datasets are decoded once into a cache on
    disk, and are then read a batch at a time. Unreadable files are skipped with a warning.

    Args:
        source: One of these:
            - A folder of images, whose subfolders are the classes. If it holds the folders `train`
              and `test` or `val`, those are the splits.
            - A CSV with a column of paths, and optionally `label` and `split`.
            - An `.npz` with `x_train`, and optionally `y_train`, `x_test` and `y_test`; or an
              `.npy` of images.
            - One image file.
            - `"tfds:NAME"`, a set from TensorFlow Datasets.
            - `None`, for the bundled sample of Fashion-MNIST.
        image_size: A side, or (height, width). Images are resized to cover it, and cropped about
            their centre. By default arrays keep their size, and so do files that share one of up
            to 128 pixels; other files become squares of at most 64.
        channels: By default those of most images, and 1 if all look grey.
        progress: Called with the number of images decoded so far, and the number to decode.

    Example:

    >>> sample = kssl.data.load()
    >>> sample.x_train.shape, sample.x_test.shape
    ((5000, 28, 28, 1), (2000, 28, 28, 1))
    """
    return read_source(source, requested_shape(image_size, channels), progress or (lambda *_: None))


def requested_shape(
    image_size: int | Sequence[int] | None, channels: int | None
) -> _image.RequestedShape:
    return _image.RequestedShape(
        None if image_size is None else checks.size("image_size", image_size),
        None if channels is None else checks.integer("channels", channels),
    )


def read_source(
    source: Source,
    shape: _image.RequestedShape,
    report: _files.Report,
    ignored: Path | None = None,
    group_column: str | None = None,
) -> ImageSet:
    """`ignored` is a file that is known to be no image, and `group_column` holds no labels."""
    if source is None:
        return dataclasses.replace(_npz.load(_SAMPLE, shape), class_names=_SAMPLE_CLASSES)
    if str(source).startswith(_TFDS_PREFIX):
        return _tfds.load(str(source).removeprefix(_TFDS_PREFIX), shape, report)
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(
            f"There is no file or folder {path}. Expected a folder, a CSV, an .npz or tfds:NAME."
        )
    root = root_of(path)
    if root is None:
        return _npz.load(path, shape)
    if path.is_dir():
        file = Path(os.path.realpath(ignored or root))
        known = file.relative_to(root).as_posix() if file.is_relative_to(root) else None
        entries = [entry for entry in _listing.entries(root) if entry.name != known]
        return _files.load(root, entries, shape, report)
    if path.suffix.lower() in _IMAGE_ENDINGS:
        # The cached images of its folder are still of use.
        return _files.load(root, [_listing.Entry(path.name)], shape, report, tidy=False)
    finder = _paths.Finder(root, root, lambda: names_in(root))
    return _files.load(root, _csv.entries(path, finder, False, group_column), shape, report)


def absolute_source(source: str | None) -> str | None:
    """The same source from any working directory."""
    if source is None or source.startswith(_TFDS_PREFIX):
        return source
    return str(Path(source).expanduser().absolute())


def is_table(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(6)
    is_array = start == b"\x93NUMPY" or (
        start[:2] == b"PK" and path.suffix[1:3] not in ("xl", "od")
    )
    return not is_array and path.suffix.lower() not in (".npz", ".npy")


def root_of(source: Source) -> Path | None:
    """The folder that the names of a source's files are relative to, if it has files."""
    path = Path(source or "").expanduser()
    if source is None or not path.exists() or not (path.is_dir() or is_table(path)):
        return None
    return Path(os.path.realpath(path if path.is_dir() else path.parent))


def names_in(folder: Path) -> list[str]:
    return [entry.name for entry in _listing.entries(folder)]
