"""The monitor of a run. What it has seen is part of each checkpoint."""

import time
import zlib
from typing import Any

import keras
import numpy as np

from keras_ssl._backend.devices import Devices
from keras_ssl._base import run_folder
from keras_ssl.callbacks import Monitor
from keras_ssl.callbacks.internal import Board, Probe, Sample, create_probe
from keras_ssl.data.internal import Dataset
from keras_ssl.evaluation.internal import has_classes, holdout_rows, related, sample_rows, to_score
from keras_ssl.runs import _teaching
from keras_ssl.runs._training._setup import TrainingSetup
from keras_ssl.runs._training._stopwatch import MONITOR, Stopwatch


class RunMonitor(Monitor):
    """It measures a float32 copy of the encoder, on the chief alone.

    It sees training labels only, so a test split never picks the best weights. A student with
    a holdout is judged on that alone, and `keeps_best` weights as its encoder.
    """

    def __init__(
        self,
        setup: TrainingSetup,
        loss: Any,
        devices: Devices,
        watch: Stopwatch,
        board: Board | None,
    ) -> None:
        every, training = setup.recipe.monitor_every, setup.training
        # A larger set has longer epochs, which pay for a more exact check.
        most = int(np.clip(len(training) // 20, 512, 4096))
        self.keeps_best = len(setup.holdout) > 0
        self.voters = voters = None if self.keeps_best else _voters(setup.dataset, most)
        labelled = None if voters is None else (setup.inputs(voters), voters.labels)
        if setup.teacher is not None and self.keeps_best:
            taught = _teaching.features(setup.teacher, setup.holdout, None)
            sample = Sample(setup.inputs(setup.holdout), None, taught)
        else:
            count = len(training)
            sample = Sample.of(lambda x: setup.inputs(training.take(x)), count, labelled, most)
        every = 1 if every == "auto" else every
        super().__init__(sample.images, every=every, tap=setup.tap, samples=most)
        self._state, self._devices, self._setup = watch.state, devices, setup
        self._stopwatch, self._run_board = watch, board
        self.best_weights = setup.initial_weights
        columns = () if voters is None else (voters.facts["hash"], voters.labels)
        self._identity = zlib.crc32(b"".join(column.tobytes() for column in columns))
        self._probe = create_probe(setup.observer, loss, sample, self.tap, setup.views)

    def _create_probe(self) -> Probe:
        return self._probe

    def _start(self) -> None:
        """Checks the start. With other labels than before, it checks all the weights it has."""
        state = self._state
        if state.checks and state.checked == self._identity:
            self.checks = state.checks
            return
        known = {state.best_step: self.best_weights, 0: self._setup.initial_weights}
        if state.step:
            known[state.step] = self.model.encoder.get_weights()
        self.checks = state.checks = []
        state.checked = self._identity
        for step in sorted(known):
            figures = self._check_weights(step, known[step])
            if self._run_board is not None:
                self._run_board.write(step, figures)

    def _is_due(self, epochs_done: int) -> bool:
        if self._setup.recipe.monitor_every == "auto":
            return self._stopwatch.affords(MONITOR, epochs_done / self.params["epochs"])
        return super()._is_due(epochs_done)

    def _step(self) -> int:
        return self._state.step

    def _check_now(self) -> dict[str, float]:
        return self._check_weights(self._step(), self.model.encoder.get_weights())

    def _check_weights(self, step: int, weights: list[np.ndarray]) -> dict[str, float]:
        with self._stopwatch.pausing_for(MONITOR), self._devices.aside():
            self._setup.encoder.set_weights(weights)
            return self._check(step, self._setup.encoder)

    def _note_best(self, step: int, encoder: keras.Model) -> None:
        self._state.best_step, self.best_weights = step, encoder.get_weights()

    def seconds_per_check(self) -> float:
        # The first one traces.
        self._probe.check(self._setup.encoder)
        began = time.perf_counter()
        self._probe.check(self._setup.encoder)
        return time.perf_counter() - began

    def earlier_best(self) -> list[np.ndarray] | None:
        """The best weights, unless they are the present ones."""
        return None if self._state.best_step == self._state.step else self.best_weights

    def summary(self) -> dict[str, Any]:
        """The content of `monitor.json`."""
        is_apart = self.earlier_best() is not None and not self.keeps_best
        return {
            "tap": self.tap,
            "metric": self._judge.metric,
            "is_proxy": self._judge.metric != "knn",
            "samples": self._judge.samples,
            "best": {
                "step": self._state.best_step,
                "file": run_folder.BEST if is_apart else run_folder.ENCODER,
            },
            "warnings": list(self._judge.problems(self.checks).values()),
            "checks": self.checks,
        }


def _voters(dataset: Dataset, most: int) -> Dataset | None:
    """Labelled images that are not held out, with no copy that could vote for them."""
    if not has_classes(dataset):
        return None
    some = to_score(dataset)
    if (is_test := some.is_test & (some.labels >= 0)).any() and (some.labels[~is_test] >= 0).any():
        some = some.take(sample_rows(np.flatnonzero(~is_test & (some.labels >= 0)), most))
        groups, rows = related(some), np.arange(len(some))
    else:
        groups = related(some)
        rows = np.setdiff1d(np.flatnonzero(some.labels >= 0), holdout_rows(some.labels, groups))
    if groups is not None:
        rows = rows[np.unique(groups[rows], return_index=True)[1]]
    voters = some.take(sample_rows(rows, most))
    return voters if np.sum(np.bincount(voters.labels) > 1) > 1 else None
