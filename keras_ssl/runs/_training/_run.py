"""A run in progress."""

import dataclasses
import functools
import time
from collections.abc import Mapping
from pathlib import Path

from keras_ssl._backend import cluster
from keras_ssl._backend.devices import Devices
from keras_ssl._base import notes, run_folder
from keras_ssl._recipes import arguments
from keras_ssl.callbacks.internal import Board
from keras_ssl.data.internal import Batch, BatchSource, Mapped
from keras_ssl.models.internal import Plan
from keras_ssl.runs._training._checkpoint import Checkpoint, State
from keras_ssl.runs._training._examining import Examiner
from keras_ssl.runs._training._monitoring import RunMonitor
from keras_ssl.runs._training._setup import TrainingSetup
from keras_ssl.runs._training._stopwatch import Stopwatch

Logs = Mapping[str, float] | None

# Reading is the bottleneck when it fills this share of the time that steps take.
_BUSY = 0.7


class Run:
    """Making one writes nothing into its folder."""

    def __init__(
        self, setup: TrainingSetup, folder: Path, devices: Devices, saved: Checkpoint | None = None
    ) -> None:
        self.setup, self.recipe, self.folder, self.devices = setup, setup.recipe, folder, devices
        state, began = State(self.recipe.table()), time.perf_counter()
        if setup.for_method and not self.recipe.method["live"]:
            state.spent["teacher"] = time.perf_counter() - began
        self.state = dataclasses.replace(saved.state, recipe=state.recipe) if saved else state
        self.source = Timed(setup.source())
        devices.check_batch_size(self.source.batch_size)
        with devices.scope():
            self.model = setup.method()
            best = saved.restore(self.model) if saved else setup.initial_weights
        self.stopwatch = Stopwatch(self.state)
        self.board = Board(folder / run_folder.TENSORBOARD) if self.recipe.tensorboard else None
        self.monitor = None
        if devices.is_chief and self.recipe.monitor_every:
            self.monitor = RunMonitor(setup, self.model.loss, devices, self.stopwatch, self.board)
            self.monitor.best_weights = best

    @functools.cached_property
    def examiner(self) -> Examiner:
        return Examiner(self.setup)

    def plan(self, total_steps: int) -> Plan:
        schedule = arguments.create("schedule", self.recipe.schedule)
        rate = self.recipe.optimizer["learning_rate"]
        return Plan(total_steps, self.source.steps_per_epoch, rate, schedule)

    def fit(self, plan: Plan, *callbacks: object) -> None:
        """Trains from the state's step on."""
        with self.devices.fitting():
            arguments = plan.arguments(self.state.step)
            self.model.fit(self.source, **arguments, verbose=0, callbacks=[plan, *callbacks])

    def agreed(self, value: float, logs: Logs) -> float:
        """The workers' largest value, or 0 at a step at which they do not talk."""
        return self.devices.largest(value)[0] if logs or not cluster.has_peers() else 0


class Timed(Mapped):
    """Notices when training waits for its images."""

    def __init__(self, source: BatchSource) -> None:
        super().__init__(source, dict)
        self._seconds, self._has_warned = 0.0, False

    def batch(self, seed: int, step: int) -> Batch:
        began = time.perf_counter()
        batch = super().batch(seed, step)
        self._seconds += time.perf_counter() - began
        return batch

    def compare_with(self, seconds: float) -> None:
        """`seconds` is what the steps have taken since the last comparison."""
        reading, self._seconds = self._seconds, 0.0
        if seconds > 1 and reading > _BUSY * seconds and not self._has_warned:
            self._has_warned = True
            notes.warn(
                f"Input is the bottleneck: reading images takes {min(reading / seconds, 1):.0%} of "
                "the time. Set KERAS_SSL_CACHE to a folder on a fast disk, or lower `image_size` "
                "or `picture_size`."
            )
