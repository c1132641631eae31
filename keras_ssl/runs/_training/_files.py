"""Takes a folder for a run, and writes its first files."""

import contextlib
import json
import os
import platform
import shutil
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path

import keras

from keras_ssl._backend import backend as _backend
from keras_ssl._backend import processor
from keras_ssl._backend.devices import Devices
from keras_ssl._base.run_folder import ALL, CONFIG, DATA, ENVIRONMENT, METRICS, TRAINING_SET
from keras_ssl._base.settings import Recipe
from keras_ssl._base.writing import append_text, write_json, write_text, write_toml
from keras_ssl._version import __version__
from keras_ssl.runs._training import _pixels, _teaching, _training_set
from keras_ssl.runs._training._setup import TrainingSetup


def holds_run(folder: Path) -> list[str]:
    """Its files. A run that was stopped before its first checkpoint has nothing to lose."""
    # An empty folder of checkpoints is no run, and could not be resumed.
    taken = [x for x in ALL if (folder / x).is_file() or any((folder / x).glob("*"))]
    return [] if TRAINING_SET in taken and {*taken} <= {TRAINING_SET, DATA, CONFIG} else taken


def check_free(folder: Path, overwrite: bool) -> None:
    if not overwrite and (taken := holds_run(folder)):
        raise FileExistsError(
            f"{folder} already holds a run ({', '.join(taken)}). Choose another folder with --out, "
            "continue it with --resume, or replace it with --overwrite."
        )


def clear(folder: Path) -> None:
    """Removes an earlier run's files, and no others."""
    for path in (folder / name for name in ALL):
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)


def write_start(folder: Path, recipe: Recipe, setup: TrainingSetup) -> None:
    """From its last file on, the run can be resumed."""
    dataset = setup.dataset
    _training_set.store(folder, setup.training, _teaching.checksums(setup.teacher))
    found = *dataset.assumptions, *_pixels.assumptions(recipe, dataset, even_if_plain=True)
    write_json(folder / DATA, {"inferences": [each._asdict() for each in found]})
    write_toml(folder / CONFIG, recipe.table())


def write_environment(
    folder: Path, devices: Devices, batch_size: int, budget: float | None
) -> None:
    backend = keras.backend.backend()
    versions = {"python": platform.python_version(), "keras_ssl": __version__}
    for name in ("keras", backend, "numpy"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    write_json(
        folder / ENVIRONMENT,
        {
            "versions": versions,
            "platform": platform.platform(),
            "processor": processor.name(),
            "cores": os.cpu_count(),
            "backend": backend,
            "devices": devices.names(),
            "gpus": [gpu.name for gpu in _backend.gpus()],
            "replicas": devices.replicas,
            # A set smaller than the recipe's batch is one batch.
            "batch_size": batch_size,
            "max_time": budget,
        },
    )


def write_metrics(folder: Path, history: Sequence[Mapping[str, float]]) -> None:
    write_text(folder / METRICS, "".join(json.dumps(line) + "\n" for line in history))


def append_metrics(folder: Path, line: Mapping[str, float]) -> None:
    append_text(folder / METRICS, json.dumps(line) + "\n")
