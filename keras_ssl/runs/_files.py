"""The run folder. Every file in it is written whole or not at all."""

import contextlib
import json
import os
import platform
import shutil
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import keras
import tomli_w

from keras_ssl._version import __version__

FORMAT = 1
CONFIG = "config.toml"
ENVIRONMENT = "environment.json"
METRICS = "metrics.jsonl"
CHECKPOINTS = "checkpoint"
ENCODER = "encoder.keras"
EVALUATION = "evaluation.json"
_ALL = (CHECKPOINTS, METRICS, ENCODER, EVALUATION, ENVIRONMENT, CONFIG)


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which then replaces `path`."""
    # Keras insists on the suffix.
    partial = path.with_name(f".partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(
            f"Cannot write {path}: {error.strerror or error}. Earlier files are intact. Free some "
            "space or fix the permissions; a run that had started can then be resumed."
        ) from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def check_format(version: Any, path: Path) -> None:
    if version != FORMAT:
        raise ValueError(
            f"{path} has format {version!r}, and this version of keras-ssl reads format {FORMAT}. "
            "Upgrade keras-ssl."
        )


def check_free(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{folder} is a file. Choose a folder for the run.")
    taken = [name for name in _ALL if (folder / name).exists()]
    if taken and not overwrite:
        raise FileExistsError(
            f"{folder} already holds a run ({', '.join(taken)}). Choose another folder with --out, "
            "continue it with --resume, or replace it with --overwrite."
        )


def claim(folder: Path, overwrite: bool) -> None:
    """Takes the folder for a new run. With `overwrite`, only an earlier run's files are removed."""
    check_free(folder, overwrite)
    for path in (folder / name for name in _ALL if overwrite):
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
    # Of two runs that start at once, this fails for one.
    (folder / CHECKPOINTS).mkdir(parents=True)


def start(folder: Path, recipe: Mapping[str, Any], devices: Sequence[str], replicas: int) -> None:
    _write(folder / CONFIG, tomli_w.dumps({"format": FORMAT, **recipe}))
    backend = keras.backend.backend()
    versions = {"python": platform.python_version(), "keras_ssl": __version__}
    for name in ("keras", backend, "numpy"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    machine = {"platform": platform.platform(), "cores": os.cpu_count(), "backend": backend}
    write_json(
        folder / ENVIRONMENT,
        {"versions": versions, **machine, "devices": list(devices), "replicas": replicas},
    )


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    _write(path, json.dumps({"format": FORMAT, **content}, indent=2) + "\n")


def write_metrics(folder: Path, history: Sequence[Mapping[str, float]]) -> None:
    _write(folder / METRICS, "".join(json.dumps(line) + "\n" for line in history))


def _write(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")
