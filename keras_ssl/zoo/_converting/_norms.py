"""PyTorch's batch norms."""

from typing import NamedTuple

import numpy as np

from keras_ssl.zoo._converting._ledger import Ledger

EPSILON = 1e-5


class Norm(NamedTuple):
    """In the order of Keras's weights."""

    scale: np.ndarray
    offset: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


def take(ledger: Ledger, name: str, width: int) -> Norm:
    mean, variance = (ledger.take(f"{name}.running_{x}", [width]) for x in ("mean", "var"))
    if f"{name}.weight" not in ledger and f"{name}.bias" not in ledger:
        return Norm(np.ones_like(mean), np.zeros_like(mean), mean, variance)
    scale, offset = (ledger.take(f"{name}.{x}", [width]) for x in ("weight", "bias"))
    return Norm(scale, offset, mean, variance)
