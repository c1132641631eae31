"""A run in progress, as its callbacks see it."""

import dataclasses
import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_ssl import models
from keras_ssl._backend import cluster
from keras_ssl._backend.devices import Devices
from keras_ssl._base.settings import Recipe
from keras_ssl._recipes import arguments
from keras_ssl.data.internal import Batch, BatchSource, Mapped
from keras_ssl.models.internal import Plan

# Reading is the bottleneck when it fills this share of the time that steps take.
_BUSY = 0.7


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
            warnings.warn(
                f"Input is the bottleneck: reading images takes {min(reading / seconds, 1):.0%} of "
                "the time. Set KERAS_SSL_CACHE to a folder on a fast disk, or lower `image_size` "
                "or `picture_size`.",
                stacklevel=1,
            )


@dataclasses.dataclass
class State:
    """What a run knows beside its variables. It is part of each checkpoint."""

    recipe: dict[str, Any]
    step: int = 0
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    # Spent on the steps of the epoch in progress.
    seconds: float = 0.0
    # Seconds of the whole run, by activity.
    spent: dict[str, float] = dataclasses.field(default_factory=dict)
    # The monitor's checks, and a checksum of the images and labels that it uses.
    checks: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    checked: int = 0
    best_step: int = 0


@dataclasses.dataclass
class Run:
    recipe: Recipe
    folder: Path
    devices: Devices
    model: models.Method
    source: Timed
    state: State

    def plan(self, total_steps: int) -> Plan:
        recipe = self.recipe
        schedule = arguments.create("schedule", recipe.schedule)
        rate = recipe.optimizer["learning_rate"]
        return Plan(total_steps, self.source.steps_per_epoch, rate, schedule)

    def fit(self, plan: Plan, *callbacks: object) -> None:
        """Trains from the state's step on."""
        with self.devices.fitting():
            arguments = plan.arguments(self.state.step)
            self.model.fit(self.source, **arguments, verbose=0, callbacks=[plan, *callbacks])

    def agreed(self, value: float, logs: Mapping[str, float] | None) -> float:
        """The workers' largest value, or 0 at a step at which they do not talk."""
        return self.devices.largest(value)[0] if logs or not cluster.has_peers() else 0
