"""The callbacks that follow a run: its step, its display and its log."""

from collections.abc import Mapping
from typing import Any

from keras_ssl._base.stages import Progress, Report
from keras_ssl.callbacks.internal import Board
from keras_ssl.models.internal import Paced, Plan, StopOnNonFinite
from keras_ssl.runs._training import _files
from keras_ssl.runs._training._run import Run
from keras_ssl.runs._training._stepwise import Logs, Stepwise
from keras_ssl.runs._training._stopwatch import FIRST_STEP, STEPS, Stopwatch


class StepCounter(StopOnNonFinite):
    """Keeps the state's step and the stopwatch, and names a broken loss by the run's steps."""

    def __init__(self, run: Run, plan: Plan, stopwatch: Stopwatch) -> None:
        super().__init__()
        self._state, self._plan, self._stopwatch = run.state, plan, stopwatch
        self._activity = FIRST_STEP

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        super().on_epoch_begin(epoch)
        self._steps_before = self._state.step
        self._stopwatch.switch(self._activity)

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        self._state.step, self._activity = self._plan.step, STEPS
        self._stopwatch.switch(STEPS)
        super().on_train_batch_end(batch, logs)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._stopwatch.switch(STEPS)
        super().on_epoch_end(epoch, logs)

    def _where(self, first: int, last: int) -> str:
        first, last = self._steps_before + first, self._steps_before + last
        return f"at step {last}" if first >= last else f"at one of the steps {first} to {last}"


class Display(Stepwise):
    """Reports every step, with the logs that were read last."""

    def __init__(self, plan: Plan, report: Report) -> None:
        super().__init__(plan)
        self._report = report
        self._logs: Mapping[str, float] = {}

    def _after_step(self, logs: Logs) -> None:
        plan, self._logs = self._plan, dict(logs or self._logs)
        self._report(Progress("training", plan.step, plan.total_steps, plan.length, self._logs))


class EpochLog(Paced):
    """Adds a line to the log after each epoch, with whatever earlier callbacks put into `logs`."""

    def __init__(self, run: Run, board: Board | None) -> None:
        super().__init__()
        self._run, self._board = run, board

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        state, source = self._run.state, self._run.source
        images = (state.step - epoch * source.steps_per_epoch) * source.batch_size
        line = {"loss": logs["loss"], **logs, "images_per_second": round(images / state.seconds, 2)}
        source.compare_with(state.seconds)
        state.seconds = 0.0
        state.history.append({"epoch": epoch + 1, "step": state.step, **line})
        _files.append_metrics(self._run.folder, state.history[-1])
        if self._board is not None:
            self._board.write(state.step, line)
