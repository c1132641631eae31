"""Keeps fine-tuned weights only if they beat the linear probe that they start from."""

import dataclasses
import logging

import keras
import numpy as np

from keras_ssl.data.internal import FOLDS, assign_folds
from keras_ssl.evaluation._fine_tuning import Tuning
from keras_ssl.evaluation._folds import Folds
from keras_ssl.evaluation._outcomes import Outcome

PROBE, TUNED = "linear_probe", "fine_tuned"
# Each fold costs a whole fine-tuning, so only sets whose fifth says too little are crossed.
MOST_TO_CROSS_TUNING = 250
_MOST_TO_HOLD_OUT = 1000


@dataclasses.dataclass
class Trial:
    """What each candidate named on images that it had not learned from, and which one was kept."""

    folds: Folds
    guesses: dict[str, np.ndarray]
    kept: str

    def accuracy(self, candidate: str) -> float:
        return float(np.mean(self.guesses[candidate] == self.folds.truth))


def trial_folds(labels: np.ndarray, groups: np.ndarray | None) -> Folds:
    if len(labels) <= MOST_TO_CROSS_TUNING:
        return Folds.crossed(labels, groups, deals=1)
    parts = max(FOLDS, len(labels) // _MOST_TO_HOLD_OUT)
    return Folds.single(
        labels, groups, np.flatnonzero(assign_folds(labels, groups, folds=parts) == 0)
    )


def keep_the_better(tuning: Tuning, folds: Folds) -> tuple[keras.Model, Trial]:
    """The winner then learns from the held-out images too."""
    splits = [split for split in folds.deals[0] if len(split.test)]
    if tuning.epochs and splits:
        logging.getLogger("keras_ssl").info(
            "Fine-tuning %s to compare it with the linear probe, and once more if it does better.",
            f"on each of {len(splits)} folds"
            if len(splits) > 1
            else "without some held-out images",
        )
    named = {each: np.full(len(folds.labels), -1) for each in (PROBE, TUNED)}
    for train, test in splits:
        tuning.start(train)
        named[PROBE][test] = tuning.guesses(test)
        tuning.train(train)
        named[TUNED][test] = tuning.guesses(test) if tuning.epochs else named[PROBE][test]
    tested = folds.tested if splits else np.zeros(0, int)
    trial = Trial(folds, {each: found[tested] for each, found in named.items()}, TUNED)
    if not tuning.epochs or (splits and trial.accuracy(TUNED) <= trial.accuracy(PROBE)):
        trial.kept = PROBE
    return tuning.tuned() if trial.kept == TUNED else tuning.probe(), trial


def outcome_of(guesses: np.ndarray, folds: Folds) -> Outcome:
    """Of a classifier, whose balanced score is its mean recall."""
    return Outcome(folds, dict.fromkeys(("fine_tune_top1", "fine_tune_balanced"), guesses[None]))
