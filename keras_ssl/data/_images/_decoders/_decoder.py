"""The interface of all decoders, and the limit that they share."""

import math
import re
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

import numpy as np

# Of an image with up to three channels. One with more may hold as many values in all.
MOST_PIXELS = 120_000_000
TOO_LARGE = f"it has more than the limit of {MOST_PIXELS:,} pixels"


class Decoded(NamedTuple):
    """Upright pixels of shape (height, width, channels), of the file's own type."""

    pixels: np.ndarray
    # The file's own, which `pixels` may have been shrunk from.
    size: tuple[int, int]
    # The value that is white, for floats whose file says so.
    white: float | None = None


class Options(NamedTuple):
    # Alpha is kept only if this has room for it.
    channels: int | None = None
    # A JPEG or JPEG 2000 is shrunk as it is decoded, but stays at least twice this size.
    at_least: tuple[int, int] | None = None
    # If not, a file that the first release read gives exactly the pixels that it gave then.
    obeys_all_tags: bool = True
    # If not, the formats that the first release did not read are refused.
    reads_all_formats: bool = True


class Decoder(NamedTuple):
    # A pattern that the first bytes of its files match.
    signature: bytes
    # The file can seek, and may have no name. A `ValueError` that begins with "it" is shown to the
    # user as the reason, and any other error counts as damage.
    read: Callable[[BinaryIO, Options], Decoded]
    # They tell only what a damaged file was meant to be.
    endings: tuple[str, ...]

    def owns(self, start: bytes) -> bool:
        return re.match(self.signature, start, re.DOTALL) is not None


def check_size(*shape: int) -> None:
    """Call it with what the header says, before any pixel is read."""
    if math.prod(shape) > 3 * MOST_PIXELS:
        raise ValueError(TOO_LARGE)
