"""Whether features carry separate information."""

from typing import Any

import numpy as np
from scipy import special, stats

from keras_ssl._base import checks
from keras_ssl._maths import arrays


def sepin(z1: Any, z2: Any, k: int = 10, temperature: float = 0.2, batch_size: int = 256) -> float:
    """SEPIN@k: the information that the `k` most independent features each add to all the rest.

    A feature's share is how much the NT-Xent loss between two views rises without it. Values
    depend on the temperature and the batch size, so compare only those that share both.

    Args:
        z1: (samples, features) of one augmented view.
        z2: The same for a second view.
        k: How many features to average over, capped at their number.
        temperature: That of the loss.
        batch_size: The loss is averaged over batches of this size.

    Example:

    >>> kssl.diagnostics.sepin(np.eye(4), np.eye(4), k=1) > 0
    True
    """
    z1, z2 = arrays.views(z1=z1, z2=z2)
    k, temperature = checks.integer("k", k), checks.positive("temperature", temperature)
    parts = arrays.full_batches(len(z1), batch_size)
    rises = np.mean([_rises(np.concatenate([z1[p], z2[p]]), temperature) for p in parts], axis=0)
    return float(np.sort(rises)[-k:].mean())


def _rises(z: np.ndarray, temperature: float) -> np.ndarray:
    """Leaving a column out changes the Gram matrix by one outer product."""
    z = z.astype("float64")
    gram, rows = z @ z.T, np.arange(len(z))
    floor = 1e-12 * np.diag(gram) + 1e-24

    def loss(products: np.ndarray) -> float:
        squares = np.diag(products)
        scale = np.where(squares > floor, np.maximum(squares, floor) ** -0.5, 0)
        logits = products * np.outer(scale, scale / temperature)
        np.fill_diagonal(logits, -np.inf)
        positives = logits[rows, np.roll(rows, len(z) // 2)]
        return float(np.mean(special.logsumexp(logits, axis=1) - positives))

    whole = loss(gram)
    return np.array([loss(gram - np.outer(x, x)) - whole if x.any() else 0.0 for x in z.T])


def mig(z: Any, factors: Any, bins: int = 20) -> float:
    """The mutual information gap (Chen et al., 2018), from 0 to 1.

    For each true factor it is the lead of the most informative feature over the second, as a share
    of the factor's entropy. The result is the mean over the factors.

    Args:
        z: (samples, features), with at least two features.
        factors: (samples, factors) of discrete values, or a single factor.
        bins: Each feature is cut into this many equal intervals.

    Example:

    >>> factors = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    >>> round(kssl.diagnostics.mig(factors, factors), 3)
    1.0
    """
    z, factors = arrays.features(z, "z"), arrays.as_array(factors)
    bins = checks.integer("bins", bins, minimum=2)
    if factors.shape[:1] != z.shape[:1] or z.shape[1] < 2:
        raise ValueError(
            "Expected at least two features, and a row of `factors` for each row of `z`. "
            f"Received the shapes {z.shape} and {factors.shape}."
        )
    gaps = []
    for factor in factors.reshape(len(z), -1).T:
        _, values, counts = np.unique(factor, return_inverse=True, return_counts=True)
        if len(counts) < 2:
            raise ValueError("One of `factors` is constant, so it has no entropy. Leave it out.")
        shared = sorted(_information(column, bins, values, len(counts)) for column in z.T)
        gaps.append((shared[-1] - shared[-2]) / stats.entropy(counts))
    return float(np.mean(gaps))


def _information(column: np.ndarray, bins: int, values: np.ndarray, count: int) -> float:
    cells = np.digitize(column, np.linspace(column.min(), column.max(), bins + 1)[1:-1])
    joint = np.bincount(cells * count + values, minlength=bins * count).reshape(bins, count)
    apart = stats.entropy(joint.sum(axis=0)) + stats.entropy(joint.sum(axis=1))
    return apart - stats.entropy(joint.ravel())
