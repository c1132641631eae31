"""Layers that TensorFlow runs as a chain of passes over memory, each as one kernel of XLA's."""

from collections.abc import Callable

import keras
import tensorflow as tf

from keras_ssl._maths import Tensor

# Compiling would cost a smaller transformer more than it saves.
_NARROWEST = 256
_fused = tf.function(jit_compile=True, autograph=False, reduce_retracing=True)


@_fused
def _hard_swish(x: Tensor) -> Tensor:
    wide = tf.cast(x, "float32")
    return tf.cast(wide * tf.clip_by_value(wide * (1 / 6) + 0.5, 0.0, 1.0), x.dtype)


@_fused
def _hard_swish_gradient(x: Tensor, dy: Tensor) -> Tensor:
    x = tf.cast(x, "float32")
    slope = tf.where(x <= -3, 0.0, tf.where(x >= 3, 1.0, x * (1 / 3) + 0.5))
    return tf.cast(tf.cast(dy, "float32") * slope, dy.dtype)


def is_hard_swish(layer: keras.Layer) -> bool:
    is_activation = type(layer) is keras.layers.Activation and layer.compute_dtype != "float64"
    return is_activation and layer.activation is keras.activations.hard_silu


def hard_swish(layer: keras.Layer, inputs: Tensor) -> Tensor:
    @tf.custom_gradient
    def activate(x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        def flat(function: Callable[..., Tensor], *given: Tensor) -> Tensor:
            found = function(*(tf.reshape(each, (-1,)) for each in given))
            return tf.ensure_shape(tf.reshape(found, tf.shape(x)), x.shape)

        return flat(_hard_swish, x), lambda dy: flat(_hard_swish_gradient, x, dy)

    return activate(inputs)


@_fused
def _layer_norm(x: Tensor, scale: Tensor, offset: Tensor, epsilon: float) -> Tensor:
    wide = tf.cast(x, "float32")
    centred = wide - tf.reduce_mean(wide, axis=-1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centred), axis=-1, keepdims=True)
    return tf.cast(centred * tf.math.rsqrt(variance + epsilon) * scale + offset, x.dtype)


def is_layer_norm(layer: keras.Layer) -> bool:
    if type(layer) is not keras.layers.LayerNormalization or not layer.built:
        return False
    is_plain = layer.center and layer.scale and not getattr(layer, "rms_scaling", False)
    return is_plain and layer.variable_dtype == "float32" and layer.gamma.shape[0] >= _NARROWEST


def layer_norm(layer: keras.Layer, inputs: Tensor) -> Tensor:
    if list(layer.axis) not in ([-1], [len(inputs.shape) - 1]):
        return type(layer).call(layer, inputs)
    weights = map(tf.convert_to_tensor, (layer.gamma, layer.beta))
    found = _layer_norm(tf.cast(inputs, layer.compute_dtype), *weights, layer.epsilon)
    return tf.ensure_shape(found, inputs.shape)
