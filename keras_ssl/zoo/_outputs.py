"""An encoder's outputs for a fixed image, by which a manifest vouches for what it computes."""

from collections.abc import Mapping, Sequence

import keras
import numpy as np

from keras_ssl.evaluation.internal import run_encoder
from keras_ssl.zoo import _loading, _manifest

Outputs = Mapping[str, Sequence[float]]

_PARTS = 8


def fixed_image(shape: Sequence[int]) -> np.ndarray:
    """Stripes that a formula gives, so that no picture has to be stored."""
    rows, columns, channels = np.indices(shape)
    return ((7 * rows + 13 * columns + 85 * channels + rows * columns // 4) % 256).astype("uint8")


def stored_outputs(entry: _manifest.Manifest) -> dict[str, list[float]]:
    # A GPU's shorter products could tip a feature over a threshold of the head.
    with keras.device("cpu"):
        return fixed_outputs(_loading.from_manifest(entry).network)


def fixed_outputs(encoder: keras.Model) -> dict[str, list[float]]:
    taps = run_encoder(encoder, fixed_image(encoder.input_shape[1:])[None])
    return {tap: summary(x[0]) for tap, x in taps.items()}


def summary(features: np.ndarray) -> list[float]:
    """The mean of each eighth. A few single features of a sparse tap would all be 0."""
    parts = np.array_split(features, min(_PARTS, len(features)))
    return [float(f"{part.mean():.6g}") for part in parts]


def differing(found: Outputs, expected: Outputs, tolerance: float) -> list[str]:
    def agrees(a: Sequence[float], b: Sequence[float]) -> bool:
        margin = tolerance * max(map(abs, b), default=0) + 1e-6
        return len(a) == len(b) and np.allclose(a, b, rtol=0, atol=margin)

    return [tap for tap in found if not agrees(found[tap], expected.get(tap, ()))]
