"""Changes how stock layers run while a step is traced.

The layers themselves stay stock, so this works on a user's backbone, and nothing of it is saved.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf

from keras_ssl._backend import processor
from keras_ssl._backend.cpu_kernels import batch_norm, depthwise, fused, switch, winograd
from keras_ssl._maths import Tensor

# In pixels of the output. AMX makes matrix products so cheap that they win on larger maps.
_SMALL_MAP = 25 if processor.has("amx_bf16") else 16
_ELEMENTWISE = (keras.activations.linear, keras.activations.relu, keras.activations.gelu)


@contextlib.contextmanager
def running(layers: Sequence[keras.Layer]) -> Iterator[None]:
    """On a CPU, swaps in kernels that avoid oneDNN's faults, and unless turned off, faster ones."""
    swaps: list[tuple[keras.Layer, str, Callable[..., Tensor]]] = []
    is_tuned = switch.is_on()
    for layer in layers if switch.is_cpu() else ():
        precision = layer.compute_dtype if _is_plain_convolution(layer) else None
        if _is_narrow_shortcut(layer):
            swaps.append((layer, "convolution_op", _subsample_and_multiply))
        elif precision == "bfloat16":
            swaps.append((layer, "convolution_op", _convolve_bfloat16))
        elif is_tuned and precision == "float32":
            swaps.append((layer, "convolution_op", _convolve_float32))
        elif is_tuned:
            swaps += [(layer, "call", call) for fits, call in _CALLS if fits(layer)]
    # Another replica's thread may have made the swap already, and will undo it.
    swaps = [swap for swap in swaps if swap[1] not in vars(swap[0])]
    for layer, name, function in swaps:
        setattr(layer, name, functools.partial(function, layer))
    try:
        yield
    finally:
        for layer, name, _ in swaps:
            object.__delattr__(layer, name)


def _is_plain_dense(layer: keras.Layer) -> bool:
    is_dense = type(layer) is keras.layers.Dense and layer.built
    return is_dense and layer.use_bias and not layer.quantization_mode


def _dense_call(layer: keras.Layer, inputs: Tensor, training: bool | None = None) -> Tensor:
    """On a matrix, TensorFlow fuses the product, the bias and the activation into one kernel."""
    is_elementwise = layer.activation in _ELEMENTWISE
    if not (is_elementwise and isinstance(inputs, tf.Tensor) and inputs.shape.rank > 2):
        return keras.layers.Dense.call(layer, inputs, training)
    product = tf.reshape(inputs, (-1, inputs.shape[-1])) @ tf.convert_to_tensor(layer.kernel)
    y = layer.activation(tf.nn.bias_add(product, tf.convert_to_tensor(layer.bias)))
    y = tf.reshape(y, tf.concat([tf.shape(inputs)[:-1], [layer.units]], axis=0))
    return tf.ensure_shape(y, (*inputs.shape[:-1], layer.units))


def _rescale_rows(layer: keras.Layer, inputs: Tensor) -> Tensor:
    """Eigen broadcasts over three channels one number at a time, and over whole rows quickly."""
    shape, dtype = inputs.shape, layer.compute_dtype
    is_per_channel = np.ndim(layer.scale) == 1 and np.ndim(layer.offset) <= 1
    is_image = isinstance(inputs, tf.Tensor) and shape.rank == 4 and shape[2:].is_fully_defined()
    if not (is_per_channel and is_image and keras.config.image_data_format() == "channels_last"):
        return keras.layers.Rescaling.call(layer, inputs)
    scale, offset = (np.broadcast_to(x, shape[2:]).ravel() for x in (layer.scale, layer.offset))
    rows = tf.reshape(tf.cast(inputs, dtype), (-1, len(scale)))
    rows = rows * tf.cast(scale, dtype) + tf.cast(offset, dtype)
    return tf.ensure_shape(tf.reshape(rows, tf.shape(inputs)), shape)


# Each is for another class of layer.
_CALLS: list[tuple[Callable[[keras.Layer], bool], Callable[..., Tensor]]] = [
    (batch_norm.fits, batch_norm.call),
    (depthwise.fits, depthwise.call),
    (fused.is_hard_swish, fused.hard_swish),
    (fused.is_layer_norm, fused.layer_norm),
    (_is_plain_dense, _dense_call),
    (lambda layer: type(layer) is keras.layers.Rescaling, _rescale_rows),
]


