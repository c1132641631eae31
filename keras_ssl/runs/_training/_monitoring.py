"""The monitor of a run. What it has seen is part of each checkpoint."""

from typing import Any

import keras
import numpy as np

from keras_ssl._base import run_folder
from keras_ssl.callbacks import Monitor
from keras_ssl.callbacks.internal import Board, Probe, Sample, create_probe, labelled_sample
from keras_ssl.data.internal import checksum
from keras_ssl.runs._training._run import Run
from keras_ssl.runs._training._stopwatch import MONITOR, Stopwatch
from keras_ssl.runs._training._subjects import Subject


class RunMonitor(Monitor):
    """It measures a float32 copy of the encoder, on the chief alone.

    It sees training labels only, so a test split never picks the best weights.
    """

    def __init__(
        self, run: Run, subject: Subject, stopwatch: Stopwatch, board: Board | None
    ) -> None:
        inputs, every = subject.inputs, run.state.recipe["monitor_every"]
        images = inputs.images.x_train
        # A larger set has longer epochs, which pay for a more exact check.
        most = int(np.clip(len(images) // 20, 512, 4096))
        self._is_paced = every == "auto"
        super().__init__(
            images, every=1 if self._is_paced else every, tap=subject.tap, samples=most
        )
        self._state, self._devices, self._subject = run.state, run.devices, subject
        self._stopwatch, self._run_board = stopwatch, board
        self.best_weights = subject.initial_weights
        scored = inputs.scored
        labelled = None if scored is None else labelled_sample(scored.x_train, scored.y_train, most)
        self._identity = sum(map(checksum, labelled or ()))
        sample = Sample.of(images, labelled, most).mapped(subject.mapped)
        self._probe = create_probe(
            subject.observer, run.model.loss, sample, self.tap, subject.views()
        )

    def _create_probe(self) -> Probe:
        return self._probe

    def _start(self) -> None:
        """Checks the start. With other labels than before, it checks all the weights it has."""
        state = self._state
        if state.checks and state.checked == self._identity:
            self.checks = state.checks
            return
        known = {state.best_step: self.best_weights, 0: self._subject.initial_weights}
        if state.step:
            known[state.step] = self.model.encoder.get_weights()
        self.checks = state.checks = []
        state.checked = self._identity
        for step in sorted(known):
            with self._stopwatch.pausing_for(MONITOR):
                figures = self._check_weights(step, known[step])
            if self._run_board is not None:
                self._run_board.write(step, figures)

    def _is_due(self, epochs_done: int) -> bool:
        if self._is_paced:
            return self._stopwatch.affords(MONITOR, epochs_done / self.params["epochs"])
        return super()._is_due(epochs_done)

    def _step(self) -> int:
        return self._state.step

    def _check_now(self) -> dict[str, float]:
        with self._stopwatch.pausing_for(MONITOR):
            return self._check_weights(self._step(), self.model.encoder.get_weights())

    def _check_weights(self, step: int, weights: list[np.ndarray]) -> dict[str, float]:
        with self._devices.aside():
            self._subject.encoder.set_weights(weights)
            return self._check(step, self._subject.encoder)

    def _note_best(self, step: int, encoder: keras.Model) -> None:
        self._state.best_step, self.best_weights = step, encoder.get_weights()

    def rehearse(self) -> None:
        self._probe.check(self._subject.encoder)

    def earlier_best(self) -> list[np.ndarray] | None:
        """The best weights, unless they are the present ones."""
        return None if self._state.best_step == self._state.step else self.best_weights

    def summary(self) -> dict[str, Any]:
        """The content of `monitor.json`."""
        return {
            "tap": self.tap,
            "metric": self._judge.metric,
            "is_proxy": self._judge.metric != "knn",
            "samples": self._judge.samples,
            "best": {
                "step": self._state.best_step,
                "file": run_folder.ENCODER if self.earlier_best() is None else run_folder.BEST,
            },
            "warnings": list(self._judge.problems(self.checks).values()),
            "checks": self.checks,
        }
