"""Basic operations on matrices whose rows are samples."""

import keras
from keras import ops

from keras_ssl._maths import Tensor


def widen(x: Tensor) -> Tensor:
    """Casts to float32, unless `x` is float64 already."""
    x = ops.convert_to_tensor(x)
    return x if keras.backend.standardize_dtype(x.dtype) == "float64" else ops.cast(x, "float32")


def flatten(x: Tensor) -> Tensor:
    return x if len(x.shape) == 2 else ops.reshape(x, (ops.shape(x)[0], -1))


def count(x: Tensor) -> Tensor:
    """The number of rows, in the dtype of `x`."""
    return ops.cast(ops.shape(x)[0], x.dtype)


def identity(x: Tensor) -> Tensor:
    """The boolean identity matrix with as many rows as `x`, which may be unknown when tracing."""
    index = ops.arange(ops.shape(x)[0])
    return ops.equal(index[:, None], index[None, :])


def inner(a: Tensor, b: Tensor) -> Tensor:
    """The inner product of every row of `a` with every row of `b`."""
    return ops.matmul(a, ops.transpose(b))


def normalize(x: Tensor) -> Tensor:
    """Scales rows to unit length.

    An all-zero row stays zero and passes no gradient. Dividing by a floored length instead would
    give it gradients near 1e12, and sparse heads produce such rows routinely.
    """
    squared = ops.sum(ops.square(x), axis=-1, keepdims=True)
    empty = squared < 1e-24
    return x * (
        ops.cast(~empty, x.dtype) / ops.sqrt(ops.where(empty, ops.ones_like(squared), squared))
    )


def off_diagonal_squares(matrix: Tensor) -> Tensor:
    return ops.sum(ops.square(matrix) * ops.cast(~identity(matrix), matrix.dtype))


def variance_covariance(z: Tensor) -> tuple[Tensor, Tensor]:
    """VICReg's hinge on each column's deviation, and its penalty on covariances."""
    centred = z - ops.mean(z, axis=0)
    degrees = ops.maximum(count(z) - 1, 1)
    variance = ops.sum(ops.square(centred), axis=0) / degrees
    covariance = ops.matmul(ops.transpose(centred), centred) / degrees
    hinge = ops.mean(ops.relu(1 - ops.sqrt(variance + 1e-4)))
    return hinge, off_diagonal_squares(covariance) / z.shape[1]


def larger(a: int | Tensor, b: int | Tensor) -> int | Tensor:
    """Of two counts. JAX needs Python integers; TensorFlow has tensors if the batch size varies."""
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else ops.maximum(a, b)
