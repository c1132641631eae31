"""The everyday formats, which Pillow reads, and the HEIC of phones."""

import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from PIL import Image

from keras_ssl._base.rules import Rule
from keras_ssl.data._images._decoders import _colours, _pixels
from keras_ssl.data._images._decoders._decoder import Decoded, Decoder, check_frames, check_size
from keras_ssl.data._images._preprocessing import Preprocessing

# Pillow knows others, some of which start external programs. The signatures of BMP and PPM are
# longer than Pillow's, since a table may begin with "BMI" or "P1".
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "WEBP": rb"RIFF.{4}WEBP",
    "BMP": rb"BM.{13}\0\0\0",
    "GIF": rb"GIF8[79]a",
    "PPM": rb"P([1-6f]|0CMYK|y[A-Z]+)((\s|#[^\r\n]*+)++\d++){2}[\s#]",
    # With the bytes of its number swapped.
    "TIFF": rb"MM\*\0|II\0\*",
}


def _read(file: BinaryIO, preprocessing: Preprocessing) -> Iterator[Decoded]:
    start = file.read(26)
    with Image.open(file, formats=(*_SIGNATURES, "AVIF")) as image:
        # Pillow would keep only the high byte of a PNG's colours, and no transparency of its grey.
        has_alpha = preprocessing.follows(Rule.ALPHA) and image.has_transparency_data
        is_deep = image.format == "PNG" and start[24] == 16 and (start[25] != 0 or has_alpha)
        # The other pictures of a phone's JPEG are previews, or maps of depth or gain.
        has_frames = preprocessing.follows(Rule.FRAMES) and image.format != "MPO" and not is_deep
        count = getattr(image, "n_frames", 1) if has_frames else 1
        for number in range(count):
            image.seek(number)
            check_size(*image.size, 3)
            if has_frames:
                check_frames(count, count * image.height * image.width)
            yield frame_of(image, preprocessing, file if is_deep else None)


def frame_of(
    image: Image.Image, preprocessing: Preprocessing, deep_png: BinaryIO | None = None
) -> Decoded:
    """The current frame. A JPEG is shrunk as it is decoded, but stays twice the wanted size."""
    short, long = sorted(image.size)
    if preprocessing.size is not None:
        image.draft(None, (2 * max(preprocessing.size),) * 2)
    image.load()
    try:
        # Pillow has turned a TIFF by now, and has dropped its tag.
        turn = image.getexif().get(_pixels.ORIENTATION)
    except Exception:  # Broken metadata is no reason to lose the picture.
        turn = None
    if deep_png is None:
        x = pixels_of(image, preprocessing)
    else:
        import imagecodecs

        deep_png.seek(0)
        x = np.atleast_3d(imagecodecs.png_decode(deep_png.read()))
        x = _colours.in_srgb(x, image.info.get("icc_profile"), preprocessing)
        x = _colours.without_alpha(x, preprocessing)
    if image.format == "PPM" and image.mode == "I" and preprocessing.follows(Rule.TAGS):
        # Pillow widens its 16 bits to a type that does not say where white is.
        x = x.astype("uint16")
    x = _pixels.upright(x, turn)
    return Decoded(x, (long, short) if x.shape[0] > x.shape[1] else (short, long))


def pixels_of(image: Image.Image, preprocessing: Preprocessing) -> np.ndarray:
    """Grey or sRGB, with alpha only if there is a channel for it."""
    if image.mode[0] in "IF":
        return np.atleast_3d(np.asarray(image))
    profile, size = image.info.get("icc_profile"), preprocessing.size
    if image.mode == "CMYK" and (transform := _colours.to_srgb(profile, "CMYK", preprocessing)):
        return np.asarray(transform.apply(image))
    if image.mode == "RGB" and size and _colours.to_srgb(profile, "RGB", preprocessing):
        # Converting all of a photo would take as long as decoding it.
        image = image.reduce(max(min(image.size) // (2 * max(size)), 1))
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
    x = np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
    return _colours.without_alpha(_colours.in_srgb(x, profile, preprocessing), preprocessing)


def _read_heic(file: BinaryIO, preprocessing: Preprocessing) -> Iterator[Decoded]:
    """The primary image. Any others are its depth, its second eye and the like."""
    # Not as a plugin of Pillow, which would change what the user's own program opens.
    import pi_heif

    content = file.read()
    # pi-heif ends the whole process on a type of metadata that damage has left no text.
    for box in re.finditer(rb"\0\0(..)infe(\x02\0\0.{5}|\x03\0\0.{7})", content, re.DOTALL):
        content[box.end() : box.start() + int.from_bytes(box[1])].decode()
    image = pi_heif.open_heif(content)
    check_size(*image.size, 3)
    # libheif turns the picture. Its EXIF orientation only repeats that turn, so it is not applied.
    picture = image.to_pillow()
    yield Decoded(pixels_of(picture, preprocessing), (picture.height, picture.width))


PICTURE = Decoder(
    b"|".join(_SIGNATURES.values()),
    _read,
    (".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".webp"),
)
# The brand may be any of those that the file lists.
AVIF = Decoder(rb".{4}ftyp(.{4}){0,8}avi[fs]", _read, (".avif",))
HEIC = Decoder(rb".{4}ftyp(he[iv][cxms]|m[is]f1)", _read_heic, (".heic", ".heif", ".hif"))
