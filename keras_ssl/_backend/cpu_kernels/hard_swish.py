"""Hard-swish and its gradient, each in one pass over memory where TensorFlow takes several."""

from collections.abc import Callable

import keras
import tensorflow as tf

from keras_ssl._maths import Tensor

_fused = tf.function(jit_compile=True, autograph=False, reduce_retracing=True)


@_fused
def _hard_swish(x: Tensor) -> Tensor:
    return x * tf.clip_by_value(x * (1 / 6) + 0.5, 0.0, 1.0)


@_fused
def _hard_swish_gradient(x: Tensor, dy: Tensor) -> Tensor:
    return dy * tf.where(x <= -3, 0.0, tf.where(x >= 3, 1.0, x * (1 / 3) + 0.5))


def fits(layer: keras.Layer) -> bool:
    """In float32. XLA is slow in bfloat16."""
    is_activation = type(layer) is keras.layers.Activation and layer.compute_dtype == "float32"
    return is_activation and layer.activation is keras.activations.hard_silu


def call(layer: keras.Layer, inputs: Tensor) -> Tensor:
    @tf.custom_gradient
    def activate(x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        def flat(function: Callable[..., Tensor], *given: Tensor) -> Tensor:
            found = function(*(tf.reshape(each, (-1,)) for each in given))
            return tf.ensure_shape(tf.reshape(found, tf.shape(x)), x.shape)

        return flat(_hard_swish, x), lambda dy: flat(_hard_swish_gradient, x, dy)

    return activate(inputs)
