"""JPEG 2000, in its boxes or as a bare codestream."""

import contextlib
import io
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from PIL import Image

from keras_ssl.data._images._decoders import _colours, _picture, _pixels
from keras_ssl.data._images._decoders._decoder import Decoded, Decoder, check_size
from keras_ssl.data._images._preprocessing import Preprocessing

_CODESTREAM = rb"\xff\x4f\xff\x51"
# The box that names the colour space, with the number of this one.
_CMYK = b"colr\1\0\0\0\0\0\x0c"
# Encoders store this many halvings unless they are told otherwise.
_USUAL_HALVINGS = 5


def checked_header(content: bytes) -> tuple[int, int, int, int]:
    """Height, width, channels and bits, from the codestream, which is what a decoder goes by."""
    found = re.search(rb"(\A|jp2c|jp2c.{8})" + _CODESTREAM, content, re.DOTALL)
    if found is None:
        raise EOFError("There is no codestream.")
    right, bottom, left, top, channels, depth = struct.unpack_from(
        ">4x4I16xHB", content, found.end()
    )
    check_size(bottom - top, right - left, max(channels, 3))
    return bottom - top, right - left, channels, (depth & 0x7F) + 1


def _read(file: BinaryIO, preprocessing: Preprocessing) -> Iterator[Decoded]:
    import imagecodecs

    content = file.read()
    height, width, channels, bits = checked_header(content)
    x = None
    if _CMYK in content[:4096]:
        x = _picture.pixels_of(Image.open(io.BytesIO(content), formats=["JPEG2000"]), preprocessing)
    elif preprocessing.size and bits == 8 and channels in (1, 3):
        x = _reduced(content, min(height, width) // (2 * max(preprocessing.size)))
    if x is None:
        # Pillow would keep only 8 bits of colour, and only four channels.
        x = np.atleast_3d(imagecodecs.jpeg2k_decode(content, planar=False))
        if x.dtype == np.int8:
            # As Pillow has it at a reduced size.
            x = (x.astype("int16") + 2 ** (bits - 1)).astype("uint8")
        # A palette's colours have a depth of their own.
        x = _pixels.widened(x, bits) if x.shape[2] == channels else x
    yield Decoded(_colours.without_doubtful_alpha(x, preprocessing), (height, width))


def _reduced(content: bytes, factor: int) -> np.ndarray | None:
    """A plain picture at one of the smaller sizes that it holds, which only Pillow can decode."""
    for halvings in range(min(factor.bit_length() - 1, _USUAL_HALVINGS), 0, -1):
        # The file may hold fewer, and Pillow fails on some odd sizes.
        with contextlib.suppress(OSError):
            image = Image.open(io.BytesIO(content), formats=["JPEG2000"])
            if image.mode in ("L", "RGB"):
                image.reduce = halvings  # type: ignore[assignment, method-assign]
                image.load()
                return np.atleast_3d(np.asarray(image))
    return None


JPEG_2000 = Decoder(
    _CODESTREAM + rb"|\0\0\0\x0cjP  \r\n", _read, (".j2c", ".j2k", ".jp2", ".jpf", ".jpx")
)
