"""Muon for convolutional networks."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_ssl._backend import backend
from keras_ssl._base import checks
from keras_ssl._maths import Tensor, rows
from keras_ssl.optimizers._schedule import checked_rate

# The quintic of Jordan et al. (2024), which drives singular values to about 1 in few iterations.
_QUINTIC = (3.4445, -4.7750, 2.0315)
_MOST_TOGETHER = 3
_ADAM_BETAS = (0.9, 0.99)


@keras.saving.register_keras_serializable("keras_ssl")
class Muon(keras.optimizers.Optimizer):
    """Orthogonalized momentum for kernels, and Adam for all other variables.

    After Jordan et al. (2024), *Muon: An optimizer for hidden layers in neural networks*. Unlike
    `keras.optimizers.Muon`, which leaves convolutions to AdamW, it takes kernels of any rank.
    Each kernel keeps the norm that it has, so no weight decay is needed, and the learning rate is
    the length of a step as a share of that norm. A kernel that is all zero is given norm 1.

    Args:
        learning_rate: A number or a schedule.
        momentum: Nesterov momentum for the kernels.
        adam_ratio: Adam's learning rate, as a share of `learning_rate`.
        ns_steps: The number of Newton-Schulz iterations.
        **kwargs: As for any Keras optimizer.

    Example:

    >>> kernel = keras.Variable([[3.0, 4.0]], name="kernel")
    >>> kssl.optimizers.Muon(0.1).apply([keras.ops.convert_to_tensor([[1.0, 0.0]])], [kernel])
    >>> round(float(np.linalg.norm(kernel.numpy())), 3)
    5.0
    """

    def __init__(
        self,
        learning_rate: Any = 0.1,
        momentum: float = 0.8,
        adam_ratio: float = 0.03,
        ns_steps: int = 3,
        *,
        name: str = "muon",
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=checked_rate(learning_rate), name=name, **kwargs)
        self.momentum = checks.number("momentum", momentum, maximum=1)
        self.adam_ratio = checks.number("adam_ratio", adam_ratio)
        self.ns_steps = checks.integer("ns_steps", ns_steps)

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self.velocities = self.add_optimizer_variables(variables, "velocity")
        self.squares = [
            None
            if len(variable.shape) > 1 and variable.name.endswith("kernel")
            else self.add_variable_from_reference(variable, "square")
            for variable in variables
        ]

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        learning_rate = ops.cast(learning_rate, variable.dtype)
        gradient = ops.cast(ops.convert_to_tensor(gradient, sparse=False), variable.dtype)
        index = self._get_variable_index(variable)
        velocity, square = self.velocities[index], self.squares[index]
        if square is None:
            self._turn_kernel(gradient, variable, learning_rate, velocity)
        else:
            self._adam(gradient, variable, learning_rate * self.adam_ratio, velocity, square)

    def _turn_kernel(
        self, gradient: Tensor, kernel: Tensor, rate: Tensor, velocity: keras.Variable
    ) -> None:
        moved = self.momentum * velocity + gradient
        self.assign(velocity, moved)
        direction = ops.reshape(gradient + self.momentum * moved, _squarest(kernel.shape))
        direction = ops.reshape(self._orthogonalize(direction), kernel.shape)
        weights = ops.convert_to_tensor(kernel)
        norm = _norm(weights)
        norm = ops.where(norm > 0, norm, ops.ones_like(norm))
        self.assign(kernel, _with_norm(weights - _with_norm(direction, rate * norm), norm))

    def _orthogonalize(self, matrix: Tensor) -> Tensor:
        tall = matrix.shape[0] > matrix.shape[1]
        x = _with_norm(matrix, 1.0)
        # Several iterations can share the two long products. That magnifies rounding, so it needs
        # true float32 products, which other devices shorten.
        is_long = max(matrix.shape) >= 2 * min(matrix.shape)
        is_exact = (
            backend.multiplies_exactly() and keras.backend.standardize_dtype(x.dtype) == "float32"
        )
        together = _MOST_TOGETHER if is_long and is_exact else 1
        for done in range(0, self.ns_steps, together):
            gram = ops.matmul(ops.transpose(x), x) if tall else rows.inner(x, x)
            factor = _factor(gram, min(together, self.ns_steps - done))
            x = ops.matmul(x, factor) if tall else ops.matmul(factor, x)
        return x

    def _adam(
        self,
        gradient: Tensor,
        variable: Tensor,
        rate: Tensor,
        velocity: keras.Variable,
        square: keras.Variable,
    ) -> None:
        first, second = _ADAM_BETAS
        step = ops.cast(self.iterations + 1, variable.dtype)
        mean = first * velocity + (1 - first) * gradient
        power = second * square + (1 - second) * ops.square(gradient)
        self.assign(velocity, mean)
        self.assign(square, power)
        rate = rate * ops.sqrt(1 - second**step) / (1 - first**step)
        self.assign_sub(variable, rate * mean / (ops.sqrt(power) + 1e-8))

    def get_config(self) -> dict[str, Any]:
        own = {"momentum": self.momentum, "adam_ratio": self.adam_ratio, "ns_steps": self.ns_steps}
        return {**super().get_config(), **own}


def _factor(gram: Tensor, iterations: int) -> Tensor:
    """What some Newton-Schulz iterations multiply a matrix by, from its Gram matrix alone."""
    a, b, c = _QUINTIC
    identity = ops.eye(gram.shape[0], dtype=gram.dtype)
    # TensorFlow adds three terms in an order that depends on its threads' timing, so never three.
    factor = a * identity + ops.matmul(gram, b * identity + c * gram)
    if iterations == 1:
        return factor
    return ops.matmul(factor, _factor(ops.matmul(ops.matmul(factor, gram), factor), iterations - 1))


def _squarest(shape: Sequence[int]) -> tuple[int, int]:
    """A kernel as a matrix. This is (inputs, outputs) for convolutions and for attention alike."""
    splits = [(math.prod(shape[:i]), math.prod(shape[i:])) for i in range(1, len(shape))]
    return splits[-1] if len(shape) > 3 else max(splits, key=min)


def _norm(x: Tensor) -> Tensor:
    return ops.sqrt(ops.sum(ops.square(x)))


def _with_norm(x: Tensor, norm: Tensor) -> Tensor:
    return x * (norm / ops.maximum(_norm(x), 1e-18))
