"""The training loop of a run: stretches of steps, with a checkpoint after each."""

import contextlib
import dataclasses
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ssl import models
from keras_ssl._distribution.devices import Devices
from keras_ssl.models import _feeding, _terms
from keras_ssl.runs import _catalog, _checkpoint, _files


@dataclasses.dataclass(frozen=True)
class Progress:
    """Where a run stands. `train` and `resume` pass one to `progress` after every step.

    Attributes:
        stage: `"measuring"`, `"training"` or `"evaluating"`.
        step: The steps done.
        total_steps: The steps planned, or 0 outside training.
        steps_per_epoch: The steps in an epoch.
        logs: The loss and its terms, averaged over the epoch so far.

    Example:

    >>> progress = kssl.runs.Progress("training", step=5, total_steps=20)
    >>> progress.step / progress.total_steps
    0.25
    """

    stage: str
    step: int = 0
    total_steps: int = 0
    steps_per_epoch: int = 1
    logs: Mapping[str, float] = dataclasses.field(default_factory=dict)


class Stopped(KeyboardInterrupt):
    """A signal ended the run, after a checkpoint was written."""

    def __init__(self, message: str, number: int) -> None:
        super().__init__(message)
        self.number = number


@dataclasses.dataclass
class Loop:
    model: models.Method
    batches: _feeding.Batches
    state: _checkpoint.State
    folder: Path
    devices: Devices
    report: Callable[[Progress], None]

    def steps_within(self, seconds: float) -> int:
        """Times some steps, undoes them, and returns how many fit into what is left."""
        began = time.perf_counter()
        self.report(Progress("measuring"))
        initial = _checkpoint.snapshot(self.model)
        self._plan(10**6)
        ticks: list[float] = []

        def enough(_: Mapping[str, float]) -> bool:
            ticks.append(time.perf_counter())
            # The first step traces, and the second still fills caches.
            done = len(ticks) > 3 and ticks[-1] - ticks[1] > min(0.02 * seconds, 20)
            return bool(self.devices.largest(done)[0])

        self._fit(10**6, enough)
        _checkpoint.restore(self.model, initial)
        # The margin is for checkpoints and the starts of epochs.
        per_step = 1.02 * (ticks[-1] - ticks[1]) / (len(ticks) - 2)
        per_step, spent = self.devices.largest(per_step, time.perf_counter() - began)
        return max(1, int((seconds - spent) / per_step))

    def run(self, total: int) -> None:
        self._plan(total)
        with _noting_signals() as signals:
            self._save()
            while self.state.step < total:
                number = self._stretch(total, signals)
                self._save()
                if number:
                    raise Stopped(
                        f"Stopped and saved at step {self.state.step} of {total}. "
                        f"Continue with: keras-ssl train --resume {self.folder}",
                        number,
                    )

    def _plan(self, total: int) -> None:
        recipe = self.state.recipe
        schedule = (
            recipe["optimizer"]["learning_rate"],
            _catalog.create("schedule", recipe["schedule"]),
        )
        self.model._plan(0, total, self.batches.steps_per_epoch, schedule)

    def _stretch(self, total: int, signals: list[int]) -> int:
        """Trains until the epoch ends, the timer runs out or a signal comes, which it returns."""
        state, length = self.state, self.batches.steps_per_epoch
        epoch = state.step // length + 1
        end = min(epoch * length, total)
        began = time.perf_counter()
        latest: dict[str, float] = {}
        number = 0.0

        def after_step(logs: Mapping[str, float]) -> bool:
            nonlocal number
            state.step += 1
            latest.update({name: float(value) for name, value in logs.items()})
            _terms.require_finite(latest, f"at step {state.step}")
            self.report(Progress("training", state.step, total, length, dict(latest)))
            due = time.perf_counter() - began >= state.recipe["checkpoint_seconds"]
            number, late = self.devices.largest(max(signals, default=0), due)
            return bool(number or late)

        self._fit(end - state.step, after_step)
        state.seconds += time.perf_counter() - began
        if state.step == end:
            images = (end - (epoch - 1) * length) * self.batches.batch_size
            rate = {"images_per_second": round(images / state.seconds, 2)}
            state.history.append({"epoch": epoch, "step": end, "loss": math.nan, **latest, **rate})
            state.seconds = 0.0
            self.model.reset_metrics()
        return int(number)

    def _fit(self, steps: int, after_step: Callable[[Mapping[str, float]], bool]) -> None:
        data = self.batches.feed(self.state.recipe["seed"], self.state.step)
        callbacks = [_Stretch(self.model, after_step)]
        # `Method.fit` would lay out a plan of its own.
        keras.Model.fit(
            self.model, data, steps_per_epoch=steps, verbose=0, shuffle=False, callbacks=callbacks
        )

    def _save(self) -> None:
        arrays = _checkpoint.snapshot(self.model)
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise FloatingPointError(
                f"Some weights are not finite after step {self.state.step}, although the loss "
                f"({', '.join(self.model._log.means)}) still was. Lower the learning rate."
            )
        if self.devices.is_chief:
            _checkpoint.write(self.folder, self.state, arrays)
            _files.write_metrics(self.folder, self.state.history)


class _Stretch(keras.callbacks.Callback):
    """Carries the epoch's running means over from the last stretch, and ends this one."""

    def __init__(
        self, model: keras.Model, after_step: Callable[[Mapping[str, float]], bool]
    ) -> None:
        super().__init__()
        self._means = [(variable, variable.numpy()) for variable in model.metrics_variables]
        self._trainee = model
        self._after_step = after_step

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        for variable, value in self._means:
            variable.assign(value)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        # Not `self.model`, which on JAX copies all state back from the device.
        self._trainee.stop_training = self._after_step(logs)


@contextlib.contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM, so that the current step can finish. A third acts at once."""
    received: list[int] = []

    def note(number: int, _: Any) -> None:
        received.append(number)
        # Two can come at once: one from the terminal, and one that a launcher passes on.
        if len(received) > 2:
            raise KeyboardInterrupt

    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
