"""Trains the entries that the zoo still lacks, and adds them to it.

DATA holds `cifar10.npz` and `fashion_mnist.npz`. RUNS keeps the run folders, so it can be stopped
and started again. Name some entries to make only those. Those of DINOv2 need the extra `hub`.

Usage: python -m benchmarks.accuracy.zoo_entries DATA RUNS [NAME]...
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import keras_ssl as kssl
from benchmarks.shared import record
from benchmarks.shared.pinned import BYOL

ZOO = record.ROOT / "zoo"
CIFAR = "CIFAR-10 (Krizhevsky, 2009)"
DATASETS = {
    "cifar10.npz": CIFAR,
    "cifar10_first.npz": f"the first 10,000 training and 2,000 test images of {CIFAR}",
    "fashion_mnist.npz": "Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017; Zalando SE, MIT licence)",
}
SMALL = "It is a small network trained on a CPU, and not the papers' ResNet-18."
PHOTOS = (
    "It has seen only CIFAR-10's ten classes, enlarged from 32 pixels, and was not tested on other "
    "photos. The backbone is Meta's (Oquab et al., 2023), and not the papers' ResNet-18."
)


class Entry(NamedTuple):
    data: str
    description: str
    settings: dict


def equal(what: str, steps: int, **settings: object) -> Entry:
    """One of those that share a budget. The settings follow `claims/tuning.py` and `flagship.py`.

    The budget is given in steps, because two-core machines differ severalfold in speed. A dearer
    step gets fewer of them: see "The entries" in `docs/zoo.md`.
    """
    shared = {"steps": steps, "monitor_every": 10}
    shared |= {"backbone.max_pool": True, "optimizer.learning_rate": 0.03}
    return Entry("cifar10.npz", f"{what}. {SMALL}", shared | settings)


def frozen(what: str, projector: str) -> Entry:
    settings = {"backbone": "hf://facebook/dinov2-small", "freeze_backbone": True}
    settings |= {"projector": projector, "image_size": 112, "frozen_views": 3, "epochs": 10}
    return Entry("cifar10_first.npz", f"{what} on frozen DINOv2-small. {PHOTOS}", settings)


# The best candidate of `flagship.py`, with a lower rate because the run is ten times as long.
FLAGSHIP = {
    "epochs": 78,
    "monitor_every": 26,
    "regularizer": "ldreg",
    "optimizer.learning_rate": 0.02,
    "backbone.max_pool": True,
    "backbone.filters": [64, 128, 128, 256, 256],
    "backbone.strides": [2, 2, 1, 2, 1],
}

ENTRIES = {
    "cifar10-flagship": Entry(
        "cifar10.npz", f"SimCLR with LDReg, the zoo's longest run. {SMALL}", FLAGSHIP
    ),
    "fashion-mnist-simclr-nonneg": Entry(
        "fashion_mnist.npz",
        f"SimCLR with a non-negative head, for the notebooks. {SMALL}",
        {"projector": "nonneg", "epochs": 25, "monitor_every": 5},
    ),
    "cifar10-simclr": equal("SimCLR with a plain head", 7363),
    "cifar10-simclr-nonneg": equal("SimCLR with a non-negative head", 6488, projector="nonneg"),
    "cifar10-simclr-topk": equal("SimCLR with a top-k head", 4259, projector="topk"),
    "cifar10-simclr-quantized": equal("SimCLR with a quantized head", 6021, projector="quantized"),
    "cifar10-simclr-bottleneck": equal(
        "SimCLR with the bottleneck", 6669, regularizer="bottleneck"
    ),
    "cifar10-simclr-ldreg": equal("SimCLR with LDReg", 6500, regularizer="ldreg"),
    "cifar10-barlow-twins": equal("Barlow Twins with a plain head", 6200, method="barlow_twins"),
    "cifar10-barlow-twins-quantized": equal(
        "Barlow Twins with a quantized head",
        6200,
        method="barlow_twins",
        projector={"type": "quantized", "levels": 3},
    ),
    "cifar10-byol": equal("BYOL", 5500, **BYOL),
    "cifar10-byol-ldreg": equal("BYOL with LDReg", 5500, **BYOL, regularizer="ldreg"),
    "cifar10-supcon": equal("SupCon, trained with the labels", 6600, method="supcon"),
    "cifar10-supervised": equal("Trained on the labels, with a head", 6300, method="supervised"),
    "dinov2-small-nonneg": frozen("A non-negative head", "nonneg"),
    "dinov2-small-topk": frozen("A top-k head", "topk"),
}


def write_first(folder: Path) -> None:
    """DINOv2 would take most of an hour over all the images."""
    whole = np.load(folder / "cifar10.npz")
    parts = {key: whole[key][: 10_000 if key.endswith("train") else 2000] for key in whole}
    np.savez(folder / "cifar10_first.npz", **parts)


def main(data: str, runs: str, *names: str) -> None:
    for name in names or ENTRIES:
        entry, run = ENTRIES[name], Path(runs, name)
        if (ZOO / name).exists():
            continue
        if entry.data == "cifar10_first.npz":
            write_first(Path(data))
        if not (run / "config.toml").exists():
            kssl.runs.train(Path(data, entry.data), run, settings=entry.settings)
        elif not (run / "report.html").exists():
            kssl.runs.resume(run)
        texts = {"dataset": DATASETS[entry.data], "description": entry.description}
        # A head alone is small, and rounding it would mean running DINOv2 over the data again.
        float16 = "freeze_backbone" not in entry.settings
        print(kssl.zoo.add(run, name, ZOO, license="MIT", float16=float16, **texts), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
