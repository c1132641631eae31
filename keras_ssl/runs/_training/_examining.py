"""Scores and measures a run's encoder beside its start and its teacher, and fits its classifier."""

import dataclasses
import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_ssl._base import run_folder
from keras_ssl._base.settings import Table
from keras_ssl.data.internal import Dataset, digest
from keras_ssl.evaluation.internal import (
    Features,
    LabelledSplit,
    Outcome,
    examine,
    sample_rows,
    score_rows,
)
from keras_ssl.report.internal import TapDetails, class_details
from keras_ssl.runs import _fitted, _teaching
from keras_ssl.runs._training._setup import TrainingSetup
from keras_ssl.transfer import Classify
from keras_ssl.zoo.internal import TrainedModel

_SAMPLES = 2000
_FEWEST_TEST_IMAGES_TO_MEASURE = 200


class _Scored(NamedTuple):
    outcomes: dict[str, Outcome]
    by_class: Table


class Examiner:
    def __init__(self, setup: TrainingSetup) -> None:
        self._setup, self._details = setup, TapDetails(_sample(setup.dataset), setup.model)
        self._has_score = setup.split is not None and setup.split.problem is None

    @functools.cached_property
    def baselines(self) -> tuple[Table, dict[str, _Scored]]:
        """The start's measures, and its scores and the teacher's. They need no training."""
        setup, details, split = self._setup, self._details, self._setup.split
        present = setup.encoder.get_weights()
        setup.encoder.set_weights(setup.initial_weights)
        # A frozen backbone's features are kept from here on, so each image passes through it once.
        setup.inputs(details.sample)
        measures, scored = details.measures(details.features([setup.tap])), {}
        if split is not None and self._has_score:
            scored["initial"] = self._scored(self._features(split))
            if setup.teacher is not None:
                x = _teaching.features(setup.teacher, split.dataset, setup.report)
                features = {"backbone": Features(x, split.folds, np.arange(len(x)))}
                scored["teacher"] = self._scored(features)
        setup.encoder.set_weights(present)
        return measures, scored

    def examine(self, folder: Path, models: dict[str, TrainedModel]) -> tuple[Table, Table]:
        """The evaluation and the diagnostics, with the trained weights in the encoder."""
        setup, details, split = self._setup, self._details, self._setup.split
        initial, others = self.baselines
        evaluation: Table = {"results": []}
        diagnostics: Table = {
            "images": len(setup.trained),
            "input_shape": setup.model.preprocessing.shape,
            "samples": len(details.sample),
            "withheld": int(setup.dataset.is_train.sum()) - len(setup.training),
            **{"labelled_images": 0, "test_images": 0, "folds": 1},
            **{"choice": None, "by_class": {}, "margins": {}, "initial": initial},
        }
        if split is not None:
            features = self._features(split)
            if _fitted.can_learn(split):
                given = setup.dataset, setup.report, None, (split, features)
                fitted = _fitted.fit(Classify(), models, *given, guide=setup.guide())
                fitted.model.save(folder / run_folder.FITTED)
                evaluation["fitted"] = fitted.evaluation() | _margins(fitted.outcome, others, split)
                diagnostics["choice"] = {"tap": fitted.model.tap}
            if self._has_score:
                scored = {"trained": self._scored(features), **others}
                outcomes = {name: each.outcomes for name, each in scored.items()}
                evaluation["results"] = score_rows(outcomes, split.dataset.class_name)
                diagnostics |= _of_test(split, outcomes, setup.tap)
                diagnostics["by_class"] = {
                    name: {key: each.by_class[key] for key in ("classes", "curve")}
                    for name, each in scored.items()
                } | {"trained": scored["trained"].by_class}
            else:
                evaluation["no_score"] = split.problem
        taps = details.features()
        diagnostics["trained"] = details.measures(taps)
        diagnostics |= details.gallery(taps, (diagnostics["choice"] or {"tap": setup.tap})["tap"])
        return evaluation, diagnostics

    def _features(self, split: LabelledSplit) -> dict[str, Features]:
        return self._setup.model.features(split.dataset, split.folds, progress=self._setup.report)

    def _scored(self, features: dict[str, Features]) -> _Scored:
        assert self._setup.split is not None
        outcomes = examine(features)
        tap = self._setup.tap if self._setup.tap in features else "backbone"
        details = class_details(outcomes[tap], self._setup.split.dataset, features[tap])
        return _Scored(outcomes, details)


def _sample(dataset: Dataset) -> Dataset:
    """Images to measure and to show. Unseen ones, if there are enough."""
    is_unseen = dataset.is_test & (dataset.labels >= 0)
    is_used = is_unseen if is_unseen.sum() >= _FEWEST_TEST_IMAGES_TO_MEASURE else dataset.is_train
    return dataset.take(sample_rows(np.flatnonzero(is_used), _SAMPLES))


def _margins(fitted: Outcome | None, others: dict[str, _Scored], split: LabelledSplit) -> Table:
    """By model and metric, the noise in the paired gap from its linear probe to the classifier."""
    if fitted is None or fitted.folds is not split.folds:
        return {}
    metrics = "linear_top1", "linear_balanced"
    own = dataclasses.replace(
        fitted, guesses=dict(zip(metrics, fitted.guesses.values(), strict=True))
    )
    probes = {name: each.outcomes["backbone"] for name, each in others.items()}
    found = {
        name: {metric: own.margin(probe, metric) for metric in metrics}
        for name, probe in probes.items()
        if probe.folds is split.folds
    }
    return {"margins": found}


def _of_test(split: LabelledSplit, outcomes: dict[str, dict[str, Outcome]], tap: str) -> Table:
    tested, judged = split.dataset.take(split.folds.tested), outcomes["trained"][tap]
    names = map(tested.class_name, tested.labels)
    return {
        "labelled_images": len(split.folds.taught),
        "test_images": len(tested),
        "folds": split.folds.count,
        "test_set": digest(sorted(zip(tested.ids, names, strict=True))).hex(),
        # By model and metric, the noise in the paired gap from its backbone to the judged tap.
        "margins": {
            model: {metric: judged.margin(x, metric) for metric in judged.guesses}
            for model, taps in outcomes.items()
            if (x := taps["backbone"]) is not judged and x.folds is judged.folds
        },
    }
