"""Stores a checkpoint from inside a tiny run, for each kind of state. Run it once per format.

Usage: python -m tests.compatibility.store_checkpoints FOLDER
"""

import shutil
import sys
import tempfile
from pathlib import Path

import keras_ssl as kssl
from tests import parts

RUNS = {
    "byol": {"optimizer": "adamw", "precision": "mixed_float16", "projector": "nonneg"},
    "simsiam": {"optimizer": {"type": "sgd", "momentum": 0.9}, "regularizer": "bottleneck"},
    "supervised": {"optimizer": "lars", "method.num_classes": 10},
    "mae": {},
}


def main(folder):
    for method, changes in RUNS.items():
        with tempfile.TemporaryDirectory() as scratch:
            settings = parts.settings(
                method, steps=3, checkpoint_seconds=0, monitor_every=1, **changes
            )
            kssl.runs.train(out=scratch, settings=settings)
            (folder / method / "checkpoint").mkdir(parents=True)
            shutil.copy(min(Path(scratch).glob("checkpoint/*")), folder / method / "checkpoint")
            shutil.copy(Path(scratch, "metrics.jsonl"), folder / method)
            shutil.copy(Path(scratch, "config.toml"), folder / method)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
