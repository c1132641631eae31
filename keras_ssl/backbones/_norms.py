"""The batch norm of our backbones."""

from typing import Any

import keras

from keras_ssl._backend import backend

# PyTorch's.
EPSILON = 1e-5


def batch_norm(**kwargs: Any) -> keras.Layer:
    """Under a strategy it sees all replicas' rows, also in a step that is not a method's."""
    return keras.layers.BatchNormalization(
        momentum=0.9, epsilon=EPSILON, synchronized=backend.is_distributed(), **kwargs
    )
