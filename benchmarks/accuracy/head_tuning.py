"""Candidates for the sparse heads, scored on held-out training images of CIFAR-10.

Usage: python -m benchmarks.accuracy.head_tuning cifar10.npz

The candidates are in `head_candidates.toml`. One that has a result already is skipped.
"""

import json
import sys
from pathlib import Path

import keras
from keras import ops

import keras_ssl as kssl
from benchmarks.accuracy.methods import STEPS
from benchmarks.shared import record, trial, validation

CANDIDATES = Path(__file__).with_name("head_candidates.toml")
# The default head and its temperature are the outcome of this search.
START = {"nonneg": {"projector.units": [512, 128], "loss.temperature": 0.2}}
COMMAND = "python -m benchmarks.accuracy.head_tuning cifar10.npz"


@keras.saving.register_keras_serializable("benchmarks")
class LoweredTopK(kssl.layers.TopKProjector):
    """Its `k` falls from half of the code to its final value, over the first half of a run."""

    def build(self, input_shape):
        super().build(input_shape)
        self.calls = self.add_weight(shape=(), initializer="zeros", trainable=False, name="calls")

    def _stages(self, inputs, training):
        if not training:
            return super()._stages(inputs, training)
        self.calls.assign_add(1)
        left = ops.relu(1 - self.calls / (STEPS / 2))
        k = ops.cast(self.k * (self.code_units / 2 / self.k) ** left, "int32")
        x = ops.relu(self.encoder(inputs - self.pre_bias))
        least = ops.take(ops.sort(ops.stop_gradient(x)), self.code_units - k, axis=1)
        code = x * ops.cast(x >= least[:, None], x.dtype)
        return [code, self.decoder(code) + self.pre_bias]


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
    with validation.for_tuning(data) as (file, scored):
        for head, candidate in validation.candidates(CANDIDATES):
            settings = {**candidate, "steps": STEPS}
            if all(row["settings"] != settings for row in record.runs_so_far("head_tuning")):
                row = {"head": head, **run(file, START.get(head, {}) | settings, scored)}
                row["settings"] = settings
                record.update("head_tuning", COMMAND, row, "settings")


if __name__ == "__main__":
    main(*sys.argv[1:])
