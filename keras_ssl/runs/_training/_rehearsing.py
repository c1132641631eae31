"""Steps that are taken and undone: to see that a run can train, and how fast."""

import time

from keras_ssl._base import settings, stages
from keras_ssl.models.internal import Paced, Plan
from keras_ssl.runs._training import _variables
from keras_ssl.runs._training._run import Logs, Run
from keras_ssl.runs._training._stopwatch import CHECKPOINTS, MONITOR, SHARES


def rehearse(run: Run, plan: Plan, *callbacks: object) -> None:
    with run.devices.scope():
        initial = _variables.snapshot(run.model)
    run.fit(plan, *callbacks)
    with run.devices.scope():
        _variables.restore(run.model, initial)


def settle_length(run: Run) -> None:
    """Turns `max_time` into a number of steps, which the schedule must know from the start."""
    if run.recipe.max_time is None:
        return
    run.setup.report(stages.Progress("measuring"))
    seconds, began = settings.seconds(run.recipe.max_time), time.perf_counter()
    plan, every = run.plan(10**6), run.recipe.monitor_every
    rehearse(run, plan, timer := _StepTimer(run, plan, min(0.02 * seconds, 20)))
    upkeep = SHARES[CHECKPOINTS] + SHARES[MONITOR] * (every == "auto")
    per_step = timer.seconds_per_step * (1 + upkeep)
    if run.monitor is not None and every != "auto":
        per_step += run.monitor.seconds_per_check() / (every * plan.length)
    per_step, spent = run.devices.largest(per_step, time.perf_counter() - began)
    run.recipe = run.recipe.replace(max_time=None, steps=max(1, int((seconds - spent) / per_step)))
    run.state.recipe = run.recipe.table()


class _StepTimer(Paced):
    """Times steps for about `seconds`, and then ends `fit`."""

    def __init__(self, run: Run, plan: Plan, seconds: float) -> None:
        super().__init__()
        self._run, self._plan, self._seconds = run, plan, seconds
        self._ticks: list[tuple[float, int]] = []
        self.seconds_per_step = 0.0

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        # Only once the logs are read has the device caught up.
        if logs:
            self._ticks.append((time.perf_counter(), self._plan.step))
        # The first step traces, and the next still fill caches.
        if logs and len(self._ticks) > 3:
            (began, first), (now, last) = self._ticks[1], self._ticks[-1]
            if self._run.agreed(now - began > self._seconds, logs):
                self.seconds_per_step = (now - began) / (last - first)
                self._run.model.stop_training = True

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._run.model.stop_training = bool(self.seconds_per_step)
