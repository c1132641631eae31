"""Checks that an entry still computes what its manifest says."""

from collections.abc import Mapping, Sequence

import keras
import numpy as np

from keras_ssl._base import stages
from keras_ssl._base.settings import DataConfig, Table
from keras_ssl.backbones.internal import catalog
from keras_ssl.data.internal import Dataset, open_dataset
from keras_ssl.evaluation.internal import run_encoder
from keras_ssl.zoo import _files, _manifest, _registry, _scoring
from keras_ssl.zoo._registry import Source

Outputs = Mapping[str, Sequence[float]]

# Of a tap's largest stored number.
_OUTPUT_TOLERANCE = 2e-3
_SCORE_TOLERANCE = 0.005


class OtherData(ValueError):
    """The entry is sound, but its scores are not of this data."""


def verify(
    name: Source,
    data: Source | None = None,
    *,
    labels: Source | None = None,
    progress: stages.Report | None = None,
) -> list[str]:
    """Checks an entry's hashes and its outputs for a fixed image, and given the data, its scores.

    Args:
        name: Anything that `info` takes.
        data: Data that the entry was scored on, which is known by its checksum. Each score must
            come back to 0.5 points.
        labels: A CSV or a class folder, in place of the data's own labels.
        progress: Called with a `kssl.runs.Progress` as files are read and features are computed.

    Returns:
        What was checked: `"hash"`, `"outputs"`, and with `data`, `"scores"`. A published network
        has only a hash.

    Raises:
        ValueError: If anything differs.

    Example:

    >>> kssl.zoo.verify("fashion-mnist-simclr-nonneg")
    ['hash', 'outputs']
    """
    if _registry.published(name):
        catalog.weights_file(str(name))
        if data is not None:
            raise OtherData(f"{name} has no scores to reproduce.")
        return ["hash"]
    entry = _registry.require(name)
    if taps := differing(stored_outputs(entry), entry.fields["outputs"], _OUTPUT_TOLERANCE):
        raise ValueError(
            f"For the fixed image, {name} gives other outputs than its manifest holds, in "
            f"{', '.join(taps)}. These are other weights, or this Keras computes them differently."
        )
    if data is None:
        return ["hash", "outputs"]
    dataset, scores = _scores_of(entry, {"data": data, "labels": labels}, progress)
    model, recorded = _files.of_entry(entry), scores["scored_on"]
    if recorded.get("checked_for_leakage", True):
        split = _scoring.honest_split(dataset, model)
    else:
        how = model.preprocessing.overridden(DataConfig.of(recorded))
        split = _scoring.plain_split(dataset, how, may_cross="folds" in recorded)
    rows = _scoring.results(model, split, progress)
    found = {(row["tap"], row["metric"]): row["value"] for row in rows}
    for row in scores["results"]:
        value = found.get((row["tap"], row["metric"]), np.nan)
        if row["model"] == "trained" and not abs(value - row["value"]) <= _SCORE_TOLERANCE + 1e-9:
            raise ValueError(
                f"On {data}, {row['metric']} of `{row['tap']}` is {value:.2%}, and the card of "
                f"{name} says {row['value']:.2%}. Its data is {scores['dataset']}."
            )
    return ["hash", "outputs", "scores"]


def _scores_of(
    entry: _manifest.Manifest, source: Table, progress: stages.Report | None
) -> tuple[Dataset, Table]:
    """The data as some scores of the entry read it, and those scores."""
    name, differences, errors = entry.fields["name"], [], []
    for scores in entry.scores_by_data():
        recorded = scores["scored_on"]
        try:
            config = DataConfig.of(recorded | source)
            dataset = open_dataset(config, stages.counting(progress, "reading"))
            if recorded.get("checksum") == _scoring.checksum(dataset, config):
                return dataset, scores
            split = _scoring.plain_split(dataset, _scoring.thumbnails(config), "folds" in recorded)
        except ValueError as error:
            # A column or a split that one set of scores names need not be in the other's data.
            errors.append(error)
            continue
        had, has = map("{train:,} + {test:,}".format_map, (recorded, _scoring.counts(split.folds)))
        if has == had and not recorded.get("checksum"):
            return dataset, scores
        has = "as many, but other pixels or labels" if has == had else has
        differences.append(f"{had} images of {scores['dataset']}, and {config.data} has {has}")
    if differences:
        raise OtherData(f"{name} was scored on {'; and on '.join(differences)}.")
    raise errors[0] if errors else OtherData(f"{name} has no scores to reproduce.")


def fixed_image(shape: Sequence[int]) -> np.ndarray:
    """Stripes that a formula gives, so that no picture has to be stored."""
    rows, columns, channels = np.indices(shape)
    return ((7 * rows + 13 * columns + 85 * channels + rows * columns // 4) % 256).astype("uint8")


def stored_outputs(entry: _manifest.Manifest) -> dict[str, list[float]]:
    """By these, a manifest vouches for what its weights compute."""
    # A GPU's shorter products could tip a feature over a threshold of the head.
    with keras.device("cpu"):
        return fixed_outputs(_files.of_entry(entry).network)


def fixed_outputs(encoder: keras.Model) -> dict[str, list[float]]:
    taps = run_encoder(encoder, fixed_image(encoder.input_shape[1:])[None])
    return {tap: summary(x[0]) for tap, x in taps.items()}


def summary(features: np.ndarray) -> list[float]:
    """The mean of each eighth. A few single features of a sparse tap would all be 0."""
    parts = np.array_split(features, min(8, len(features)))
    return [float(f"{part.mean():.6g}") for part in parts]


def differing(found: Outputs, expected: Outputs, tolerance: float) -> list[str]:
    def agrees(a: Sequence[float], b: Sequence[float]) -> bool:
        margin = tolerance * max(map(abs, b), default=0) + 1e-6
        return len(a) == len(b) and np.allclose(a, b, rtol=0, atol=margin)

    return [tap for tap in found if not agrees(found[tap], expected.get(tap, ()))]
