"""The training loop of a run: stretches of steps, with a checkpoint after each."""

import contextlib
import dataclasses
import math
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ssl import models
from keras_ssl._backend.devices import Devices
from keras_ssl._recipes import catalog
from keras_ssl.models.internal import Batches, require_finite
from keras_ssl.runs._progress import Progress, Report
from keras_ssl.runs._training import _checkpoint, _files
from keras_ssl.runs._training._watching import Watcher

# Reading is the bottleneck when it fills this share of the time that steps take.
_BUSY = 0.7


class Stopped(KeyboardInterrupt):
    """A signal ended the run, after a checkpoint was written."""

    def __init__(self, message: str, number: int) -> None:
        super().__init__(message)
        self.number = number


@dataclasses.dataclass
class Loop:
    model: models.Method
    batches: Batches
    state: _checkpoint.State
    folder: Path
    devices: Devices
    report: Report
    # Only the chief has one.
    watcher: Watcher | None = None
    _has_warned_of_input: bool = False

    def steps_within(self, seconds: float) -> int:
        """Times some steps, undoes them, and returns how many fit into what is left."""
        began = time.perf_counter()
        self.report(Progress("measuring"))
        with self.devices.scope():
            initial = _checkpoint.snapshot(self.model)
        self._plan(10**6)
        ticks: list[float] = []

        def enough(_: Mapping[str, float]) -> bool:
            ticks.append(time.perf_counter())
            # The first step traces, and the second still fills caches.
            done = len(ticks) > 3 and ticks[-1] - ticks[1] > min(0.02 * seconds, 20)
            return bool(self.devices.largest(done)[0])

        self._fit(10**6, enough)
        with self.devices.scope():
            _checkpoint.restore(self.model, initial)
        # The margin is for checkpoints and the starts of epochs.
        per_step = 1.02 * (ticks[-1] - ticks[1]) / (len(ticks) - 2)
        if self.watcher is not None and self.watcher.every:
            self.watcher.rehearse()
            traced = time.perf_counter()
            self.watcher.rehearse()
            between = self.watcher.every * self.batches.steps_per_epoch
            per_step += (time.perf_counter() - traced) / between
        per_step, spent = self.devices.largest(per_step, time.perf_counter() - began)
        return max(1, int((seconds - spent) / per_step))

    def run(self, total: int) -> None:
        self._plan(total)
        with _noting_signals() as signals:
            if self.watcher is not None:
                self.watcher.start(self.state, self.model.encoder)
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
            catalog.create("schedule", recipe["schedule"]),
        )
        with self.devices.scope():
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
            require_finite(latest, f"at step {state.step}")
            self.report(Progress("training", state.step, total, length, dict(latest)))
            due = time.perf_counter() - began >= state.recipe["checkpoint_seconds"]
            number, late = self.devices.largest(max(signals, default=0), due)
            return bool(number or late)

        reading = self.batches.seconds
        self._fit(end - state.step, after_step)
        spent = time.perf_counter() - began
        state.seconds += spent
        self._check_input(self.batches.seconds - reading, spent)
        if state.step == end:
            self._end_epoch(epoch, latest, total)
        return int(number)

    def _check_input(self, reading: float, seconds: float) -> None:
        if seconds > 1 and reading > _BUSY * seconds and not self._has_warned_of_input:
            self._has_warned_of_input = True
            warnings.warn(
                f"Input is the bottleneck: reading images takes {min(reading / seconds, 1):.0%} of "
                "the time. Set KERAS_SSL_CACHE to a folder on a fast disk, or lower `image_size`.",
                stacklevel=1,
            )

    def _end_epoch(self, epoch: int, means: Mapping[str, float], total: int) -> None:
        state, watcher = self.state, self.watcher
        images = (state.step - (epoch - 1) * self.batches.steps_per_epoch) * self.batches.batch_size
        line = {"loss": math.nan, **means, "images_per_second": round(images / state.seconds, 2)}
        if watcher is not None:
            if state.step == total or (watcher.every and epoch % watcher.every == 0):
                line |= watcher.check(state, self.model.encoder)
            watcher.log(state.step, line)
        state.history.append({"epoch": epoch, "step": state.step, **line})
        state.seconds = 0.0
        with self.devices.scope():
            self.model.reset_metrics()

    def _fit(self, steps: int, after_step: Callable[[Mapping[str, float]], bool]) -> None:
        with self.devices.scope():
            data = self.batches.feed(self.state.recipe["seed"], self.state.step)
            callbacks = [_Stretch(self.model, after_step)]
            options = {"steps_per_epoch": steps, "verbose": 0, "shuffle": False}
            try:
                # `Method.fit` would lay out a plan of its own.
                keras.Model.fit(self.model, data, callbacks=callbacks, **options)
            except Exception:
                if self.batches.failure is not None:
                    raise self.batches.failure from None
                raise

    def _save(self) -> None:
        with self.devices.scope():
            arrays = _checkpoint.snapshot(self.model)
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise FloatingPointError(
                f"Some weights are not finite after step {self.state.step}, although the loss "
                f"({', '.join(self.model._log.means)}) still was. Lower the learning rate."
            )
        if self.watcher is not None and self.watcher.best_step(self.state) != self.state.step:
            arrays = _checkpoint.with_best(arrays, self.watcher.best_weights)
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
