"""Steps that are taken and undone: to see that a run can train, and how fast."""

import time

from keras_ssl._base import notes, stages
from keras_ssl._recipes import distilling
from keras_ssl.models.internal import Paced, Plan
from keras_ssl.runs._training import _variables
from keras_ssl.runs._training._run import Logs, Run
from keras_ssl.runs._training._stopwatch import CHECKPOINTS, MONITOR, SHARES

# What follows training, as multiples of two things that are timed before it: scoring the start, and
# compiling the step, which shows how large the network and how quick the machine is.
_SCORING, _WRITING = 2.5, 0.6
# A few seconds of steps foretell the others only so well.
_SAFETY = 0.9


def rehearse(run: Run, plan: Plan, *callbacks: object) -> None:
    with run.devices.scope():
        initial = _variables.snapshot(run.model)
    run.fit(plan, *callbacks)
    with run.devices.scope():
        _variables.restore(run.model, initial)


def settle_length(run: Run) -> None:
    """Turns `max_time` into a number of steps, which the schedule must know from the start."""
    if (deadline := run.setup.deadline) is None:
        return
    run.setup.report(stages.Progress("measuring"))
    began = time.perf_counter()
    if run.recipe.evaluate and run.devices.is_chief:
        _ = run.examiner.baselines
    plan, every, scoring = run.plan(10**6), run.recipe.monitor_every, time.perf_counter() - began
    rehearse(run, plan, timer := _StepTimer(run, plan, min(0.02 * deadline.seconds, 20)))
    to_finish = _SCORING * scoring + _WRITING * timer.seconds_to_compile
    upkeep = SHARES[CHECKPOINTS] + SHARES[MONITOR] * (every == "auto")
    per_step = timer.seconds_per_step * (1 + upkeep)
    if run.monitor is not None and every != "auto":
        per_step += run.monitor.seconds_per_check() / (every * plan.length)
    per_step, minus_seconds = run.devices.largest(per_step, -deadline.for_training(to_finish))
    steps = max(1, int(_SAFETY * -minus_seconds / per_step))
    if steps > (most := distilling.most_steps(run.recipe, plan.length)):
        steps = int(most)
        notes.tell("The run will end early, since more steps would only learn its images by heart.")
    run.recipe = run.recipe.replace(max_time=None, steps=steps)
    run.state.recipe = run.recipe.table()


class _StepTimer(Paced):
    """Times steps for about `seconds`, and then ends `fit`."""

    def __init__(self, run: Run, plan: Plan, seconds: float) -> None:
        super().__init__()
        self._run, self._plan, self._seconds = run, plan, seconds
        self._ticks: list[tuple[float, int]] = []
        self.seconds_per_step, self._began = 0.0, time.perf_counter()

    @property
    def seconds_to_compile(self) -> float:
        return self._ticks[0][0] - self._began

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
