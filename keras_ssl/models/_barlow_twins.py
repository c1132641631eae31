"""Barlow Twins."""

import keras

from keras_ssl import layers, losses
from keras_ssl.models._method import Method


@keras.saving.register_keras_serializable("keras_ssl")
class BarlowTwins(Method):
    """Makes the features of two views agree, and differ from each other (Zbontar et al., 2021).

    The arguments are those of `Method`.

    Example:

    >>> model = kssl.models.BarlowTwins(backbone)
    >>> model.compile()
    >>> sorted(model.fit(images, verbose=0).history)
    ['loss', 'off_diagonal', 'on_diagonal']
    """

    @classmethod
    def default_projector(cls) -> keras.Layer:
        return layers.Projector((512, 512))

    @classmethod
    def default_loss(cls) -> keras.losses.Loss:
        return losses.BarlowTwins(off_diagonal_weight=0.02)
