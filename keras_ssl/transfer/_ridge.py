"""Ridge regression on standardized features. Its penalty has the least leave-one-out error."""

import dataclasses
from typing import NamedTuple

import keras
import numpy as np

from keras_ssl._maths import Tensor
from keras_ssl.data.internal import Images
from keras_ssl.evaluation.internal import standardization
from keras_ssl.transfer._heads import Head, Linear, dense, shifted

# A kernel stores every training row, which soon outweighs a small network.
MOST_FOR_A_KERNEL = 1000
# As multiples of the mean square of a centred row.
_PENALTIES = np.logspace(-4, 3, 29)


class Fit(NamedTuple):
    head: Head
    # The size of each row's error, if that row alone is left out.
    errors: np.ndarray


def linear(x: Images, y: np.ndarray) -> Fit:
    mean, scale = standardization(x := x[:])
    z = (x - mean) * scale
    if len(z) <= z.shape[1]:
        weights, errors = _solve(*np.linalg.eigh(np.float64(z @ z.T)), y)
    else:
        squares, axes = np.linalg.eigh((z.T @ z).astype("float64"))
        is_used = squares > 1e-6 * squares[-1]
        vectors = z @ np.float32(axes[:, is_used] / np.sqrt(squares[is_used]))
        weights, errors = _solve(squares[is_used], vectors, y)
    kernel = (scale * (z.T @ weights))[:, None].astype("float32")
    return Fit(Linear(mean, kernel, np.array([y.mean()], "float32")), errors)


@dataclasses.dataclass
class Kernel:
    """With a Gaussian kernel. Its bandwidth is the root mean square of the rows' lengths."""

    mean: np.ndarray
    scale: np.ndarray
    bank: np.ndarray
    weights: np.ndarray
    bias: float

    @classmethod
    def fit(cls, x: Images, y: np.ndarray) -> Fit:
        mean, scale = standardization(x := x[:])
        # With few features, one as narrow as the rest would fit no straight line.
        scale /= np.sqrt(max(int(np.count_nonzero(scale)), 32))
        found = cls(mean, scale, ((x - mean) * scale).T, np.zeros(len(x)), 0)
        gram = np.float64(found._likeness(x))
        usual = gram.mean(axis=0)
        weights, errors = _solve(*np.linalg.eigh(gram - usual - usual[:, None] + usual.mean()), y)
        weights -= weights.mean()
        return Fit(
            dataclasses.replace(found, weights=weights, bias=y.mean() - usual @ weights), errors
        )

    def _likeness(self, x: np.ndarray) -> np.ndarray:
        z = (x - self.mean) * self.scale
        return np.exp(z @ self.bank - self._halves() - np.square(z).sum(1, keepdims=True) / 2)

    def _halves(self) -> np.ndarray:
        return np.square(self.bank).sum(axis=0) / 2

    def __call__(self, x: Images) -> np.ndarray:
        return (self._likeness(x[:]) @ self.weights + self.bias)[:, None]

    def layers(self, x: Tensor) -> Tensor:
        z = shifted(shifted(x, 1.0, -self.mean), self.scale.tolist(), np.zeros(len(self.mean)))
        halves = keras.ops.sum(z * z, axis=1, keepdims=True) / 2
        likeness = keras.ops.exp(dense(z, self.bank, -self._halves()) - halves)
        # The scale is kept apart, so that the weights suit float16 in any units.
        size = float(np.abs(self.weights).max()) or 1.0
        return shifted(
            dense(likeness, self.weights[:, None] / size, 0), size, np.array([self.bias])
        )


def _solve(
    squares: np.ndarray, vectors: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weight and error, from the eigenpairs of the centred Gram matrix."""
    squares, along = np.maximum(squares, 0), vectors.T @ (y := y - y.mean())
    penalties = _PENALTIES * max(squares.sum() / len(y), 1e-12)
    shares = squares[:, None] / (squares[:, None] + penalties)
    leverage = np.square(vectors) @ shares + 1 / len(y)
    errors = (y[:, None] - vectors @ (shares * along[:, None])) / np.maximum(1 - leverage, 1e-9)
    best = np.square(errors).sum(axis=0).argmin()
    return vectors @ (along / (squares + penalties[best])), np.abs(errors[:, best])
