"""Makes a linear probe's probabilities as high as its accuracy (Guo et al., 2017).

The penalty that is best for accuracy is often a strong one, which leaves every probability timid.
"""

import numpy as np
from scipy import optimize, special

from keras_ssl.evaluation._folds import FOLDS, assign_folds
from keras_ssl.evaluation._probes import on_one_thread
from keras_ssl.evaluation._regression import Linear, Regression

_ENOUGH_ROWS = 1000
_LARGEST_FACTOR = 100.0


def calibrated(linear: Linear, x: np.ndarray, numbers: np.ndarray) -> Linear:
    """The same decisions, with logits scaled to fit the rows that cross-validation leaves out."""
    folds, regression = assign_folds(numbers), Regression(x, len(linear.bias))
    used = np.unique(folds[folds >= 0])[: -(-_ENOUGH_ROWS * FOLDS // len(x))]
    if not len(used):
        return linear
    with on_one_thread():
        fitted = [regression.fit(np.flatnonzero(folds != k), numbers, linear.penalty) for k in used]
    logits = [each.logits(x[folds == k]) for each, k in zip(fitted, used, strict=True)]
    factor = sharpening(np.concatenate(logits), np.concatenate([numbers[folds == k] for k in used]))
    return linear._replace(kernel=factor * linear.kernel, bias=factor * linear.bias)


def sharpening(logits: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The factor for the logits that makes these labels likeliest.

    As in Platt's scaling, each label is doubted by one part in n + 2, so that a few rows without a
    mistake do not claim certainty.
    """
    rows, count = logits.shape
    targets = np.full(logits.shape, 1 / (rows + 2) / (count - 1))
    targets[np.arange(rows), truth] = (rows + 1) / (rows + 2)

    targets *= 1 if weights is None else weights[:, None]

    def loss(exponent: float) -> float:
        return -float(np.sum(targets * special.log_softmax(np.exp(exponent) * logits, axis=1)))

    bound = np.log(_LARGEST_FACTOR)
    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-bound, bound)).x))
