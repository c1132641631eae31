"""Starts and resumes runs."""

import contextlib
import os
import platform
import shutil
import time
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import keras

from keras_ssl._backend import backend, failures, hardware, processor
from keras_ssl._backend import devices as _devices
from keras_ssl._base import locks, notes, recipe_keys, run_folder, stages, writing
from keras_ssl._base.settings import PathLike, Recipe, Table, absolute_source, seconds
from keras_ssl._migrations import recipes as older
from keras_ssl._recipes import objects, own_backbone, resolving
from keras_ssl._version import __version__
from keras_ssl.callbacks.internal import require_tensorboard
from keras_ssl.data.internal import Dataset
from keras_ssl.runs import _inputs, _teaching
from keras_ssl.runs._inputs import Results
from keras_ssl.runs._training import (
    _checkpoint,
    _finish,
    _pixels,
    _preparing,
    _recording,
    _rehearsing,
    _training_set,
)
from keras_ssl.runs._training._deadline import Deadline
from keras_ssl.runs._training._run import Run
from keras_ssl.runs._training._setup import FrozenSetup, TrainingSetup

# A run that was stopped with only these has nothing to lose.
_AT_START = {run_folder.TRAINING_SET, run_folder.DATA, run_folder.CONFIG}


@failures.in_one_message()
def train(
    data: PathLike | None = None,
    out: PathLike = "run",
    *,
    recipe: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: stages.Report | None = None,
    started: float | None = None,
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
        started: The `time.perf_counter()` from which `max_time` counts. The default is now.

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
    started = started or time.perf_counter()
    folder, devices = Path(out).expanduser(), _devices.find()
    report = progress if progress and devices.is_chief else stages.silent
    changes = {**(settings or {}), **({} if data is None else {"data": os.fspath(data)})}
    outputs = [folder / name for name in run_folder.ALL] * devices.is_chief
    with _holding(folder, devices):
        # An empty folder of checkpoints is no run.
        taken = [x.name for x in outputs if x.is_file() or any(x.glob("*"))]
        holds_run = bool(taken) and not {run_folder.TRAINING_SET} <= {*taken} <= _AT_START
        if holds_run and not overwrite:
            raise FileExistsError(
                f"{folder} already holds a run ({', '.join(taken)}). Choose another folder with "
                "--out, continue it with --resume, or replace it with --overwrite."
            )
        backbones, written = {*folder.glob(own_backbone.FILES)}, []
        try:
            changes = objects.as_tables(changes, folder)
            whole, dataset = _prepare(resolving.read(recipe), changes, devices, report)
            _inputs.spare(outputs, whole, recipe, *_model_files(whole))
            setup = _setup(whole, dataset, report, started)
            if devices.is_chief and not holds_run:
                # A teacher's pass may take hours, and the run must be there to resume.
                written = outputs
                _write_start(folder, setup.recipe, setup)
            _rehearsing.settle_length(run := Run(setup, folder, devices))
            if devices.largest(holds_run)[0]:
                # An earlier run is replaced only by one that can take a step.
                _rehearsing.rehearse(run, run.plan(1))
                _remove(outputs)
        except Exception:
            _remove([*written, *{*folder.glob(own_backbone.FILES)} - backbones])
            raise
        return _to_the_end(run)


@failures.in_one_message()
def resume(
    folder: PathLike,
    *,
    settings: Mapping[str, Any] | None = None,
    progress: stages.Report | None = None,
    started: float | None = None,
) -> Results:
    """Continues a run from its newest checkpoint, to the same result as if it had never stopped.

    Args:
        folder: The run folder.
        settings: Only `data` (if it has moved), `labels` with their columns and encoding,
            `checkpoint_seconds`, `evaluate` and `tensorboard` may change, and `micro_batch_size` if
            no step was saved.
        progress: As for `train`, like `started`.

    Returns:
        As for `train`.

    Example:

    >>> _ = kssl.runs.train(out=folder, settings={"steps": 1, "batch_size": 8, "evaluate": False})
    >>> kssl.runs.resume(folder)
    []
    """
    folder, started = Path(folder).expanduser(), started or time.perf_counter()
    if not (folder / run_folder.CONFIG).is_file():
        raise FileNotFoundError(
            f"There is no run to resume in {folder}: it has no {run_folder.CONFIG}."
        )
    devices = _devices.find()
    report = progress if progress and devices.is_chief else stages.silent
    with _holding(folder, devices):
        saved = _checkpoint.read(folder)
        config = older.for_its_run(resolving.read(folder / run_folder.CONFIG))
        started_with = saved.state.recipe if saved else dict(config)
        settings = objects.as_tables(settings or {}, folder)
        labels = settings.get("labels")
        if labels and absolute_source(labels) != config.get("labels"):
            # Those were about another table.
            config |= {"label_column": None, "labels_encoding": None}
        recipe, dataset = _prepare(config, settings, devices, report)
        _refuse_changes(started_with, recipe, dataset, has_steps=bool(saved and saved.state.step))
        run = Run(_setup(recipe, dataset, report, started, folder), folder, devices, saved)
        newest, minus_oldest = devices.largest(run.state.step, -run.state.step)
        if newest != -minus_oldest:
            raise ValueError(f"The workers found different checkpoints. All must share {folder}.")
        _rehearsing.settle_length(run)
        return _to_the_end(run)


def _prepare(
    written: Table, settings: Mapping[str, Any], devices: _devices.Devices, report: stages.Report
) -> tuple[Recipe, Dataset]:
    """Says where the run will train before it reads the data, which can take minutes."""
    asked = resolving.top_level(older.for_any_data(written), settings)
    if asked.tensorboard:
        require_tensorboard()
    precision = devices.best_precision() if asked.precision == "auto" else asked.precision
    devices.compute_in(precision)
    notes.tell(
        "Training on %s, with %s in %s.", devices.describe(), keras.backend.backend(), precision
    )
    hardware.warn_of_unused_gpu()
    devices.check_batch_size(asked.batch_size)
    return _preparing.prepare(written, settings, report, precision)


def _setup(
    recipe: Recipe,
    dataset: Dataset,
    report: stages.Report,
    started: float,
    resumed: Path | None = None,
) -> TrainingSetup:
    if teacher := _teaching.load(recipe, dataset.preprocessing):
        recipe = recipe.replace(teacher_image_size=list(teacher.preprocessing.shape[:2]))
    if resumed is None:
        training = _training_set.choose(recipe, dataset)
    else:
        training = _training_set.restore(resumed, recipe, dataset, _teaching.checksums(teacher))
    kind = FrozenSetup if recipe.freeze_backbone else TrainingSetup
    deadline = Deadline(started, seconds(recipe.max_time)) if recipe.max_time else None
    return kind(recipe, dataset, training, teacher, report, deadline)


def _model_files(recipe: Recipe) -> list[Path]:
    """Those that the backbone and the teacher may be read from."""
    sources = recipe.teacher, *map(recipe.backbone.get, ("source", "weights", "file"))
    names = "", run_folder.ENCODER, run_folder.FITTED
    return [Path(source, name) for source in filter(None, sources) for name in names]


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)


