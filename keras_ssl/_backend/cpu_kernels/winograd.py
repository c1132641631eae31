"""3x3 convolutions of small maps by minimal filtering (Winograd, 1980; Lavin and Gray, 2016).

Along one axis, a tile of m outputs takes m + 2 products in place of 3m, or about 2m at stride 2.
All the rest is fixed linear maps, so the gradients save as much.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from keras_ssl._maths import Tensor

# Where the polynomials are evaluated, with infinity. More points would cost float32 its accuracy.
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
_LONGEST_TILE = len(_POINTS) - 1

# For one axis, the maps from pixels and from the kernel to products, and from those to outputs.
Transforms = tuple[np.ndarray, np.ndarray, np.ndarray]


def pays(shape: Sequence[int | None], filters: int) -> bool:
    """Whether the products saved outweigh the transforms, whose cost is mostly in memory."""
    batch, height, width, channels = shape
    if not (height and width and channels) or max(height, width) > 2 * _LONGEST_TILE:
        return False
    # A batch of unknown size is taken to be of a usual one.
    return min(batch or 64, channels, filters) >= 64 and max(channels, filters) >= 128


def convolve(inputs: Tensor, kernel: Tensor, stride: int = 1) -> Tensor:
    """As `tf.nn.conv2d(inputs, kernel, stride, "SAME")`, for a known height and width."""
    _, height, width, channels = inputs.shape
    filters, transforms = kernel.shape[-1], {1: _of_stride_1, 2: _of_stride_2}[stride]
    of_pixels, of_kernel, to_outputs = zip(transforms(height), transforms(width), strict=True)
    count = len(of_kernel[0]) * len(of_kernel[1])
    pixels = _apply(*of_pixels, tf.transpose(inputs, (1, 2, 0, 3)))
    weights = np.kron(*of_kernel).astype("float32") @ tf.reshape(kernel, (9, -1))
    products = tf.reshape(pixels, (count, -1, channels)) @ tf.reshape(weights, (count, -1, filters))
    outputs = tf.reshape(_apply(*to_outputs, products), (*map(len, to_outputs), -1, filters))
    return tf.transpose(outputs, (2, 0, 1, 3))


def _apply(down: np.ndarray, across: np.ndarray, x: Tensor) -> Tensor:
    """Maps the first two axes of `x`, which may be flattened into one."""
    x = tf.matmul(down.astype("float32"), tf.reshape(x, (down.shape[1], -1)))
    x = tf.reshape(x, (len(down), across.shape[1], -1))
    return tf.matmul(np.tile(across.astype("float32"), (len(down), 1, 1)), x)


def _of_stride_1(length: int) -> Transforms:
    return _correlation(length, 3, np.eye(length + 2, length, -1))


def _of_stride_2(length: int) -> Transforms:
    """The middle tap meets every other pixel. The outer two are a filter of the rest."""
    outputs, taps, pixels = -(-length // 2), np.eye(3), np.eye(length)
    if length % 2 and 1 < outputs <= _LONGEST_TILE:
        # With padding at both ends this is a product of polynomials, which takes one product less.
        outer = (
            _evaluation(outputs, outputs - 1) @ pixels[1::2],
            _evaluation(outputs, 2)[:, ::-1],
            np.linalg.inv(_evaluation(outputs, outputs)),
        )
    else:
        outer = _correlation(outputs, 2, np.eye(2 * outputs + 1, length, -(length % 2))[::2])
    return (
        np.vstack([outer[0], pixels[1 - length % 2 :: 2]]),
        np.vstack([outer[1] @ taps[::2], np.tile(taps[1], (outputs, 1))]),
        np.hstack([outer[2], np.eye(outputs)]),
    )


def _correlation(outputs: int, taps: int, padded: np.ndarray) -> Transforms:
    """`padded` has a row for each place that the filter meets, which selects a pixel or none."""
    tiles = -(-outputs // _LONGEST_TILE)
    size = -(-outputs // tiles)
    count = size + taps - 1
    interpolation = np.linalg.inv(_evaluation(count, count)).T
    windows = [np.eye(count, len(padded), tile * size) @ padded for tile in range(tiles)]
    return (
        np.vstack([interpolation @ window for window in windows]),
        np.tile(_evaluation(count, taps), (tiles, 1)),
        np.kron(np.eye(tiles), _evaluation(count, size).T)[:outputs],
    )


def _evaluation(points: int, terms: int) -> np.ndarray:
    """From a polynomial's coefficients to its values, the last of them at infinity."""
    return np.vstack([np.vander(_POINTS[: points - 1], terms, increasing=True), np.eye(terms)[-1]])
