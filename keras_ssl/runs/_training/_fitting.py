"""Puts a run together from its recipe, and trains it through `Method.fit`."""

import dataclasses
import logging
import zlib
from pathlib import Path

import keras

from keras_ssl._backend import hardware
from keras_ssl._backend.devices import Devices
from keras_ssl._base import run_folder, stages
from keras_ssl._recipes import resolving
from keras_ssl.callbacks.internal import Board, require_tensorboard
from keras_ssl.data.internal import checksum
from keras_ssl.runs import _inputs
from keras_ssl.runs._jobs._scoring import Results
from keras_ssl.runs._training import _budget, _finish, _logging, _saving, _subjects
from keras_ssl.runs._training._checkpoint import Checkpoint
from keras_ssl.runs._training._monitoring import RunMonitor
from keras_ssl.runs._training._reading import Timed
from keras_ssl.runs._training._run import Run
from keras_ssl.runs._training._state import State
from keras_ssl.runs._training._stopwatch import Stopwatch


def read_inputs(
    recipe: resolving.Recipe,
    settings: resolving.Settings,
    devices: Devices,
    report: stages.Report,
) -> _inputs.Inputs:
    """Says where the run will train before it reads the data, which can take minutes."""
    options = resolving.options(recipe, settings)
    if options.tensorboard:
        require_tensorboard()
    best = devices.best_precision()
    precision = best if options.precision == "auto" else options.precision
    logging.getLogger("keras_ssl").info(
        "Training on %s, with %s in %s.", devices.describe(), keras.backend.backend(), precision
    )
    hardware.warn_of_unused_gpu()
    devices.check_batch_size(options.batch_size)
    return _inputs.resolve(recipe, settings, report, precision)


class Training:
    """Nothing is written before `finish`."""

    def __init__(
        self,
        inputs: _inputs.Inputs,
        folder: Path,
        devices: Devices,
        report: stages.Report,
        saved: Checkpoint | None = None,
    ) -> None:
        recipe, self._report = inputs.recipe, report
        kind = _subjects.HeadOnly if recipe["freeze_backbone"] else _subjects.Subject
        self._subject = kind(inputs, report)
        source = Timed(self._subject.source())
        devices.check_batch_size(source.batch_size)
        with devices.scope():
            model = self._subject.model()
        teaching, best = self._subject.teaching, self._subject.initial_weights
        state = State(recipe, teaching.checksum(_checksum(inputs, model)))
        if teaching.seconds:
            state.spent["teacher"] = teaching.seconds
        if saved is not None:
            if saved.state.data_checksum != state.data_checksum:
                taught = f", or the weights of {recipe['teacher']}," if "teacher" in recipe else ""
                raise ValueError(
                    f"The images or labels in {recipe.get('data')}{taught} are not those that this "
                    "run started with. Restore them, or start a new run."
                )
            with devices.scope():
                state, best = dataclasses.replace(saved.state, recipe=recipe), saved.restore(model)
        self.run = Run(folder, devices, model, source, state)
        self._stopwatch = Stopwatch(state)
        self._board = Board(folder / run_folder.TENSORBOARD) if recipe["tensorboard"] else None
        self._monitor = None
        if devices.is_chief and recipe["monitor_every"]:
            self._monitor = RunMonitor(self.run, self._subject, self._stopwatch, self._board)
            self._monitor.best_weights = best

    def steps_within(self, seconds: float) -> int:
        self._report(stages.Progress("measuring"))
        return _budget.steps_within(seconds, self.run, self._monitor)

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
        return _finish.finish(
            run.folder, self._subject, self._monitor, run.state, weights, self._report
        )

    def _fit(self) -> None:
        run, recipe = self.run, self.run.state.recipe
        plan = run.plan(recipe.get("steps") or recipe["epochs"] * run.source.steps_per_epoch)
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


def _checksum(inputs: _inputs.Inputs, model: keras.Model) -> int:
    crc = checksum(inputs.to_crop()["image"])
    if inputs.positives is not None:
        crc = zlib.crc32(inputs.positives.astype("<i8").tobytes(), crc)
    if (labels := inputs.training_labels) is None:
        return crc
    model._check_labels(labels)
    return zlib.crc32(labels.tobytes(), crc)
