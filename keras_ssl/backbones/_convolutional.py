"""Convolutional backbones, made of stock layers so that they load without this package."""

from collections.abc import Sequence

import keras
from keras import layers

from keras_ssl._base import checks
from keras_ssl._maths import Tensor
from keras_ssl.backbones import _norms, _pixels
from keras_ssl.backbones._pyramid import level

# Images with no side above this keep their resolution for longer.
_SMALL_SIDE = 64


def ConvNet(
    input_shape: Sequence[int] = (32, 32, 3),
    *,
    filters: Sequence[int] = (64, 128, 128, 256),
    strides: Sequence[int] = (2, 2, 1, 2),
    units: int = 512,
    max_pool: bool = False,
    name: str = "convnet",
) -> keras.Model:
    """A small convolutional network, made for learning quickly on a CPU.

    Each layer is a convolution, batch norm and ReLU. The first kernel is twice its stride wide
    (at least 3), the others are 3x3, and a last 1x1 layer widens the features before they are
    averaged. Above 64 pixels the first stride grows with the image, so the cost stays bounded.

    Args:
        input_shape: (height, width, channels). Pixels are on the 0-255 scale.
        filters: The width of each layer.
        strides: The stride of each layer.
        units: The width of the last layer, and so of the features. 0 leaves it out.
        max_pool: After the first layer, take each stride by max-pooling the convolution's output.
            Such a layer costs the stride's square times as much, and learns more.
        name: The name of the model.

    Example:

    >>> kssl.backbones.ConvNet((28, 28, 1)).output_shape
    (None, 512)
    """
    shape = _pixels.checked_shape(input_shape)
    filters, strides = checks.widths("filters", filters), checks.widths("strides", strides)
    if not filters or len(filters) != len(strides):
        raise ValueError(
            "`filters` and `strides` must have one entry per layer. "
            f"Received: filters={filters}, strides={strides}"
        )
    reduce = _convolve_and_pool if checks.flag("max_pool", max_pool) else _convolve
    images = keras.Input(shape, name="images")
    stride = strides[0] * -(-min(shape[:2]) // _SMALL_SIDE)
    x = _convolve(_pixels.pixel_scaling()(images), filters[0], max(3, 2 * stride), stride)

    for width, stride in zip(filters[1:], strides[1:], strict=True):
        x = reduce(x, width, 3, stride)
    if checks.integer("units", units, minimum=0):
        x = _convolve(x, units, 1)
    return keras.Model(images, layers.GlobalAveragePooling2D()(x), name=name)


def ResNet(
    depth: int = 18,
    input_shape: Sequence[int] = (32, 32, 3),
    *,
    zero_init_residual: bool = False,
    name: str | None = None,
) -> keras.Model:
    """A residual network (He et al., 2016).

    Up to 64 pixels the stem is one 3x3 convolution, as is usual for CIFAR. Larger images get the
    7x7 convolution and the max-pool.

    Args:
        depth: 18, 34 or 50.
        input_shape: (height, width, channels). Pixels are on the 0-255 scale.
        zero_init_residual: Start each block's last batch norm at scale 0.
        name: The name of the model.

    Example:

    >>> kssl.backbones.ResNet(18, input_shape=(32, 32, 3)).output_shape
    (None, 512)
    """
    plans = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}
    if checks.integer("depth", depth) not in plans:
        raise ValueError(f"`depth` must be 18, 34 or 50. Received: depth={depth!r}")
    shape = _pixels.checked_shape(input_shape)
    scale = "zeros" if checks.flag("zero_init_residual", zero_init_residual) else "ones"
    branch = _bottleneck if depth == 50 else _basic
    images = keras.Input(shape, name="images")
    x = _pixels.pixel_scaling()(images)
    if max(shape[:2]) <= _SMALL_SIDE:
        x, first = _convolve(x, 64, 3), 1
    else:
        x, first = layers.MaxPooling2D(3, 2, padding="same")(level(_convolve(x, 64, 7, 2), 2)), 4
    for stage, blocks in enumerate(plans[depth]):
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            residual = branch(x, 64 * 2**stage, stride, scale)
            if stride > 1 or x.shape[-1] != residual.shape[-1]:
                x = _linear(x, residual.shape[-1], 1, stride)
            x = layers.Activation("relu")(layers.Add()([x, residual]))
        x = level(x, first * 2**stage)
    return keras.Model(images, layers.GlobalAveragePooling2D()(x), name=name or f"resnet{depth}")


def _basic(x: Tensor, width: int, stride: int, scale: str) -> Tensor:
    return _linear(_convolve(x, width, 3, stride), width, 3, scale=scale)


def _bottleneck(x: Tensor, width: int, stride: int, scale: str) -> Tensor:
    return _linear(_convolve(_convolve(x, width, 1), width, 3, stride), 4 * width, 1, scale=scale)


def _convolve(x: Tensor, width: int, size: int, stride: int = 1) -> Tensor:
    # `layers.ReLU` would trace a longer chain of operations.
    return layers.Activation("relu")(_linear(x, width, size, stride))


def _convolve_and_pool(x: Tensor, width: int, size: int, stride: int) -> Tensor:
    x = _filter(x, width, size)
    if stride > 1:
        # Before batch norm, which then has less to do.
        x = layers.MaxPooling2D(stride, padding="same")(x)
    return layers.Activation("relu")(_normalize(x))


def _linear(x: Tensor, width: int, size: int, stride: int = 1, scale: str = "ones") -> Tensor:
    return _normalize(_filter(x, width, size, stride), scale)


def _filter(x: Tensor, width: int, size: int, stride: int = 1) -> Tensor:
    return layers.Conv2D(
        width, size, stride, padding="same", use_bias=False, kernel_initializer="he_normal"
    )(x)


def _normalize(x: Tensor, scale: str = "ones") -> Tensor:
    return _norms.batch_norm(gamma_initializer=scale)(x)
