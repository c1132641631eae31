"""SwAV."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_ssl import layers, losses
from keras_ssl._base import checks
from keras_ssl._maths import Taps, Tensor, rows
from keras_ssl.models import _prototypes
from keras_ssl.models._method import Method
from keras_ssl.models._queue import Queue
from keras_ssl.models._step import _terms


@keras.saving.register_keras_serializable("keras_ssl")
class SwAV(Method):
    """Predicts one view's cluster from another view, with no teacher (Caron et al., 2020).

    Args:
        prototypes: The number of clusters. Their directions are no part of the encoder.
        queue_size: How many earlier rows of each global view help to balance the clusters, which
            small batches need. 0 is no queue.
        queue_start_epoch: The queue is used from this epoch on, once it is full. An early one
            upsets training. The other arguments are those of `Method`.

    Example:

    >>> model = kssl.models.SwAV(backbone, prototypes=64)
    >>> model.compile()
    >>> sorted(model.fit(images, verbose=0).history)
    ['loss', 'swav']
    """

    loss_arguments = ("scores", "targets")

    def __init__(
        self,
        *args: Any,
        prototypes: int = 2048,
        queue_size: int = 0,
        queue_start_epoch: float = 15,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.prototypes = checks.integer("prototypes", prototypes, minimum=2)
        self.queue_size = checks.integer("queue_size", queue_size, minimum=0)
        self.queue_start_epoch = checks.number("queue_start_epoch", queue_start_epoch)

    @classmethod
    def default_projector(cls) -> keras.Layer:
        return layers.Projector(output_batch_norm=True)

    @classmethod
    def default_loss(cls) -> keras.losses.Loss:
        return losses.SwAV(epsilon=0.025)

    def build(self, input_shape: Sequence[int]) -> None:
        super().build(input_shape)
        unit = keras.constraints.UnitNorm(axis=1)
        self.directions = _prototypes.add_to(self, self.prototypes, "prototypes", constraint=unit)
        views = len(self.global_views(self._all_augmenters())) if self.queue_size else 0
        width = self.directions.shape[1]
        self.queues = [Queue(self.queue_size, width, f"queue_{view}") for view in range(views)]

    def objective(self, outputs: Sequence[Taps], labels: Tensor | None) -> dict[str, Tensor]:
        directions = ops.convert_to_tensor(self.directions)
        scores = _prototypes.cosines(outputs, "projection", directions)
        targets = scores[: len(self.queues or self.global_views(outputs))]
        plain = _terms.loss_terms(self.loss, scores, targets)
        if not self.queues:
            return plain
        earlier = ops.stack([rows.inner(queue, directions) for queue in self.queues])
        helped = _terms.loss_terms(self.loss, scores, ops.concatenate([targets, earlier], axis=1))
        pushed = ops.cast(self._clock.step, "float32") * rows.count(scores[0])
        is_used = (pushed >= self.queue_size) & (self._clock.epoch() >= self.queue_start_epoch)
        return {name: ops.where(is_used, helped[name], plain[name]) for name in plain}

    def after_step(self, outputs: Sequence[Taps]) -> None:
        for queue, view in zip(self.queues, outputs, strict=False):
            queue.push(rows.normalize(view["projection"]))

    def get_config(self) -> dict[str, Any]:
        names = ("prototypes", "queue_size", "queue_start_epoch")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
