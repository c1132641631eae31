"""A few bytes for each image, by which its copies are found.

Models store these, so the layout is a file format. Changing it needs a migration.
"""

import functools
import zlib
from typing import NamedTuple

import numpy as np

# Cosines of up to this many half waves along a side are kept of the luma, and of the chroma.
LUMA, CHROMA = 12, 4
_RADII = np.hypot(*np.indices((LUMA + 1, LUMA + 1)))
# The mean is left out, so that brightness does not count.
_KEPT = np.stack([(_RADII > 0) & (most + 0.2 > _RADII) for most in (LUMA, CHROMA, CHROMA)])
# Finer cosines are fainter in photos. This evens them out, so that each makes use of its byte.
_GAINS = np.broadcast_to(_RADII, _KEPT.shape)[_KEPT]
_LAYOUT = np.dtype(
    [("crc32", "<u4"), ("strength", "u1"), ("clipped", "u1"), ("cosines", "i1", len(_GAINS))]
)
SIGNATURE_BYTES: int = _LAYOUT.itemsize

# As JPEG has them, so that a file gives one luma whether it is decoded as grey or in colour.
_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]])
# Smaller images hold too little to be told from their look-alikes, and get only a checksum.
_LEAST_SIDE = 8
_BANDS, _CHUNK_VALUES = 48, 2**18


class Spectra(NamedTuple):
    # (n, 3, LUMA + 1, LUMA + 1), each image on a scale of its own.
    cosines: np.ndarray
    # What one unit of the cosines is in grey levels, times the root of the number of pixels.
    strengths: np.ndarray
    # The share of the values that are about 0 or 255.
    clipped: np.ndarray


def signatures(images: np.ndarray) -> np.ndarray:
    """(n, height, width, channels) on the 0-255 scale, to (n, SIGNATURE_BYTES) bytes.

    Each holds a checksum of the pixels, and the lowest frequencies of their cosine transform.
    """
    found = np.zeros(len(images), _LAYOUT)
    found["crc32"] = [_checksum(image) for image in images]
    _, height, width, channels = images.shape
    step = max(1, _CHUNK_VALUES // (height * width * channels))
    for start in range(0, len(images) if min(height, width) >= _LEAST_SIDE else 0, step):
        part, pixels = found[start : start + step], images[start : start + step]
        x = _transform(pixels)[:, _KEPT] * _GAINS
        # The floor keeps the rounding errors of a flat image from passing for a picture.
        unit = np.maximum(np.abs(x).max(axis=1), 1e-4) / 127
        part["cosines"] = np.rint(x / unit[:, None])
        part["strength"] = np.rint(128 + 4 * np.log2(unit * np.sqrt(height * width))).clip(0, 255)
        some = pixels[:, :: 1 + height // _BANDS, :: 1 + width // _BANDS].reshape(len(x), -1)
        part["clipped"] = np.rint(255 * np.mean((some < 3) | (some > 252), axis=1))
    return found.view("uint8").reshape(len(images), SIGNATURE_BYTES)


def spectra(stored: np.ndarray) -> Spectra:
    fields = np.ascontiguousarray(stored).view(_LAYOUT)[:, 0]
    cosines = np.zeros((len(stored), *_KEPT.shape), "float32")
    cosines[:, _KEPT] = fields["cosines"] / _GAINS.astype("float32")
    return Spectra(cosines, 2 ** (fields["strength"] / 4 - 32), fields["clipped"] / 255)


def _checksum(image: np.ndarray) -> int:
    if image.dtype != "uint8":
        whole = image.astype("uint8")
        image = whole if np.array_equal(whole, image) else image.astype("<f4")
    return zlib.crc32(np.ascontiguousarray(image).data, image.shape[1])


def _transform(images: np.ndarray) -> np.ndarray:
    """In 64 bits, so that neither the batch nor the BLAS decides how a value is rounded."""
    count, height, width, channels = images.shape
    # Adding up bands of rows first is several times quicker than converting every pixel.
    band = min(max(1, height // _BANDS), 256)
    rows, whole = images.reshape(count, height, -1), height - height % band
    wide = "uint16" if images.dtype == "uint8" else "float64"
    bands = rows[:, :whole].reshape(count, -1, band, width * channels).sum(axis=2, dtype=wide)
    x = np.concatenate([bands, rows[:, whole:]], axis=1).reshape(count, -1, width, channels)
    x = _cosines(height, band) @ x.transpose(0, 3, 1, 2).astype("float64", "C")
    x = (x @ _cosines(width, 1).T).reshape(count, channels, -1)
    mixing = _YCBCR if channels == 3 else np.outer([1, 0, 0], np.full(channels, 1 / channels))
    return (mixing @ x).reshape(count, *_KEPT.shape)


@functools.lru_cache(256)
def _cosines(side: int, band: int) -> np.ndarray:
    """The transform along a side, for sums of `band` pixels and then the pixels left over."""
    waves, whole = np.arange(LUMA + 1)[:, None], side - side % band
    x = np.cos(np.pi * waves * (np.arange(side) + 0.5) / side) * (waves < side)
    x *= np.where(waves, np.sqrt(2), 1) / side
    return np.hstack([x[:, :whole].reshape(LUMA + 1, -1, band).mean(axis=2), x[:, whole:]])
