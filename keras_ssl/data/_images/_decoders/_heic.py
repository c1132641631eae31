"""HEIC, as phones write it."""

from typing import BinaryIO

from keras_ssl.data._images._decoders import _picture
from keras_ssl.data._images._decoders._decoder import Decoded, Decoder, Options, check_size


def _read(file: BinaryIO, options: Options) -> Decoded:
    # Not as a plugin of Pillow, which would change what the user's own program opens.
    import pi_heif

    image = pi_heif.open_heif(file.read())
    check_size(*image.size, 3)
    # libheif turns the picture. Its EXIF orientation only repeats that turn, so it is not applied.
    x = _picture.pixels_of(image.to_pillow(), options.channels)
    return Decoded(x, x.shape[:2])


HEIC = Decoder(rb".{4}ftyp(he[iv][cxms]|m[is]f1)", _read, (".heic", ".heif", ".hif"))
