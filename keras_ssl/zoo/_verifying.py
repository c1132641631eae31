"""Checks that an entry still computes what its manifest says."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_ssl._base import stages
from keras_ssl._base.settings import DataConfig
from keras_ssl.data.internal import Dataset, open_dataset
from keras_ssl.zoo import _loading, _manifest, _outputs, _registry, _scoring
from keras_ssl.zoo._registry import Source
from keras_ssl.zoo._scoring import is_same_data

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
        What was checked: `"hash"`, `"outputs"`, and with `data`, `"scores"`.

    Raises:
        ValueError: If anything differs.

    Example:

    >>> kssl.zoo.verify("fashion-mnist-simclr-nonneg")
    ['hash', 'outputs']
    """
    entry = _registry.require(name)
    outputs = _outputs.stored_outputs(entry)
    if taps := _outputs.differing(outputs, entry.fields["outputs"], _OUTPUT_TOLERANCE):
        raise ValueError(
            f"For the fixed image, {name} gives other outputs than its manifest holds, in "
            f"{', '.join(taps)}. These are other weights, or this Keras computes them differently."
        )
    if data is None:
        return ["hash", "outputs"]
    source = os.fspath(data), None if labels is None else os.fspath(labels)
    dataset, scores = _scores_of(entry, *source, progress)
    rows = _scoring.results_again(
        _loading.from_manifest(entry), dataset, scores["scored_on"], progress
    )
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
    entry: _manifest.Manifest, data: str, labels: str | None, progress: stages.Report | None
) -> tuple[Dataset, Mapping[str, Any]]:
    """The entry's scores that are of this data, and the data as they read it."""
    name, differences, errors = entry.fields["name"], [], []
    for scores in entry.scores_by_data():
        recorded = scores["scored_on"]
        try:
            config = DataConfig.of({**recorded, "data": data, "labels": labels})
            dataset = open_dataset(config, stages.counting(progress, "reading"))
            found = _scoring.description(dataset, config, None, recorded.get("folds", 1) > 1)
        except ValueError as error:
            # A column or a split that one set of scores names need not be in the other's data.
            errors.append(error)
            continue
        if is_same_data(recorded, found):
            return dataset, scores
        has = _counts(found)
        has = "as many, but other pixels or labels" if has == _counts(recorded) else has
        differences.append(
            f"{_counts(recorded)} images of {scores['dataset']}, and {data} has {has}"
        )
    if differences:
        raise OtherData(f"{name} was scored on {'; and on '.join(differences)}.")
    raise errors[0] if errors else OtherData(f"{name} has no scores to reproduce.")


def _counts(scored_on: Mapping[str, Any]) -> str:
    return "{train:,} + {test:,}".format(**scored_on)
