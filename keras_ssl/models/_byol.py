"""BYOL."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_ssl import losses
from keras_ssl._maths import Taps, Tensor
from keras_ssl.models._siamese import TeacherMethod


@keras.saving.register_keras_serializable("keras_ssl")
class BYOL(TeacherMethod):
    """Predicts a slowly moving teacher's projection of the other view (Grill et al., 2020).

    The loss, logged as `byol`, is 2 - 2 · cosine summed over both directions, so it lies in
    [0, 8].

    Args:
        momentum: The teacher's momentum at the start. It rises to 1 over each call of `fit`.
        predictor_units: The predictor's hidden widths. The other arguments are those of `Method`.

    Example:

    >>> model = kssl.models.BYOL(backbone, regularizers=[kssl.regularizers.LDReg(0.005)])
    >>> model.compile()
    >>> sorted(model.fit(images, verbose=0).history)
    ['byol', 'ldreg', 'loss']
    """

    loss_arguments = ("p", "z")

    def __init__(
        self,
        *args: Any,
        momentum: float = 0.9,
        predictor_units: Sequence[int] = (512,),
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, momentum=momentum, predictor_units=predictor_units, **kwargs)
        self._require_predictor()

    @classmethod
    def default_loss(cls) -> keras.losses.Loss:
        return losses.NegativeCosine()

    def objective(self, outputs: Sequence[Taps], labels: Tensor | None) -> dict[str, Tensor]:
        terms = self._across_views(outputs, "prediction", "target_projection")
        return {"byol": 2 * (2 + 2 * sum(terms.values()))}
