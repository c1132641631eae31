"""Brings a file's values to the 0-255 scale."""

import numpy as np

# What `max_value_of` gives for the types that say where white is.
BYTES, DEEP = 0, -1


def to_byte_scale(x: np.ndarray, max_value: float | None = None) -> np.ndarray:
    """Integers of 8 and 16 bits go by their type. For other numbers, `max_value` becomes 255."""
    if x.dtype == np.uint8:
        return x
    if _has_16_bits(x):
        return (x.astype("float32") + (32768 if x.dtype.kind == "i" else 0)) / 257
    return _finite(x) * np.float32(255 / (max_value or max_value_of(x)))


def max_value_of(x: np.ndarray) -> int:
    """What white probably is, where the type does not say."""
    if x.dtype == np.uint8:
        return BYTES
    if _has_16_bits(x):
        return DEEP
    peak = _finite(x).max()
    # Reflectances pass 1 a little.
    return 1 if peak <= 2 else 255 if peak <= 255.5 else 65535


def _has_16_bits(x: np.ndarray) -> bool:
    return x.dtype.kind in "iu" and x.dtype.itemsize == 2


def _finite(x: np.ndarray) -> np.ndarray:
    # Maps mark missing data with NaN, or with the most negative float.
    return np.where(np.abs(x.astype("float64")) < 1e30, x, 0).astype("float32")
