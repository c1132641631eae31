"""The everyday formats, which Pillow reads."""

from typing import BinaryIO

import numpy as np
from PIL import Image

from keras_ssl.data._images._decoders import _pixels
from keras_ssl.data._images._decoders._decoder import Decoded, Decoder, Options, check_size

# Pillow knows others, some of which start external programs. The signatures of BMP and PPM are
# longer than Pillow's, since a table may begin with "BMI" or "P1".
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "WEBP": rb"RIFF.{4}WEBP",
    "BMP": rb"BM.{13}\0\0\0",
    "GIF": rb"GIF8[79]a",
    "PPM": rb"P([1-6f]|0CMYK|y[A-Z]+)((\s|#[^\r\n]*+)++\d++){2}[\s#]",
    # With the bytes of its number swapped. Pillow also gets the TIFF that `_tiff.py` passes on.
    "TIFF": rb"MM\*\0|II\0\*",
}


def read(file: BinaryIO, options: Options) -> Decoded:
    start = file.read(26)
    with Image.open(file, formats=(*_SIGNATURES, "AVIF")) as image:
        check_size(*image.size, 3)
        size = image.height, image.width
        if options.at_least is not None:
            image.draft(None, (2 * max(options.at_least),) * 2)
        image.load()
        try:
            # Pillow has turned a TIFF by now, and has dropped its tag.
            turn = image.getexif().get(_pixels.ORIENTATION)
        except Exception:  # Broken metadata is no reason to lose the picture.
            turn = None
        if image.format == "PNG" and start[24] == 16 and start[25] != 0:
            x = _deep_colour_png(file, options.channels)
        elif image.format == "PPM" and image.mode == "I" and options.obeys_all_tags:
            # Pillow widens its 16 bits to a type that does not say where white is.
            x = pixels_of(image, options.channels).astype("uint16")
        else:
            x = pixels_of(image, options.channels)
    x = _pixels.upright(x, turn)
    is_tall = x.shape[0] > x.shape[1]
    return Decoded(x, (max(size), min(size)) if is_tall else (min(size), max(size)))


def pixels_of(image: Image.Image, channels: int | None) -> np.ndarray:
    """Grey or RGB, with alpha only if `channels` has room for it."""
    if image.mode[0] in "IF":
        return np.atleast_3d(np.asarray(image))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if not image.has_transparency_data:
        return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
    x = np.asarray(image.convert(f"{mode}A"))
    if channels == x.shape[2]:
        return x
    colour, alpha = x[..., :-1], x[..., -1:]
    if (colour != colour[0, 0]).any() or (alpha == alpha[0, 0]).all():
        return colour
    # A drawing in one ink is all in its alpha, so it is put on paper that shows it.
    share, paper = alpha / np.float32(255), 255 if colour[0, 0].mean() < 128 else 0
    return (share * colour + (1 - share) * paper).round().astype("uint8")


def _deep_colour_png(file: BinaryIO, channels: int | None) -> np.ndarray:
    # Pillow would keep only the high byte.
    import imagecodecs

    file.seek(0)
    x = np.atleast_3d(imagecodecs.png_decode(file.read()))
    return x[..., :-1] if x.shape[2] in (2, 4) and channels != x.shape[2] else x


PICTURE = Decoder(
    b"|".join(_SIGNATURES.values()),
    read,
    (".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".webp"),
)
# The brand may be any of those that the file lists.
AVIF = Decoder(rb".{4}ftyp(.{4}){0,8}avi[fs]", read, (".avif",))
