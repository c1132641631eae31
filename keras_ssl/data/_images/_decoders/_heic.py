"""HEIC, as phones write it."""

import re
from typing import BinaryIO

from keras_ssl.data._images._decoders import _picture
from keras_ssl.data._images._decoders._decoder import Decoded, Decoder, Options, check_size


def _read(file: BinaryIO, options: Options) -> Decoded:
    # Not as a plugin of Pillow, which would change what the user's own program opens.
    import pi_heif

    content = file.read()
    _check_item_names(content)
    image = pi_heif.open_heif(content)
    check_size(*image.size, 3)
    # libheif turns the picture. Its EXIF orientation only repeats that turn, so it is not applied.
    x = _picture.pixels_of(image.to_pillow(), options.channels)
    return Decoded(x, x.shape[:2])


def _check_item_names(content: bytes) -> None:
    """pi-heif ends the whole process on a type of metadata that damage has left no text."""
    for box in re.finditer(rb"\0\0(..)infe(\x02\0\0.{5}|\x03\0\0.{7})", content, re.DOTALL):
        content[box.end() : box.start() + int.from_bytes(box[1])].decode()


HEIC = Decoder(rb".{4}ftyp(he[iv][cxms]|m[is]f1)", _read, (".heic", ".heif", ".hif"))
