"""What a page shows of one tap's classes and mistakes, as data."""

from typing import Any

from keras_ssl.data.internal import Dataset
from keras_ssl.evaluation.internal import (
    Features,
    Outcome,
    confusion,
    label_curve,
    recalls,
    worst_mistakes,
)
from keras_ssl.report import _pictures
from keras_ssl.report._templates import shareable

_MISTAKES = 12


def class_details(
    outcome: Outcome, dataset: Dataset, features: Features | None = None
) -> dict[str, Any]:
    """`classes`, `confusion`, `mistakes` and, for a probe of `features`, `curve`.

    They are of the outcome's last metric, which for the probes is the balanced linear one.
    """
    name, metric = dataset.class_name, [*outcome.guesses][-1]
    rows = range(len(dataset)) if features is None else features.rows
    mistakes = [(rows[row], guess) for row, guess in worst_mistakes(outcome, metric, _MISTAKES)]
    return {
        "classes": [
            {"label": name(number), "images": count, "recall": recall}
            for number, count, recall in recalls(outcome, metric)
        ],
        "confusion": [
            {"label": name(number), "guess": name(guess), "images": count}
            for (number, guess), count in confusion(outcome, metric).items()
        ],
        "mistakes": [
            {
                "path": shareable(dataset.ids[row]) if dataset.source.has_files else None,
                "label": dataset.label(row),
                "guess": name(guess),
                "jpeg": _pictures.thumbnail(dataset.preprocessing.spread(dataset.images[row])),
            }
            for row, guess in mistakes
        ],
        "curve": [] if features is None else label_curve(features, outcome),
    }
