"""The information-bottleneck regularizer."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
from keras import ops

from keras_ssl._base import checks
from keras_ssl._maths import Taps, Tensor, information
from keras_ssl.regularizers._base import Regularizer, read


@keras.saving.register_keras_serializable("keras_ssl")
class InformationBottleneck(Regularizer):
    """Pushes down the matrix mutual information between two taps.

    From Ouyang et al. (2025), *Projection Head is Secretly an Information Bottleneck*. All views
    are stacked, and the gradient reaches both taps. At `alpha=2` the value can be negative. In
    place of dicts, it takes the two taps as a list of two tensors.

    Args:
        weight: Multiplies the information. The paper reports 1e-4 on CIFAR and 1e-2 on
            ImageNet-100.
        alpha: The order of the entropy. 2 is cheap; any other needs eigendecompositions.
        taps: The two taps.
        **kwargs: As for `Regularizer`.

    Example:

    >>> regularizer = kssl.regularizers.InformationBottleneck(weight=1.0)
    >>> value = regularizer([{"backbone": np.eye(4), "projection": np.eye(4)}])
    >>> round(float(keras.ops.exp(value)), 3)
    4.0
    """

    def __init__(
        self,
        weight: float = 0.1,
        alpha: float = 2,
        taps: Sequence[str] = ("backbone", "projection"),
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, **{"name": "bottleneck", **kwargs})
        self.alpha = checks.positive("alpha", alpha)
        if not isinstance(taps, list | tuple) or len(taps) != 2:
            raise ValueError(f"`taps` must name two taps. Received: taps={taps!r}")
        self.taps = tuple(taps)

    @property
    def required_taps(self) -> Sequence[str]:
        return self.taps

    def _named(self, views: list[Any]) -> list[Taps]:
        if all(isinstance(view, Mapping) for view in views):
            return super()._named(views)
        if len(views) != 2:
            raise ValueError(
                "InformationBottleneck compares two taps, such as [features, projections]. "
                f"Received {len(views)}."
            )
        return [dict(zip(self.taps, views, strict=True))]

    def penalty(self, views: Sequence[Taps]) -> Tensor:
        a, b = (ops.concatenate(read(views, tap)) for tap in self.taps)
        return information.mutual_information(a, b, self.alpha)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "alpha": self.alpha, "taps": self.taps}
