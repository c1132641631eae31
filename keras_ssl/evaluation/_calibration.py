"""Makes a linear probe's probabilities as high as its accuracy (Guo et al., 2017).

The penalty that is best for accuracy is often a strong one, which leaves every probability timid.
"""

import numpy as np
import threadpoolctl
from scipy import optimize, special

from keras_ssl.evaluation._regression import Linear, Regression

_FOLDS = 5
_ENOUGH_ROWS = 1000
_LARGEST_FACTOR = 1000.0


def calibrated(linear: Linear, x: np.ndarray, numbers: np.ndarray) -> Linear:
    """The same decisions, with logits scaled to fit the rows that cross-validation leaves out."""
    sizes, order = np.bincount(numbers), np.random.default_rng(0).permutation(len(x))
    folds = np.empty(len(x), "int64")
    # Each class is dealt out in turn. The only image of a class is never left out.
    folds[order[np.argsort(numbers[order], kind="stable")]] = np.arange(len(x)) % _FOLDS
    folds[sizes[numbers] < 2] = -1
    used = np.unique(folds[folds >= 0])[: -(-_ENOUGH_ROWS * _FOLDS // len(x))]
    if not len(used):
        return linear
    regression, logits = Regression(x, len(sizes)), []
    # NumPy and SciPy each bring a thread pool, and the two fight over the cores.
    with threadpoolctl.threadpool_limits(1):
        for fold in used:
            fitted = regression.fit(np.flatnonzero(folds != fold), numbers, linear.penalty)
            logits.append(fitted.logits(x[folds == fold]))
    truth = np.concatenate([numbers[folds == fold] for fold in used])
    factor = sharpening(np.concatenate(logits), truth)
    return linear._replace(kernel=factor * linear.kernel, bias=factor * linear.bias)


def sharpening(logits: np.ndarray, truth: np.ndarray) -> float:
    """The factor for the logits that makes these labels likeliest.

    As in Platt's scaling, each label is doubted by one part in n + 2, so that a few rows without a
    mistake do not claim certainty.
    """
    rows, count = logits.shape
    targets = np.full(logits.shape, 1 / (rows + 2) / (count - 1))
    targets[np.arange(rows), truth] = (rows + 1) / (rows + 2)

    def loss(exponent: float) -> float:
        return -float(np.sum(targets * special.log_softmax(np.exp(exponent) * logits, axis=1)))

    bound = np.log(_LARGEST_FACTOR)
    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-bound, bound)).x))
