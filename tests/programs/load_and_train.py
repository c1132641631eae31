"""Loads saved models as a user would, trains each for a step, and writes what it finds."""

import sys
from pathlib import Path

import keras
import numpy as np

import keras_ssl  # noqa: F401

folder = Path(sys.argv[1])
batch = np.load(folder / "batch.npz")
for method in sys.argv[2:]:
    taps = keras.saving.load_model(folder / f"{method}-encoder.keras")(batch["x"])
    model = keras.saving.load_model(folder / f"{method}.keras")
    model.fit(batch["x"], batch["y"], verbose=0)
    np.savez(folder / f"{method}.npz", taps["backbone"], taps["projection"], *model.get_weights())
