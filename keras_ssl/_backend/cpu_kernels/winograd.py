"""3x3 convolutions of small maps by minimal filtering (Winograd, 1980; Lavin and Gray, 2016).

Along one axis, a tile of m outputs takes m + 2 products in place of 3m. All the rest is fixed
linear maps, so the gradients save as much.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from keras_ssl._maths import Tensor

# Where the polynomials are evaluated, with infinity. More points would cost float32 its accuracy.
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
_LONGEST_TILE = len(_POINTS) - 1


def pays(shape: Sequence[int | None], filters: int) -> bool:
    """Whether the products saved outweigh the transforms, whose cost is mostly in memory."""
    batch, height, width, channels = shape
    if not (height and width and channels) or max(height, width) > 2 * _LONGEST_TILE:
        return False
    # A batch of unknown size is taken to be of a usual one.
    return min(batch or 64, channels, filters) >= 64 and max(channels, filters) >= 128


def convolve(inputs: Tensor, kernel: Tensor) -> Tensor:
    """As `tf.nn.conv2d(inputs, kernel, 1, "SAME")`, for a known height and width."""
    _, height, width, channels = inputs.shape
    filters = kernel.shape[-1]
    of_pixels, of_kernel, to_outputs = zip(_transforms(height), _transforms(width), strict=True)
    count = len(of_kernel[0]) * len(of_kernel[1])
    pixels = _apply(*of_pixels, tf.transpose(inputs, (1, 2, 0, 3)))
    weights = np.kron(*of_kernel) @ tf.reshape(kernel, (9, -1))
    products = tf.reshape(pixels, (count, -1, channels)) @ tf.reshape(weights, (count, -1, filters))
    outputs = tf.reshape(_apply(*to_outputs, products), (height, width, -1, filters))
    return tf.transpose(outputs, (2, 0, 1, 3))


def _apply(down: np.ndarray, across: np.ndarray, x: Tensor) -> Tensor:
    """Maps the first two axes of `x`, which may be flattened into one."""
    x = tf.matmul(down, tf.reshape(x, (down.shape[1], -1)))
    x = tf.reshape(x, (len(down), across.shape[1], -1))
    return tf.matmul(np.tile(across, (len(down), 1, 1)), x)


def _transforms(length: int) -> tuple[np.ndarray, ...]:
    """For one axis, the maps from pixels and from the kernel to products, and from those back."""
    tiles = -(-length // _LONGEST_TILE)
    size = -(-length // tiles)

    def evaluate(terms: int) -> np.ndarray:
        finite = np.vander(_POINTS[: size + 1], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    # Which pixel lies at each place of each tile. Padding selects none.
    windows = [np.eye(size + 2, length, tile * size - 1) for tile in range(tiles)]
    of_pixels = np.vstack([np.linalg.inv(evaluate(size + 2)).T @ each for each in windows])
    of_kernel = np.tile(evaluate(3), (tiles, 1))
    to_outputs = np.kron(np.eye(tiles), evaluate(size).T)[:length]
    return tuple(each.astype("float32") for each in (of_pixels, of_kernel, to_outputs))
