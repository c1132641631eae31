"""With 10 labels a class: probes on a zoo entry, against the same network trained from scratch.

Usage: python -m benchmarks.accuracy.few_labels ENTRY DATA
"""

import sys
from pathlib import Path

import keras
import numpy as np

import keras_ssl as kssl
from benchmarks.shared import record
from keras_ssl._recipes import arguments, resolving

PER_CLASS, STEPS, SEEDS = 10, 300, (0, 1, 2)


def from_scratch(entry: str, x: np.ndarray, y: np.ndarray, seed: int) -> keras.Model:
    keras.utils.set_random_seed(seed)
    backbone = arguments.create(
        "backbone", resolving.read(entry)["backbone"], input_shape=x.shape[1:]
    )
    model = kssl.models.Supervised(backbone, kssl.layers.Projector(()), num_classes=y.max() + 1)
    model.compile()
    model.fit(x, y, steps_per_epoch=STEPS, verbose=0)
    return model


def main(entry: str, data: str) -> None:
    images, encoder = kssl.data.load(data), kssl.zoo.load(entry)
    test = kssl.evaluation.features(encoder, images.x_test)
    found = {"backbone": [], "projection": [], "scratch": []}
    for seed in SEEDS:
        generator, labels = np.random.default_rng(seed), images.y_train
        members = (np.flatnonzero(labels == each) for each in np.unique(labels))
        rows = np.concatenate([generator.choice(x, PER_CLASS, replace=False) for x in members])
        x, y = images.x_train[rows], labels[rows]
        for tap, z in kssl.evaluation.features(encoder, x, ["backbone", "projection"]).items():
            found[tap].append(kssl.evaluation.linear_probe(z, y, test[tap], images.y_test))
        logits = from_scratch(entry, x, y, seed).predict(images.x_test, 256, verbose=0)["logits"]
        found["scratch"].append(float(np.mean(logits.argmax(axis=1) == images.y_test)))
    runs = [row for row in record.runs_so_far("few_labels") if row["entry"] != entry]
    runs.append(
        {"entry": entry, "data": Path(data).name, "seeds": SEEDS, **record.origin(), **found}
    )
    record.write("few_labels", "python -m benchmarks.accuracy.few_labels ENTRY DATA", runs=runs)


if __name__ == "__main__":
    main(*sys.argv[1:])
