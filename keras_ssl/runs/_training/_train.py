"""Starts and resumes runs."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_ssl._backend import devices as _devices
from keras_ssl._backend import failures
from keras_ssl._base import locks, recipe_keys, run_folder, stages
from keras_ssl._recipes import first_release, objects, resolving, top_level, trained_backbone
from keras_ssl.data.internal import absolute_source
from keras_ssl.runs import _inputs
from keras_ssl.runs._jobs._scoring import PathLike, Results
from keras_ssl.runs._training import _checkpoint, _files
from keras_ssl.runs._training._fitting import Training, read_inputs

# These do not change the weights. The data is compared by its checksum instead.
_FREE_ON_RESUME = (
    "data",
    "labels",
    "group_column",
    "label_column",
    "path_column",
    "labels_encoding",
    "checkpoint_seconds",
    "evaluate",
    "tensorboard",
)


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
        inputs = read_inputs(
            resolving.read(recipe), objects.as_tables(changes, folder), devices, report
        )
        resolved = inputs.recipe
        _files.check_spared(folder, trained_backbone.saved(resolved["backbone"]))
        _files.check_spared(folder, resolved.get("teacher"), "teacher")
        training = Training(inputs, folder, devices, report)
        budget = top_level.seconds(resolved.pop("max_time")) if "max_time" in resolved else None
        if budget is not None:
            resolved["steps"] = training.steps_within(budget)
        if devices.is_chief:
            _files.check_free(folder, overwrite)
            _files.clear(folder)
            # From this file on, the run can be resumed.
            _files.write_config(folder, resolved)
            _files.write_inferences(folder, inputs.inferences())
            _files.write_environment(folder, devices, training.run.source.batch_size, budget)
        return training.finish()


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
        saved, config = _checkpoint.read(folder), resolving.read(folder / run_folder.CONFIG)
        recipe, settings = (
            first_release.for_its_run(config),
            objects.as_tables(settings or {}, folder),
        )
        if settings.get("labels") and absolute_source(str(settings["labels"])) != config.get(
            "labels"
        ):
            # Those were about another table.
            recipe = {
                k: v for k, v in recipe.items() if k not in ("label_column", "labels_encoding")
            }
        inputs = read_inputs(recipe, settings, devices, report)
        _refuse_changes(config if saved is None else saved.state.recipe, inputs, saved)
        training = Training(inputs, folder, devices, report, saved)
        newest, minus_oldest = devices.largest(training.run.state.step, -training.run.state.step)
        if newest != -minus_oldest:
            raise ValueError(f"The workers found different checkpoints. All must share {folder}.")
        if devices.is_chief and inputs.recipe != config:
            _files.write_config(folder, inputs.recipe)
        if devices.is_chief:
            _files.write_inferences(folder, inputs.inferences())
        if devices.is_chief and not (folder / run_folder.ENVIRONMENT).exists():
            _files.write_environment(folder, devices, training.run.source.batch_size, None)
        return training.finish()


def _of_chief(progress: stages.Report | None, devices: _devices.Devices) -> stages.Report:
    return progress if progress and devices.is_chief else stages.silent


def _holding(folder: Path, devices: _devices.Devices) -> contextlib.AbstractContextManager[None]:
    return locks.exclusive_folder(folder) if devices.is_chief else contextlib.nullcontext()


def _refuse_changes(
    old: resolving.Recipe, new: _inputs.Inputs, saved: _checkpoint.Checkpoint | None
) -> None:
    # A key that is newer than the run has its default.
    old = first_release.for_its_run(old)
    old = resolving.options(old, {}).table() | resolving.tables(old, {}, new.shape)
    before, after = recipe_keys.flatten(old), recipe_keys.flatten(new.recipe)
    # A run that ran out of memory at its first step has nothing yet that micro-batches change.
    free = [*_FREE_ON_RESUME, *(() if saved and saved.state.step else ("micro_batch_size",))]
    # The first release did not record its white.
    free += ["white"] * (before["white"] == "auto")
    keys = [key for key in recipe_keys.differing([before, after]) if key not in free]
    if changes := [f"{key}: {before.get(key)!r} -> {after.get(key)!r}" for key in keys]:
        raise ValueError(
            "A run cannot resume with a changed recipe. Undo these changes, or start a new run:\n  "
            + "\n  ".join(changes)
        )
