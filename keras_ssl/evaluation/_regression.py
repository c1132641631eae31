"""Multinomial logistic regression with an L2 penalty, solved in whitened coordinates.

The optimum is scikit-learn's for standardized features and `C = 1 / penalty`. Its solver needs
hundreds of passes on correlated features, and an untrained network's are the most correlated, so
stopping it early would flatter every trained one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from keras_ssl._maths import arrays

# A typical second derivative of the cross-entropy. It affects only the speed.
_CURVATURE = 0.03
_WIDEST_TO_WHITEN = 4096
# From the (classes, rows) logits of some rows, to their summed loss and its gradient.
_Loss = Callable[[np.ndarray, slice], tuple[float, np.ndarray]]


class Linear(NamedTuple):
    """A classifier of standardized features."""

    mean: np.ndarray
    scale: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray
    penalty: float

    def logits(self, x: np.ndarray) -> np.ndarray:
        return (x - self.mean) @ (self.scale[:, None] * self.kernel) + self.bias

    def predict(self, x: np.ndarray) -> np.ndarray:
        return np.argmax(self.logits(x), axis=1)


def standardization(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean, and the factor that gives it unit variance, or 0 if it has none."""
    mean = x.mean(axis=0, dtype="float64").astype("float32")
    parts = (np.subtract(x[part], mean, dtype="float32") for part in arrays.chunks(*x.shape))
    deviation = np.sqrt(sum(np.einsum("ij,ij->j", each, each) for each in parts) / len(x))
    varies = deviation > 1e-6 * np.abs(mean)
    return mean, np.divide(1, deviation, out=np.zeros_like(deviation), where=varies)


class Regression:
    def __init__(self, x: np.ndarray, num_classes: int) -> None:
        self.num_classes = num_classes
        self.mean, self.scale = standardization(x)
        self.x = np.subtract(x, self.mean, dtype="float32")
        self.x *= self.scale
        self.variances, self.axes = np.ones(x.shape[1], "float32"), None
        if len(x) < min(x.shape[1], _WIDEST_TO_WHITEN):
            # The optimum lies in the span of the rows, which is the smaller space here.
            squares, vectors = np.linalg.eigh((self.x @ self.x.T).astype("float64"))
            is_used = squares > 1e-6 * squares[-1]
            lengths, vectors = np.sqrt(squares[is_used]), vectors[:, is_used]
            self.axes = self.x.T @ (vectors / lengths).astype("float32")
            self.x, self.variances = self.x @ self.axes, squares[is_used] / len(x)
        elif x.shape[1] <= _WIDEST_TO_WHITEN:
            variances, self.axes = np.linalg.eigh(self.x.T @ self.x / len(x))
            self.variances = np.maximum(variances, 0)
            for part in arrays.chunks(*x.shape):
                self.x[part] = self.x[part] @ self.axes

    def fit(self, rows: np.ndarray | slice, labels: np.ndarray, penalty: float) -> Linear:
        labels = labels[rows]

        def loss(logits: np.ndarray, part: slice) -> tuple[float, np.ndarray]:
            logits -= logits.max(axis=0)
            true = labels[part], np.arange(logits.shape[1])
            errors = np.exp(logits)
            sums = errors.sum(axis=0)
            errors /= sums
            errors[true] -= 1
            return np.sum(np.log(sums) - logits[true], dtype="float64"), errors

        return self._solve(self.x[rows], loss, penalty)

    def fit_shares(self, shares: np.ndarray, penalty: float) -> Linear:
        """To each class's share of each row. A row weighs as much as its shares together."""
        shares = np.ascontiguousarray(shares.T, "float32")

        def loss(logits: np.ndarray, part: slice) -> tuple[float, np.ndarray]:
            logs, own = special.log_softmax(logits, axis=0), shares[:, part]
            return -np.sum(own * logs, dtype="float64"), np.exp(logs) * own.sum(axis=0) - own

        return self._solve(self.x, loss, penalty)

    def fit_each(self, marks: np.ndarray, penalty: float) -> Linear:
        """To a 0 or a 1 for each class and row, with NaN for neither."""
        is_known, marks = ~np.isnan(marks.T), np.nan_to_num(marks.T)

        def loss(logits: np.ndarray, part: slice) -> tuple[float, np.ndarray]:
            losses = (np.logaddexp(0, logits) - marks[:, part] * logits) * is_known[:, part]
            errors = (special.expit(logits) - marks[:, part]) * is_known[:, part]
            return np.sum(losses, dtype="float64"), errors

        return self._solve(self.x, loss, penalty)

    def _solve(self, x: np.ndarray, loss: _Loss, penalty: float) -> Linear:
        decay = penalty / len(x)
        # The last entry is for the bias.
        preconditioner = np.append(_CURVATURE * self.variances + decay, _CURVATURE)[:, None] ** -0.5

        def unpack(flat: np.ndarray) -> np.ndarray:
            return (preconditioner * flat.reshape(-1, self.num_classes)).astype("float32")

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            weights = unpack(flat)
            gradient, total = np.zeros(weights.shape), 0.0
            for part in arrays.chunks(len(x), 4 * self.num_classes):
                value, errors = loss(weights[:-1].T @ x[part].T + weights[-1][:, None], part)
                total += value
                gradient[:-1] += (errors @ x[part]).T
                gradient[-1] += errors.sum(axis=1)
            gradient[:-1] += penalty * weights[:-1]
            total += penalty * np.sum(np.square(weights[:-1]), dtype="float64") / 2
            return total / len(x), (preconditioner * gradient).ravel() / len(x)

        start = np.zeros(len(preconditioner) * self.num_classes)
        options = {"maxiter": 300, "ftol": 1e-6}
        found = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
        weights = unpack(found.x)
        kernel = weights[:-1] if self.axes is None else self.axes @ weights[:-1]
        return Linear(self.mean, self.scale, kernel, weights[-1], penalty)
