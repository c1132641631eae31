"""NNCLR."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_ssl import layers, losses, optimizers
from keras_ssl._base import checks
from keras_ssl._maths import Taps, Tensor, rows
from keras_ssl.models._queue import Queue
from keras_ssl.models._siamese import PredictorMethod


@keras.saving.register_keras_serializable("keras_ssl")
class NNCLR(PredictorMethod):
    """Contrasts each view with the nearest earlier image to another (Dwibedi et al., 2021).

    Args:
        queue_size: How many earlier projections to look among. Keep it below the number of images,
            or an image's neighbour is often its own earlier self.
        predictor_units: The predictor's hidden widths. Short runs do better with none. The other
            arguments are those of `Method`.

    Example:

    >>> model = kssl.models.NNCLR(backbone, queue_size=64)
    >>> model.compile()
    >>> sorted(model.fit(images, verbose=0).history)
    ['loss', 'nnclr']
    """

    loss_arguments = ("p", "z", "queue")

    def __init__(
        self,
        *args: Any,
        queue_size: int = 1024,
        predictor_units: Sequence[int] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, predictor_units=predictor_units, **kwargs)
        self.queue_size = checks.integer("queue_size", queue_size)

    @classmethod
    def default_projector(cls) -> keras.Layer:
        return layers.Projector((512, 512), output_batch_norm=True)

    @classmethod
    def default_loss(cls) -> keras.losses.Loss:
        return losses.NNCLR(temperature=0.1)

    @classmethod
    def default_optimizer(cls) -> keras.optimizers.Optimizer:
        return optimizers.Muon(0.05)

    def build(self, input_shape: Sequence[int]) -> None:
        super().build(input_shape)
        self.queue = Queue(self.queue_size, self.encoder.output["projection"].shape[-1])

    def objective(self, outputs: Sequence[Taps], labels: Tensor | None) -> dict[str, Tensor]:
        queue = ops.convert_to_tensor(self.queue)
        return self._across_views(outputs, "prediction", "projection", queue)

    def after_step(self, outputs: Sequence[Taps]) -> None:
        # Only now, or each row would find itself.
        self.queue.push(rows.normalize(outputs[0]["projection"]))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "queue_size": self.queue_size}
