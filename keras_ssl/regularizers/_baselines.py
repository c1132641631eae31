"""The simple penalties that the papers compare their own with."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_ssl._base import checks
from keras_ssl._maths import Taps, Tensor, rows
from keras_ssl.regularizers._base import TapRegularizer, read


@keras.saving.register_keras_serializable("keras_ssl")
class VarianceCovariance(TapRegularizer):
    """VICReg's variance and covariance terms on one tap, averaged over the views.

    Args:
        weight: Multiplies the penalty.
        tap: The tap to regularize.
        variance: Whether to include the variance term.
        **kwargs: As for `Regularizer`.

    Example:

    >>> regularizer = kssl.regularizers.VarianceCovariance(weight=1.0)
    >>> round(float(regularizer([{"backbone": np.zeros((8, 4))}])), 2)
    0.99
    """

    def __init__(
        self, weight: float = 0.01, tap: str = "backbone", *, variance: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(weight, tap, **{"name": "variance_covariance", **kwargs})
        self.variance = checks.flag("variance", variance)

    def penalty(self, views: Sequence[Taps]) -> Tensor:
        parts = map(rows.variance_covariance, read(views, self.tap))
        return sum(cov + var if self.variance else cov for var, cov in parts) / len(views)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "variance": self.variance}


@keras.saving.register_keras_serializable("keras_ssl")
class L1(TapRegularizer):
    """The mean L1 norm of a tap's rows, after scaling them to unit length.

    Without the scaling, a network could dodge the penalty by shrinking its outputs.

    Args:
        weight: Multiplies the penalty.
        tap: The tap to make sparse.
        **kwargs: As for `Regularizer`.

    Example:

    >>> round(float(kssl.regularizers.L1(1.0)([{"projection": np.array([[3.0, -4.0]])}])), 2)
    1.4
    """

    def __init__(self, weight: float = 0.03, tap: str = "projection", **kwargs: Any) -> None:
        super().__init__(weight, tap, **kwargs)

    def penalty(self, views: Sequence[Taps]) -> Tensor:
        unit = rows.normalize(ops.concatenate(read(views, self.tap)))
        # Unlike `abs`, this has a zero gradient at 0 on every backend.
        return ops.mean(ops.sum(unit * ops.sign(ops.stop_gradient(unit)), axis=1))
