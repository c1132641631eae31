"""Starts and resumes runs."""

import dataclasses
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_ssl._backend import devices as _devices
from keras_ssl._base import recipe_keys, run_folder
from keras_ssl._recipes import resolving, top_level, trained_backbone
from keras_ssl.callbacks.internal import require_tensorboard
from keras_ssl.data.internal import checksum
from keras_ssl.runs import _inputs, _progress
from keras_ssl.runs._jobs._scoring import PathLike, Results
from keras_ssl.runs._training import _checkpoint, _files, _finish, _subjects
from keras_ssl.runs._training._loop import Loop
from keras_ssl.runs._training._watching import Watcher

# These do not change the weights. The data is compared by its checksum instead.
_FREE_ON_RESUME = ("data", "labels", "checkpoint_seconds", "evaluate", "tensorboard")


@_devices.explaining_failures()
def train(
    data: PathLike | None = None,
    out: PathLike = "run",
    *,
    recipe: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: _progress.Report | None = None,
) -> Results:
    """Pretrains an encoder, writes a run folder, and scores every tap before and after.

    It uses all visible GPUs, and all the machines that `TF_CONFIG` names. Ctrl-C and SIGTERM
    write a checkpoint, then raise `KeyboardInterrupt`.

    Args:
        data: Any source that `kssl.data.load` takes. `None` is the recipe's, or else the sample.
        out: The run folder.
        recipe: A TOML file, or the name of a paper's recipe or of a zoo entry.
        settings: Changes to the recipe, such as `{"epochs": 5, "loss.temperature": 0.1}`.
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
    folder = Path(out).expanduser()
    devices = _devices.find()
    if devices.is_chief:
        _files.check_free(folder, overwrite)
    changes = {**(settings or {}), **({} if data is None else {"data": os.fspath(data)})}
    run = _Run(resolving.read(recipe), changes, folder, devices, progress)
    _files.check_spared(folder, trained_backbone.saved(run.recipe["backbone"]))
    loop = run.loop()
    budget = top_level.seconds(run.recipe.pop("max_time")) if "max_time" in run.recipe else None
    if budget is not None:
        run.recipe["steps"] = loop.steps_within(budget)
    if devices.is_chief:
        _files.claim(folder, overwrite)
        size = loop.batches.batch_size
        _files.start(folder, run.recipe, devices.names(), devices.replicas, size, budget)
    return run.finish(loop)


@_devices.explaining_failures()
def resume(
    folder: PathLike,
    *,
    settings: Mapping[str, Any] | None = None,
    progress: _progress.Report | None = None,
) -> Results:
    """Continues a run from its newest checkpoint, to the same result as if it had never stopped.

    Args:
        folder: The run folder.
        settings: Only `data` (if it has moved), `labels`, `checkpoint_seconds`, `evaluate` and
            `tensorboard` may change.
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
    saved = _checkpoint.read(folder)
    config = resolving.read(folder / run_folder.CONFIG)
    run = _Run(config, settings or {}, folder, devices, progress)
    _refuse_changes(config if saved is None else saved[0].recipe, run.inputs)
    loop = run.loop()
    if saved is not None:
        state, arrays = saved
        if state.data_checksum != loop.state.data_checksum:
            raise ValueError(
                f"The images or labels in {run.recipe.get('data')} are not those that this run "
                "started with. Restore them, or start a new run."
            )
        best = _checkpoint.pop_best(arrays)
        with devices.scope():
            _checkpoint.restore(loop.model, arrays)
        loop.state = dataclasses.replace(state, recipe=run.recipe)
        if loop.watcher is not None:
            loop.watcher.best_weights = best or loop.model.encoder.get_weights()
    newest, minus_oldest = devices.largest(loop.state.step, -loop.state.step)
    if newest != -minus_oldest:
        raise ValueError(f"The workers found different checkpoints. All must share {folder}.")
    if devices.is_chief and run.recipe != config:
        _files.write_config(folder, run.recipe)
    return run.finish(loop)


def _refuse_changes(old: resolving.Recipe, new: _inputs.Inputs) -> None:
    # A key that is newer than the run has its default.
    old = resolving.options(old, {}).table() | resolving.tables(old, {}, new.shape)
    before, after = recipe_keys.flatten(old), recipe_keys.flatten(new.recipe)
    keys = [key for key in recipe_keys.differing([before, after]) if key not in _FREE_ON_RESUME]
    if changes := [f"{key}: {before.get(key)!r} -> {after.get(key)!r}" for key in keys]:
        raise ValueError(
            "A run cannot resume with a changed recipe. Undo these changes, or start a new run:\n  "
            + "\n  ".join(changes)
        )


class _Run:
    """A resolved recipe with its data."""

    def __init__(
        self,
        recipe: resolving.Recipe,
        settings: resolving.Settings,
        folder: Path,
        devices: _devices.Devices,
        progress: _progress.Report | None,
    ) -> None:
        self.folder, self.devices = folder, devices
        self.report = progress if progress and devices.is_chief else _progress.silent
        if resolving.options(recipe, settings).tensorboard:
            require_tensorboard()
        self.inputs = _inputs.resolve(recipe, settings, self.report, devices.best_precision())
        self.recipe = self.inputs.recipe

    def loop(self) -> Loop:
        inputs = self.inputs
        kind = _subjects.Frozen if self.recipe["freeze_backbone"] else _subjects.Whole
        self.subject = kind(inputs, self.report)
        batches = self.subject.batches()
        with self.devices.scope():
            model = self.subject.model()
        crc = checksum(inputs.images.x_train)
        if batches.labels is not None:
            model._check_labels(batches.labels)
            crc = zlib.crc32(batches.labels.tobytes(), crc)
        state = _checkpoint.State(self.recipe, crc)
        watcher = Watcher(self.subject, model.loss, self.folder) if self.devices.is_chief else None
        return Loop(model, batches, state, self.folder, self.devices, self.report, watcher)

    def finish(self, loop: Loop) -> Results:
        total = self.recipe.get("steps") or self.recipe["epochs"] * loop.batches.steps_per_epoch
        kept = f"The last good checkpoint is kept in {self.folder / run_folder.CHECKPOINTS}."
        try:
            loop.run(total)
        except FloatingPointError as error:
            raise FloatingPointError(f"{error} {kept}") from None
        finally:
            if loop.watcher is not None:
                loop.watcher.close()
        if loop.watcher is None:
            return []
        weights = loop.model.encoder.get_weights()
        return _finish.finish(
            self.folder, self.subject, loop.watcher, loop.state, weights, self.report
        )
