"""Turns a file into pixels, whatever its format."""

import contextlib
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from PIL import Image

from keras_ssl._base import file_kinds
from keras_ssl._base.rules import Rule
from keras_ssl.data._images._decoders import _dicom, _jpeg2000, _picture, _pixels, _tiff
from keras_ssl.data._images._decoders._decoder import TOO_LARGE, Decoded, Decoder, UnreadableError
from keras_ssl.data._images._preprocessing import Preprocessing

# These need no `Rule.FORMATS`.
_BASIC = (_pixels.ARRAY, _tiff.TIFF, _picture.PICTURE)
# The first that owns a file reads it. DICOM may begin as a TIFF does, and AVIF as HEIC does.
_DECODERS = (_dicom.DICOM, *_BASIC, _picture.AVIF, _picture.HEIC, _jpeg2000.JPEG_2000)
_ENDINGS = tuple(ending for each in _DECODERS for ending in each.endings)


def is_image(path: Path) -> bool:
    """Whether a file is meant to be one image, sound or not."""
    with path.open("rb") as file:
        start = file.read(file_kinds.ENOUGH_BYTES)
    return begins_as_image(start) or has_image_ending(path.name)


def begins_as_image(start: bytes) -> bool:
    return any(each.owns(start) for each in _DECODERS)


def has_image_ending(name: str) -> bool:
    return name.lower().endswith(_ENDINGS)


def frames(file: BinaryIO, preprocessing: Preprocessing) -> Iterator[Decoded]:
    """Each frame of a file that can seek, in order, and at least one.

    A frame may be shrunk as it is decoded, but stays at least twice `preprocessing.size`. A
    `ValueError` gives the reason why the next cannot be read, as in "it is empty".
    """
    start = b""
    try:
        start = file.read(file_kinds.ENOUGH_BYTES)
        file.seek(0)
        found = _decoder_of(start, preprocessing).read(file, preprocessing)
        yield next(found)
        if preprocessing.follows(Rule.FRAMES):
            yield from found
    except UnreadableError:
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableError(TOO_LARGE) from error
    except MemoryError as error:
        raise UnreadableError("it does not fit in memory") from error
    except Exception as error:  # Damage shows up as almost any error, by where it falls.
        # A library's own words are left out, since they may quote the file's bytes or tags.
        kind = file_kinds.describe(start) if start else "a file"
        raise UnreadableError(
            f"it is {kind} that is cut short, damaged, or of a variant that cannot be read"
        ) from error


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hides the decoders' remarks on metadata. It is not thread-safe, so it surrounds a pool."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="PIL|pydicom")
        for library in ("imagecodecs", "pydicom", "tifffile"):
            logger = logging.getLogger(library)
            stack.callback(setattr, logger, "disabled", logger.disabled)
            stack.callback(setattr, logger, "propagate", logger.propagate)
            logger.disabled, logger.propagate = True, False
        yield


def _decoder_of(start: bytes, preprocessing: Preprocessing) -> Decoder:
    if not start:
        raise UnreadableError("it is empty")
    owners = [each for each in _DECODERS if each.owns(start)]
    for each in owners:
        if each in _BASIC or preprocessing.follows(Rule.FORMATS):
            return each
    why = "which this run's recipe does not read" if owners else "and no image that can be read"
    raise UnreadableError(f"it is {file_kinds.describe(start)}, {why}")
