"""The loss of methods that need no negatives."""

import keras
from keras import ops

from keras_ssl._maths import Tensor, rows
from keras_ssl.losses._base import BatchLoss


@keras.saving.register_keras_serializable("keras_ssl.losses")
class NegativeCosine(BatchLoss):
    """Minus the mean cosine between predictions `p` and targets `z`. `z` takes no gradient.

    The loss of SimSiam (Chen and He, 2021) and, up to scale, of BYOL (Grill et al., 2020).

    Args:
        name: The name under which it is logged.

    Example:

    >>> float(kssl.losses.NegativeCosine()(np.eye(2), 3 * np.eye(2)))
    -1.0
    """

    def __init__(self, *, name: str = "negative_cosine") -> None:
        super().__init__(name)

    def terms(self, p: Tensor, z: Tensor) -> dict[str, Tensor]:
        p, z = self._pair(p, z)
        cosines = ops.sum(rows.normalize(p) * rows.normalize(ops.stop_gradient(z)), axis=1)
        return {self.name: -ops.mean(cosines)}
