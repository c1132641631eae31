"""Turns a file into pixels, whatever its format."""

import contextlib
import logging
import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

# Of an image with up to three channels. One with more may hold as many values in all.
MOST_PIXELS = 120_000_000
# Pillow knows others, some of which start external programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM")
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ORIENTATION = 0x0112


class Decoded(NamedTuple):
    """Upright pixels, of the file's own type."""

    pixels: np.ndarray
    # The file's own, which `pixels` may have been shrunk from.
    size: tuple[int, int]
    # The value that is white, for floats whose file says so.
    white: float | None = None


class Options(NamedTuple):
    # Alpha is kept only if this has room for it.
    channels: int | None = None
    # A JPEG is shrunk as it is decoded, but stays at least twice this size.
    at_least: tuple[int, int] | None = None
    # If not, a file that the first release read gives exactly the pixels that it gave then.
    obeys_all_tags: bool = True
    # If not, the formats that the first release did not read are refused.
    reads_all_formats: bool = True


def is_image(path: Path) -> bool:
    """Whether a file is meant to be one image, sound or not."""
    return path.suffix.lower() in (
        ".bmp",
        ".gif",
        ".jpeg",
        ".jpg",
        ".png",
        ".tif",
        ".tiff",
        ".webp",
    )


def decode(file: BinaryIO, options: Options) -> Decoded:
    """Reads a file that can seek. The reason of a `ValueError` begins with "it"."""
    channels, at_least = options[:2]
    try:
        start = file.read(32)
        file.seek(0)
        if start.startswith(b"\x93NUMPY"):
            return _array(file)
        if start.startswith(_TIFF):
            return _tiff(file, channels)
        return _picture(file, channels, at_least, _is_deep_colour_png(start))
    except Image.DecompressionBombError:
        raise ValueError(f"it has more than the limit of {MOST_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        known = "not a JPEG, PNG, WebP, BMP, GIF, TIFF or NumPy image"
        raise ValueError(f"it is {known if start else 'empty'}") from None
    except Exception as error:  # Damage shows up as almost any error, by where it falls.
        raise ValueError(str(error) or type(error).__name__) from error


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hides the decoders' remarks on metadata. It is not thread-safe, so it surrounds a pool."""
    logger = logging.getLogger("tifffile")
    disabled, logger.disabled = logger.disabled, True
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")
            yield
    finally:
        logger.disabled = disabled


def _is_deep_colour_png(start: bytes) -> bool:
    return start.startswith(b"\x89PNG") and start[24:25] == b"\x10" and start[25:26] != b"\0"


def _check_size(*shape: int) -> None:
    if math.prod(shape) > 3 * MOST_PIXELS:
        raise Image.DecompressionBombError


def _picture(
    path: BinaryIO,
    channels: int | None,
    at_least: tuple[int, int] | None,
    deep_colour: bool = False,
) -> Decoded:
    with Image.open(path, formats=_FORMATS) as image:
        _check_size(*image.size, 3)
        size = image.height, image.width
        if at_least is not None:
            image.draft(None, (2 * max(at_least),) * 2)
        image.load()
        try:
            # Pillow has turned a TIFF by now, and has dropped its tag.
            turn = image.getexif().get(_ORIENTATION)
        except Exception:  # Broken metadata is no reason to lose the picture.
            turn = None
        pixels = _deep_png(path, channels) if deep_colour else _pixels(image, channels)
    pixels = _upright(pixels, turn)
    is_tall = pixels.shape[0] > pixels.shape[1]
    return Decoded(pixels, (max(size), min(size)) if is_tall else (min(size), max(size)))


def _pixels(image: Image.Image, channels: int | None) -> np.ndarray:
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


def _deep_png(path: BinaryIO, channels: int | None) -> np.ndarray:
    # Pillow would keep only the high byte.
    import imagecodecs

    path.seek(0)
    x = np.atleast_3d(imagecodecs.png_decode(path.read()))
    return x[..., :-1] if x.shape[2] in (2, 4) and channels != x.shape[2] else x


def _tiff(path: BinaryIO, channels: int | None) -> Decoded:
    import tifffile

    with tifffile.TiffFile(path) as file:
        series = file.series[0]
        page = series.keyframe
        if page.photometric not in (1, 2):
            # Palettes, CMYK and the like, which Pillow converts.
            return _picture(path, channels, None)
        # Plain pages are those of a document, unless just so many channels are asked for.
        is_paged = "I" in series.axes and series.shape[0] != channels
        source = page if is_paged else series
        _check_size(*source.shape)
        _check_size(page.imagelength, page.imagewidth, 3)
        x = source.asarray()
        if page.bitspersample in (2, 4):
            x = x * (255 // (2**page.bitspersample - 1))
        x = _bands_last(np.moveaxis(x, 0, -1) if source.axes == "SYX" else x, "S" in source.axes)
        # Writers call any fourth band alpha, so one that varies like data is kept as data.
        if any(page.extrasamples) and x.shape[2] in (2, 4) and channels != x.shape[2]:
            opaque = np.mean((x[..., -1] == x[..., -1].max()) | (x[..., -1] == 0)) > 0.9
            x = x[..., :-1] if channels is not None or opaque else x
        x = _upright(x, page.tags.valueof(_ORIENTATION))
    return Decoded(x, x.shape[:2])


def _array(path: BinaryIO) -> Decoded:
    x = np.load(path, allow_pickle=False)
    _check_size(*x.shape)
    x = _bands_last(np.array(x), False)
    return Decoded(x, x.shape[:2])


def _bands_last(x: np.ndarray, is_known: bool) -> np.ndarray:
    while x.ndim > 3 and 1 in x.shape:
        x = x.squeeze(x.shape.index(1))
    if x.ndim not in (2, 3) or x.dtype.kind not in "buif" or not x.size:
        raise ValueError(f"it holds {x.dtype} of shape {x.shape}, which is not one image")
    if x.ndim == 3 and not is_known and x.shape[0] < min(x.shape[1:]) and x.shape[2] > 4:
        return np.moveaxis(x, 0, -1)
    return np.atleast_3d(x)


def _upright(x: np.ndarray, orientation: object) -> np.ndarray:
    x = x.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else x
    x = x[:, ::-1] if orientation in (2, 3, 6, 7) else x
    return x[::-1] if orientation in (3, 4, 7, 8) else x
