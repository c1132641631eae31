"""Reads single images, and brings them to one shape."""

import collections
import dataclasses
import os
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from keras_ssl._base import checks
from keras_ssl.data import _decoding

Shape = tuple[int, int, int]

_RESAMPLING = {
    "nearest": Image.Resampling.NEAREST,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "lanczos3": Image.Resampling.LANCZOS,
}


def read_image(
    path: str | os.PathLike[str], channels: int | None = 3, size: int | Sequence[int] | None = None
) -> np.ndarray:
    """Reads an image file, upright, as (height, width, channels) on the 0-255 scale.

    It reads JPEG, PNG, WebP, BMP, GIF, TIFF and `.npy`, told by content, of up to 120 million
    pixels. The result is `uint8`, or `float32` for a file of more than 8 bits. Floats
    are taken to reach 1, 255 or 65,535, whichever fits.

    Args:
        path: The file.
        channels: Grey and RGB convert to each other, and alpha is dropped unless there is a
            channel for it. `None` keeps the file's own.
        size: A side, or (height, width). The image is resized to cover it and cropped about its
            centre, just as for training.

    Example:

    >>> keras.utils.save_img(folder / "white.png", np.full((4, 6, 3), 255), scale=False)
    >>> kssl.data.read_image(folder / "white.png", channels=1).shape
    (4, 6, 1)
    """
    channels = None if channels is None else checks.integer("channels", channels)
    sides = None if size is None else checks.size("size", size)
    try:
        with _decoding.quietly():
            image = _decoding.decode(os.fspath(path), channels, sides).pixels
        image = _decoding.to_byte_scale(image)
        return np.array(conform(image, (*(sides or image.shape[:2]), channels or image.shape[2])))
    except ValueError as error:
        raise ValueError(f"Cannot read {path} as an image: {error}.") from error


def conform(
    image: np.ndarray, shape: Sequence[int], interpolation: str | None = None
) -> np.ndarray:
    """Resizes an image to cover `shape`, crops its centre, and converts grey to or from RGB."""
    height, width, channels = shape
    found = image.shape[2]
    if found != channels and not {found, channels} <= {1, 3}:
        raise ValueError(f"it has {found} channels, and {channels} are expected")
    if image.shape[:2] != (height, width):
        is_rgb = found == 3 and image.dtype == np.uint8
        planes = [image] if is_rgb else list(np.moveaxis(image, 2, 0))
        pictures = (Image.fromarray(np.ascontiguousarray(plane)) for plane in planes)
        resampling = _RESAMPLING[interpolation or "bilinear"]
        fitted = (ImageOps.fit(x, (width, height), resampling) for x in pictures)
        image = np.dstack([np.asarray(each) for each in fitted])
    if found == channels:
        return image
    if found == 1:
        return np.repeat(image, channels, axis=2)
    grey = image @ [[0.299], [0.587], [0.114]]
    return (grey.round() if image.dtype == np.uint8 else grey).astype(image.dtype)


@dataclasses.dataclass(frozen=True)
class RequestedShape:
    """What the user asked for. A sample of the images settles the rest."""

    size: tuple[int, int] | None = None
    channels: int | None = None
    # Images of mixed or large sizes become squares of at most this side.
    side: int = 64
    # That of a pretrained network. All other images are resized bilinearly.
    interpolation: str | None = None

    def shape(self, sample: Sequence[Sequence[int]]) -> Shape:
        """From the (height, width, channels) of some images."""
        sizes = {(each[0], each[1]) for each in sample}
        size = next(iter(sizes))
        if len(sizes) > 1 or max(size) > 128:
            size = (min(int(np.median([min(each[:2]) for each in sample])), self.side),) * 2
        counts = collections.Counter(each[2] for each in sample)
        if counts[3]:
            counts[3] += counts.pop(1, 0)
        return (*(self.size or size), self.channels or counts.most_common(1)[0][0])
