"""Where a run stands."""

import dataclasses
import random
from typing import Any

import keras
from keras import ops

from keras_ssl._base import checks
from keras_ssl._maths import Tensor, draws, schedule


class Clock(keras.layers.Layer):
    """The seed, the step and the plan, as weights.

    So they are saved, they are equal on all workers, and changing them needs no new trace.
    """

    def __init__(self, seed: int | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # Like Keras's own layers, follow `keras.utils.set_random_seed`. Float32 holds 24 bits.
        self.seed = self._counter("seed", random.getrandbits(24) if seed is None else seed)
        self.step = self._counter("step", 0)
        self.first_step = self._counter("first_step", 0)
        self.total_steps = self._counter("total_steps", 0)
        self.steps_per_epoch = self._counter("steps_per_epoch", 1)
        self.built = True

    def _counter(self, name: str, value: int) -> keras.Variable:
        initializer = keras.initializers.Constant(value)
        return self.add_weight(
            shape=(), initializer=initializer, dtype="int", trainable=False, name=name
        )

    def plan(self, first_step: int, total_steps: int, steps_per_epoch: int) -> None:
        self.first_step.assign(first_step)
        self.total_steps.assign(total_steps)
        self.steps_per_epoch.assign(steps_per_epoch)

    def elapsed(self) -> Tensor:
        """Steps since the plan began."""
        return ops.cast(self.step - self.first_step, "float32")

    def progress(self) -> Tensor:
        """From 0 to 1 over the plan, and 0 without one."""
        total = ops.cast(self.total_steps, "float32")
        return ops.minimum(self.elapsed(), total) / ops.maximum(total, 1.0)

    def epoch(self) -> Tensor:
        """Epochs since the model was made."""
        return ops.cast(self.step, "float32") / ops.cast(self.steps_per_epoch, "float32")

    def step_seed(self, stream: int) -> Tensor:
        """A seed that is new at every step, and for each `stream`."""
        return draws.fold(draws.fold(self.seed, self.step), stream)


@dataclasses.dataclass
class Schedule:
    """The shape of the learning rate over a plan of any length.

    The warm-up lasts `warmup_epochs` if that is above 0, and otherwise `warmup_share` of the plan.
    """

    warmup_share: float = 0.02
    warmup_epochs: float = 0.0
    decay: str = "linear"

    def __post_init__(self) -> None:
        checks.number("warmup_share", self.warmup_share, maximum=1)
        checks.number("warmup_epochs", self.warmup_epochs)
        checks.choice("decay", self.decay, schedule.DECAYS)

    def share(self, clock: Clock) -> Tensor:
        span = clock.steps_per_epoch if self.warmup_epochs else clock.total_steps
        warmup = ops.floor((self.warmup_epochs or self.warmup_share) * ops.cast(span, "float32"))
        return schedule.warmup_decay(clock.elapsed(), clock.total_steps, warmup, self.decay)
