"""The monitor of a run. What it has seen is part of each checkpoint."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ssl._base import run_folder
from keras_ssl.callbacks.internal import Board, Judge, Sample, create, figures, labelled_sample
from keras_ssl.data.internal import checksum
from keras_ssl.runs._training._checkpoint import State
from keras_ssl.runs._training._subjects import Whole


class Watcher:
    """It sees training labels only, so a test split never picks the best weights."""

    def __init__(self, subject: Whole, loss: Any, folder: Path) -> None:
        inputs, self._encoder = subject.inputs, subject.encoder
        self.every = inputs.recipe["monitor_every"]
        self.initial = self.best_weights = self._encoder.get_weights()
        self._board = None
        if inputs.recipe["tensorboard"]:
            self._board = Board(folder / run_folder.TENSORBOARD)
        if not self.every:
            return
        # A larger set has longer epochs, which pay for a more exact check.
        most = int(np.clip(len(inputs.images.x_train) // 20, 512, 4096))
        labelled = None
        if (scored := inputs.scored) is not None:
            labelled = labelled_sample(scored.x_train, scored.y_train, most)
        self._identity = sum(map(checksum, labelled or ()))
        self._probe = create(
            subject.observer,
            loss,
            Sample.of(inputs.images.x_train, labelled, most).mapped(subject.mapped),
            subject.tap,
            subject.views(),
        )
        self._judge = Judge.of(self._probe)

    def start(self, state: State, trained: keras.Model) -> None:
        """Checks the start. With other labels than before, it checks all the weights it has."""
        if not self.every or (state.checks and state.checked == self._identity):
            return
        known = {state.best_step: self.best_weights, 0: self.initial}
        if state.step:
            known[state.step] = trained.get_weights()
        state.checks, state.checked = [], self._identity
        for step in sorted(known):
            self.log(step, self._check(state, step, known[step]))

    def check(self, state: State, trained: keras.Model) -> dict[str, float]:
        return self._check(state, state.step, trained.get_weights()) if self.every else {}

    def _check(self, state: State, step: int, weights: list[np.ndarray]) -> dict[str, float]:
        self._encoder.set_weights(weights)
        state.checks.append({"step": step, **self._probe.check(self._encoder)})
        if self._judge.best(state.checks) == len(state.checks) - 1:
            state.best_step, self.best_weights = step, weights
        for problem in self._judge.news(state.checks):
            warnings.warn(problem, stacklevel=1)
        return figures(state.checks[-1])

    def rehearse(self) -> None:
        self._probe.check(self._encoder)

    def best_step(self, state: State) -> int:
        return state.best_step if self.every else state.step

    def log(self, step: int, values: Mapping[str, float]) -> None:
        if self._board is not None:
            self._board.write(step, values)

    def close(self) -> None:
        if self._board is not None:
            self._board.close()

    def summary(self, state: State) -> dict[str, Any]:
        """The content of `monitor.json`."""
        step = self.best_step(state)
        return {
            "tap": self._probe.tap,
            "metric": self._judge.metric,
            "is_proxy": self._judge.metric != "knn",
            "samples": self._judge.samples,
            "best": {
                "step": step,
                "file": run_folder.ENCODER if step == state.step else run_folder.BEST,
            },
            "warnings": list(self._judge.problems(state.checks).values()),
            "checks": state.checks,
        }
