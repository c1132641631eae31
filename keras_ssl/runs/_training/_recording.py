"""Trains a run to its last step, and keeps its log and its checkpoints on the way."""

import contextlib
import json
import os
import signal
import stat
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl._base import run_folder, writing
from keras_ssl._base.stages import Progress
from keras_ssl.models.internal import Paced, Plan, StopOnNonFinite, require_finite
from keras_ssl.runs._training import _checkpoint, _variables
from keras_ssl.runs._training._run import Logs, Run
from keras_ssl.runs._training._stopwatch import CHECKPOINTS, FIRST_STEP, STEPS

# Windows has none.
_HANGUP = getattr(signal, "SIGHUP", None)


class Stopped(KeyboardInterrupt):
    """A signal ended the run, after a checkpoint was written."""

    def __init__(self, message: str, number: int) -> None:
        super().__init__(message)
        self.number = number


def fit(run: Run) -> None:
    plan = run.plan(run.recipe.steps or (run.recipe.epochs or 0) * run.source.steps_per_epoch)
    try:
        with _noting_signals() as signals:
            # In this order, the monitor's check is in the epoch's line and in its checkpoint.
            callbacks = StepCounter(run, plan), run.monitor, _Recorder(run, plan, signals)
            run.fit(plan, *filter(None, callbacks))
    except FloatingPointError as error:
        kept = f"The last good checkpoint is kept in {run.folder / run_folder.CHECKPOINTS}."
        raise FloatingPointError(f"{error} {kept}") from None
    finally:
        if run.board is not None:
            run.board.close()


class StepCounter(StopOnNonFinite):
    """Keeps the state's step and the stopwatch, and names a broken loss by the run's steps."""

    def __init__(self, run: Run, plan: Plan) -> None:
        super().__init__()
        self._state, self._plan, self._stopwatch = run.state, plan, run.stopwatch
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


class _Recorder(Paced):
    """Reports each step, logs each epoch, and saves.

    It saves at the start and the end, by the timer, after each epoch that can pay for it, and
    before it stops for a signal.
    """

    def __init__(self, run: Run, plan: Plan, signals: list[int]) -> None:
        super().__init__()
        self._run, self._plan, self._signals = run, plan, signals
        self._logs: dict[str, float] = {}

    def on_train_begin(self, logs: Any = None) -> None:
        self._save()
        if self._run.devices.is_chief:
            # A run that was killed may have logged past its last checkpoint.
            lines = "".join(json.dumps(line) + "\n" for line in self._run.state.history)
            writing.write_text(self._run.folder / run_folder.METRICS, lines)

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        # An epoch's last step waits for the epoch's end, when the logs are complete.
        if not self._plan.is_at_end_of_epoch:
            self._after_step(logs, is_due=False)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        run, progress = self._run, self._plan.step / self._plan.total_steps
        if run.devices.is_chief:
            self._log(epoch, logs)
        is_cheap = run.devices.is_chief and run.stopwatch.affords(CHECKPOINTS, progress)
        self._after_step(logs, is_due=progress == 1 or is_cheap)

    def _after_step(self, logs: Logs, is_due: bool) -> None:
        run, plan, self._logs = self._run, self._plan, dict(logs or self._logs)
        run.setup.report(Progress("training", plan.step, plan.total_steps, plan.length, self._logs))
        is_late = time.perf_counter() - self._saved_at >= run.recipe.checkpoint_seconds
        number = run.agreed(max(self._signals, default=0), logs)
        if number or run.agreed(is_due or is_late, logs):
            self._save()
        if number:
            raise Stopped(
                f"Stopped and saved at step {plan.step} of {plan.total_steps}. "
                f"Continue with: keras-ssl train --resume {run.folder}",
                int(number),
            )

    def _log(self, epoch: int, logs: dict[str, float]) -> None:
        run, state, source = self._run, self._run.state, self._run.source
        images = (state.step - epoch * source.steps_per_epoch) * source.batch_size
        line = {"loss": logs["loss"], **logs, "images_per_second": round(images / state.seconds, 2)}
        source.compare_with(state.seconds)
        state.seconds = 0.0
        state.history.append({"epoch": epoch + 1, "step": state.step, **line})
        writing.append_text(run.folder / run_folder.METRICS, json.dumps(state.history[-1]) + "\n")
        if run.board is not None:
            run.board.write(state.step, line)

    def _save(self) -> None:
        """Every worker must call it. Nothing that is not finite is ever written."""
        run, model = self._run, self.model
        with run.stopwatch.pausing_for(CHECKPOINTS):
            with run.devices.scope():
                arrays = _variables.snapshot(model)
            totals = {name: arrays[f"log/{name}/total"] for name in model._log.means}
            require_finite(totals, f"by step {run.state.step}")
            if not all(np.isfinite(array).all() for array in arrays.values()):
                raise FloatingPointError(
                    f"Some weights are not finite after step {run.state.step}, although the loss "
                    f"({', '.join(totals)}) still was. Lower the learning rate."
                )
            if run.monitor is not None and (best := run.monitor.earlier_best()) is not None:
                arrays |= dict(zip(_variables.names_of_best(model), best, strict=True))
            if run.devices.is_chief:
                _checkpoint.write(run.folder, run.state, arrays)
        self._saved_at = time.perf_counter()


@contextlib.contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """Ctrl-C, SIGTERM and SIGHUP go into the list, so that the step in progress can finish."""
    received: list[int] = []

    def note(number: int, _: Any) -> None:
        received.append(number)
        # Two can come at once: one from the terminal, and one that a launcher passes on.
        if len(received) > 2:
            raise KeyboardInterrupt

    def note_hangup(number: int, _: Any) -> None:
        # The kernel, the shell and a launcher may each send one, and none means impatience.
        received[:] = received or [number]
        # A write to the closed terminal, or to a pipe into it, would end the run before it saves.
        with contextlib.suppress(OSError), Path(os.devnull).open("w") as nowhere:
            for descriptor in (1, 2):
                if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                    os.dup2(nowhere.fileno(), descriptor)

    handlers = {signal.SIGINT: note, signal.SIGTERM: note}
    # Under `nohup` the run is meant to outlive its terminal.
    if _HANGUP and signal.getsignal(_HANGUP) != signal.SIG_IGN:
        handlers[_HANGUP] = note_hangup
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number, handler in handlers.items():
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield received
