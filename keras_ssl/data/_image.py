"""Decodes and resizes single images."""

import os
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from keras_ssl import _checks

# The side to which images of mixed sizes are shrunk, unless one is asked for.
DEFAULT_SIDE = 64
UNREADABLE = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)


def read_image(path: str | os.PathLike[str], channels: int = 3) -> np.ndarray:
    """Reads an image file, upright, as (height, width, channels) on the 0-255 scale.

    The format is told by the content. 16-bit grey is scaled, and alpha is dropped.

    Args:
        path: The file.
        channels: 3 for RGB, or 1 for grey.

    Example:

    >>> keras.utils.save_img(folder / "white.png", np.full((4, 6, 3), 255), scale=False)
    >>> kssl.data.read_image(folder / "white.png", channels=1).shape
    (4, 6, 1)
    """
    check_channels(channels)
    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I"):
                scaled = np.clip(np.asarray(image) / 257, 0, 255)
                image = Image.fromarray(scaled.round().astype("uint8"))
            if image.mode == "P":
                image = image.convert("RGBA")
            return np.atleast_3d(np.array(image.convert("RGB" if channels == 3 else "L")))
    except FileNotFoundError:
        raise
    except UNREADABLE as error:
        raise ValueError(f"Cannot read {path} as an image: {error}") from error


def check_channels(channels: int) -> None:
    if _checks.integer("channels", channels) not in (1, 3):
        raise ValueError(f"Image files are read with 1 or 3 channels. Received: {channels=}")


def conform(image: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Resizes an image to cover `shape`, crops its centre, and converts grey to or from RGB."""
    height, width, channels = shape
    if image.shape[:2] != (height, width):
        planes = [
            Image.fromarray(np.ascontiguousarray(plane)) for plane in np.moveaxis(image, 2, 0)
        ]
        fitted = [
            ImageOps.fit(plane, (width, height), Image.Resampling.BILINEAR) for plane in planes
        ]
        image = np.stack([np.asarray(plane) for plane in fitted], axis=2)
    if image.shape[2] == channels:
        return image
    if image.shape[2] == 1:
        return np.repeat(image, channels, axis=2)
    if (image.shape[2], channels) == (3, 1):
        return (image @ [[0.299], [0.587], [0.114]]).round().astype(image.dtype)
    raise ValueError(f"The images have {image.shape[2]} channels, and {channels} are expected.")


def common_size(sizes: Sequence[tuple[int, ...]]) -> tuple[int, int]:
    """The images' own size if they share one and it is small; otherwise a square."""
    if len(set(sizes)) == 1 and max(sizes[0]) <= 2 * DEFAULT_SIDE:
        return sizes[0][0], sizes[0][1]
    side = min(int(np.median([min(size) for size in sizes])), DEFAULT_SIDE)
    return side, side
