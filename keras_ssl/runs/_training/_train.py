"""Starts and resumes runs."""

import contextlib
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras

from keras_ssl._backend import devices as _devices
from keras_ssl._backend import failures, hardware
from keras_ssl._base import locks, recipe_keys, run_folder, stages
from keras_ssl._base.settings import PathLike, Recipe, Table, seconds
from keras_ssl._migrations import recipes as older
from keras_ssl._recipes import objects, resolving, trained_backbone
from keras_ssl.callbacks.internal import require_tensorboard
from keras_ssl.data.internal import Dataset, absolute_source
from keras_ssl.runs import _inputs
from keras_ssl.runs._inputs import Results
from keras_ssl.runs._training import _checkpoint, _files, _preparing, _teaching, _training_set
from keras_ssl.runs._training._fitting import Training
from keras_ssl.runs._training._setup import FrozenSetup, TrainingSetup


@failures.in_one_message()
def train(
    data: PathLike | None = None,
    out: PathLike = "run",
    *,
    recipe: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: stages.Report | None = None,
) -> Results:
    """Pretrains an encoder, writes a run folder, and scores every tap before and after.

    It uses all visible GPUs, and all the machines that `TF_CONFIG` names. Ctrl-C and SIGTERM
    write a checkpoint, then raise `KeyboardInterrupt`.

    Args:
        data: Any source that `kssl.data.load` takes. `None` is the recipe's, or else the sample.
        out: The run folder.
        recipe: A TOML file, or the name of a paper's recipe or of a zoo entry.
        settings: Changes to the recipe, such as `{"epochs": 5, "loss.temperature": 0.1}`. A
            method, a backbone, a head, a regularizer, a loss or an optimizer may be a class or an
            object, your own too. A backbone is stored in `out`, with the weights that it has.
        overwrite: Replace a run that `out` holds already.
        progress: Called with a `Progress` after each step.

    Returns:
        The rows of `evaluation.json`. There are none without labels, or on a worker that is not
        the chief.

    Example:

    >>> settings = {"steps": 2, "batch_size": 8, "projector": "nonneg", "evaluate": False}
    >>> kssl.runs.train(out=folder / "run", settings=settings)
    []
    >>> (folder / "run" / "encoder.keras").exists()
    True
    """
    folder, devices = Path(out).expanduser(), _devices.find()
    report = _of_chief(progress, devices)
    changes = {**(settings or {}), **({} if data is None else {"data": os.fspath(data)})}
    with _holding(folder, devices):
        if devices.is_chief:
            _files.check_free(folder, overwrite)
        whole, dataset = _prepare(
            resolving.read(recipe), objects.as_tables(changes, folder), devices, report
        )
        outputs, is_empty = [folder / name for name in run_folder.ALL], not _files.holds_run(folder)
        sources = trained_backbone.saved(whole.backbone), whole.teacher
        files = [Path(x, name) for x in filter(None, sources) for name in ("", run_folder.ENCODER)]
        _inputs.spare(outputs, whole, None if is_empty else recipe, *files)
        setup = _setup(whole, dataset, report)
        # A teacher's pass may take hours, and the run must be there to resume. An earlier run is
        # replaced only once this one is sure to start.
        is_early = devices.is_chief and is_empty
        try:
            if is_early:
                _files.write_start(folder, setup.recipe, setup)
            training = Training(setup, folder, devices)
            _plan(training)
        except Exception:
            if is_early:
                _files.clear(folder)
            raise
        if devices.is_chief and not is_early:
            _files.clear(folder)
        return _started(training, setup)


