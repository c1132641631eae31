"""The last layers that a task puts on features. Each computes in NumPy, and turns into layers."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Protocol

import keras
import numpy as np
from scipy import special

from keras_ssl._maths import Tensor, arrays
from keras_ssl.data.internal import Images
from keras_ssl.evaluation.internal import embed, fit_linear

_TEMPERATURE = 0.1
# It keeps the logarithm of a class with no near neighbour finite.
_LEAST_VOTE = 1e-12


class Head(Protocol):
    def __call__(self, x: Images) -> np.ndarray:
        """Its raw outputs, such as logits."""

    def layers(self, x: Tensor) -> Tensor:
        """The same, in stock layers."""


@dataclasses.dataclass
class Linear:
    """A logistic regression, as the linear probe is."""

    mean: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, count: int) -> "Linear":
        classes, found = fit_linear(x[:], y)
        kernel, bias = np.zeros((x.shape[1], count), "float32"), np.zeros(count, "float32")
        kernel[:, classes], bias[classes] = cls.of(found).kernel, found.bias
        return cls(found.mean, kernel, bias)

    @classmethod
    def of(cls, found: Any) -> "Linear":
        """From a regression on standardized features."""
        return cls(found.mean, found.scale[:, None] * found.kernel, found.bias)

    def __call__(self, x: Images) -> np.ndarray:
        return (x - self.mean) @ self.kernel + self.bias

    def layers(self, x: Tensor) -> Tensor:
        # With the mean inside the bias, float32 would lose a feature that hardly varies.
        return dense(shifted(x, 1.0, -self.mean), self.kernel, self.bias)


@dataclasses.dataclass
class Neighbours:
    """A vote among all the training rows, each by its similarity, as in the kNN probe."""

    bank: np.ndarray
    votes: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, count: int) -> "Neighbours":
        return cls(arrays.unit_rows(x).T / _TEMPERATURE, np.eye(count, dtype="float32")[y])

    def __call__(self, x: Images) -> np.ndarray:
        weights = special.softmax(arrays.unit_rows(x[:]) @ self.bank, axis=1)
        return np.log(weights @ self.votes + _LEAST_VOTE)

    def layers(self, x: Tensor) -> Tensor:
        x = keras.layers.UnitNormalization(dtype="float32")(x)
        x = keras.layers.Softmax(dtype="float32")(dense(x, self.bank, 0))
        return keras.ops.log(dense(x, self.votes, _LEAST_VOTE))


@dataclasses.dataclass
class Network:
    """A head on a network of its own, which reads the images themselves."""

    trunk: keras.Model
    head: Head

    def features(self, x: Images) -> np.ndarray:
        return embed(self.trunk, x)["backbone"]

    def __call__(self, x: Images) -> np.ndarray:
        return self.head(self.features(x))

    def layers(self, x: Tensor) -> Tensor:
        return self.head.layers(self.trunk(x))


@dataclasses.dataclass
class Joined:
    """The outputs of several heads, side by side."""

    heads: Sequence[Head]

    def __call__(self, x: Images) -> np.ndarray:
        return np.concatenate([head(x) for head in self.heads], axis=1)

    def layers(self, x: Tensor) -> Tensor:
        return keras.layers.Concatenate(dtype="float32")([head.layers(x) for head in self.heads])


@dataclasses.dataclass
class Shifted:
    head: Head
    scale: float
    offsets: np.ndarray

    def __call__(self, x: Images) -> np.ndarray:
        return self.head(x) * self.scale + self.offsets

    def layers(self, x: Tensor) -> Tensor:
        return shifted(self.head.layers(x), self.scale, self.offsets)


def dense(x: Tensor, kernel: np.ndarray, bias: np.ndarray | float) -> Tensor:
    y = (layer := keras.layers.Dense(kernel.shape[1], dtype="float32"))(x)
    layer.set_weights([kernel, np.zeros(kernel.shape[1]) + bias])
    return y


def shifted(x: Tensor, scale: float | list[float], offsets: np.ndarray) -> Tensor:
    return keras.layers.Rescaling(scale, offsets.tolist(), dtype="float32")(x)
