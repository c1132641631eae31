"""Warm-up followed by decay."""

from typing import Any

import keras

from keras_ssl._base import checks
from keras_ssl._maths import Tensor, schedule


@keras.saving.register_keras_serializable("keras_ssl")
class WarmupDecay(keras.optimizers.schedules.LearningRateSchedule):
    """A learning rate that rises linearly, then falls to 0.

    Args:
        learning_rate: The peak.
        total_steps: The length of the run, warm-up included.
        warmup_steps: The length of the warm-up. A run that ends sooner never reaches the peak.
        decay: `"cosine"`, `"linear"` or `"constant"`.

    Example:

    >>> schedule = kssl.optimizers.WarmupDecay(0.5, total_steps=110, warmup_steps=10)
    >>> [round(float(schedule(step)), 2) for step in (0, 10, 60, 110)]
    [0.05, 0.5, 0.25, 0.0]
    """

    def __init__(
        self, learning_rate: float, total_steps: int, warmup_steps: int = 0, decay: str = "cosine"
    ) -> None:
        self.learning_rate = checks.number("learning_rate", learning_rate)
        self.total_steps = checks.integer("total_steps", total_steps)
        self.warmup_steps = checks.integer("warmup_steps", warmup_steps, minimum=0)
        self.decay = checks.choice("decay", decay, schedule.DECAYS)

    def __call__(self, step: Tensor) -> Tensor:
        share = schedule.warmup_decay(step, self.total_steps, self.warmup_steps, self.decay)
        return self.learning_rate * share

    def get_config(self) -> dict[str, Any]:
        return {
            "learning_rate": self.learning_rate,
            "total_steps": self.total_steps,
            "warmup_steps": self.warmup_steps,
            "decay": self.decay,
        }


def checked_rate(learning_rate: Any) -> Any:
    """A schedule as it is, and a number as the float that Keras insists on."""
    if callable(learning_rate):
        return learning_rate
    return checks.number("learning_rate", learning_rate)
