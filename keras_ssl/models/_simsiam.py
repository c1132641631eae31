"""SimSiam."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_ssl._maths import Taps, Tensor
from keras_ssl.models._siamese import WithoutNegatives


@keras.saving.register_keras_serializable("keras_ssl")
class SimSiam(WithoutNegatives):
    """Predicts each view's projection from the other's, with no negatives (Chen and He, 2021).

    Args:
        predictor_units: The predictor's hidden widths. The other arguments are those of `Method`.

    Example:

    >>> model = kssl.models.SimSiam(backbone)
    >>> model.compile()
    >>> sorted(model.fit(images, verbose=0).history)
    ['loss', 'negative_cosine']
    """

    def __init__(self, *args: Any, predictor_units: Sequence[int] = (1024,), **kwargs: Any) -> None:
        super().__init__(*args, predictor_units=predictor_units, **kwargs)
        self._require_predictor()

    def objective(self, outputs: Sequence[Taps], labels: Tensor | None) -> dict[str, Tensor]:
        pairs = [
            {**view, "target": keras.ops.stop_gradient(view["projection"])} for view in outputs
        ]
        return self._across_views(pairs, "prediction", "target")
