"""Small sets of photos, which stand for what users bring.

A set is a folder with 1,000 `photos`, a folder `test` of class folders, and `truth.csv`, which has
the `path` and the `label` of every photo.
"""

import csv
from pathlib import Path

import numpy as np

LABELS = 100


def truth(folder: Path) -> list[list[str]]:
    """The name and the label of each of `photos`."""
    with (folder / "truth.csv").open(newline="") as file:
        _, *rows = csv.reader(file)
    return [row for row in rows if (folder / "photos" / row[0]).exists()]


def write_labels(folder: Path, seed: int, table: Path) -> Path:
    drawn = np.random.default_rng(seed).permutation(truth(folder))[:LABELS]
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label"), *drawn])
    return table
