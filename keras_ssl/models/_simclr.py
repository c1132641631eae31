"""SimCLR."""

import keras

from keras_ssl import layers, losses
from keras_ssl.models._method import Method


@keras.saving.register_keras_serializable("keras_ssl")
class SimCLR(Method):
    """Contrasts two views of each image with the rest of the batch (Chen et al., 2020).

    The default loss is `kssl.losses.NTXent`, at half its usual temperature after a non-negative
    head. Compiled with `kssl.losses.Spectral`, it is spectral contrastive learning. The arguments
    are those of `Method`.

    Example:

    >>> model = kssl.models.SimCLR(backbone, kssl.layers.NonNegProjector(units=(64, 16)))
    >>> model.compile()
    >>> history = model.fit(images, batch_size=8, verbose=0)
    >>> list(model.encoder.predict(images, verbose=0))
    ['backbone', 'head_1', 'projection']
    """

    _ldreg_weight = 0.1

    @classmethod
    def default_loss(cls) -> keras.losses.Loss:
        return losses.NTXent()

    @classmethod
    def _starting_loss(cls, head: type) -> keras.losses.Loss | None:
        loss, usual = cls.default_loss(), losses.NTXent()
        is_usual = type(loss) is losses.NTXent and loss.temperature == usual.temperature
        if is_usual and issubclass(head, layers.NonNegProjector):
            # Non-negative vectors have only half the usual range of cosines.
            return losses.NTXent(usual.temperature / 2)
        return loss
