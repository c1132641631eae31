"""A run in progress, as its callbacks see it."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from keras_ssl import models
from keras_ssl._backend import cluster
from keras_ssl._backend.devices import Devices
from keras_ssl._recipes import arguments
from keras_ssl.models.internal import Plan
from keras_ssl.runs._training._reading import Timed
from keras_ssl.runs._training._state import State


@dataclasses.dataclass
class Run:
    folder: Path
    devices: Devices
    model: models.Method
    source: Timed
    state: State

    def plan(self, total_steps: int) -> Plan:
        recipe = self.state.recipe
        schedule = arguments.create("schedule", recipe["schedule"])
        rate = recipe["optimizer"]["learning_rate"]
        return Plan(total_steps, self.source.steps_per_epoch, rate, schedule)

    def fit(self, plan: Plan, *callbacks: object) -> None:
        """Trains from the state's step on."""
        with self.devices.fitting():
            arguments = plan.arguments(self.state.step)
            self.model.fit(self.source, **arguments, verbose=0, callbacks=[plan, *callbacks])

    def agreed(self, value: float, logs: Mapping[str, float] | None) -> float:
        """The workers' largest value, or 0 at a step at which they do not talk."""
        return self.devices.largest(value)[0] if logs or not cluster.has_peers() else 0