@failures.in_one_message()
def resume(
    folder: PathLike,
    *,
    settings: Mapping[str, Any] | None = None,
    progress: stages.Report | None = None,
) -> Results:
    """Continues a run from its newest checkpoint, to the same result as if it had never stopped.

    Args:
        folder: The run folder.
        settings: Only `data` (if it has moved), `labels` with their columns and encoding,
            `checkpoint_seconds`, `evaluate` and `tensorboard` may change, and `micro_batch_size` if
            no step was saved.
        progress: As for `train`.

    Returns:
        As for `train`.

    Example:

    >>> _ = kssl.runs.train(out=folder, settings={"steps": 1, "batch_size": 8, "evaluate": False})
    >>> kssl.runs.resume(folder)
    []
    """
    folder = Path(folder).expanduser()
    if not (folder / run_folder.CONFIG).is_file():
        raise FileNotFoundError(
            f"There is no run to resume in {folder}: it has no {run_folder.CONFIG}."
        )
    devices = _devices.find()
    report = _of_chief(progress, devices)
    with _holding(folder, devices):
        saved = _checkpoint.read(folder)
        written = config = older.for_its_run(resolving.read(folder / run_folder.CONFIG))
        settings = objects.as_tables(settings or {}, folder)
        if settings.get("labels") and absolute_source(str(settings["labels"])) != config.get(
            "labels"
        ):
            # Those were about another table.
            written = {
                k: v for k, v in config.items() if k not in ("label_column", "labels_encoding")
            }
        recipe, dataset = _prepare(written, settings, devices, report)
        _refuse_changes(config if saved is None else saved.state.recipe, recipe, dataset, saved)
        setup = _setup(recipe, dataset, report, folder)
        training = Training(setup, folder, devices, saved)
        newest, minus_oldest = devices.largest(training.run.state.step, -training.run.state.step)
        if newest != -minus_oldest:
            raise ValueError(f"The workers found different checkpoints. All must share {folder}.")
        _plan(training)
        return _started(training, setup)


def _prepare(
    written: Table, settings: Mapping[str, Any], devices: _devices.Devices, report: stages.Report
) -> tuple[Recipe, Dataset]:
    """Says where the run will train before it reads the data, which can take minutes."""
    asked = resolving.top_level(older.for_any_data(written), settings)
    if asked.tensorboard:
        require_tensorboard()
    precision = devices.best_precision() if asked.precision == "auto" else asked.precision
    logging.getLogger("keras_ssl").info(
        "Training on %s, with %s in %s.", devices.describe(), keras.backend.backend(), precision
    )
    hardware.warn_of_unused_gpu()
    devices.check_batch_size(asked.batch_size)
    return _preparing.prepare(written, settings, report, precision)


def _setup(
    recipe: Recipe, dataset: Dataset, report: stages.Report, resumed: Path | None = None
) -> TrainingSetup:
    if teacher := _teaching.load(recipe, dataset.preprocessing):
        recipe = recipe.replace(teacher_image_size=list(teacher.preprocessing.shape[:2]))
    if resumed is None:
        training = _training_set.choose(recipe, dataset)
    else:
        training = _training_set.restore(resumed, recipe, dataset, _teaching.checksums(teacher))
    kind = FrozenSetup if recipe.freeze_backbone else TrainingSetup
    return kind(recipe, dataset, training, teacher, report)


def _plan(training: Training) -> None:
    if (limit := training.run.recipe.max_time) is not None:
        training.fit_into(seconds(limit))


def _started(training: Training, setup: TrainingSetup) -> Results:
    run, limit = training.run, setup.recipe.max_time
    if run.devices.is_chief:
        _files.write_start(run.folder, run.recipe, setup)
        if not (run.folder / run_folder.ENVIRONMENT).exists():
            budget = None if limit is None else seconds(limit)
            _files.write_environment(run.folder, run.devices, run.source.batch_size, budget)
    return training.finish()


def _of_chief(progress: stages.Report | None, devices: _devices.Devices) -> stages.Report:
    return progress if progress and devices.is_chief else stages.silent


def _holding(folder: Path, devices: _devices.Devices) -> contextlib.AbstractContextManager[None]:
    return locks.exclusive_folder(folder) if devices.is_chief else contextlib.nullcontext()


def _refuse_changes(
    old: Table, new: Recipe, dataset: Dataset, saved: _checkpoint.Checkpoint | None
) -> None:
    # A key that is newer than the run has its default.
    whole = resolving.resolve(old, {}, dataset.preprocessing.shape)
    before, after = recipe_keys.flatten(whole.table()), recipe_keys.flatten(new.table())
    # These do not change the weights. The data is compared by its checksum instead.
    free = [key for key, setting in Recipe.settings().items() if setting.may_change]
    # A run that ran out of memory at its first step has nothing yet that micro-batches change.
    free += [] if saved and saved.state.step else ["micro_batch_size"]
    # A run that met no floats has no white on record.
    free += ["white"] * (before["white"] == "auto")
    keys = [key for key in recipe_keys.differing([before, after]) if key not in free]
    if changes := [f"{key}: {before.get(key)!r} -> {after.get(key)!r}" for key in keys]:
        raise ValueError(
            "A run cannot resume with a changed recipe. Undo these changes, or start a new run:\n  "
            + "\n  ".join(changes)
        )
