"""Reads one image file."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_ssl._base import checks
from keras_ssl.data._images import _decoding, _scale
from keras_ssl.data._images._preprocessing import Preprocessing


def read_image(
    path: str | os.PathLike[str],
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
