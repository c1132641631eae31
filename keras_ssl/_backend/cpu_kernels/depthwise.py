"""Depthwise convolutions whose gradients stay on oneDNN's fast kernels.

It has none for the gradient of a kernel that is wider than 3, or in bfloat16 for that of a strided
layer's input. Its plain loops are up to a hundred times slower.
"""

from collections.abc import Callable

import keras
import tensorflow as tf

from keras_ssl._maths import Tensor

_WIDEST = 3


def fits(layer: keras.Layer) -> bool:
    if type(layer) is not keras.layers.DepthwiseConv2D or not layer.built:
        return False
    (height, width), (down, across) = layer.kernel_size, layer.strides
    is_plain = (layer.depth_multiplier, *layer.dilation_rate) == (1, 1, 1) and down == across
    is_even = layer.padding == "valid" or (across == 1 and height % 2 == width % 2 == 1)
    return is_plain and is_even and layer.data_format == "channels_last"


def call(layer: keras.Layer, inputs: Tensor) -> Tensor:
    if None in inputs.shape[1:]:
        return type(layer).call(layer, inputs)
    stride, padding = layer.strides[0], layer.padding.upper()
    strides = (1, stride, stride, 1)

    @tf.custom_gradient
    def convolve(x: Tensor, kernel: Tensor) -> tuple[Tensor, Callable[..., Tensor]]:
        def gradient(dy: Tensor) -> tuple[Tensor, Tensor]:
            dtype = tf.float32 if stride > 1 else x.dtype
            given = tf.cast(kernel, dtype), tf.cast(dy, dtype)
            dx = tf.nn.depthwise_conv2d_backprop_input(tf.shape(x), *given, strides, padding)
            return tf.cast(dx, x.dtype), _kernel_gradient(x, dy, kernel.shape, stride, padding)

        return tf.nn.depthwise_conv2d(x, kernel, strides, padding), gradient

    y = convolve(inputs, tf.convert_to_tensor(layer.kernel))
    return layer.activation(tf.nn.bias_add(y, layer.bias) if layer.use_bias else y)


def _kernel_gradient(x: Tensor, dy: Tensor, shape: Tensor, stride: int, padding: str) -> Tensor:
    """A few columns of the kernel at a time."""
    (height, width, channels, _), strides = shape, (1, stride, stride, 1)
    if width <= _WIDEST:
        return tf.nn.depthwise_conv2d_backprop_filter(x, shape, dy, strides, padding)
    if padding == "SAME":
        x = tf.pad(x, ((0, 0), (height // 2,) * 2, (width // 2,) * 2, (0, 0)))
    parts = []
    for start in range(0, width, _WIDEST):
        count = min(_WIDEST, width - start)
        seen = x[:, :, start : start + (dy.shape[2] - 1) * stride + count]
        part = height, count, channels, 1
        parts.append(tf.nn.depthwise_conv2d_backprop_filter(seen, part, dy, strides, "VALID"))
    return tf.concat(parts, axis=1)
