"""One image as a NumPy array."""

import math
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from keras_ssl.data._images._decoders import _pixels
from keras_ssl.data._images._decoders._decoder import Decoded, Decoder, check_size
from keras_ssl.data._images._preprocessing import Preprocessing


def _read(file: BinaryIO, preprocessing: Preprocessing) -> Iterator[Decoded]:
    is_short = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
    shape, is_by_column, dtype = read_header(file)
    check_size(*_pixels.one_image(shape, dtype))
    # `np.load` would ask the file for its descriptor.
    x = np.frombuffer(file.read(math.prod(shape) * dtype.itemsize), dtype)
    x = x.reshape(shape, order="F" if is_by_column else "C").astype(dtype.newbyteorder("="))
    x = _pixels.bands_last(x)
    yield Decoded(x, x.shape[:2])


ARRAY = Decoder(rb"\x93NUMPY", _read, ())
