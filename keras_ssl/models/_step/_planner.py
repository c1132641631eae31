"""Lays out each call of `fit` on the clock, and moves the learning rate along it."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_ssl.models._step._clock import Schedule
from keras_ssl.models._step._plan import Plan

_RATE_CALLBACKS = (keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau)


class Planner:
    """`default_rate` is the peak of a default optimizer. A user's own optimizer keeps its rate."""

    def __init__(self, default_rate: float | None = None) -> None:
        self.default_rate = default_rate
        # A peak learning rate, and its shape over the run.
        self._schedule: tuple[float, Schedule] | None = None

    def lay_out(
        self,
        model: keras.Model,
        callbacks: Sequence[Any],
        first_epoch: int,
        epochs: int,
        length: int,
    ) -> None:
        if plan := next((each for each in callbacks if isinstance(each, Plan)), None):
            model._clock.plan(0, plan.total_steps, length)
            self._follow(model, (plan.rate, plan.schedule))
            return
        first_step = int(model._clock.step.numpy()) - first_epoch * length
        model._clock.plan(first_step, epochs * length, length)
        is_scheduled = any(isinstance(each, _RATE_CALLBACKS) for each in callbacks)
        rate = None if is_scheduled else self.default_rate
        self._follow(model, None if rate is None else (rate, Schedule()))

    def _follow(self, model: keras.Model, schedule: tuple[float, Schedule] | None) -> None:
        if schedule != self._schedule:
            if self._schedule is not None:
                model.optimizer.learning_rate.assign(self._schedule[0])
            # The traced step has the old schedule built in.
            self._schedule, model.train_function = schedule, None
        self.set_rate(model)

    def set_rate(self, model: keras.Model) -> None:
        if self._schedule is not None:
            (peak, shape), clock = self._schedule, model._clock
            # Back to the peak after the last step, so that nothing later trains at a rate of 0.
            share = ops.where(clock.progress() < 1, shape.share(clock), 1.0)
            model.optimizer.learning_rate.assign(peak * share)
