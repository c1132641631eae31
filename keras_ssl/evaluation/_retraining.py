"""Last-layer retraining under a spurious correlation (Kirichenko et al., 2023)."""

from typing import Any

import numpy as np

from keras_ssl._base import checks
from keras_ssl._maths import arrays
from keras_ssl.evaluation._probes import fit_linear


def retrain_last_layer(
    train: tuple[Any, Any, Any], test: tuple[Any, Any, Any], per_group: int | None = None
) -> dict[str, float]:
    """Fits a linear probe on equally many samples of each (label, attribute) group.

    Args:
        train: The features, the labels and the spurious attribute of each sample.
        test: The same for the test samples.
        per_group: Samples from each group, capped at the size of the smallest.

    Returns:
        The fractions `accuracy`, over all test samples, and `worst_group_accuracy`.

    Example:

    >>> split = [[0.0], [0.1], [0.9], [1.0]], [0, 0, 1, 1], [0, 1, 0, 1]
    >>> kssl.evaluation.retrain_last_layer(split, split)
    {'accuracy': 1.0, 'worst_group_accuracy': 1.0}
    """
    x, y, groups = _grouped(train, "train")
    most = min(map(len, groups))
    count = most if per_group is None else min(checks.integer("per_group", per_group), most)
    generator = np.random.default_rng(0)
    rows = np.concatenate([generator.choice(each, count, replace=False) for each in groups])
    classes, linear = fit_linear(x[rows], y[rows])
    x, y, groups = _grouped(test, "test")
    hits = classes[linear.predict(x)] == y
    worst = min(hits[each].mean() for each in groups)
    return {"accuracy": float(hits.mean()), "worst_group_accuracy": float(worst)}


def _grouped(split: Any, name: str) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    if len(split) != 3:
        raise ValueError(f"`{name}` must be (features, labels, attributes). It has {len(split)}.")
    x = arrays.features(split[0], f"{name}[0]")
    y, attributes = (arrays.labels(split[i], len(x), f"{name}[{i}]") for i in (1, 2))
    known = arrays.is_labelled(y)
    x, y, attributes = x[known], y[known], attributes[known]
    pairs = sorted(set(zip(y, attributes, strict=True)))
    return x, y, [np.flatnonzero((y == label) & (attributes == value)) for label, value in pairs]
