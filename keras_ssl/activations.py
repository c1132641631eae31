"""The functions that give projection heads their constraints."""

import math

import keras
from keras import ops

from keras_ssl._base import checks
from keras_ssl._maths import Tensor, rows

__all__ = ["quantize", "rep_relu", "top_k"]


@keras.saving.register_keras_serializable("keras_ssl")
def rep_relu(x: Tensor) -> Tensor:
    """ReLU with the gradient of GELU, so that a silent unit can still learn.

    From Wang et al. (2024), *Non-negative Contrastive Learning*.

    Args:
        x: A tensor.

    Example:

    >>> keras.ops.convert_to_numpy(kssl.activations.rep_relu(np.array([-1.0, 2.0]))).tolist()
    [0.0, 2.0]
    """
    x = ops.convert_to_tensor(x)
    return _with_gradient_of(ops.gelu(x, approximate=False), value=ops.relu(x))


@keras.saving.register_keras_serializable("keras_ssl")
def top_k(x: Tensor, k: int) -> Tensor:
    """Keeps the `k` largest positive entries along the last axis and zeroes the rest.

    Ties are broken, so a row never has more than `k` non-zero entries.

    Args:
        x: A tensor.
        k: How many entries of each row to keep.

    Example:

    >>> x = np.array([[3.0, -1.0, 1.0, 2.0]])
    >>> keras.ops.convert_to_numpy(kssl.activations.top_k(x, 2)).tolist()
    [[3.0, 0.0, 0.0, 2.0]]
    """
    x = ops.relu(ops.convert_to_tensor(x))
    if checks.integer("k", k) >= x.shape[-1]:
        return x
    values = rows.widen(ops.stop_gradient(x))
    largest = ops.top_k(values, k)[0]
    threshold = largest[..., -1:]
    tied = ops.equal(values, threshold)
    places = ops.sum(ops.cast(ops.equal(largest, threshold), "int32"), axis=-1, keepdims=True)
    kept = (values > threshold) | (tied & (ops.cumsum(ops.cast(tied, "int32"), axis=-1) <= places))
    return x * ops.cast(kept, x.dtype)


@keras.saving.register_keras_serializable("keras_ssl")
def quantize(x: Tensor, levels: int) -> Tensor:
    """Maps each entry to one of `levels` evenly spaced values in [-1, 1].

    This is finite scalar quantization as in Ouyang et al. (2025), *Projection Head is Secretly an
    Information Bottleneck*. The gradient passes straight through the rounding.

    Args:
        x: A tensor. The result is at least float32, since half precision misplaces levels.
        levels: The number of values, at least 2.

    Example:

    >>> x = np.array([-3.0, 0.1, 3.0])
    >>> keras.ops.convert_to_numpy(kssl.activations.quantize(x, 3)).tolist()
    [-1.0, 0.0, 1.0]
    """
    radius = (checks.integer("levels", levels, minimum=2) - 1) * (1 - 1e-3) / 2
    offset = 0.0 if levels % 2 else 0.5
    bounded = radius * ops.tanh(rows.widen(x) + math.tan(offset / radius)) - offset
    return _with_gradient_of(bounded, value=ops.round(bounded)) / (levels // 2)


def _with_gradient_of(smooth: Tensor, value: Tensor) -> Tensor:
    # The bracket is exactly 0, which keeps zeros and levels exact.
    return ops.stop_gradient(value) + (smooth - ops.stop_gradient(smooth))
