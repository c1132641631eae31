"""Labels that the other images speak against."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from keras_ssl._maths import arrays
from keras_ssl.curation import _rows
from keras_ssl.evaluation.internal import FOLDS, Regression, assign_folds

# For each row. It is strong, so that a probe does not learn the wrong labels by heart.
_PENALTY = 0.1


class Doubts(NamedTuple):
    scores: np.ndarray
    suggested: np.ndarray


def doubtful_labels(features: Any, labels: Any, groups: Any = None) -> Doubts:
    """How much each label is in doubt, by linear probes that did not see its row.

    Args:
        features: (samples, features).
        labels: A number or a name for each row. `None`, NaN, `""` and a negative number are no
            label.
        groups: A number or a name for each row, such as a patient. No probe judges a group that it
            learnt from.

    Returns:
        `scores` from 0 to 1, and the `suggested` label of each row. Above 0.5, a probe prefers
        another class to the given one. The score is NaN, and the label is kept, for a row that
        cannot be judged: one without a label, or one whose class lies in a single row or group.

    Example:

    >>> features = np.repeat([[1.0, 0.0], [0.0, 1.0]], 10, axis=0)
    >>> scores, suggested = kssl.curation.doubtful_labels(features, ["cat"] * 11 + ["dog"] * 9)
    >>> int(scores.argmax()), str(suggested[10])
    (10, 'dog')
    """
    x = _rows.checked(features)
    labels, known = _column(labels, x.shape[0], "labels")
    classes, y = np.unique(labels[known], return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"`labels` must hold at least two classes. Received {len(classes)}.")
    numbers = np.arange(len(labels))
    if groups is not None:
        groups, given = _column(groups, len(labels), "groups")
        numbers[given] = len(labels) + np.unique(groups[given], return_inverse=True)[1]
    folds = assign_folds(y, numbers[known])
    z = _rows.unit(x[known])
    regression, found = (
        Regression(z, len(classes)),
        Doubts(np.full(len(labels), np.nan), labels.copy()),
    )
    for fold in range(FOLDS):
        taught, tested = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        if not len(tested):
            continue
        probe = regression.fit(taught, y, _PENALTY * len(taught))
        for part in arrays.chunks(len(tested), len(classes) + z.shape[1]):
            rows = tested[part]
            shares = special.softmax(probe.logits(z[rows]), axis=1)
            found.suggested[known[rows]] = classes[shares.argmax(axis=1)]
            own = np.arange(len(rows)), y[rows]
            given, shares[own] = shares[own], 0
            found.scores[known[rows]] = (1 + shares.max(axis=1) - given) / 2
    return found


def _column(values: Any, count: int, name: str) -> tuple[np.ndarray, np.ndarray]:
    """With the rows that are not blank."""
    if isinstance(values, list | tuple) and len(set(map(type, values))) > 1:
        # NumPy would turn the NaN among names into the name "nan".
        values = np.array(values, object)
    column = arrays.labels(values, count, name)
    is_given = [x >= 0 if isinstance(x, Real) else x not in (None, "") for x in column.tolist()]  # type: ignore[operator]
    return column, np.flatnonzero(is_given)
