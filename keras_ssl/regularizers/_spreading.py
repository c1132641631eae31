"""Penalties that spread features out."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from keras_ssl._base import checks, notes
from keras_ssl._maths import Taps, Tensor, draws, normality, rows
from keras_ssl.regularizers._base import TapRegularizer, read

_CLOSEST = 1e-4


@keras.saving.register_keras_serializable("keras_ssl")
class KoLeo(TapRegularizer):
    """Pushes each row away from its nearest neighbour (Sablayrolles et al., 2019; DINOv2).

    It is minus the mean logarithm of that distance between unit rows, summed over the views. In a
    method it leaves out local views. With a single row the penalty is 0.

    Args:
        weight: Multiplies the penalty.
        tap: The tap to regularize.
        **kwargs: As for `Regularizer`.

    Example:

    >>> round(float(kssl.regularizers.KoLeo(1.0)([{"backbone": np.eye(4)}])), 4)
    -0.3466
    """

    _reads_local_views = False

    def __init__(self, weight: float = 0.1, tap: str = "backbone", **kwargs: Any) -> None:
        super().__init__(weight, tap, **kwargs)

    def penalty(self, views: Sequence[Taps]) -> Tensor:
        return sum(self._of_view(rows.normalize(x)) for x in read(views, self.tap))

    def _of_view(self, x: Tensor) -> Tensor:
        fixed = ops.stop_gradient(x)
        cosines = ops.where(rows.identity(x), -2.0, rows.inner(fixed, fixed))
        gaps = x - ops.take(x, ops.argmax(cosines, axis=1), axis=0)
        # The floor takes the gradient from copies, where it would be about a million.
        distances = ops.sqrt(ops.maximum(ops.sum(ops.square(gaps), axis=1), _CLOSEST**2))
        return -ops.mean(ops.log(distances)) * ops.cast(rows.count(x) > 1, x.dtype)


@keras.saving.register_keras_serializable("keras_ssl")
class SIGReg(TapRegularizer):
    """Pulls a tap towards a standard Gaussian, along random directions.

    From Balestriero and LeCun (2025), *LeJEPA*. It is about 1 for Gaussian rows, and any mismatch
    grows with the batch. The directions are new at each step. In a method, a tap that can never
    be Gaussian, such as a non-negative one, gets a warning.

    Args:
        weight: Multiplies the penalty.
        tap: The tap to regularize.
        directions: How many directions to test.
        **kwargs: As for `Regularizer`.

    Example:

    >>> cloud = np.random.default_rng(0).normal(size=(256, 8))
    >>> regularizer = kssl.regularizers.SIGReg(weight=1.0)
    >>> [round(float(regularizer([{"projection": x}]))) for x in (cloud, 0 * cloud)]
    [1, 103]
    """

    def __init__(
        self, weight: float = 0.05, tap: str = "projection", *, directions: int = 128, **kwargs: Any
    ) -> None:
        super().__init__(weight, tap, **kwargs)
        self.directions = checks.integer("directions", directions)
        self._seed: Callable[[], Tensor] | None = None

    def _fitted_to(self, method: Any) -> "SIGReg":
        if reason := method._limit_of(self.tap):
            notes.warn(
                f"SIGReg wants the tap {self.tap!r} to be Gaussian, which it cannot be: {reason}. "
                "The penalty will stay high and fight the head. Use a head that ends in a plain "
                "`Projector`, or another method or regularizer, such as KoLeo."
            )
        fitted = copy.copy(self)
        fitted._seed = method.step_seed
        return fitted

    def penalty(self, views: Sequence[Taps]) -> Tensor:
        features = read(views, self.tap)
        # Alone it knows no step. Which rows are the extremes changes with each batch, too.
        first = ops.stop_gradient(features[0][:, 0])
        seed = (
            draws.fold(ops.argmax(first), ops.argmin(first)) if self._seed is None else self._seed()
        )
        directions = normality.random_directions(seed, features[0].shape[1], self.directions)
        return normality.sigreg(features, ops.cast(directions, features[0].dtype))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "directions": self.directions}
