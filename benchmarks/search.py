"""The default recipe against its neighbours, at equal time, on a validation split.

Usage: python benchmarks/search.py cifar10.npz fashion_mnist.npz

The last 5,000 training images are held out, and the first 15,000 are kNN's bank. No test image is
used.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import record
import trial

import keras_ssl as kssl

TIME = "40s"
CHANGES = {
    "default": {},
    "AdamW": {"optimizer": {"type": "adamw", "learning_rate": 3e-3}, "schedule.decay": "cosine"},
    "full-size views": {"augmenter": {"type": "augmenter"}},
}


def main(sources: list[str]) -> None:
    rows = []
    for source in sources:
        whole = kssl.data.load(source)
        x, y = whole.x_train, whole.y_train
        images = kssl.data.ImageSet(x[:15_000], y[:15_000], x[-5000:], y[-5000:])
        with tempfile.TemporaryDirectory() as folder:
            unlabelled = Path(folder, "train.npz")
            np.savez(unlabelled, x_train=x[:-5000])
            for name, settings in CHANGES.items():
                row, _ = trial.run(unlabelled, {**settings, "max_time": TIME}, images)
                rows.append({"data": Path(source).stem, "change": name, **row})
    record.write("search", "python benchmarks/search.py cifar10.npz fashion_mnist.npz", runs=rows)


if __name__ == "__main__":
    main(sys.argv[1:])
