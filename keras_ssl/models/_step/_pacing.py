"""Calls callbacks without making the device wait for them."""

import time
from collections.abc import Mapping
from typing import Any

import keras

from keras_ssl._backend import backend
from keras_ssl._maths.arrays import as_array
from keras_ssl.models._step._terms import require_finite

_SECONDS_BETWEEN_READS = 0.25


class Paced(keras.callbacks.Callback):
    """Is called after every step, but with empty logs unless they have just been read.

    All workers read at the same steps, so only then may it talk to the others.
    """


class StopOnNonFinite(Paced):
    """Raises an error that names the broken term, and the batches in which it broke."""

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._taken = self._sound = 0

    def on_train_batch_end(self, batch: int, logs: Mapping[str, float] | None = None) -> None:
        self._taken = batch + 1
        if logs:
            require_finite(logs, self._where(self._sound + 1, self._taken))
            self._sound = self._taken

    def on_epoch_end(self, epoch: int, logs: Mapping[str, float] | None = None) -> None:
        terms = {k: v for k, v in (logs or {}).items() if k in self.model._log.means}
        require_finite(terms, self._where(self._sound + 1, self._taken))

    def _where(self, first: int, last: int) -> str:
        batches = f"batch {last}" if first >= last else f"one of the batches {first} to {last}"
        return f"at {batches} of this epoch"


class Callbacks(keras.callbacks.CallbackList):
    """Reads the logs a few times a second, unless a user's callback takes them at each step."""

    def __init__(self, callbacks: Any, model: keras.Model, verbose: int | str, **params: Any):
        super().__init__(callbacks, True, verbose != 0, model, verbose=verbose, **params)
        # Not `self.model`, which on JAX copies all state back from the device.
        self._trained = model
        self._eager = [each for each in self.callbacks if _takes_every_step(each)]
        self._gap = self._steps_to_go = 1
        self._read_at = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Mapping[str, Any] | None = None) -> None:
        self._steps_to_go -= 1
        is_due = not self._steps_to_go
        values = read(logs or {}) if is_due or self._eager else {}
        if is_due:
            self._plan_next_read()
        for callback in self.callbacks:
            if is_due or callback in self._eager:
                callback.on_train_batch_end(batch, logs=values)
            elif isinstance(callback, Paced):
                callback.on_train_batch_end(batch, logs={})

    def _plan_next_read(self) -> None:
        # By steps and not by the clock, which differs between workers.
        now = time.perf_counter()
        (seconds,) = backend.largest(self._trained, now - self._read_at)
        fitting = int(self._gap * _SECONDS_BETWEEN_READS / max(seconds, 1e-6))
        self._gap = self._steps_to_go = min(max(fitting, 1), 2 * self._gap)
        self._read_at = now


def read(logs: Mapping[str, Any]) -> dict[str, float]:
    """Waits for the step, and copies its logs from the device."""
    return {name: as_array(logs[name]).item() for name in sorted(logs)}


def _takes_every_step(callback: keras.callbacks.Callback) -> bool:
    if isinstance(callback, Paced) or type(callback) is keras.callbacks.ProgbarLogger:
        return False
    if type(callback) is keras.callbacks.ModelCheckpoint:
        return callback.save_freq != "epoch"
    return any(
        getattr(getattr(callback, name), "__func__", None)
        is not getattr(keras.callbacks.Callback, name)
        for name in ("on_batch_end", "on_train_batch_end")
    )
