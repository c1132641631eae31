"""Losses that keep features informative by decorrelating them."""

from typing import Any

import keras
from keras import ops

from keras_ssl._base import checks
from keras_ssl._maths import Tensor, rows
from keras_ssl.losses._base import BatchLoss


@keras.saving.register_keras_serializable("keras_ssl.losses")
class BarlowTwins(BatchLoss):
    """Pushes the views' cross-correlation towards the identity (Zbontar et al., 2021).

    Call it as `loss(z1, z2)`. Its terms are logged as `on_diagonal` and `off_diagonal`.

    Args:
        off_diagonal_weight: The weight of correlations between different features.
        scale: Multiplies the whole loss. A regularizer's weight only has meaning for one scale.
        name: The name of the loss.

    Example:

    >>> z = np.array([[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]])
    >>> round(float(kssl.losses.BarlowTwins()(z, z)), 6)
    0.0
    """

    def __init__(
        self, off_diagonal_weight: float = 0.0051, scale: float = 0.1, *, name: str = "barlow_twins"
    ) -> None:
        super().__init__(name)
        self.off_diagonal_weight = checks.number("off_diagonal_weight", off_diagonal_weight)
        self.scale = checks.positive("scale", scale)

    def terms(self, z1: Tensor, z2: Tensor) -> dict[str, Tensor]:
        a, b = map(_standardize, self._pair(z1, z2))
        correlation = ops.matmul(ops.transpose(a), b) / rows.count(a)
        off_diagonal = self.off_diagonal_weight * rows.off_diagonal_squares(correlation)
        return {
            "on_diagonal": self.scale * ops.sum(ops.square(ops.mean(a * b, axis=0) - 1)),
            "off_diagonal": self.scale * off_diagonal,
        }

    def get_config(self) -> dict[str, Any]:
        own = {"off_diagonal_weight": self.off_diagonal_weight, "scale": self.scale}
        return {**super().get_config(), **own}


def _standardize(z: Tensor) -> Tensor:
    centred = z - ops.mean(z, axis=0)
    return centred / ops.sqrt(ops.mean(ops.square(centred), axis=0) + 1e-5)


@keras.saving.register_keras_serializable("keras_ssl.losses")
class VICReg(BatchLoss):
    """Variance, invariance and covariance (Bardes et al., 2022).

    Call it as `loss(z1, z2)`. Each weighted term is logged under its own name.

    Args:
        invariance_weight: For the mean squared difference between the views.
        variance_weight: For deviations below 1, averaged over the two views.
        covariance_weight: For covariances between features, summed over the two views.
        name: The name of the loss.

    Example:

    >>> terms = kssl.losses.VICReg().terms(np.zeros((4, 2)), np.zeros((4, 2)))
    >>> {name: round(float(value), 2) for name, value in terms.items()}
    {'invariance': 0.0, 'variance': 24.75, 'covariance': 0.0}
    """

    def __init__(
        self,
        invariance_weight: float = 25.0,
        variance_weight: float = 25.0,
        covariance_weight: float = 1.0,
        *,
        name: str = "vicreg",
    ) -> None:
        super().__init__(name)
        self.invariance_weight = checks.number("invariance_weight", invariance_weight)
        self.variance_weight = checks.number("variance_weight", variance_weight)
        self.covariance_weight = checks.number("covariance_weight", covariance_weight)

    def terms(self, z1: Tensor, z2: Tensor) -> dict[str, Tensor]:
        z1, z2 = self._pair(z1, z2)
        variances, covariances = zip(*map(rows.variance_covariance, (z1, z2)), strict=True)
        return {
            "invariance": self.invariance_weight * ops.mean(ops.square(z1 - z2)),
            "variance": self.variance_weight * sum(variances) / 2,
            "covariance": self.covariance_weight * sum(covariances),
        }

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "invariance_weight": self.invariance_weight,
            "variance_weight": self.variance_weight,
            "covariance_weight": self.covariance_weight,
        }
