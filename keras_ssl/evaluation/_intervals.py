"""How far an accuracy, or the gap between two, may be from its value on endless test images.

`hits` hold, for each tested row, the share of the probes that named its class. The unit of chance
is the group, which is the image if there are no groups.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from keras_ssl.evaluation._folds import Folds

RISK = 0.05


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def mean(hits: np.ndarray, folds: Folds, balanced: bool) -> float:
    """Over the images, or if `balanced`, over the classes."""
    if not balanced:
        return float(np.mean(hits))
    numbers = np.unique(folds.truth, return_inverse=True)[1]
    return float(np.mean(np.bincount(numbers, hits) / np.bincount(numbers)))


def accuracy(hits: np.ndarray, folds: Folds, balanced: bool) -> Interval:
    """Wilson's (1927) interval, for the number of independent images that the test is worth."""
    value, weights = mean(hits, folds, balanced), _weights(folds, balanced)
    totals, variance = _by_group(weights, folds), _variance(hits, weights, folds)
    worth = _effective_count(totals)
    if variance > 1e-12:
        worth = min(value * (1 - value) / variance, _effective_count(weights))
    pull = _quantile(totals, RISK) ** 2 / worth
    centre = (value + pull / 2) / (1 + pull)
    half = math.sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull)
    return Interval(value, min(max(centre - half, 0), value), max(min(centre + half, 1), value))


def gap(a: np.ndarray, b: np.ndarray, folds: Folds, balanced: bool, among: int = 2) -> Interval:
    """The paired t interval of a - b. It holds at once for all pairs `among` so many models.

    So the pair may be picked by its scores, such as the leader and the next (Bonferroni).
    """
    weights = _weights(folds, balanced)
    totals = _by_group(weights, folds)
    # As if one more group had differed: a few images that all agree prove no equality.
    variance = _variance(a - b, weights, folds) + np.sum(totals**3)
    half = _quantile(totals, RISK / math.comb(max(among, 2), 2)) * math.sqrt(variance)
    value = mean(a, folds, balanced) - mean(b, folds, balanced)
    return Interval(value, max(value - half, -1), min(value + half, 1))


def _weights(folds: Folds, balanced: bool) -> np.ndarray:
    _, numbers, counts = np.unique(folds.truth, return_inverse=True, return_counts=True)
    weights = 1 / counts[numbers] if balanced else np.ones(len(numbers))
    return weights / weights.sum()


def _by_group(values: np.ndarray, folds: Folds) -> np.ndarray:
    if folds.groups is None:
        return values
    return np.bincount(np.unique(folds.groups[folds.tested], return_inverse=True)[1], values)


def _variance(values: np.ndarray, weights: np.ndarray, folds: Folds) -> float:
    residuals = _by_group(weights * (values - weights @ values), folds)
    variance = residuals @ residuals * len(residuals) / max(len(residuals) - 1, 1)
    return float(variance * dependence(folds))


def dependence(folds: Folds) -> float:
    """Each image also teaches the other folds' probes, so errors are not independent.

    This factor for a variance, 1 + tested / taught, follows Nadeau and Bengio (2003).
    """
    return 1 + 1 / (folds.count - 1) if folds.count > 1 else 1.0


def _effective_count(weights: np.ndarray) -> float:
    """Kish's (1965), for weights that sum to 1."""
    return float(1 / (weights @ weights))


def _quantile(totals: np.ndarray, risk: float) -> float:
    return float(special.stdtrit(max(_effective_count(totals) - 1, 1), 1 - risk / 2))
