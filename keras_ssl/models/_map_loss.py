"""Teaches a student's feature maps those of its teacher."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_ssl._backend import graphs
from keras_ssl._maths import Tensor, rows
from keras_ssl.backbones.internal import last_levels, with_pyramid
from keras_ssl.layers.internal import resized

# Of the grid on which the maps are compared.
STRIDE = 8


def with_levels(encoder: keras.Model) -> keras.Model:
    """The same layers, giving `backbone` and the `levels` that dense tasks read, at any size."""
    every = with_pyramid(encoder)
    outputs = {"backbone": every.output["backbone"], "levels": last_levels(every)}
    model = keras.Model(every.input, outputs, name=every.name)
    own = set(graphs.walk(encoder))
    for layer in graphs.walk(model):
        if isinstance(layer, keras.Function) and layer not in own:
            layer.input_spec = None
    return model


class MapLoss(keras.Layer):
    """For each image, minus the mean cosine between the teacher's map and a linear map of levels.

    That is as much as a dense task's linear head can read from them.
    """

    def __init__(self, widths: Sequence[int], units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.adapters = [keras.layers.Dense(units, dtype=self.dtype_policy) for _ in widths]
        for adapter, width in zip(self.adapters, widths, strict=True):
            adapter.build((None, width))
        self.built = True

    def call(self, levels: Sequence[Tensor], targets: Tensor) -> Tensor:
        def adapted(adapter: keras.Layer, x: Tensor) -> Tensor:
            x = rows.widen(x)
            x = rows.normalize(x - ops.mean(x, axis=-1, keepdims=True)) * x.shape[-1] ** 0.5
            return resized(rows.widen(adapter(x)), targets.shape[1:3])

        found = sum(map(adapted, self.adapters, levels))
        cosines = ops.sum(rows.normalize(found) * rows.normalize(rows.widen(targets)), axis=-1)
        return -ops.mean(cosines, axis=(1, 2))