def _write_start(folder: Path, recipe: Recipe, setup: TrainingSetup) -> None:
    """From its last file on, the run can be resumed."""
    dataset = setup.dataset
    _training_set.store(folder, setup.training, _teaching.checksums(setup.teacher))
    found = *dataset.assumptions, *_pixels.assumptions(recipe, dataset, even_if_plain=True)
    writing.write_json(folder / run_folder.DATA, {"inferences": [x._asdict() for x in found]})
    if not (file := folder / run_folder.CONFIG).is_file() or resolving.read(file) != recipe.table():
        writing.write_toml(file, recipe.table())


def _to_the_end(run: Run) -> Results:
    if run.devices.is_chief:
        _write_start(run.folder, run.recipe, run.setup)
        if not (file := run.folder / run_folder.ENVIRONMENT).exists():
            writing.write_json(file, _environment(run))
    _recording.fit(run)
    return _finish.finish(run) if run.devices.is_chief else []


def _environment(run: Run) -> Table:
    versions = {"python": platform.python_version(), "keras_ssl": __version__}
    for name in ("keras", keras.backend.backend(), "numpy"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return {
        "versions": versions,
        "platform": platform.platform(),
        "processor": processor.name(),
        "cores": os.cpu_count(),
        "backend": keras.backend.backend(),
        "devices": run.devices.names(),
        "gpus": [gpu.name for gpu in backend.gpus()],
        "replicas": run.devices.replicas,
        **run.devices.kernels(),
        # A set smaller than the recipe's batch is one batch.
        "batch_size": run.source.batch_size,
        "max_time": run.setup.recipe.max_time and seconds(run.setup.recipe.max_time),
    }


def _holding(folder: Path, devices: _devices.Devices) -> contextlib.AbstractContextManager[None]:
    return locks.exclusive_folder(folder) if devices.is_chief else contextlib.nullcontext()


def _refuse_changes(old: Table, new: Recipe, dataset: Dataset, has_steps: bool) -> None:
    # A key that is newer than the run has its default.
    whole = resolving.resolve(old, {}, dataset.preprocessing.shape)
    before, after = recipe_keys.flatten(whole.table()), recipe_keys.flatten(new.table())
    # These do not change the weights. The data is compared by its checksum instead.
    free = [key for key, setting in Recipe.settings().items() if setting.may_change]
    # A run that ran out of memory at its first step has nothing yet that micro-batches change.
    free += [] if has_steps else ["micro_batch_size"]
    # A run that met no floats has no white on record.
    free += ["white"] * (before["white"] == "auto")
    keys = [key for key in recipe_keys.differing([before, after]) if key not in free]
    if changes := [f"{key}: {before.get(key)!r} -> {after.get(key)!r}" for key in keys]:
        raise ValueError(
            "A run cannot resume with a changed recipe. Undo these changes, or start a new run:\n  "
            + "\n  ".join(changes)
        )
