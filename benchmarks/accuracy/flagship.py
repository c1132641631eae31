"""Compares recipes for the zoo's longer runs, without the test set.

The split is that of `claims/tuning.py`. Candidates that the result file holds already are skipped.

Usage: python -m benchmarks.accuracy.flagship cifar10.npz
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.shared import record, trial
from benchmarks.shared.validation import validation_set

RATE = "optimizer.learning_rate"
TEMPERATURE = "loss.temperature"
POOLED = {"epochs": 8, RATE: 0.03, "backbone.max_pool": True}
POOLED |= {"backbone.filters": [64, 128, 128, 256, 256], "backbone.strides": [2, 2, 1, 2, 1]}

CANDIDATES = [
    {"epochs": 12},
    {"epochs": 12, RATE: 0.03},
    {"epochs": 12, RATE: 0.015},
    POOLED,
    POOLED | {TEMPERATURE: 0.4},
    POOLED | {"regularizer": "ldreg"},
    POOLED | {"backbone.units": 0},
    {"epochs": 8, RATE: 0.05, "backbone.max_pool": True},
    POOLED | {"augmenter.size": 24},
]


def main(data: str) -> None:
    rows = record.runs_so_far("flagship")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "validation.npz")
        images = validation_set(data, path)
        for settings in CANDIDATES:
            if all(row["settings"] != settings for row in rows):
                rows.append(trial.run(path, settings, images)[0] | record.origin())
                record.write(
                    "flagship", "python -m benchmarks.accuracy.flagship cifar10.npz", runs=rows
                )


if __name__ == "__main__":
    main(sys.argv[1])
