"""MoCo."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_ssl import losses
from keras_ssl._base import checks
from keras_ssl._maths import Taps, Tensor, rows
from keras_ssl.models._queue import Queue
from keras_ssl.models._siamese import TeacherMethod


@keras.saving.register_keras_serializable("keras_ssl")
class MoCo(TeacherMethod):
    """Contrasts each view with a slowly moving teacher's keys.

    With a queue it is MoCo v2 (He et al., 2020): earlier keys are the negatives, and the two
    directions are averaged. Without one it is v3 (Chen et al., 2021): the batch's keys are the
    negatives, and the two directions are summed.

    Args:
        queue_size: How many earlier keys to keep. 0 is no queue.
        momentum: The teacher's momentum at the start. It rises to 1 over each call of `fit`.
        predictor_units: The predictor's hidden widths. `None` is no predictor with a queue, and
            `(512,)` without. The other arguments are those of `Method`.

    Example:

    >>> model = kssl.models.MoCo(backbone, queue_size=64)
    >>> model.compile()
    >>> sorted(model.fit(images, verbose=0).history)
    ['info_nce', 'loss']
    """

    def __init__(
        self,
        *args: Any,
        queue_size: int | None = 1024,
        momentum: float = 0.9,
        predictor_units: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        if predictor_units is None:
            predictor_units = () if queue_size else (512,)
        super().__init__(*args, momentum=momentum, predictor_units=predictor_units, **kwargs)
        self.queue_size = checks.integer("queue_size", queue_size or 0, minimum=0)
        self.loss_arguments = ("query", "key", "negatives")[: 3 if queue_size else 2]

    @classmethod
    def default_loss(cls) -> keras.losses.Loss:
        return losses.InfoNCE()

    def build(self, input_shape: Sequence[int]) -> None:
        super().build(input_shape)
        if self.queue_size:
            self.queue = Queue(self.queue_size, self.encoder.output["projection"].shape[-1])

    def objective(self, outputs: Sequence[Taps], labels: Tensor | None) -> dict[str, Tensor]:
        negatives = [ops.convert_to_tensor(self.queue)] if self.queue_size else []
        terms = self._across_views(outputs, "prediction", "target_projection", *negatives)
        return {name: value if negatives else 2 * value for name, value in terms.items()}

    def after_step(self, outputs: Sequence[Taps]) -> None:
        super().after_step(outputs)
        if self.queue_size:
            self.queue.push(rows.normalize(self.global_views(outputs)[-1]["target_projection"]))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "queue_size": self.queue_size}
