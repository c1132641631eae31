"""What a page shows of one tap's classes and mistakes, as data."""

from collections.abc import Callable
from typing import Any

import numpy as np

from keras_ssl.data.internal import Scored
from keras_ssl.evaluation.internal import (
    Features,
    Outcome,
    confusion,
    label_curve,
    recalls,
    worst_mistakes,
)
from keras_ssl.report import _pictures

_MISTAKES = 12


def class_details(
    features: Features,
    outcome: Outcome,
    images: Scored,
    rescale: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> dict[str, Any]:
    """`classes`, `confusion`, `mistakes` and `curve`, all of the balanced linear probe."""
    name, labels, paths = images.class_name, images.labels, images.paths
    mistakes = [(features.rows[row], guess) for row, guess in worst_mistakes(outcome, _MISTAKES)]
    return {
        "classes": [
            {"label": name(number), "images": count, "recall": recall}
            for number, count, recall in recalls(outcome)
        ],
        "confusion": [
            {"label": name(number), "guess": name(guess), "images": count}
            for (number, guess), count in confusion(outcome).items()
        ],
        "mistakes": [
            {
                "path": paths[row] if paths else None,
                "label": name(labels[row]),
                "guess": name(guess),
                "jpeg": _pictures.thumbnail(rescale(images.image(row))),
            }
            for row, guess in mistakes
        ],
        "curve": label_curve(features, outcome),
    }
