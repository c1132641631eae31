"""Finds flipped labels, and chooses images to label.

Usage: python -m benchmarks.curation.labels cifar10.npz WORK
"""

import sys
from pathlib import Path

import keras_ssl as kssl

# isort: split

import numpy as np

from benchmarks.curation import sets
from benchmarks.shared import record

SEEDS, FLIPPED, CHOSEN = range(5), 0.05, 50
# For each seed, since one random choice says little.
DRAWS = 10


def flips_found(x: np.ndarray, y: np.ndarray, seed: int) -> float:
    """The share of the flipped labels that are among as many most doubtful ones."""
    random, classes, given = np.random.default_rng(seed), y.max() + 1, y.copy()
    flipped = random.permutation(len(y))[: round(FLIPPED * len(y))]
    given[flipped] = (y[flipped] + random.integers(1, classes, len(flipped))) % classes
    scores, _ = kssl.curation.doubtful_labels(x, given)
    return np.isin(np.argsort(-scores)[: len(flipped)], flipped).mean()


def accuracies(x: np.ndarray, y: np.ndarray, seed: int) -> dict:
    """Labels are chosen in a random half, and a linear probe is scored on the other."""
    random = np.random.default_rng(seed)
    pool, test = np.array_split(random.permutation(len(y)), 2)

    def score(rows: np.ndarray) -> float:
        return kssl.evaluation.linear_probe(x[rows], y[rows], x[test], y[test])

    return {
        "selected": score(pool[kssl.curation.select(x[pool], CHOSEN, seed=seed)]),
        "random": np.mean([score(random.permutation(pool)[:CHOSEN]) for _ in range(DRAWS)]),
    }


def main(cifar: Path, work: Path) -> None:
    photos, y = sets.photos(work, "test"), np.load(cifar)["y_test"].ravel().astype(int)
    own = photos.kinds < 0
    cases = {
        ("Imagenette", name): (sets.features(work, "test", name)[own], photos.labels[own])
        for name in sets.ENCODERS
    }
    cases["CIFAR-10", "zoo"] = sets.features(work, "cifar", "zoo")[-len(y) :], y
    rows = [
        {"data": data, "encoder": encoder, "images": len(case[1]), "seed": seed}
        | {"flips_found": flips_found(*case, seed), **accuracies(*case, seed)}
        for (data, encoder), case in cases.items()
        for seed in SEEDS
    ]
    record.write(
        "curated_labels", "python -m benchmarks.curation.labels cifar10.npz WORK", rows=rows
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
