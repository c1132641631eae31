"""Reads one image file."""

import dataclasses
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
    framing: str = "centre",
    white: float | None = None,
) -> np.ndarray:
    """Reads an image file, upright, as (height, width, channels) on the 0-255 scale.

    It reads JPEG, PNG, WebP, HEIC, AVIF, JPEG 2000, BMP, GIF, TIFF, DICOM and `.npy`, told by
    content, of up to 120 million pixels. The result is `uint8`, or `float32` for a file of more
    than 8 bits.

    Args:
        path: The file.
        channels: Grey and RGB convert to each other, and alpha is dropped unless there is a
            channel for it. `None` keeps the file's own.
        size: A side, or (height, width).
        framing: `"centre"` resizes the image to cover `size`, and crops it about its centre.
            `"whole"` stretches all of it to `size`.
        white: The value that becomes 255, in a file of floats or of 32-bit integers. By default it
            is 1, 255 or 65,535, whichever fits the file. For a run's encoder, give the `white` and
            the `framing` of its recipe.

    Example:

    >>> keras.utils.save_img(folder / "white.png", np.full((4, 6, 3), 255), scale=False)
    >>> kssl.data.read_image(folder / "white.png", channels=1).shape
    (4, 6, 1)
    """
    wanted = Preprocessing.asked(
        size if size is None else checks.size("size", size), channels, framing, white
    )
    try:
        with Path(path).open("rb") as file, _decoding.quietly():
            decoded = _decoding.decode(file, _decoding.Options(wanted.channels, wanted.size))
        image = _scale.to_byte_scale(decoded.pixels, decoded.white or white)
        height, width, found = image.shape
        own = {"size": wanted.size or (height, width), "channels": wanted.channels or found}
        return np.array(dataclasses.replace(wanted, **own).conform(image))  # type: ignore[arg-type]
    except ValueError as error:
        raise ValueError(f"Cannot read {path} as an image: {error}.") from error
