"""Stores a tiny example of each kind of file. Run it once for a new format, never for an old one.

Usage: python -m tests.compatibility.store FOLDER
"""

import sys
from pathlib import Path

import keras
import numpy as np

import keras_ssl as kssl
from tests import parts

SOURCES = ("run", "zoo/tiny", "encoder.keras", "method.keras")


def outputs(source):
    images = kssl.data.load().x_test[:4]
    return kssl.zoo.load(source).predict_on_batch(images.astype("float32"))


def main(folder):
    settings = parts.settings("moco", steps=3, regularizer="ldreg", checkpoint_seconds=0)
    kssl.runs.train(out=folder / "run", settings={**settings, "evaluate": True})
    kssl.zoo.add(folder / "run", "tiny", folder / "zoo", license="MIT", float16=True)
    keras.utils.set_random_seed(0)
    heads = [
        parts.PROJECTORS[name]() for name in ("mlp", "nonneg", "reweight", "topk", "quantized")
    ]
    vit = kssl.backbones.ViT((28, 28, 1), patch_size=7, units=8, depth=1, num_heads=2)
    kssl.models.SimCLR(vit, heads).encoder.save(folder / "encoder.keras")
    method = kssl.models.BYOL(
        parts.backbone((28, 28, 1)),
        parts.PROJECTORS["mlp"](),
        parts.regularizers(),
        predictor_units=[8],
    )
    method.compile(kssl.optimizers.LARS(kssl.optimizers.WarmupDecay(0.1, 10)))
    method.fit(kssl.data.load().x_train[:16], verbose=0)
    method.save(folder / "method.keras")
    taps = {f"{x} {tap}": z for x in SOURCES for tap, z in outputs(folder / x).items()}
    np.savez(folder / "outputs.npz", **taps)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
