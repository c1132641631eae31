"""Lets `fit` run to an exact step, and begin in the middle of an epoch."""

from collections.abc import Mapping
from typing import Any

import keras

from keras_ssl.models._step._clock import Schedule
from keras_ssl.models._step._pacing import Paced


class Plan(Paced):
    """Among the callbacks of `fit`, it replaces the plan that `fit` would lay out itself.

    It counts from the model's first step ever. Put it first, so that the others see its `step`.
    """

    def __init__(self, total_steps: int, length: int, rate: float, schedule: Schedule) -> None:
        super().__init__()
        self.total_steps, self.length, self.step = total_steps, length, 0
        self.rate, self.schedule = rate, schedule

    @property
    def epochs(self) -> int:
        return -(-self.total_steps // self.length)

    @property
    def is_at_end_of_epoch(self) -> bool:
        return self.step % self.length == 0 or self.step == self.total_steps

    def arguments(self, step: int) -> dict[str, Any]:
        """For the `fit` of a model that has taken `step` steps."""
        done = self.epochs if step >= self.total_steps else step // self.length
        return {"epochs": self.epochs, "initial_epoch": done}

    def set_model(self, model: keras.Model) -> None:
        super().set_model(model)
        # Not `self.model`, which on JAX copies all state back from the device.
        self._trained = model

    def on_train_begin(self, logs: Any = None) -> None:
        self.step = int(self._trained._clock.step.numpy())
        means = () if self.is_at_end_of_epoch else self._trained.metrics_variables
        self._means = [(variable, variable.numpy()) for variable in means]

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        # Keras has just reset the means of an epoch that is partly done.
        while self._means:
            variable, value = self._means.pop()
            variable.assign(value)

    def on_train_batch_end(self, batch: int, logs: Mapping[str, float] | None = None) -> None:
        self.step += 1
        # Keras knows one length for all epochs, and this is its only way out of one.
        self._trained.stop_training = self.is_at_end_of_epoch

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._trained.stop_training = not self.is_at_end_of_epoch
