"""Arrays of pixels: the `.npy` format, and steps that several formats need."""

import math
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from keras_ssl.data._images._decoders._decoder import Decoded, Decoder, UnreadableError, check_size
from keras_ssl.data._images._preprocessing import Preprocessing

# The tag of EXIF and TIFF.
ORIENTATION = 0x0112


def upright(x: np.ndarray, orientation: object) -> np.ndarray:
    x = x.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else x
    x = x[:, ::-1] if orientation in (2, 3, 6, 7) else x
    return x[::-1] if orientation in (3, 4, 7, 8) else x


def one_image(shape: tuple[int, ...], dtype: np.dtype) -> tuple[int, ...]:
    """The shape without spare axes. It refuses an array that is no image."""
    sides = list(shape)
    while len(sides) > 3 and 1 in sides:
        sides.remove(1)
    if len(sides) not in (2, 3) or dtype.kind not in "buif" or min(sides) < 1:
        raise UnreadableError(f"it holds {dtype.name} of shape {shape}, which is not one image")
    return tuple(sides)


def bands_last(x: np.ndarray, is_known: bool = False) -> np.ndarray:
    """Unless they are known to be last, the shape tells where the bands are."""
    x = x.reshape(one_image(x.shape, x.dtype))
    if x.ndim == 3 and not is_known and x.shape[0] < min(x.shape[1:]) and x.shape[2] > 4:
        return np.moveaxis(x, 0, -1)
    return np.atleast_3d(x)


def widened(x: np.ndarray, bits: int) -> np.ndarray:
    """Fewer than 8 bits fill a byte. Deeper values are measurements, and stay as they are."""
    if bits > 8 or x.dtype.kind not in "bu":
        return x
    if bits == 8:
        return x.astype("uint8", copy=False)
    return (x * np.float32(255 / (2**bits - 1))).round().astype("uint8")


def filled(x: np.ndarray, is_missing: np.ndarray) -> np.ndarray:
    """Missing data takes the value nearest to 0 within the range of the rest, so it widens none."""
    if not is_missing.any():
        return x
    valid = x[~is_missing & np.isfinite(x)]
    fill = np.clip(0, valid.min(), valid.max()) if valid.size else 0
    return np.where(is_missing, x.dtype.type(fill), x)


def _read(file: BinaryIO, preprocessing: Preprocessing) -> Iterator[Decoded]:
    is_short = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
    shape, is_by_column, dtype = read_header(file)
    check_size(*one_image(shape, dtype))
    # `np.load` would ask the file for its descriptor.
    x = np.frombuffer(file.read(math.prod(shape) * dtype.itemsize), dtype)
    x = x.reshape(shape, order="F" if is_by_column else "C").astype(dtype.newbyteorder("="))
    x = bands_last(x)
    yield Decoded(x, x.shape[:2])


ARRAY = Decoder(rb"\x93NUMPY", _read, ())
