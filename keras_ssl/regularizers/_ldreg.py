"""Local dimensionality regularization."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from keras_ssl._base import checks
from keras_ssl._maths import Taps, Tensor, dimensionality
from keras_ssl._maths.rows import larger
from keras_ssl.regularizers._base import TapRegularizer, read

USUAL_LDREG_WEIGHT = 0.01
# Each takes log(LID / target), where the target is 1 unless one is given.
_VARIANTS: dict[str, Callable[[Tensor], Tensor]] = {
    "l1": lambda logs: -ops.mean(logs),
    "l1_absolute": lambda logs: -ops.mean(ops.abs(logs)),
    "l2": lambda logs: -ops.sqrt(ops.maximum(ops.mean(ops.square(logs)), 1e-24)),
    "minimize": ops.mean,
    "target": lambda logs: ops.mean(ops.abs(logs)),
}


@keras.saving.register_keras_serializable("keras_ssl")
class LDReg(TapRegularizer):
    """Raises the local intrinsic dimensionality (LID) of a tap, against local collapse.

    From Huang et al. (2024), *LDReg: Local Dimensionality Regularized Self-Supervised Learning*.
    All views are stacked into one set. If the views also carry a teacher's features, as
    `target_<tap>`, those join the neighbours and the penalty is summed over the views, as the
    paper does for BYOL. With fewer than four rows the penalty is 0.

    Args:
        weight: Multiplies the penalty. `None` is 0.1 in SimCLR, 0.001 in BYOL and SimSiam, and
            0.01 elsewhere. A weight that hardly moves SimCLR can ruin BYOL.
        k: Neighbours per estimate, at least 2, and capped at the number of rows less 2. `None`
            is the paper's rule of a 32nd of the batch size, but at least 4.
        tap: The tap to regularize.
        estimator: `"mom"` (moments) or `"mle"` (likelihood).
        variant: With ℓ = log LID: `"l1"` is -mean(ℓ), `"l1_absolute"` is -mean|ℓ| as in the
            authors' code, `"l2"` is -√mean(ℓ²), `"minimize"` is +mean(ℓ), which causes collapse,
            and `"target"` is mean|ℓ - log `target`|.
        target: The LID to aim for, with `variant="target"`.
        **kwargs: As for `Regularizer`. The paper uses `start_epoch=10`.

    Example:

    >>> cloud = np.random.default_rng(0).normal(size=(256, 8))
    >>> regularizer = kssl.regularizers.LDReg(weight=0.01, k=16)
    >>> bool(regularizer([{"backbone": cloud}]) < regularizer([{"backbone": cloud[:, :2]}]))
    True
    """

    def __init__(
        self,
        weight: float | None = None,
        k: int | None = None,
        tap: str = "backbone",
        *,
        estimator: str = "mom",
        variant: str = "l1",
        target: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(USUAL_LDREG_WEIGHT if weight is None else weight, tap, **kwargs)
        self._has_own_weight = weight is not None
        self.k = None if k is None else checks.integer("k", k, minimum=2)
        self.estimator = checks.choice("estimator", estimator, dimensionality.ESTIMATORS)
        self.variant = checks.choice("variant", variant, _VARIANTS)
        if (variant == "target") != (target is not None):
            raise ValueError(
                "Give `target` together with variant='target', or neither. "
                f"Received: variant={variant!r}, target={target!r}"
            )
        self.target = None if target is None else checks.positive("target", target)

    def _fitted_to(self, method: Any) -> "LDReg":
        weight = self.weight if self._has_own_weight else method._ldreg_weight
        if weight == self.weight:
            return self
        fitted = copy.copy(self)
        fitted.weight, fitted._has_own_weight = weight, True
        return fitted

    def penalty(self, views: Sequence[Taps]) -> Tensor:
        features = read(views, self.tap)
        k = self.k or larger(ops.shape(features[0])[0] // 32, 4)
        if f"target_{self.tap}" not in views[0]:
            stacked = ops.concatenate(features)
            return self._penalty(stacked, stacked, k)
        # A teacher does not see local views.
        taught = [view for view in views if f"target_{self.tap}" in view]
        references = ops.concatenate(features + read(taught, f"target_{self.tap}"))
        return sum(self._penalty(queries, references, k) for queries in features)

    def _penalty(self, queries: Tensor, references: Tensor, k: int | Tensor) -> Tensor:
        def estimate() -> Tensor:
            capped = -larger(-k, 2 - n)
            lid = dimensionality.estimator_among(references, capped, self.estimator)(queries)
            return _VARIANTS[self.variant](ops.log(lid) - math.log(self.target or 1))

        def nothing() -> Tensor:
            return 0 * ops.sum(queries)

        n = ops.shape(queries)[0]
        if isinstance(n, int):
            return estimate() if n >= 4 else nothing()
        return ops.cond(n >= 4, estimate, nothing)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "k": self.k,
            "estimator": self.estimator,
            "variant": self.variant,
            "target": self.target,
        }
