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
from keras_ssl.data._images._decoders import _array, _dicom, _heic, _jpeg2000, _picture, _tiff
from keras_ssl.data._images._decoders._decoder import TOO_LARGE, Decoded, Decoder, Options
from keras_ssl.data._images._preprocessing import Preprocessing

_OF_FIRST_RELEASE = (_array.ARRAY, _tiff.TIFF, _picture.PICTURE)
# The first that owns a file reads it. DICOM may begin as a TIFF does, and AVIF as HEIC does.
_DECODERS = (_dicom.DICOM, *_OF_FIRST_RELEASE, _picture.AVIF, _heic.HEIC, _jpeg2000.JPEG_2000)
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
    """Each frame of a file that can seek, in order. A `ValueError` gives the reason, as "it …"."""
    rules = map(preprocessing.follows, (Rule.TAGS, Rule.FORMATS))
    yield decode(file, Options(preprocessing.channels, preprocessing.size, *rules))


def decode(file: BinaryIO, options: Options) -> Decoded:
    """Reads a file that can seek. The reason of a `ValueError` begins with "it"."""
    start = b""
    try:
        start = file.read(file_kinds.ENOUGH_BYTES)
        file.seek(0)
        return _decoder_of(start, options).read(file, options)
    except Exception as error:  # Damage shows up as almost any error, by where it falls.
        raise ValueError(_reason(error, start)) from error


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


def _decoder_of(start: bytes, options: Options) -> Decoder:
    if not start:
        raise ValueError("it is empty")
    owners = [each for each in _DECODERS if each.owns(start)]
    if not owners:
        raise ValueError(f"it is {file_kinds.describe(start)}, and no image that can be read")
    released = [each for each in owners if each in _OF_FIRST_RELEASE]
    if options.reads_all_formats:
        return released[0] if released and not options.obeys_all_tags else owners[0]
    if not released:
        kind = file_kinds.describe(start)
        raise ValueError(f"it is {kind}, which the release that began this run did not read")
    return released[0]


def _reason(error: Exception, start: bytes) -> str:
    """A library's own words are left out, since they may quote the file's bytes or tags."""
    if isinstance(error, Image.DecompressionBombError):
        return TOO_LARGE
    if isinstance(error, ValueError | OSError) and str(error).startswith("it "):
        return str(error)
    if isinstance(error, MemoryError):
        return "it does not fit in memory"
    kind = file_kinds.describe(start) if start else "a file"
    return f"it is {kind} that is cut short, damaged, or of a variant that cannot be read"
