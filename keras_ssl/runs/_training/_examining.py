"""Scores and measures the encoder at the end of a run."""

from typing import Any

import numpy as np

from keras_ssl._base import stages
from keras_ssl.data.internal import DataConfig
from keras_ssl.evaluation.internal import (
    Features,
    Folds,
    Outcome,
    choose_tap,
    examine,
    labelled_features,
    score_rows,
)
from keras_ssl.report.internal import TapDetails, class_details
from keras_ssl.runs._jobs import _labelled
from keras_ssl.runs._jobs._scoring import Results
from keras_ssl.runs._training._subjects import Subject


def examined(subject: Subject, progress: stages.Report) -> tuple[Results, dict[str, Any]]:
    """The encoder holds the trained weights, and is left with the initial ones."""
    inputs, encoder = subject.inputs, subject.encoder
    sample = inputs.sample()
    details = TapDetails(sample, subject.mapped(sample.x_train), inputs.rescale)
    scoring = _Unscored() if inputs.scored is None else _Scoring(subject)
    progress(stages.Progress("evaluating"))
    taps = details.features(encoder, scoring.score("trained"))
    choice = scoring.diagnostics["choice"]
    diagnostics = {
        "images": len(inputs.images.x_train),
        "input_shape": inputs.shape,
        "samples": len(sample.x_train),
        "trained": details.measures(taps),
        **details.gallery(taps, subject.tap if choice is None else choice["tap"]),
    }
    encoder.set_weights(subject.initial_weights)
    taps = details.features(encoder, scoring.score("initial"), [subject.tap])
    diagnostics["initial"] = details.measures(taps)
    return scoring.finish(), diagnostics | scoring.diagnostics


class _Unscored:
    """A run without labels."""

    def __init__(self) -> None:
        self.diagnostics: dict[str, Any] = {"labelled_images": 0, "test_images": 0, "choice": None}

    def score(self, model: str) -> dict[str, np.ndarray]:
        """Scores the encoder as it is. It returns the taps of the run's sample that it has."""
        return {}

    def finish(self) -> Results:
        return []


class _Scoring(_Unscored):
    """Each model's features are computed once, for the scores, the choice and the details."""

    def __init__(self, subject: Subject) -> None:
        inputs = subject.inputs
        assert inputs.scored is not None
        self._subject, self._images = subject, inputs.scored
        self._splits = [subject.mapped(x) for x in self._images.splits]
        self._outcomes: dict[str, dict[str, Outcome]] = {}
        self._is_fair = inputs.training_labels is None
        self._folds = fifth = Folds.of(self._images, may_cross=False)
        withheld = subject.teaching.withheld.kind
        if self._is_fair and withheld != "fifth":
            past, source = _labelled.forebears(inputs.recipe), DataConfig.of(inputs.recipe)
            self._folds = _labelled.fair_folds(past, source, self._images)
        self.diagnostics = {
            "labelled_images": len(self._folds.taught),
            "test_images": len(self._folds.tested),
            "folds": self._folds.count,
            "test_set": _labelled.fingerprint(self._images, self._folds),
            "held_out": _labelled.fingerprint(self._images, fifth),
            "withheld": withheld,
            "choice": None,
            "by_class": {},
        }

    def score(self, model: str) -> dict[str, np.ndarray]:
        subject = self._subject
        name = f"the {model} encoder"
        features = labelled_features(subject.encoder, self._splits, self._folds, name=name)
        self._examine(model, features, subject.tap)
        # Labels that the encoder was trained on would favour its last tap.
        if model == "trained" and self._is_fair:
            self.diagnostics["choice"] = choose_tap(features, self._outcomes[model])
        rows = subject.inputs.sample_among_scored()
        if rows is None:
            return {}
        return {tap: x.of_rows(rows) for tap, x in features.items() if x.folds is self._folds}

    def finish(self) -> Results:
        for model, compute in self._subject.references().items():
            features = Features(compute(), self._folds, np.arange(len(self._folds.labels)))
            self._examine(model, {"backbone": features}, "backbone")
        self.diagnostics["margins"] = self._margins()
        return score_rows(self._outcomes, self._images)

    def _examine(self, model: str, features: dict[str, Features], tap: str) -> None:
        outcome = self._outcomes.setdefault(model, examine(features))[tap]
        rescale = self._subject.inputs.rescale
        details = class_details(features[tap], outcome, self._images, rescale)
        shown = details if model == "trained" else {x: details[x] for x in ("classes", "curve")}
        self.diagnostics["by_class"][model] = shown

    def _margins(self) -> dict[str, dict[str, float]]:
        """By model and metric, the noise in the paired gap from its backbone to the judged tap."""
        judged = self._outcomes["trained"][self._subject.tap]
        return {
            model: {metric: judged.margin(taps["backbone"], metric) for metric in judged.guesses}
            for model, taps in self._outcomes.items()
            if taps["backbone"] is not judged and taps["backbone"].folds is judged.folds
        }