def _is_narrow_shortcut(layer: keras.Layer) -> bool:
    """A strided 1x1 kernel on fewer channels than fill a vector register.

    oneDNN's kernel gradient for it writes out of bounds, so it is wrong or it crashes.
    """
    return (
        type(layer) is keras.layers.Conv2D
        and layer.built
        and (*layer.kernel_size, layer.groups, layer.data_format) == (1, 1, 1, "channels_last")
        and max(layer.strides) > 1
        and layer.kernel.shape[2] < 16
    )


def _subsample_and_multiply(layer: keras.Layer, inputs: Tensor, kernel: Tensor) -> Tensor:
    rows, columns = layer.strides
    return tf.tensordot(inputs[:, ::rows, ::columns], kernel[0, 0], axes=1)


def _is_plain_convolution(layer: keras.Layer) -> bool:
    return (
        type(layer) is keras.layers.Conv2D
        and (layer.padding, layer.data_format) == ("same", "channels_last")
        and (layer.groups, tuple(layer.dilation_rate)) == (1, (1, 1))
    )


def _convolve_float32(layer: keras.Layer, inputs: Tensor, kernel: Tensor) -> Tensor:
    """By minimal filtering where that pays, and a 1x1 kernel as the matrix product that it is."""
    if _is_pointwise(layer, inputs):
        return _multiply(inputs, kernel)
    fits = (*layer.kernel_size, *layer.strides) in ((3, 3, 1, 1), (3, 3, 2, 2))
    if fits and winograd.pays(inputs.shape, layer.filters):
        return winograd.convolve(inputs, tf.convert_to_tensor(kernel), layer.strides[0])
    return keras.layers.Conv2D.convolution_op(layer, inputs, kernel)


def _convolve_bfloat16(layer: keras.Layer, inputs: Tensor, kernel: Tensor) -> Tensor:
    """On small maps, a matrix product with the patches.

    There oneDNN's bfloat16 kernel gradient is slow, and for a 1x1 map it can be garbage.
    """
    size, strides = tuple(inputs.shape[1:3]), tuple(layer.strides)
    if None in size or size[0] * size[1] > _SMALL_MAP * strides[0] * strides[1]:
        return keras.layers.Conv2D.convolution_op(layer, inputs, kernel)
    places = _patch_places(size, tuple(layer.kernel_size), strides)

    @tf.custom_gradient
    def convolve(x: Tensor, weights: Tensor) -> tuple[Tensor, Callable[..., Tensor]]:
        matrix = tf.reshape(weights, (-1, layer.filters))
        pixels = tf.reshape(x, (-1, size[0] * size[1], x.shape[-1]))
        patches = tf.gather(tf.pad(pixels, ((0, 0), (0, 1), (0, 0))), places, axis=1)
        patches = tf.reshape(patches, (-1, matrix.shape[0]))

        def gradient(dy: Tensor) -> tuple[Tensor, Tensor]:
            dx = tf.nn.conv2d_transpose(dy, weights, tf.shape(x), strides, "SAME")
            dw = tf.matmul(patches, tf.reshape(dy, (-1, layer.filters)), transpose_a=True)
            return dx, tf.reshape(dw, weights.shape)

        return tf.reshape(patches @ matrix, (-1, *places.shape[:2], layer.filters)), gradient

    if _is_pointwise(layer, inputs):
        return _multiply(inputs, kernel)
    return convolve(inputs, tf.convert_to_tensor(kernel))


def _is_pointwise(layer: keras.Layer, inputs: Tensor) -> bool:
    return (*layer.kernel_size, *layer.strides) == (1, 1, 1, 1) and None not in inputs.shape[1:]


def _multiply(inputs: Tensor, kernel: Tensor) -> Tensor:
    rows, kernel = tf.reshape(inputs, (-1, inputs.shape[-1])), tf.reshape(kernel, kernel.shape[2:])
    outputs = tf.reshape(rows @ kernel, (-1, *inputs.shape[1:3], kernel.shape[-1]))
    if kernel.dtype == tf.float32 and kernel.shape[1] >= 3 * kernel.shape[0]:
        # For a batch norm that follows directly.
        outputs.widened = rows, kernel
    return outputs


def _patch_places(size: Sequence[int], kernel: Sequence[int], strides: Sequence[int]) -> np.ndarray:
    """For each output pixel, the numbers of its input pixels. Padding is one past the last."""
    totals = [max(k - (n % s or s), 0) for n, k, s in zip(size, kernel, strides, strict=True)]
    count = size[0] * size[1]
    padding = [(total // 2, total - total // 2) for total in totals]
    numbers = np.pad(np.arange(count).reshape(size), padding, constant_values=count)
    windows = np.lib.stride_tricks.sliding_window_view(numbers, tuple(kernel))
    return np.ascontiguousarray(windows[:: strides[0], :: strides[1]])
