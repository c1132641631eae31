"""Checkpoints: one file each, holding every variable by name, and the run's state."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ssl._base import run_folder, writing
from keras_ssl._migrations import runs as older
from keras_ssl.runs._training import _variables

FORMAT = 2
_KEPT = 2


@dataclasses.dataclass
class State:
    """What a run knows beside its variables."""

    recipe: dict[str, Any]
    step: int = 0
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    # Spent on the steps of the epoch in progress.
    seconds: float = 0.0
    # Seconds of the whole run, by activity.
    spent: dict[str, float] = dataclasses.field(default_factory=dict)
    # The monitor's checks, and a checksum of the images and labels that it uses.
    checks: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    checked: int = 0
    best_step: int = 0


@dataclasses.dataclass
class Checkpoint:
    format: int
    state: State
    arrays: dict[str, np.ndarray]

    def restore(self, model: keras.Model) -> list[np.ndarray]:
        """Returns the encoder's best weights so far."""
        names = [*_variables.named(model), *_variables.names_of_best(model)]
        arrays = older.checkpoint_arrays(self.format, self.arrays, names)
        _variables.restore(model, arrays)
        best = [arrays[name] for name in _variables.names_of_best(model) if name in arrays]
        return best or model.encoder.get_weights()


def write(folder: Path, state: State, arrays: dict[str, np.ndarray]) -> None:
    text = json.dumps({"format": FORMAT, **dataclasses.asdict(state)})
    content: dict[str, Any] = {"state": np.frombuffer(text.encode(), "uint8"), **arrays}
    with writing.atomic(folder / run_folder.CHECKPOINTS / f"step-{state.step:09d}.npz") as partial:
        np.savez(partial, **content)
    for old in _all(folder)[:-_KEPT]:
        old.unlink()


def read(folder: Path) -> Checkpoint | None:
    """The newest checkpoint, if there is one."""
    if not (paths := _all(folder)):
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
    writing.check_format(version := state.pop("format", None), paths[-1], newest=FORMAT)
    return Checkpoint(version, State(**older.checkpoint_state(state)), arrays)


def _all(folder: Path) -> list[Path]:
    return sorted((folder / run_folder.CHECKPOINTS).glob(f"step-{'[0-9]' * 9}.npz"))
