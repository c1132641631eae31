"""Writes what a finished run holds: the encoder, its scores, a classifier, and the report."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl import report
from keras_ssl._backend import graphs
from keras_ssl._base import run_folder, stages, writing
from keras_ssl.data.internal import Dataset, Provenance, digest
from keras_ssl.evaluation.internal import (
    Features,
    LabelledSplit,
    Outcome,
    examine,
    has_classes,
    sample_rows,
    score_rows,
    split_for_testing,
)
from keras_ssl.report.internal import TapDetails, class_details
from keras_ssl.runs import _fitted
from keras_ssl.runs._inputs import Results
from keras_ssl.runs._training import _teaching
from keras_ssl.runs._training._monitoring import RunMonitor
from keras_ssl.runs._training._run import State
from keras_ssl.runs._training._setup import TrainingSetup
from keras_ssl.transfer import Classify
from keras_ssl.zoo.internal import TrainedModel

_SAMPLES = 2000
_FEWEST_TEST_IMAGES_TO_MEASURE = 200


def finish(
    folder: Path,
    setup: TrainingSetup,
    monitor: RunMonitor | None,
    state: State,
    weights: list[np.ndarray],
) -> Results:
    seconds = {activity: round(value, 3) for activity, value in state.spent.items()}
    writing.write_json(folder / run_folder.TIMING, {"seconds": seconds})
    models = {run_folder.ENCODER: setup.model}
    if monitor is not None:
        writing.write_json(folder / run_folder.MONITOR, monitor.summary())
        if (best := monitor.earlier_best()) is not None:
            setup.encoder.set_weights(best)
            picked = functools.cache(
                lambda: setup.model.provenance() | Provenance.of(monitor.voters)
            )
            copy = graphs.copy(setup.model.network)
            models[run_folder.BEST] = setup.model.replace(network=copy, provenance=picked)
    setup.encoder.set_weights(weights)
    (folder / run_folder.BEST).unlink(missing_ok=True)
    for name, model in reversed(models.items()):
        model.save(folder / name)

    evaluation: dict[str, Any] = {"results": []}
    if setup.recipe.evaluate:
        setup.report(stages.Progress("evaluating"))
        (folder / run_folder.FITTED).unlink(missing_ok=True)
        evaluation, diagnostics = _examined(folder, setup, models)
        writing.write_json(folder / run_folder.DIAGNOSTICS, diagnostics, indent=None)
    if setup.recipe.evaluate or not (folder / run_folder.EVALUATION).exists():
        writing.write_json(folder / run_folder.EVALUATION, evaluation)
    report.write([folder], folder / run_folder.REPORT)
    return evaluation["results"]


def _examined(
    folder: Path, setup: TrainingSetup, models: dict[str, TrainedModel]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The encoder holds the trained weights, and is left with the initial ones."""
    model, dataset, tap = setup.model, setup.dataset, setup.tap
    details = TapDetails(_sample(dataset), model)
    evaluation: dict[str, Any] = {"results": []}
    diagnostics: dict[str, Any] = {
        "images": len(setup.training),
        "input_shape": model.preprocessing.shape,
        "samples": len(details.sample),
        "withheld": int(dataset.is_train.sum()) - len(setup.training),
        **{"labelled_images": 0, "test_images": 0, "choice": None},
    }
    scoring = None
    if has_classes(dataset):
        split = split_for_testing(dataset, model.provenance())
        features = model.features(split.dataset, split.folds, progress=setup.report)
        if _fitted.can_learn(split):
            fitted = _fitted.fit(Classify(), models, dataset, setup.report, None, (split, features))
            fitted.model.save(folder / run_folder.FITTED)
            evaluation["fitted"] = diagnostics["choice"] = fitted.evaluation()
        if split.problem is None:
            (scoring := _Scoring(split, tap)).add("trained", features)
        else:
            evaluation["no_score"] = diagnostics["no_score"] = split.problem
    taps = details.features()
    diagnostics["trained"] = details.measures(taps)
    diagnostics |= details.gallery(taps, (diagnostics["choice"] or {"tap": tap})["tap"])

    setup.encoder.set_weights(setup.initial_weights)
    diagnostics["initial"] = details.measures(details.features([tap]))
    if scoring is not None:
        labelled, folds = scoring.split.dataset, scoring.split.folds
        scoring.add("initial", model.features(labelled, folds, progress=setup.report))
        if setup.teacher is not None:
            x = _teaching.features(setup.teacher, labelled, setup.report)
            scoring.add("teacher", {"backbone": Features(x, folds, np.arange(len(x)))})
        evaluation["results"] = score_rows(scoring.outcomes, labelled.class_name)
        diagnostics |= scoring.diagnostics()
    return evaluation, diagnostics


def _sample(dataset: Dataset) -> Dataset:
    """Images to measure and to show. Unseen ones, if there are enough."""
    is_unseen = dataset.is_test & (dataset.labels >= 0)
    is_used = is_unseen if is_unseen.sum() >= _FEWEST_TEST_IMAGES_TO_MEASURE else dataset.is_train
    return dataset.take(sample_rows(np.flatnonzero(is_used), _SAMPLES))


class _Scoring:
    """The probes' outcomes for each model, all on one split."""

    def __init__(self, split: LabelledSplit, tap: str) -> None:
        self.split, self._tap = split, tap
        self.outcomes: dict[str, dict[str, Outcome]] = {}
        self._by_class: dict[str, Any] = {}

    def add(self, model: str, features: dict[str, Features]) -> None:
        self.outcomes[model] = outcomes = examine(features)
        tap = self._tap if self._tap in features else "backbone"
        found = class_details(outcomes[tap], self.split.dataset, features[tap])
        shown = found if model == "trained" else {x: found[x] for x in ("classes", "curve")}
        self._by_class[model] = shown

    def diagnostics(self) -> dict[str, Any]:
        folds, judged = self.split.folds, self.outcomes["trained"][self._tap]
        tested = self.split.dataset.take(folds.tested)
        names = map(tested.class_name, tested.labels)
        return {
            "labelled_images": len(folds.taught),
            "test_images": len(folds.tested),
            "folds": folds.count,
            "test_set": digest(sorted(zip(tested.ids, names, strict=True))).hex(),
            "by_class": self._by_class,
            # By model and metric, the noise in the paired gap from its backbone to the judged tap.
            "margins": {
                model: {metric: judged.margin(x, metric) for metric in judged.guesses}
                for model, taps in self.outcomes.items()
                if (x := taps["backbone"]) is not judged and x.folds is judged.folds
            },
        }
