"""How many dimensions features use, locally and globally."""

from typing import Any

import numpy as np

from keras_ssl._base import checks
from keras_ssl._maths import arrays, dimensionality, rows


def lid(x: Any, k: int = 32, estimator: str = "mom") -> np.ndarray:
    """The local intrinsic dimensionality around each row, as `regularizers.LDReg` estimates it.

    Summarize the result with `geometric_mean` and `frechet_variance`.

    Args:
        x: (samples, features), with at least 4 rows.
        k: Neighbours per estimate, at least 2, and capped at the number of rows less 2.
        estimator: `"mom"` (moments) or `"mle"` (likelihood).

    Example:

    >>> cube = np.random.default_rng(0).uniform(size=(2000, 3))
    >>> round(kssl.diagnostics.geometric_mean(kssl.diagnostics.lid(cube)))
    3
    """
    x = arrays.features(x, "x", minimum_rows=4)
    k = min(checks.integer("k", k, minimum=2), len(x) - 2)
    checks.choice("estimator", estimator, dimensionality.ESTIMATORS)
    references = rows.widen(x)
    estimate = dimensionality.estimator_among(references, k, estimator)
    parts = arrays.chunks(len(x), len(x) + (k + 1) * x.shape[1])
    return np.concatenate([arrays.as_array(estimate(references[part])) for part in parts])


def geometric_mean(lids: Any) -> float:
    """The right average of LIDs: their Fréchet mean under `fisher_rao_distance`.

    Example:

    >>> round(kssl.diagnostics.geometric_mean([2.0, 8.0]), 3)
    4.0
    """
    return float(np.exp(_logs(lids, "lids").mean()))


def frechet_variance(lids: Any) -> float:
    """The mean squared `fisher_rao_distance` of LIDs from their `geometric_mean`.

    Example:

    >>> round(kssl.diagnostics.frechet_variance(np.exp([1.0, 3.0])), 3)
    1.0
    """
    return float(_logs(lids, "lids").var())


def fisher_rao_distance(a: Any, b: Any) -> np.ndarray:
    """|log(b / a)|: how far apart two laws of neighbour distances are, given their LIDs.

    Args:
        a: An LID, or an array of them.
        b: Another, which broadcasts with `a`.

    Example:

    >>> round(float(kssl.diagnostics.fisher_rao_distance(1.0, np.e)), 3)
    1.0
    """
    return np.abs(_logs(b, "b") - _logs(a, "a"))


def _logs(lids: Any, name: str) -> np.ndarray:
    lids = arrays.as_array(lids).astype("float64")
    if not lids.size or not (np.isfinite(lids) & (lids > 0)).all():
        raise ValueError(f"`{name}` must hold LIDs, which are finite and above 0.")
    return np.log(lids)


def effective_rank(x: Any, spectrum: str = "singular") -> float:
    """The exponential of the entropy of a matrix's spectrum. It is 0 for an all-zero spectrum.

    Args:
        x: (samples, features).
        spectrum: `"singular"` for the singular values of `x` as given, or `"covariance"` for the
            eigenvalues of its covariance. The two are not comparable.

    Example:

    >>> round(kssl.diagnostics.effective_rank(np.eye(5)), 3)
    5.0
    """
    x = arrays.features(x, "x")
    centred = checks.choice("spectrum", spectrum, ("singular", "covariance")) == "covariance"
    values = singular_values(x, centred) ** (2 if centred else 1)
    shares = values[values > 0] / values.sum()
    return float(np.exp(-np.sum(shares * np.log(shares)))) if len(shares) else 0.0


def singular_values(x: np.ndarray, centred: bool) -> np.ndarray:
    centre = x.mean(axis=0, dtype="float64") if centred else np.zeros(x.shape[1])
    # The triangular factor has the same singular values, and is built a chunk at a time.
    factor: Any = np.zeros((0, x.shape[1]))
    for part in arrays.chunks(*x.shape):
        factor = np.linalg.qr(np.concatenate([factor, x[part] - centre]), mode="r")
    return np.linalg.svd(factor, compute_uv=False)
