"""Starts and resumes runs."""

import dataclasses
import os
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl._distribution import devices as _devices
from keras_ssl.data import ImageSet, load
from keras_ssl.data._sources import TFDS_PREFIX
from keras_ssl.models import _feeding
from keras_ssl.runs import _assembly, _catalog, _checkpoint, _files, _options, _recipe, _scoring
from keras_ssl.runs._loop import Loop, Progress

PathLike = str | os.PathLike[str]
Results = list[dict[str, Any]]

# These do not change the weights. The data is compared by its checksum instead.
_FREE_ON_RESUME = ("data", "checkpoint_seconds", "evaluate")


@_devices.explaining_failures()
def train(
    data: PathLike | None = None,
    out: PathLike = "run",
    *,
    recipe: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: Callable[[Progress], None] | None = None,
) -> Results:
    """Pretrains an encoder, writes a run folder, and scores every tap before and after.

    It uses all visible GPUs, and all the machines that `TF_CONFIG` names. Ctrl-C and SIGTERM
    write a checkpoint, then raise `KeyboardInterrupt`.

    Args:
        data: Any source that `kssl.data.load` takes. `None` is the recipe's, or else the sample.
        out: The run folder.
        recipe: A TOML file, or the name of a bundled recipe.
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
    run = _Run(_recipe.read(recipe), changes, folder, devices, progress)
    with devices.scope():
        loop = run.loop()
        if "max_time" in run.recipe:
            run.recipe["steps"] = loop.steps_within(_options.seconds(run.recipe.pop("max_time")))
    if devices.is_chief:
        _files.claim(folder, overwrite)
        _files.start(folder, run.recipe, devices.names(), devices.replicas)
    return run.finish(loop)


@_devices.explaining_failures()
def resume(
    folder: PathLike,
    *,
    settings: Mapping[str, Any] | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> Results:
    """Continues a run from its newest checkpoint, to the same result as if it had never stopped.

    Args:
        folder: The run folder.
        settings: Only `data` (if it has moved), `checkpoint_seconds` and `evaluate` may change.
        progress: As for `train`.

    Returns:
        As for `train`.

    Example:

    >>> _ = kssl.runs.train(out=folder, settings={"steps": 1, "batch_size": 8, "evaluate": False})
    >>> kssl.runs.resume(folder)
    []
    """
    folder = Path(folder).expanduser()
    if not (folder / _files.CONFIG).is_file():
        raise FileNotFoundError(
            f"There is no run to resume in {folder}: it has no {_files.CONFIG}."
        )
    devices = _devices.find()
    saved = _checkpoint.read(folder)
    config = _recipe.read(folder / _files.CONFIG)
    run = _Run(config, settings or {}, folder, devices, progress)
    _refuse_changes(config if saved is None else saved[0].recipe, run.recipe)
    with devices.scope():
        loop = run.loop()
        if saved is not None:
            state, arrays = saved
            if state.data_checksum != loop.state.data_checksum:
                raise ValueError(
                    f"The images or labels in {run.recipe.get('data')} are not those that this run "
                    "started with. Restore them, or start a new run."
                )
            _checkpoint.restore(loop.model, arrays)
            loop.state = dataclasses.replace(state, recipe=run.recipe)
    newest, minus_oldest = devices.largest(loop.state.step, -loop.state.step)
    if newest != -minus_oldest:
        raise ValueError(f"The workers found different checkpoints. All must share {folder}.")
    return run.finish(loop)


def _refuse_changes(old: _recipe.Recipe, new: _recipe.Recipe) -> None:
    before, after = (
        {k: v for k, v in each.items() if k not in _FREE_ON_RESUME} for each in (old, new)
    )
    if changes := _recipe.differences(before, after):
        raise ValueError(
            "A run cannot resume with a changed recipe. Undo these changes, or start a new run:\n  "
            + "\n  ".join(changes)
        )


class _Run:
    """A resolved recipe with its data."""

    def __init__(
        self,
        recipe: _recipe.Recipe,
        settings: _recipe.Settings,
        folder: Path,
        devices: _devices.Devices,
        progress: Callable[[Progress], None] | None,
    ) -> None:
        self.folder, self.devices = folder, devices
        self.report = progress if progress and devices.is_chief else lambda _: None
        options = _recipe.options(recipe, settings)
        # Reading the data can take minutes, so look for misspelt keys first.
        _recipe.tables(recipe, settings, (32, 32, 3))
        if options.data is not None and not options.data.startswith(TFDS_PREFIX):
            options.data = str(Path(options.data).expanduser().absolute())
        if options.precision == "auto":
            options.precision = devices.best_precision()
        images = load(options.data, image_size=options.image_size, channels=options.channels)
        self.scored = _scoring.for_scoring(images)
        self.shape = images.x_train.shape[1:]
        self.recipe = {**options.table(), **_recipe.tables(recipe, settings, self.shape)}
        labels = self._training_labels(self.scored or images)
        self.batches = _feeding.Batches(images.x_train, labels, options.batch_size)

    def _training_labels(self, images: ImageSet) -> np.ndarray | None:
        method = self.recipe["method"]
        kind: Any = _catalog.TYPES["method"][method["type"]]
        if not kind.needs_labels:
            return None
        if images.y_train is None or images.y_train.max(initial=-1) < 0:
            raise ValueError(
                f"The method {method['type']!r} needs labels, and the data has none. Give a folder "
                "per class or `y_train`, or choose a self-supervised method."
            )
        if "num_classes" in _catalog.defaults("method", method["type"]):
            method.setdefault("num_classes", int(images.y_train.max()) + 1)
        return images.y_train

    def loop(self) -> Loop:
        model = _assembly.compiled(self.recipe, self.shape)
        checksum = zlib.crc32(np.ascontiguousarray(self.batches.images).data)
        if self.batches.labels is not None:
            model._check_labels(self.batches.labels)
            checksum = zlib.crc32(self.batches.labels.tobytes(), checksum)
        state = _checkpoint.State(self.recipe, checksum)
        return Loop(model, self.batches, state, self.folder, self.devices, self.report)

    def finish(self, loop: Loop) -> Results:
        total = self.recipe.get("steps") or self.recipe["epochs"] * self.batches.steps_per_epoch
        kept = f"The last good checkpoint is kept in {self.folder / _files.CHECKPOINTS}."
        try:
            with self.devices.scope():
                loop.run(total)
        except FloatingPointError as error:
            raise FloatingPointError(f"{error} {kept}") from None
        if not self.devices.is_chief:
            return []
        # A copy in float32 and outside the strategy, so that the saved encoder runs anywhere.
        encoder = _assembly.create(self.recipe, self.shape).encoder
        initial = encoder.get_weights()
        encoder.set_weights(loop.model.encoder.get_weights())
        with _files.atomic(self.folder / _files.ENCODER) as partial:
            encoder.save(partial)
        results: Results = []
        if self.scored is not None and self.recipe["evaluate"]:
            self.report(Progress("evaluating"))
            results += _scoring.score(encoder, self.scored, "trained")
            encoder.set_weights(initial)
            results += _scoring.score(encoder, self.scored, "initial")
        if results or not (self.folder / _files.EVALUATION).exists():
            _files.write_json(self.folder / _files.EVALUATION, {"results": results})
        return results
