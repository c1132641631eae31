"""Checkpoints: one file each, holding every variable and the state of the log."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ssl._base import run_folder, writing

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
    # The monitor's checks, and a checksum of the images and labels that it uses.
    checks: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    checked: int = 0
    best_step: int = 0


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


def with_best(arrays: dict[str, np.ndarray], best: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    return {**arrays, **{f"best/{i}": array for i, array in enumerate(best)}}


def pop_best(arrays: dict[str, np.ndarray]) -> list[np.ndarray]:
    """The encoder's best weights so far. There are none if they are the present ones."""
    return [arrays.pop(f"best/{i}") for i in range(sum(k.startswith("best/") for k in arrays))]


def restore(model: keras.Model, arrays: dict[str, np.ndarray]) -> None:
    targets = variables(model)
    if {k: tuple(v.shape) for k, v in targets.items()} != {k: a.shape for k, a in arrays.items()}:
        raise ValueError(
            "The checkpoint's variables do not fit the model of its recipe. Resume with the "
            f"versions in the run's {run_folder.ENVIRONMENT}."
        )
    for name, variable in targets.items():
        variable.assign(arrays[name])


def write(folder: Path, state: State, arrays: dict[str, np.ndarray]) -> None:
    text = json.dumps({"format": writing.FORMAT, **dataclasses.asdict(state)})
    with writing.atomic(folder / run_folder.CHECKPOINTS / f"step-{state.step:09d}.npz") as partial:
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
    writing.check_format(state.pop("format", None), paths[-1])
    return State(**state), arrays


def _all(folder: Path) -> list[Path]:
    return sorted((folder / run_folder.CHECKPOINTS).glob(f"step-{'[0-9]' * 9}.npz"))
