"""The directions that DINO and SwAV assign images to."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_ssl._maths import Taps, Tensor, rows


def add_to(method: keras.Model, count: int, name: str, **options: Any) -> keras.Variable:
    """A weight of `count` random unit rows, as wide as the method's projection."""
    normal = keras.initializers.RandomNormal()

    def unit_rows(shape: Sequence[int], dtype: Any = None) -> Tensor:
        return rows.normalize(normal(shape, dtype))

    shape = count, method.encoder.output["projection"].shape[-1]
    return method.add_weight(
        shape=shape, initializer=unit_rows, dtype="float32", autocast=False, name=name, **options
    )


def cosines(views: Sequence[Taps], tap: str, prototypes: Tensor) -> Tensor:
    """(views, rows, prototypes), for prototypes of unit length."""
    return rows.inner(rows.normalize(ops.stack([view[tap] for view in views])), prototypes)
