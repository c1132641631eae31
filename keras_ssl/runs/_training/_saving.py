"""The callbacks that write checkpoints: when one is due, and when a signal comes."""

import contextlib
import os
import signal
import stat
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl.models.internal import Plan, require_finite
from keras_ssl.runs._training import _checkpoint, _files, _variables
from keras_ssl.runs._training._monitoring import RunMonitor
from keras_ssl.runs._training._run import Run
from keras_ssl.runs._training._stepwise import Logs, Stepwise
from keras_ssl.runs._training._stopwatch import CHECKPOINTS, Stopwatch

# Windows has none.
_HANGUP = getattr(signal, "SIGHUP", None)


class Checkpoints(Stepwise):
    """Saves at the start, at the end, by the timer, and after each epoch that can pay for it."""

    def __init__(self, run: Run, plan: Plan, stopwatch: Stopwatch, monitor: RunMonitor | None):
        super().__init__(plan)
        self._run, self._stopwatch, self._monitor = run, stopwatch, monitor

    def on_train_begin(self, logs: Any = None) -> None:
        self.save()
        if self._run.devices.is_chief:
            # A run that was killed may have logged past its last checkpoint.
            _files.write_metrics(self._run.folder, self._run.state.history)

    def _after_step(self, logs: Logs) -> None:
        if self._run.agreed(self._is_late() or self._is_due_for_epoch(), logs):
            self.save()

    def _is_due_for_epoch(self) -> bool:
        if not self._plan.is_at_end_of_epoch:
            return False
        progress = self._plan.step / self._plan.total_steps
        is_cheap = self._run.devices.is_chief and self._stopwatch.affords(CHECKPOINTS, progress)
        return progress == 1 or is_cheap

    def _is_late(self) -> bool:
        return time.perf_counter() - self._saved_at >= self._run.recipe.checkpoint_seconds

    def save(self) -> None:
        """Every worker must call it. Nothing that is not finite is ever written."""
        run, model = self._run, self.model
        with self._stopwatch.pausing_for(CHECKPOINTS):
            with run.devices.scope():
                arrays = _variables.snapshot(model)
            totals = {name: arrays[f"log/{name}/total"] for name in model._log.means}
            require_finite(totals, f"by step {run.state.step}")
            if not all(np.isfinite(array).all() for array in arrays.values()):
                raise FloatingPointError(
                    f"Some weights are not finite after step {run.state.step}, although the loss "
                    f"({', '.join(totals)}) still was. Lower the learning rate."
                )
            if self._monitor is not None and (best := self._monitor.earlier_best()) is not None:
                arrays |= dict(zip(_variables.names_of_best(model), best, strict=True))
            if run.devices.is_chief:
                _checkpoint.write(run.folder, run.state, arrays)
        self._saved_at = time.perf_counter()


class Stopped(KeyboardInterrupt):
    """A signal ended the run, after a checkpoint was written."""

    def __init__(self, message: str, number: int) -> None:
        super().__init__(message)
        self.number = number


class Signals(Stepwise):
    """After Ctrl-C, SIGTERM or SIGHUP, lets the step in progress finish, saves, and stops."""

    def __init__(self, run: Run, plan: Plan, checkpoints: Checkpoints) -> None:
        super().__init__(plan)
        self._run, self._checkpoints = run, checkpoints
        self._received: list[int] = []

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
        previous = {number: signal.signal(number, self._note) for number in numbers}
        # Under `nohup` the run is meant to outlive its terminal.
        if is_main and _HANGUP and signal.getsignal(_HANGUP) != signal.SIG_IGN:
            previous[_HANGUP] = signal.signal(_HANGUP, self._note_hangup)
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _note(self, number: int, _: Any) -> None:
        self._received.append(number)
        # Two can come at once: one from the terminal, and one that a launcher passes on.
        if len(self._received) > 2:
            raise KeyboardInterrupt

    def _note_hangup(self, number: int, _: Any) -> None:
        # The kernel, the shell and a launcher may each send one, and none means impatience.
        self._received = self._received or [number]
        # A write to the closed terminal, or to a pipe into it, would end the run before it saves.
        with contextlib.suppress(OSError), Path(os.devnull).open("w") as nowhere:
            for descriptor in (1, 2):
                if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                    os.dup2(nowhere.fileno(), descriptor)

    def _after_step(self, logs: Logs) -> None:
        if number := self._run.agreed(max(self._received, default=0), logs):
            self._checkpoints.save()
            raise Stopped(
                f"Stopped and saved at step {self._plan.step} of {self._plan.total_steps}. "
                f"Continue with: keras-ssl train --resume {self._run.folder}",
                int(number),
            )
