"""Changes how stock batch norm layers run while a step is traced.

The layers themselves stay stock, so this works on a user's backbone, and nothing of it is saved.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence

import keras
import tensorflow as tf

from keras_ssl._maths import Tensor

_BatchNorm = keras.layers.BatchNormalization


@contextlib.contextmanager
def synchronized(layers: Sequence[keras.Layer]) -> Iterator[None]:
    """Turns synchronization on, and leaves it on.

    Replicas are traced in interleaved threads, so the first to finish cannot turn it off.
    """
    for layer in layers:
        if isinstance(layer, _BatchNorm):
            layer.synchronized = True
    yield


@contextlib.contextmanager
def fused(layers: Sequence[keras.Layer]) -> Iterator[None]:
    """Uses TensorFlow's fused kernel in training. It is much faster, but cannot synchronize."""
    chosen = [layer for layer in layers if _can_fuse(layer)]
    for layer in chosen:
        layer.call = functools.partial(_fused_call, layer)
    try:
        yield
    finally:
        for layer in chosen:
            object.__delattr__(layer, "call")


def _can_fuse(layer: keras.Layer) -> bool:
    return (
        type(layer) is _BatchNorm
        and layer.built
        and layer.trainable
        and layer.variable_dtype == "float32"
        and not getattr(layer, "renorm", False)
        # cuDNN's lower limit.
        and layer.epsilon >= 1e-5
    )


def _fused_call(
    layer: keras.Layer, inputs: Tensor, training: bool | None = None, mask: Tensor | None = None
) -> Tensor:
    rank = len(inputs.shape)
    if not training or mask is not None or rank not in (2, 4) or layer.axis not in (-1, rank - 1):
        return _BatchNorm.call(layer, inputs, training=training, mask=mask)
    width = inputs.shape[-1]
    x = tf.cast(inputs, layer.compute_dtype)
    outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
        x if rank == 4 else tf.reshape(x, (-1, 1, 1, width)),
        layer.gamma if layer.scale else tf.ones(width),
        layer.beta if layer.center else tf.zeros(width),
        epsilon=layer.epsilon,
    )
    # The kernel reports the sample variance, and Keras tracks the population's.
    count = tf.cast(tf.size(x, "int64") // width, "float32")
    variance *= (count - 1) / count
    for moving, value in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
        moving.assign(layer.momentum * moving + (1 - layer.momentum) * value)
    return outputs if rank == 4 else tf.reshape(outputs, (-1, width))
