"""LeJEPA."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_ssl import layers
from keras_ssl._base import checks
from keras_ssl._maths import Taps, Tensor
from keras_ssl.models._method import Method
from keras_ssl.regularizers import SIGReg


@keras.saving.register_keras_serializable("keras_ssl")
class LeJEPA(Method):
    """Pulls views to their mean, and keeps projections Gaussian (Balestriero and LeCun, 2025).

    It has no teacher, predictor or negatives. A head whose output cannot be Gaussian, such as a
    non-negative one, gets a warning.

    Args:
        sigreg_weight: The share of the loss that goes to `kssl.regularizers.SIGReg`. That term
            grows with the batch, so a larger batch needs a smaller share.
        directions: How many random directions it tests at each step. The other arguments are those
            of `Method`.

    Example:

    >>> model = kssl.models.LeJEPA(backbone)
    >>> model.compile()
    >>> sorted(model.fit(images, verbose=0).history)
    ['invariance', 'loss', 'sigreg']
    """

    loss_arguments = ()

    def __init__(
        self, *args: Any, sigreg_weight: float = 0.015, directions: int = 128, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        share = checks.number("sigreg_weight", sigreg_weight, maximum=1)
        self._sigreg = SIGReg(share, directions=directions)._fitted_to(self)

    @classmethod
    def default_projector(cls) -> keras.Layer:
        return layers.Projector((512, 64), output_batch_norm=True)

    def objective(self, outputs: Sequence[Taps], labels: Tensor | None) -> dict[str, Tensor]:
        z = ops.stack([view["projection"] for view in outputs])
        centre = ops.mean(z[: len(self.global_views(outputs))], axis=0)
        invariance = (1 - self._sigreg.weight) * ops.mean(ops.square(z - centre))
        return {"invariance": invariance, "sigreg": self._sigreg(outputs)}

    def get_config(self) -> dict[str, Any]:
        own = {"sigreg_weight": self._sigreg.weight, "directions": self._sigreg.directions}
        return {**super().get_config(), **own}
