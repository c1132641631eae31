"""DINO."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_ssl import losses
from keras_ssl._base import checks
from keras_ssl._maths import Taps, Tensor, rows
from keras_ssl.models import _prototypes
from keras_ssl.models._siamese import TeacherMethod
from keras_ssl.models._step import _terms

_CENTER_MOMENTUM = 0.9


@keras.saving.register_keras_serializable("keras_ssl")
class DINO(TeacherMethod):
    """Matches a slowly moving teacher's assignment of each image (Caron et al., 2021).

    The logits are the cosines from the projection to some prototypes, which are no part of the
    encoder. The encoder is the student.

    Args:
        prototypes: How many there are.
        sinkhorn: Spread the teacher's outputs with Sinkhorn's algorithm, as DINOv2 does. Otherwise
            their running mean is taken from them.
        momentum: The teacher's momentum at the start. It rises to 1 over each call of `fit`. The
            default suits short runs, and the paper has 0.996. The other arguments are those of
            `Method`.

    Example:

    >>> model = kssl.models.DINO(backbone, prototypes=64)
    >>> model.compile()
    >>> sorted(model.fit(images, verbose=0).history)
    ['dino', 'loss']
    """

    def __init__(
        self,
        *args: Any,
        prototypes: int = 2048,
        sinkhorn: bool = True,
        momentum: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, momentum=momentum, **{"predictor_units": (), **kwargs})
        self.prototypes = checks.integer("prototypes", prototypes, minimum=2)
        self.sinkhorn = checks.flag("sinkhorn", sinkhorn)
        self.loss_arguments = ("student", "teacher", "center")[: 2 if sinkhorn else 3]

    @classmethod
    def default_loss(cls) -> keras.losses.Loss:
        return losses.DINO(teacher_temperature=0.02)

    def build(self, input_shape: Sequence[int]) -> None:
        super().build(input_shape)
        self.directions = _prototypes.add_to(self, self.prototypes, "prototypes")
        self.targets = _prototypes.add_to(self, self.prototypes, "targets", trainable=False)
        self.targets.assign(self.directions.numpy())
        fixed = {"dtype": "float32", "trainable": False, "autocast": False}
        self.center = self.add_weight((self.prototypes,), "zeros", name="center", **fixed)

    def objective(self, outputs: Sequence[Taps], labels: Tensor | None) -> dict[str, Tensor]:
        directions = rows.normalize(ops.convert_to_tensor(self.directions))
        student = _prototypes.cosines(outputs, "prediction", directions)
        center = [] if self.sinkhorn else [ops.convert_to_tensor(self.center)]
        return _terms.loss_terms(self.loss, student, self._taught(outputs), *center)

    def after_step(self, outputs: Sequence[Taps]) -> None:
        if not self.sinkhorn:
            mean = ops.mean(self._taught(outputs), axis=(0, 1))
            self.center.assign(_CENTER_MOMENTUM * self.center + (1 - _CENTER_MOMENTUM) * mean)
        rate = self.teacher._rate(self.run_progress())
        self.targets.assign(self.targets + rate * (self.directions - self.targets))
        super().after_step(outputs)

    def _taught(self, outputs: Sequence[Taps]) -> Tensor:
        targets = rows.normalize(ops.convert_to_tensor(self.targets))
        return _prototypes.cosines(self.global_views(outputs), "target_projection", targets)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "prototypes": self.prototypes, "sinkhorn": self.sinkhorn}
