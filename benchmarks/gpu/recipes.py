"""Trains the papers' CIFAR recipes, each in a folder of its own."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.gpu import results
from benchmarks.gpu.call import Call
from benchmarks.gpu.sizes import FULL, SEED
from benchmarks.shared import images


@dataclasses.dataclass(frozen=True)
class Data:
    title: str
    # The command's option that names it.
    option: str
    classes: int


@dataclasses.dataclass(frozen=True)
class Run:
    recipe: str
    data: Data
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)


CIFAR10 = Data("CIFAR-10", "data", 10)
SUPERCLASSES = Data("CIFAR-100's superclasses", "superclasses", 20)
_PLAIN_HEAD = {"projector": {"type": "mlp", "units": [2048, 256], "batch_norm": False}}
# In the order in which they are trained.
RUNS = {
    "ncl-cifar": Run("ncl-cifar", CIFAR10),
    "ncl-cifar-plain-head": Run("ncl-cifar", CIFAR10, _PLAIN_HEAD),
    "bottleneck-simclr-cifar": Run("bottleneck-simclr-cifar", CIFAR10),
    "bottleneck-barlow-cifar": Run("bottleneck-barlow-cifar", CIFAR10),
    "reweight-simclr-cifar10": Run("reweight-simclr-cifar10", CIFAR10),
    "reweight-supcon-cifar100": Run("reweight-supcon-cifar100", SUPERCLASSES),
    "reweight-supervised-cifar100": Run("reweight-supervised-cifar100", SUPERCLASSES),
}


def train(call: Call, name: str, data: Path | None) -> str:
    run, is_full = RUNS[name], call.size == FULL
    if not call.found(results.RECIPES, recipe=name):
        if is_full and data is None:
            return f"Skipped. It needs {run.data.title}, which you can pass as --{run.data.option}."
        # A run that began on generated images cannot resume on others.
        kind = f"{call.backend}-{call.size.name}{'' if data else '-generated'}"
        job = {
            "data": str(data.resolve() if data else _generated(call, run.data.classes)),
            "folder": str(call.out / "runs" / kind / name),
            "recipe": run.recipe,
            "settings": {"seed": SEED, **run.settings, **call.size.settings},
            # The docs will show a full run as the paper's, so it must have the paper's data.
            "expected": is_full and {"train": 50_000, "test": 10_000, "classes": run.data.classes},
        }
        figures = call.clock.run("benchmarks.gpu.training_side", job)
        call.keep(results.RECIPES, recipe=name, data=data.name if data else "generated", **figures)
    found = call.found(results.RECIPES, recipe=name)
    knn = found["scores"]["trained backbone knn_top1"]
    return f"Finished {found['steps']:,} steps on {found['data']}, with a kNN score of {knn:.1%}."


def _generated(call: Call, classes: int) -> Path:
    """The same in every call, as a resumed run requires."""
    count, file = call.size.images, call.scratch / "generated.npz"
    x, y = images.generated(2 * count, SEED), np.arange(count) % classes
    np.savez(file, x_train=x[:count], y_train=y, x_test=x[count:], y_test=y)
    return file
