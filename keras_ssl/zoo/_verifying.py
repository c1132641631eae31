"""Checks that an entry still computes what its manifest says."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_ssl.data.internal import Dataset, Origin, Rendering, Scored
from keras_ssl.evaluation.internal import Folds, examine, labelled_features, run_encoder, score_rows
from keras_ssl.zoo import _loading, _manifest, _registry
from keras_ssl.zoo._registry import Source
from keras_ssl.zoo._rendering import rendering_of

Outputs = Mapping[str, Sequence[float]]

# Of a tap's largest stored number.
_OUTPUT_TOLERANCE = 2e-3
_SCORE_TOLERANCE = 0.005
_PARTS = 8


class OtherData(ValueError):
    """The entry is sound, but its scores are not of this data."""


def verify(
    name: Source,
    data: Source | None = None,
    *,
    labels: Source | None = None,
) -> list[str]:
    """Checks an entry's hashes and its outputs for a fixed image, and given the data, its scores.

    Args:
        name: Anything that `info` takes.
        data: The data that the entry was scored on. Each score must come back to 0.5 points.
        labels: A CSV or a class folder, in place of the data's own labels.

    Returns:
        What was checked: `"hash"`, `"outputs"`, and with `data`, `"scores"`.

    Raises:
        ValueError: If anything differs.

    Example:

    >>> kssl.zoo.verify("fashion-mnist-simclr-nonneg")
    ['hash', 'outputs']
    """
    entry = _registry.require(name)
    if taps := differing(stored_outputs(entry), entry.manifest["outputs"], _OUTPUT_TOLERANCE):
        raise ValueError(
            f"For the fixed image, {name} gives other outputs than its manifest holds, in "
            f"{', '.join(taps)}. These are other weights, or this Keras computes them differently."
        )
    if data is None:
        return ["hash", "outputs"]
    source = os.fspath(data), None if labels is None else os.fspath(labels)
    scored_on = entry.manifest.get("scored_on") or {}
    # At the images' own size, since enlarging a whole set only to count it would be slow.
    _check_counts(entry, _labelled(*source, scored_on, Rendering()), data)
    scores = rescored(entry, *source, scored_on)
    found = {(row["tap"], row["metric"]): row["value"] for row in scores}
    for row in entry.scores():
        value = found.get((row["tap"], row["metric"]), np.nan)
        if not abs(value - row["value"]) <= _SCORE_TOLERANCE + 1e-9:
            raise ValueError(
                f"On {data}, {row['metric']} of `{row['tap']}` is {value:.2%}, and the card of "
                f"{name} says {row['value']:.2%}. Its data is {entry.manifest['dataset']}."
            )
    return ["hash", "outputs", "scores"]


def fixed_image(shape: Sequence[int]) -> np.ndarray:
    """Stripes that a formula gives, so that no picture has to be stored."""
    rows, columns, channels = np.indices(shape)
    return ((7 * rows + 13 * columns + 85 * channels + rows * columns // 4) % 256).astype("uint8")


def stored_outputs(entry: _manifest.Entry) -> dict[str, list[float]]:
    # A GPU's shorter products could tip a feature over a threshold of the head.
    with keras.device("cpu"):
        return fixed_outputs(_loading.from_entry(entry))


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


def rescored(
    entry: _manifest.Entry, data: str | None, labels: str | None, scored_on: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """The stored weights' scores, in the way that `scored_on` records."""
    encoder = _loading.from_entry(entry)
    images = _labelled(data, labels, scored_on, rendering_of(encoder))
    if _counts(images, scored_on) != (scored_on["train"], scored_on["test"]):
        raise OtherData(f"{data} has other numbers of labelled images than the scores are of.")
    features = labelled_features(encoder, images.splits, _folds(images, scored_on))
    return score_rows({"trained": examine(features)}, images)


def _labelled(
    data: str | None, labels: str | None, scored_on: Mapping[str, Any], wanted: Rendering
) -> Scored:
    return Dataset(Origin.of({**scored_on, "data": data, "labels": labels})).labelled(wanted)


def _folds(images: Scored, scored_on: Mapping[str, Any]) -> Folds:
    return Folds.of(images, may_cross=scored_on.get("folds", 1) > 1)


def _counts(images: Scored, scored_on: Mapping[str, Any]) -> tuple[int, int]:
    folds = _folds(images, scored_on)
    return len(folds.taught), len(folds.tested)


def _check_counts(entry: _manifest.Entry, images: Scored, data: Source) -> None:
    name, expected = entry.manifest["name"], entry.manifest.get("scored_on")
    if not entry.scores() or expected is None:
        raise OtherData(f"{name} has no scores to reproduce.")
    if (found := _counts(images, expected)) != (expected["train"], expected["test"]):
        raise OtherData(
            f"{name} was scored on {expected['train']:,} + {expected['test']:,} images of "
            f"{entry.manifest['dataset']}, and {data} has {found[0]:,} + {found[1]:,}."
        )
