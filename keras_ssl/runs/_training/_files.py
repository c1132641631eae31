"""Takes a folder for a run, and writes its first files."""

import contextlib
import json
import os
import platform
import shutil
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import keras

from keras_ssl._backend.devices import processor
from keras_ssl._base.run_folder import ALL, CHECKPOINTS, CONFIG, ENVIRONMENT, METRICS
from keras_ssl._base.writing import write_json, write_text, write_toml
from keras_ssl._version import __version__


def check_free(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{folder} is a file. Choose a folder for the run.")
    taken = [name for name in ALL if (folder / name).exists()]
    if taken and not overwrite:
        raise FileExistsError(
            f"{folder} already holds a run ({', '.join(taken)}). Choose another folder with --out, "
            "continue it with --resume, or replace it with --overwrite."
        )


def check_spared(folder: Path, source: str | None) -> None:
    """A run may not replace the one that it starts from."""
    own = [folder.resolve(), *(folder.resolve() / name for name in ALL)]
    if source and Path(source).resolve() in own:
        raise FileExistsError(f"The backbone is in {folder}. Choose another folder with --out.")


def claim(folder: Path, overwrite: bool) -> None:
    """Takes the folder for a new run. With `overwrite`, only an earlier run's files are removed."""
    check_free(folder, overwrite)
    for path in (folder / name for name in ALL if overwrite):
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
    # Of two runs that start at once, this fails for one.
    (folder / CHECKPOINTS).mkdir(parents=True)


def write_config(folder: Path, recipe: Mapping[str, Any]) -> None:
    write_toml(folder / CONFIG, recipe)


def start(
    folder: Path,
    recipe: Mapping[str, Any],
    devices: Sequence[str],
    replicas: int,
    batch_size: int,
    budget: float | None,
) -> None:
    write_config(folder, recipe)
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
            "processor": processor()[0],
            "cores": os.cpu_count(),
            "backend": backend,
            "devices": list(devices),
            "replicas": replicas,
            # A set smaller than the recipe's batch is one batch.
            "batch_size": batch_size,
            "max_time": budget,
        },
    )


def write_metrics(folder: Path, history: Sequence[Mapping[str, float]]) -> None:
    write_text(folder / METRICS, "".join(json.dumps(line) + "\n" for line in history))
