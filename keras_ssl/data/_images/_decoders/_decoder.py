"""The interface of all decoders, and the limits that they share."""

import math
import re
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from keras_ssl.data._images._preprocessing import Preprocessing

# Of an image with up to three channels. One with more may hold as many values in all.
MOST_PIXELS = 120_000_000
TOO_LARGE = f"it has more than the limit of {MOST_PIXELS:,} pixels"
MOST_FRAMES, MOST_PIXELS_IN_FRAMES = 10_000, 1_200_000_000


class UnreadableError(ValueError):
    """Its message is for the user, and goes on from the file's name, as in "it is empty"."""


class Decoded(NamedTuple):
    """Upright pixels of shape (height, width, channels), of the file's own type."""

    pixels: np.ndarray
    # The file's own, which `pixels` may have been shrunk from.
    size: tuple[int, int]
    # The value that becomes 255, for floats whose file says so.
    max_value: float | None = None


class Decoder(NamedTuple):
    # A pattern that the first bytes of its files match.
    signature: bytes
    # The frames of a file that can seek, and may have no name. Any error but `UnreadableError`
    # counts as damage.
    read: Callable[[BinaryIO, Preprocessing], Iterator[Decoded]]
    # They tell only what a damaged file was meant to be.
    endings: tuple[str, ...]

    def owns(self, start: bytes) -> bool:
        return re.match(self.signature, start, re.DOTALL) is not None


def check_size(*shape: int) -> None:
    """Call it with what the header says, before any pixel is read."""
    if math.prod(shape) > 3 * MOST_PIXELS:
        raise UnreadableError(TOO_LARGE)


def check_frames(count: int, pixels: int) -> None:
    """As `check_size`, for all the frames of a file together."""
    if count > MOST_FRAMES or pixels > MOST_PIXELS_IN_FRAMES:
        raise UnreadableError(
            f"it has more than the limit of {MOST_FRAMES:,} frames or pages, with "
            f"{MOST_PIXELS_IN_FRAMES:,} pixels in all; split it into smaller files"
        )
