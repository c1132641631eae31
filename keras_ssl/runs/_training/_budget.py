"""Turns `max_time` into a number of steps, which the schedule must know from the start."""

import time
from collections.abc import Mapping

from keras_ssl.models.internal import Paced, Plan
from keras_ssl.runs._training import _variables
from keras_ssl.runs._training._monitoring import RunMonitor
from keras_ssl.runs._training._run import Run
from keras_ssl.runs._training._stopwatch import CHECKPOINTS, MONITOR, SHARES


class StepTimer(Paced):
    """Times steps for about `seconds`, and then ends `fit`."""

    def __init__(self, run: Run, plan: Plan, seconds: float) -> None:
        super().__init__()
        self._run, self._plan, self._seconds = run, plan, seconds
        self._ticks: list[tuple[float, int]] = []
        self.seconds_per_step = 0.0

    def on_train_batch_end(self, batch: int, logs: Mapping[str, float] | None = None) -> None:
        # Only once the logs are read has the device caught up.
        if logs:
            self._ticks.append((time.perf_counter(), self._plan.step))
        # The first step traces, and the next still fill caches.
        if logs and len(self._ticks) > 3:
            (began, first), (now, last) = self._ticks[1], self._ticks[-1]
            if self._run.agreed(now - began > self._seconds, logs):
                self.seconds_per_step = (now - began) / (last - first)
                self._run.model.stop_training = True

    def on_epoch_end(self, epoch: int, logs: Mapping[str, float] | None = None) -> None:
        self._run.model.stop_training = bool(self.seconds_per_step)


def steps_within(seconds: float, run: Run, monitor: RunMonitor | None) -> int:
    """Times some steps, undoes them, and returns how many fit into what is left."""
    began = time.perf_counter()
    with run.devices.scope():
        initial = _variables.snapshot(run.model)
    plan = run.plan(10**6)
    timer = StepTimer(run, plan, min(0.02 * seconds, 20))
    run.fit(plan, timer)
    with run.devices.scope():
        _variables.restore(run.model, initial)
    every = run.recipe.monitor_every
    per_step = timer.seconds_per_step * (
        1 + SHARES[CHECKPOINTS] + SHARES[MONITOR] * (every == "auto")
    )
    if monitor is not None and every != "auto":
        monitor.rehearse()
        traced = time.perf_counter()
        monitor.rehearse()
        per_step += (time.perf_counter() - traced) / (every * plan.length)
    per_step, spent = run.devices.largest(per_step, time.perf_counter() - began)
    return max(1, int((seconds - spent) / per_step))
