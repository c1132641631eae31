"""Chooses the tap to use, without flattering its score."""

from collections.abc import Mapping
from typing import Any

from keras_ssl.data.internal import fifth
from keras_ssl.evaluation._features import sample_rows
from keras_ssl.evaluation._folds import Folds
from keras_ssl.evaluation._outcomes import Features, Outcome, examine

_MOST_ROWS_TO_CHOOSE_ON = 5000
_METRIC = "linear_top1"


def choose_tap(
    features: Mapping[str, Features], outcomes: Mapping[str, Outcome]
) -> dict[str, Any] | None:
    """The `tap`, the number of `images` that chose it, and each tap's linear `scores` on them.

    With a test split, it is the best on held-out training images, and ties go to the earlier.
    Cross-validation leaves no images aside, so there the backbone yields only to a lead that is
    beyond the noise of picking among so many taps.
    """
    backbone = outcomes["backbone"]
    is_crossed = backbone.folds.count > 1
    if not is_crossed:
        trials = {tap: _within_training(each) for tap, each in features.items()}
        if not all(len(each.folds.tested) for each in trials.values()):
            return None
        outcomes = examine(trials, [_METRIC])
    scores = {tap: each.accuracy(_METRIC).value for tap, each in outcomes.items()}
    tap = max(scores, key=scores.__getitem__)
    if is_crossed and not (
        outcomes[tap].folds is backbone.folds
        and outcomes[tap].gap(backbone, _METRIC, among=len(scores)).low > 0
    ):
        tap = "backbone"
    return {"tap": tap, "images": len(outcomes[tap].folds.tested), "scores": scores}


def _within_training(features: Features) -> Features:
    rows = sample_rows(features.folds.taught, _MOST_ROWS_TO_CHOOSE_ON)
    few = features.folds.among(rows)
    folds = Folds.single(few.labels, few.groups, fifth(few.labels, few.groups))
    return Features([features.of_rows(rows)], folds, features.rows[rows])
