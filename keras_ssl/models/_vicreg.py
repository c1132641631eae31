"""VICReg."""

import keras

from keras_ssl import layers, losses
from keras_ssl.models._method import Method


@keras.saving.register_keras_serializable("keras_ssl")
class VICReg(Method):
    """Pulls views together while keeping features varied and uncorrelated (Bardes et al., 2022).

    The arguments are those of `Method`.

    Example:

    >>> model = kssl.models.VICReg(backbone)
    >>> model.compile()
    >>> sorted(model.fit(images, verbose=0).history)
    ['covariance', 'invariance', 'loss', 'variance']
    """

    @classmethod
    def default_projector(cls) -> keras.Layer:
        return layers.Projector((512, 512))

    @classmethod
    def default_loss(cls) -> keras.losses.Loss:
        # At the paper's 25, the projections shrink until the covariance term no longer acts.
        return losses.VICReg(variance_weight=250)
