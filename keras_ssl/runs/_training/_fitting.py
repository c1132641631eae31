"""Puts a run together from its recipe, and trains it through `Method.fit`."""

import dataclasses
import time
from pathlib import Path

from keras_ssl._backend.devices import Devices
from keras_ssl._base import run_folder, stages
from keras_ssl.callbacks.internal import Board
from keras_ssl.runs._inputs import Results
from keras_ssl.runs._training import _budget, _finish, _logging, _saving
from keras_ssl.runs._training._checkpoint import Checkpoint
from keras_ssl.runs._training._monitoring import RunMonitor
from keras_ssl.runs._training._run import Run, State, Timed
from keras_ssl.runs._training._setup import TrainingSetup
from keras_ssl.runs._training._stopwatch import Stopwatch


class Training:
    """Nothing is written before `finish`."""

    def __init__(
        self, setup: TrainingSetup, folder: Path, devices: Devices, saved: Checkpoint | None = None
    ) -> None:
        recipe, self._setup, self._report = setup.recipe, setup, setup.report
        state, best, began = State(recipe.table()), setup.initial_weights, time.perf_counter()
        if setup.for_method and not recipe.method["live"]:
            state.spent["teacher"] = time.perf_counter() - began
        source = Timed(setup.source())
        devices.check_batch_size(source.batch_size)
        with devices.scope():
            model = setup.method()
            if saved is not None:
                state, best = (
                    dataclasses.replace(saved.state, recipe=state.recipe),
                    saved.restore(model),
                )
        self.run = Run(recipe, folder, devices, model, source, state)
        self._stopwatch = Stopwatch(state)
        self._board = Board(folder / run_folder.TENSORBOARD) if recipe.tensorboard else None
        self._monitor = None
        if devices.is_chief and recipe.monitor_every:
            self._monitor = RunMonitor(self.run, setup, self._stopwatch, self._board)
            self._monitor.best_weights = best

    def fit_into(self, seconds: float) -> None:
        """Gives the run as many steps as that time allows."""
        self._report(stages.Progress("measuring"))
        steps = _budget.steps_within(seconds, self.run, self._monitor)
        self.run.recipe = self.run.recipe.replace(max_time=None, steps=steps)
        self.run.state.recipe = self.run.recipe.table()

    def finish(self) -> Results:
        """Trains to the last step, and writes the encoder, its scores and the report."""
        run = self.run
        try:
            self._fit()
        except FloatingPointError as error:
            kept = f"The last good checkpoint is kept in {run.folder / run_folder.CHECKPOINTS}."
            raise FloatingPointError(f"{error} {kept}") from None
        finally:
            if self._board is not None:
                self._board.close()
        if not run.devices.is_chief:
            return []
        weights = run.model.encoder.get_weights()
        return _finish.finish(run.folder, self._setup, self._monitor, run.state, weights)

    def _fit(self) -> None:
        run, recipe = self.run, self.run.recipe
        plan = run.plan(recipe.steps or (recipe.epochs or 0) * run.source.steps_per_epoch)
        checkpoints = _saving.Checkpoints(run, plan, self._stopwatch, self._monitor)
        signals = _saving.Signals(run, plan, checkpoints)
        # In this order, a checkpoint holds the epoch's line, and that holds the monitor's check.
        callbacks = [
            _logging.StepCounter(run, plan, self._stopwatch),
            _logging.Display(plan, self._report),
            self._monitor,
            _logging.EpochLog(run, self._board) if run.devices.is_chief else None,
            checkpoints,
            signals,
        ]
        with signals.listening():
            run.fit(plan, *filter(None, callbacks))
