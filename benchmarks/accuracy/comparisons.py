"""With 100 labels: how often `compare` finds a true gap, and how often it finds a false one.

Each draw is 10 images of each of 10 classes, which get `compare`'s own folds, probes and intervals.
A model's true accuracy is that of such probes on thousands of other images, over all the draws.

Usage: python -m benchmarks.accuracy.comparisons CIFAR10
"""

import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np

import keras_ssl as kssl
from benchmarks.shared import record
from keras_ssl.evaluation.internal import Features, Folds, examine, rank

DRAWS, PER_CLASS, HELD_OUT = 150, 10, 3000
SEEDS, STEPS = (0, 1, 2), 60
# They are scored on test images, whose labels the supervised one has not seen.
CIFAR_TAPS = (
    ("cifar10-supervised", "backbone"),
    ("cifar10-flagship", "projection"),
    ("cifar10-simclr", "projection"),
    ("cifar10-byol", "backbone"),
)


def features_of(model: str | Path, images: np.ndarray, tap: str = "backbone") -> np.ndarray:
    return kssl.evaluation.features(kssl.zoo.load(model), images, [tap])[tap]


def probed(models: dict[str, np.ndarray], rows: np.ndarray, folds: Folds) -> dict:
    return examine({name: Features(x[rows], folds, rows) for name, x in models.items()})


def simulate(data: str, models: dict[str, np.ndarray], labels: np.ndarray) -> list[dict]:
    """A row for each pair of models. The last `HELD_OUT` images are never drawn."""
    pool, held = np.split(np.arange(len(labels)), [len(labels) - HELD_OUT])
    truths = {name: [] for name in models}
    gaps = {pair: [] for pair in itertools.combinations(models, 2)}
    for seed in range(DRAWS):
        generator = np.random.default_rng([1, seed])
        members = (pool[labels[pool] == each] for each in np.unique(labels))
        rows = np.concatenate([generator.choice(x, PER_CLASS, replace=False) for x in members])
        folds = Folds.crossed(labels[rows], None)
        outcomes = probed(models, rows, folds)
        for pair, found in gaps.items():
            found += rank({name: outcomes[name] for name in pair})[1]
        taught = rows[folds.repeats[0][0].train]
        rows = np.concatenate([taught, held])
        whole = Folds.single(labels[rows], None, np.arange(len(taught), len(rows)))
        for row in rank(probed(models, rows, whole))[0]:
            truths[row["model"]].append(row["accuracy"])
    truth = {name: float(np.mean(values)) for name, values in truths.items()}
    return [{"data": data, **rates(pair, found, truth)} for pair, found in gaps.items()]


def rates(pair: tuple[str, str], gaps: list[dict], truth: dict[str, float]) -> dict:
    better, worse = sorted(pair, key=truth.get, reverse=True)

    def share(test) -> float:
        return float(np.mean([test(gap) for gap in gaps]))

    return {
        "better": better,
        "worse": worse,
        "true_accuracies": [truth[better], truth[worse]],
        "found": share(lambda gap: gap["is_clear"] and gap["ahead"] == better),
        "reversed": share(lambda gap: gap["is_clear"] and gap["ahead"] == worse),
        "covered": share(
            lambda gap: gap["low"] <= truth[gap["ahead"]] - truth[gap["behind"]] <= gap["high"]
        ),
        "half_width": float(np.mean([gap["high"] - gap["value"] for gap in gaps])),
    }


def main(cifar10: str) -> None:
    images = kssl.data.load(cifar10)
    x, y = images.x_test[:7000], images.y_test[:7000]
    models = {f"{name}, {tap}": features_of(name, x, tap) for name, tap in CIFAR_TAPS}
    pairs = simulate("CIFAR-10", models, y)
    sample = kssl.data.load()
    x, y = np.r_[sample.x_train, sample.x_test], np.r_[sample.y_train, sample.y_test]
    models = {"fashion-mnist-simclr-nonneg": features_of("fashion-mnist-simclr-nonneg", x)}
    with tempfile.TemporaryDirectory() as folder:
        for seed in SEEDS:
            settings = {"steps": STEPS, "seed": seed, "evaluate": False, "monitor_every": 0}
            kssl.runs.train(out=folder, settings=settings, overwrite=True)
            models[f"seed {seed}"] = features_of(folder, x)
    pairs += simulate("Bundled sample", models, y)
    command = "python -m benchmarks.accuracy.comparisons CIFAR10"
    record.write("comparisons", command, draws=DRAWS, seeds=SEEDS, steps=STEPS, pairs=pairs)


if __name__ == "__main__":
    main(*sys.argv[1:])
