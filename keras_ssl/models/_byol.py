"""BYOL."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_ssl._maths import Taps, Tensor
from keras_ssl.models._siamese import TeacherMethod, WithoutNegatives


@keras.saving.register_keras_serializable("keras_ssl")
class BYOL(WithoutNegatives, TeacherMethod):
    """Predicts a slowly moving teacher's projection of the other view (Grill et al., 2020).

    The loss, logged as `byol`, is 2 - 2 · cosine summed over both directions, so it lies in
    [0, 8].

    Args:
        momentum: The teacher's momentum at the start. It rises to 1 over each call of `fit`.
        predictor_units: The predictor's hidden widths. The other arguments are those of `Method`.

    Example:

    >>> model = kssl.models.BYOL(backbone, regularizers=[kssl.regularizers.LDReg()])
    >>> model.compile()
    >>> sorted(model.fit(images, verbose=0).history)
    ['byol', 'ldreg', 'loss']
    """

    def __init__(
        self,
        *args: Any,
        momentum: float = 0.8,
        predictor_units: Sequence[int] = (1024,),
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, momentum=momentum, predictor_units=predictor_units, **kwargs)
        self._require_predictor()

    def objective(self, outputs: Sequence[Taps], labels: Tensor | None) -> dict[str, Tensor]:
        terms = self._across_views(outputs, "prediction", "target_projection")
        return {"byol": 2 * (2 + 2 * sum(terms.values()))}
