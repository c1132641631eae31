"""Checkpoints: one file each, holding every variable and the state of the log."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ssl.runs import _files

_KEPT = 2


@dataclasses.dataclass
class State:
    """What a run knows beside its variables."""

    recipe: dict[str, Any]
    data_checksum: int
    step: int = 0
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    # Spent on the epoch in progress.
    seconds: float = 0.0


def variables(model: keras.Model) -> dict[str, keras.Variable]:
    groups: dict[str, Sequence[keras.Variable]] = {
        "model": model.weights,
        "optimizer": model.optimizer.variables,
        "log": model.metrics_variables,
    }
    return {f"{group}/{i}": v for group, each in groups.items() for i, v in enumerate(each)}


def snapshot(model: keras.Model) -> dict[str, np.ndarray]:
    """On several workers all must call this, because reading the log sums over them."""
    return {name: np.array(variable.numpy()) for name, variable in variables(model).items()}


def restore(model: keras.Model, arrays: dict[str, np.ndarray]) -> None:
    targets = variables(model)
    if {k: tuple(v.shape) for k, v in targets.items()} != {k: a.shape for k, a in arrays.items()}:
        raise ValueError(
            "The checkpoint's variables do not fit the model of its recipe. Resume with the "
            f"versions in the run's {_files.ENVIRONMENT}."
        )
    for name, variable in targets.items():
        variable.assign(arrays[name])


def write(folder: Path, state: State, arrays: dict[str, np.ndarray]) -> None:
    text = json.dumps({"format": _files.FORMAT, **dataclasses.asdict(state)})
    with _files.atomic(folder / _files.CHECKPOINTS / f"step-{state.step:09d}.npz") as partial:
        np.savez(partial, allow_pickle=False, state=np.frombuffer(text.encode(), "uint8"), **arrays)
    for old in _all(folder)[:-_KEPT]:
        old.unlink()


def read(folder: Path) -> tuple[State, dict[str, np.ndarray]] | None:
    """The newest checkpoint, if there is one."""
    paths = _all(folder)
    if not paths:
        return None
    try:
        # The archive's checksums are tested as each array is read.
        with paths[-1].open("rb") as handle, np.load(handle) as file:
            arrays = dict(file)
        state = json.loads(arrays.pop("state").tobytes())
    except PermissionError:
        raise
    except Exception as error:  # Damage shows up as almost any error, by where it falls.
        fallback = paths[-2].name if len(paths) > 1 else "the start"
        raise ValueError(
            f"The checkpoint {paths[-1]} is damaged ({error}). Nothing was changed. Delete that "
            f"file to resume from {fallback}."
        ) from error
    _files.check_format(state.pop("format", None), paths[-1])
    return State(**state), arrays


def _all(folder: Path) -> list[Path]:
    return sorted((folder / _files.CHECKPOINTS).glob(f"step-{'[0-9]' * 9}.npz"))
