"""Teaches a student's feature maps those of its teacher."""

from collections.abc import Sequence

import keras
from keras import ops

from keras_ssl._backend import graphs
from keras_ssl._maths import Tensor, rows
from keras_ssl.backbones.internal import with_taught_levels
from keras_ssl.layers.internal import resized

# Of the grid on which the maps are compared.
STRIDE = 8


def with_levels(encoder: keras.Model) -> keras.Model:
    """The same layers, also giving the `levels` whose sum is the patches, at any size."""
    model = with_taught_levels(encoder)
    own = set(graphs.walk(encoder))
    for layer in graphs.walk(model):
        if isinstance(layer, keras.Function) and layer not in own:
            layer.input_spec = None
    return model


def map_loss(levels: Sequence[Tensor], targets: Tensor) -> Tensor:
    """For each image, minus the mean cosine between the teacher's map and the student's."""
    found = sum(resized(x, targets.shape[1:3]) for x in levels)
    cosines = ops.sum(rows.normalize(found) * rows.normalize(rows.widen(targets)), axis=-1)
    return -ops.mean(cosines, axis=(1, 2))
