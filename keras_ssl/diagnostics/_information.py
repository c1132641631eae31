"""Matrix entropy and mutual information of whole data sets."""

import math
from typing import Any

import numpy as np
from keras import ops

from keras_ssl import _checks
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
    return float(information.entropy(rows.inner(unit, unit), _checks.positive("alpha", alpha)))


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
    if _checks.positive("alpha", alpha) != 2:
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
