"""Supervised contrastive learning."""

from collections.abc import Sequence

import keras

from keras_ssl import losses
from keras_ssl._maths import Taps, Tensor
from keras_ssl.models._method import Method


@keras.saving.register_keras_serializable("keras_ssl")
class SupCon(Method):
    """SimCLR in which all images of a class are positives (Khosla et al., 2020).

    It needs integer labels, with -1 for an unlabelled image. The arguments are those of `Method`.

    Example:

    >>> model = kssl.models.SupCon(backbone)
    >>> model.compile()
    >>> sorted(model.fit(images, labels, verbose=0).history)
    ['loss', 'supcon']
    """

    loss_arguments = ("z1", "z2", "labels")
    needs_labels = True

    @classmethod
    def default_loss(cls) -> keras.losses.Loss:
        return losses.SupCon()

    def objective(self, outputs: Sequence[Taps], labels: Tensor | None) -> dict[str, Tensor]:
        return self._between_projections(outputs, labels)
