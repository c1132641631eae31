"""Losses that ask the views of an image to fall on the same prototypes."""

from typing import Any

import keras
from keras import ops

from keras_ssl._backend import replicas
from keras_ssl._base import checks
from keras_ssl._maths import Tensor, rows
from keras_ssl.losses._base import BatchLoss

_SINKHORN_ROUNDS = 3


@keras.saving.register_keras_serializable("keras_ssl.losses")
class DINO(BatchLoss):
    """The cross-entropy from a teacher's sharpened outputs to a student's (Caron et al., 2021).

    Call it as `loss(student, teacher, center=None)`, on logits of shape (views, rows, width). The
    teacher has the global views, which come first in the student's too, and takes no gradient.
    Without a centre, Sinkhorn's algorithm spreads the teacher's outputs, as in DINOv2.

    Args:
        student_temperature: Divides the student's logits.
        teacher_temperature: Divides the teacher's. A lower one gives sharper targets.
        name: The name under which it is logged.

    Example:

    >>> logits = np.stack([np.eye(2), np.eye(2)])
    >>> round(float(kssl.losses.DINO(0.5, 0.04)(logits, logits)), 4)
    0.1269
    """

    def __init__(
        self,
        student_temperature: float = 0.1,
        teacher_temperature: float = 0.04,
        *,
        name: str = "dino",
    ) -> None:
        super().__init__(name)
        self.student_temperature = checks.positive("student_temperature", student_temperature)
        self.teacher_temperature = checks.positive("teacher_temperature", teacher_temperature)

    def terms(
        self, student: Tensor, teacher: Tensor, center: Tensor | None = None
    ) -> dict[str, Tensor]:
        student, teacher = _checked(self, student, teacher)
        if center is None:
            # The views share one problem.
            stacked = ops.reshape(teacher, (-1, teacher.shape[2]))
            targets = sinkhorn(stacked, self.teacher_temperature)
            targets = ops.reshape(targets, (teacher.shape[0], -1, teacher.shape[2]))
        else:
            targets = ops.softmax((teacher - rows.widen(center)) / self.teacher_temperature)
        return {self.name: _across_views(targets, student / self.student_temperature)}

    def get_config(self) -> dict[str, Any]:
        names = ("student_temperature", "teacher_temperature")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


@keras.saving.register_keras_serializable("keras_ssl.losses")
class SwAV(BatchLoss):
    """Each view predicts the balanced assignment of the other views (Caron et al., 2020).

    Call it as `loss(scores, targets)`, on cosines to the prototypes of shape (views, rows, width).
    `targets` are the scores of the global views, which come first, and take no gradient. They may
    have more rows, from a queue, which only help to balance the others.

    Args:
        temperature: Divides the scores.
        epsilon: Divides the targets. A lower one gives sharper assignments.
        name: The name under which it is logged.

    Example:

    >>> scores = np.stack([np.eye(2), np.eye(2)])
    >>> round(float(kssl.losses.SwAV(temperature=0.5)(scores, scores)), 4)
    0.1269
    """

    def __init__(
        self, temperature: float = 0.1, epsilon: float = 0.05, *, name: str = "swav"
    ) -> None:
        super().__init__(name)
        self.temperature = checks.positive("temperature", temperature)
        self.epsilon = checks.positive("epsilon", epsilon)

    def terms(self, scores: Tensor, targets: Tensor) -> dict[str, Tensor]:
        scores, targets = _checked(self, scores, targets)
        assigned = sinkhorn(targets, self.epsilon)[:, : ops.shape(scores)[1]]
        return {self.name: _across_views(assigned, scores / self.temperature)}

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "temperature": self.temperature, "epsilon": self.epsilon}


def sinkhorn(scores: Tensor, epsilon: float) -> Tensor:
    """Rows that sum to 1, and use all columns about equally. Logarithms cannot overflow."""
    logs = scores / epsilon
    for _ in range(_SINKHORN_ROUNDS):
        logs = logs - ops.logsumexp(logs, axis=-2, keepdims=True)
        logs = logs - ops.logsumexp(logs, axis=-1, keepdims=True)
    # The floor keeps small shares out of the subnormal range, where CPUs are slow.
    return ops.exp(ops.maximum(logs, -60.0))


def _across_views(targets: Tensor, logits: Tensor) -> Tensor:
    """The mean cross-entropy from each target to the logits of every other view."""
    (leading, _, _), (views, _, _) = targets.shape, logits.shape
    logs = ops.log_softmax(logits)
    others = ops.sum(logs, axis=0, keepdims=True) - logs[:leading]
    return -ops.mean(ops.sum(ops.stop_gradient(targets) * others, axis=2)) / (views - 1)


def _checked(loss: BatchLoss, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    logits, targets = rows.widen(logits), ops.stop_gradient(rows.widen(targets))
    a, b = tuple(logits.shape), tuple(targets.shape)
    if len(a) != 3 or len(b) != 3 or a[2] != b[2] or a[0] < max(b[0], 2):
        raise ValueError(
            f"{type(loss).__name__} expects two stacks of shape (views, rows, width), the first "
            f"with at least two views and the second with no more. Received shapes {a} and {b}."
        )
    if replicas.count() == 1:
        return logits, targets
    # Further targets are from a queue, which every replica has whole.
    own = ops.shape(logits)[1]
    return _gathered(logits), ops.concatenate([_gathered(targets[:, :own]), targets[:, own:]], 1)


def _gathered(stack: Tensor) -> Tensor:
    return ops.swapaxes(replicas.gather(ops.swapaxes(stack, 0, 1)), 0, 1)
