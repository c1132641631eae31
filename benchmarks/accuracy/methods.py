"""Each method with its defaults, against its untrained backbone.

Usage: python -m benchmarks.accuracy.methods cifar10.npz [NAME...]
"""

import json
import sys

import keras_ssl as kssl
from benchmarks.shared import record, trial

METHODS = {
    "SimCLR": {"method": "simclr"},
    "SimCLR, spectral loss": {"method": "simclr", "loss": "spectral"},
    "Barlow Twins": {"method": "barlow_twins"},
    "VICReg": {"method": "vicreg"},
    "BYOL": {"method": "byol"},
    "SimSiam": {"method": "simsiam"},
    "MoCo with a queue": {"method": "moco"},
    "MoCo v3": {"method": "moco", "method.queue_size": 0},
    "DINO": {"method": "dino"},
    "SwAV": {"method": "swav"},
    "NNCLR": {"method": "nnclr"},
    "LeJEPA": {"method": "lejepa"},
    "SupCon": {"method": "supcon"},
    "Supervised": {"method": "supervised"},
    "Supervised, non-negative head": {"method": "supervised", "projector": "nonneg"},
    "MAE": {"method": "mae"},
}
# Two epochs of CIFAR-10.
STEPS = 390


def main(data: str, *names: str) -> None:
    images = kssl.data.load(data)
    starts = {}
    for name in names or METHODS:
        settings = METHODS[name]
        row, config = trial.run(data, {**settings, "steps": STEPS}, images)
        # The backbone is made first, so its start depends only on its table and the seed.
        backbone = json.dumps(config["backbone"])
        if backbone not in starts:
            starts[backbone] = trial.knn(trial.untrained(config, images), images)
        # The steps are fixed, so this may run on a busy machine, where timings mean nothing.
        del row["seconds"], row["images_per_second"]
        row = {"method": name, **row, "untrained_knn": starts[backbone]}
        record.update("methods", "python -m benchmarks.accuracy.methods cifar10.npz", row, "method")


if __name__ == "__main__":
    main(*sys.argv[1:])
