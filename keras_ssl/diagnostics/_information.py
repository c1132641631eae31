"""Matrix entropy and mutual information of whole data sets."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from keras import ops

from keras_ssl._base import checks
from keras_ssl._maths import arrays, information, rows

_MOST_ROWS_TO_DECOMPOSE = 5000


def matrix_entropy(x: Any, alpha: float = 2) -> float:
    """The entropy of order `alpha` of the Gram matrix of the normalized rows.

    Args:
        x: (samples, features).
        alpha: The order. 1 is von Neumann's entropy.

    Example:

    >>> round(float(np.exp(kssl.diagnostics.matrix_entropy(np.eye(4)))), 3)
    4.0
    """
    unit = information.directions(rows.widen(arrays.features(x, "x")))
    # The product of the columns has the same spectrum, and is the smaller for many rows.
    unit = ops.transpose(unit) if unit.shape[0] > unit.shape[1] else unit
    return float(information.entropy(rows.inner(unit, unit), checks.positive("alpha", alpha)))


def matrix_mutual_information(a: Any, b: Any, alpha: float = 2) -> float:
    """H(a) + H(b) - H(a, b) in matrix entropies. At `alpha=2` it can be negative.

    Args:
        a: (samples, features).
        b: Other features of the same samples.
        alpha: The order. 2 works in chunks on any number of rows; any other takes at most 5,000.

    Example:

    >>> round(float(np.exp(kssl.diagnostics.matrix_mutual_information(np.eye(4), np.eye(4)))), 3)
    4.0
    """
    a, b = arrays.features(a, "a"), arrays.features(b, "b")
    n = len(a)
    if len(b) != n:
        raise ValueError(f"`a` and `b` must have the same rows. Received {n} and {len(b)}.")
    a = a.astype(np.result_type(a, b), copy=False)
    b = b.astype(a.dtype, copy=False)
    if checks.positive("alpha", alpha) != 2:
        if n > _MOST_ROWS_TO_DECOMPOSE:
            raise ValueError(
                f"At alpha={alpha} the limit is {_MOST_ROWS_TO_DECOMPOSE:,} rows. Received {n:,}. "
                "Use alpha=2, or a sample of the rows."
            )
        return float(information.mutual_information(rows.widen(a), rows.widen(b), alpha))
    first, second = (information.directions(rows.widen(x)) for x in (a, b))
    squares = math.fsum(
        float(
            ops.sum(ops.square(rows.inner(first[part], first) * rows.inner(second[part], second)))
        )
        for part in arrays.chunks(n, n)
    )
    joint = float(information.collision_entropy(squares, float(n)))
    return matrix_entropy(a) + matrix_entropy(b) - joint


def bottleneck_estimates(
    h1: Any, h2: Any, z1: Any, z2: Any, loss: Callable[..., Any], batch_size: int = 256
) -> dict[str, float]:
    """The estimates of Ouyang et al. (2025) of how much the backbone knows of a downstream label.

    They are trend indicators and not bounds: constants are missing, and the terms come from
    different kinds of estimator. Compare only values that share the loss and the batch size.

    Args:
        h1: The backbone's features of one augmented view.
        h2: Those of a second view.
        z1: The projections of the first view.
        z2: Those of the second.
        loss: The training loss, called as `loss(h1, h2)`.
        batch_size: The estimates are averaged over batches of this size.

    Returns:
        `information`, which is I(h; z); `lower`, -loss(h1, h2) - I; and `upper`, H(h) - I.

    Example:

    >>> x = np.eye(4)
    >>> found = kssl.diagnostics.bottleneck_estimates(x, x, x, x, kssl.losses.NTXent())
    >>> round(float(np.exp(found["information"])), 3), abs(round(found["upper"], 3))
    (4.0, 0.0)
    """
    (h1, h2), (z1, z2) = arrays.views(h1=h1, h2=h2), arrays.views(z1=z1, z2=z2)
    if len(h1) != len(z1):
        raise ValueError(f"`h1` and `z1` must have the same rows. Received {len(h1)}, {len(z1)}.")
    found = []
    for part in arrays.full_batches(len(h1), batch_size):
        h, z = np.concatenate([h1[part], h2[part]]), np.concatenate([z1[part], z2[part]])
        shared = matrix_mutual_information(h, z)
        found.append(
            [shared, -float(loss(h1[part], h2[part])) - shared, matrix_entropy(h) - shared]
        )
    return dict(
        zip(("information", "lower", "upper"), np.mean(found, axis=0).tolist(), strict=True)
    )
