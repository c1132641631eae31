"""What every backbone does with its input."""

from collections.abc import Sequence

import keras

from keras_ssl._base import checks


def checked_shape(input_shape: Sequence[int]) -> tuple[int, int, int]:
    shape = checks.widths("input_shape", input_shape)
    if len(shape) != 3:
        raise ValueError(
            "`input_shape` must be (height, width, channels), such as (32, 32, 3). "
            f"Received: input_shape={input_shape!r}"
        )
    return shape[0], shape[1], shape[2]


def pixel_scaling() -> keras.Layer:
    """Brings ordinary photos to about mean 0 and deviation 1."""
    return keras.layers.Rescaling(1 / 64, offset=-2.0)
