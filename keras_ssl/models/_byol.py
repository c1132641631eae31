"""BYOL."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_ssl import layers, losses, optimizers
from keras_ssl._maths import Taps, Tensor
from keras_ssl.layers.internal import with_short_side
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
        momentum: float = 0.8,
        predictor_units: Sequence[int] = (1024,),
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, momentum=momentum, predictor_units=predictor_units, **kwargs)
        self._require_predictor()

    @classmethod
    def default_projector(cls) -> keras.Layer:
        return layers.Projector((256,))

    @classmethod
    def default_augmenter(cls, shape: Sequence[int]) -> layers.Augmenter:
        side = max(24, min(shape[:2]) * 3 // 16 * 4)
        return layers.Augmenter(size=with_short_side(shape, side), crop_area=(0.4, 1.0))

    @classmethod
    def default_optimizer(cls) -> keras.optimizers.Optimizer:
        return optimizers.Muon(adam_ratio=0.003, ns_steps=7)

    @classmethod
    def default_loss(cls) -> keras.losses.Loss:
        return losses.NegativeCosine()

    def objective(self, outputs: Sequence[Taps], labels: Tensor | None) -> dict[str, Tensor]:
        terms = self._across_views(outputs, "prediction", "target_projection")
        return {"byol": 2 * (2 + 2 * sum(terms.values()))}
