"""The head of the recipe `nonneg-tuned`, on the test set of CIFAR-10, as the claims are measured.

Usage: python -m benchmarks.accuracy.heads cifar10.npz
"""

import json
import sys
from pathlib import Path

import keras_ssl as kssl
from benchmarks.claims.cells import SEEDS
from benchmarks.claims.tuning import STEPS
from benchmarks.shared import record, trial

NAME = "`--recipe nonneg-tuned`"
SETTINGS = {
    "projector": {"type": "nonneg", "units": [256], "threshold": 0.85},
    "loss.temperature": 0.1,
}


def run(data: Path | str, settings: dict, images: kssl.data.ImageSet) -> dict:
    """Scores the backbone, and describes the sparse tap."""
    encoder, figures, _ = trial.train(data, settings)
    sparse = "code" if "code" in encoder.output else "projection"
    bank = kssl.evaluation.features(encoder, images.x_train, ["backbone"])
    test = kssl.evaluation.features(encoder, images.x_test, ["backbone", sparse])
    split, z = (bank["backbone"], images.y_train, test["backbone"], images.y_test), test[sparse]
    row = {
        "settings": settings,
        **{name: figures[name] for name in ("seed", "precision", "steps")},
        "knn": kssl.evaluation.knn(*split),
        "linear": kssl.evaluation.linear_probe(*split),
        "features": z.shape[1],
        "dead": kssl.diagnostics.dead_dimensions(z) / z.shape[1],
        "sparsity": kssl.diagnostics.sparsity(z),
        "class_consistency": kssl.diagnostics.class_consistency(z, images.y_test),
    }
    print(json.dumps(row), flush=True)
    return row


def main(data: str) -> None:
    images = kssl.data.load(data)
    for seed in SEEDS:
        row = run(data, {**SETTINGS, "seed": seed, "steps": STEPS}, images)
        command = "python -m benchmarks.accuracy.heads cifar10.npz"
        record.update("heads", command, {"head": NAME, **row}, "head", "seed")


if __name__ == "__main__":
    main(*sys.argv[1:])
