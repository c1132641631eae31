"""JPEG 2000, in its boxes or as a bare codestream."""

import contextlib
import io
import re
import struct
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from keras_ssl.data._images._decoders import _picture, _pixels
from keras_ssl.data._images._decoders._decoder import Decoded, Decoder, Options, check_size

_CODESTREAM = rb"\xff\x4f\xff\x51"
# The box that names the colour space, with the number of this one.
_CMYK = b"colr\1\0\0\0\0\0\x0c"
# Encoders store this many halvings unless they are told otherwise.
_USUAL_HALVINGS = 5


class Header(NamedTuple):
    height: int
    width: int
    channels: int
    bits: int


def checked_header(content: bytes) -> Header:
    """From the codestream, which is what a decoder goes by. It refuses what is too large."""
    found = re.search(rb"(\A|jp2c|jp2c.{8})" + _CODESTREAM, content, re.DOTALL)
    if found is None:
        raise EOFError("There is no codestream.")
    right, bottom, left, top, channels, depth = struct.unpack_from(
        ">4x4I16xHB", content, found.end()
    )
    header = Header(bottom - top, right - left, channels, (depth & 0x7F) + 1)
    check_size(header.height, header.width, max(channels, 3))
    return header


def _read(file: BinaryIO, options: Options) -> Decoded:
    import imagecodecs

    content = file.read()
    header = checked_header(content)
    if _CMYK in content[:4096]:
        image = Image.open(io.BytesIO(content), formats=["JPEG2000"])
        return Decoded(_picture.pixels_of(image, None), header[:2])
    x = _reduced(content, header, options.at_least)
    if x is None:
        # Pillow would keep only 8 bits of colour, and only four channels.
        x = np.atleast_3d(imagecodecs.jpeg2k_decode(content, planar=False))
        if x.dtype == np.int8:
            # As Pillow has it at a reduced size.
            x = (x.astype("int16") + 2 ** (header.bits - 1)).astype("uint8")
        # A palette's colours have a depth of their own.
        x = _pixels.widened(x, header.bits) if x.shape[2] == header.channels else x
    return Decoded(_pixels.without_alpha(x, options.channels), header[:2])


def _reduced(content: bytes, header: Header, at_least: tuple[int, int] | None) -> np.ndarray | None:
    """A plain picture at one of the smaller sizes that it holds, which only Pillow can decode."""
    if at_least is None or header.bits != 8 or header.channels not in (1, 3):
        return None
    spare = min(header[:2]) // (2 * max(at_least))
    for halvings in range(min(spare.bit_length() - 1, _USUAL_HALVINGS), 0, -1):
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
