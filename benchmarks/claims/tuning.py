"""Chooses the weights of regularizers and the sizes of heads, without the test set.

Each candidate trains on 45,000 training images and is scored on the other 5,000. Candidates that
the result file holds already are skipped.

Usage: python -m benchmarks.claims.tuning cifar10.npz
"""

import json
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np

import keras_ssl as kssl
from benchmarks.claims import cells
from benchmarks.shared import record
from benchmarks.shared.validation import validation_set

COMMAND = "python -m benchmarks.claims.tuning cifar10.npz"
# Four epochs of CIFAR-10.
STEPS = 780
# BYOL is tuned at the length and on the views of its claim.
LONG = {**cells.BYOL, "steps": cells.STEPS}


def regularized(kind: str, *weights: float) -> list[dict]:
    return [cells.regularizer(kind, weight) for weight in weights]


def heads(kind: str, *tables: dict) -> list[dict]:
    return [{"projector": {"type": kind, **table}} for table in tables]


CANDIDATES = {
    ("simclr", "plain"): [{}],
    ("simclr", "ldreg"): regularized("ldreg", 0.01, 0.1, 1.0),
    ("simclr", "bottleneck"): regularized("bottleneck", 0.01, 0.1, 1.0),
    ("simclr", "quantized"): heads("quantized", {"levels": 30}, {"levels": 5}),
    ("simclr", "topk"): heads("topk", {"k": 16}, {"k": 64}, {"k": 256}),
    ("simclr", "l1"): regularized("l1", 0.03, 0.3),
    ("barlow_twins", "plain"): [{}],
    ("barlow_twins", "bottleneck"): regularized("bottleneck", 0.1, 1.0),
    ("barlow_twins", "quantized"): heads("quantized", {"levels": 30}, {"levels": 3}),
    ("barlow_twins", "topk"): heads("topk", {"k": 64, "units": [512]}, {"k": 256, "units": [512]}),
    ("byol", "ldreg"): [LONG | x for x in regularized("ldreg", 0.001, 0.003)],
}


def measure(encoder: keras.Model, images: kssl.data.ImageSet) -> dict:
    split = images.x_train, images.y_train, images.x_test, images.y_test
    scores = kssl.evaluation.score_taps(encoder, *split, taps=["backbone"])
    taps = encoder.predict(images.x_test, batch_size=256, verbose=0)
    sparse = taps.get("code", taps["projection"])
    return {
        **{row["metric"]: row["value"] for row in scores},
        "lid": float(np.exp(np.log(kssl.diagnostics.lid(taps["backbone"])).mean())),
        "sparsity": kssl.diagnostics.sparsity(sparse),
        "class_consistency": kssl.diagnostics.class_consistency(sparse, images.y_test),
    }


def main(data: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, run = Path(folder, "validation.npz"), Path(folder, "run")
        images = validation_set(data, path)
        for (method, part), candidates in CANDIDATES.items():
            for candidate in candidates:
                settings = {"method": method, "steps": STEPS, **candidate, "seed": 0}
                if any(row["settings"] == settings for row in record.runs_so_far("tuning")):
                    continue
                kssl.runs.train(path, run, settings={**settings, "evaluate": False}, overwrite=True)
                figures = measure(keras.saving.load_model(run / "encoder.keras"), images)
                row = {"part": part, "settings": settings, **figures}
                print(json.dumps(row), flush=True)
                record.update("tuning", COMMAND, row, "settings")


if __name__ == "__main__":
    main(sys.argv[1])
