"""Writes what a finished run holds: the encoder, its scores, a classifier, and the report."""

from pathlib import Path

import numpy as np

from keras_ssl import report
from keras_ssl._backend import graphs
from keras_ssl._base import run_folder, stages, writing
from keras_ssl._base.settings import Table
from keras_ssl.data.internal import Dataset, Provenance, digest
from keras_ssl.evaluation.internal import (
    Features,
    LabelledSplit,
    Outcome,
    examine,
    sample_rows,
    score_rows,
)
from keras_ssl.report.internal import TapDetails, class_details
from keras_ssl.runs import _fitted
from keras_ssl.runs._inputs import Results
from keras_ssl.runs._training import _teaching
from keras_ssl.runs._training._run import Run
from keras_ssl.runs._training._setup import TrainingSetup
from keras_ssl.transfer import Classify
from keras_ssl.zoo.internal import TrainedModel

_SAMPLES = 2000
_FEWEST_TEST_IMAGES_TO_MEASURE = 200


def finish(run: Run) -> Results:
    folder, setup, monitor = run.folder, run.setup, run.monitor
    seconds = {activity: round(value, 3) for activity, value in run.state.spent.items()}
    writing.write_json(folder / run_folder.TIMING, {"seconds": seconds})
    models = {run_folder.ENCODER: setup.model}
    if monitor is not None:
        writing.write_json(folder / run_folder.MONITOR, monitor.summary())
        if (best := monitor.earlier_best()) is not None:
            setup.encoder.set_weights(best)
            picked = setup.model.provenance() | Provenance.of(monitor.voters)
            copy = graphs.copy(setup.model.network)
            models[run_folder.BEST] = setup.model.replace(network=copy, provenance=lambda: picked)
    setup.encoder.set_weights(run.model.encoder.get_weights())
    (folder / run_folder.BEST).unlink(missing_ok=True)
    for name, model in reversed(models.items()):
        model.save(folder / name)

    evaluation: Table = {"results": []}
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
) -> tuple[Table, Table]:
    """The encoder holds the trained weights, and is left with the initial ones."""
    model, dataset, split, progress = setup.model, setup.dataset, setup.split, setup.report
    details = TapDetails(_sample(dataset), model)
    # A frozen backbone's features are kept from here on, so each image passes through it once.
    setup.inputs(details.sample)
    evaluation: Table = {"results": []}
    diagnostics: Table = {
        "images": len(setup.training),
        "input_shape": model.preprocessing.shape,
        "samples": len(details.sample),
        "withheld": int(dataset.is_train.sum()) - len(setup.training),
        **{"labelled_images": 0, "test_images": 0, "folds": 1},
        **{"choice": None, "by_class": {}, "margins": {}},
    }
    outcomes = {}

    def score(name: str, features: dict[str, Features]) -> None:
        assert split is not None
        outcomes[name] = examine(features)
        tap = setup.tap if setup.tap in features else "backbone"
        found = class_details(outcomes[name][tap], split.dataset, features[tap])
        shown = found if name == "trained" else ("classes", "curve")
        diagnostics["by_class"][name] = {key: found[key] for key in shown}

    if split is not None:
        features = model.features(split.dataset, split.folds, progress=progress)
        if _fitted.can_learn(split):
            fitted = _fitted.fit(Classify(), models, dataset, progress, None, (split, features))
            fitted.model.save(folder / run_folder.FITTED)
            evaluation["fitted"] = fitted.evaluation()
            diagnostics["choice"] = {"tap": fitted.model.tap}
        if split.problem is None:
            score("trained", features)
        else:
            evaluation["no_score"] = split.problem
    taps = details.features()
    diagnostics["trained"] = details.measures(taps)
    diagnostics |= details.gallery(taps, (diagnostics["choice"] or {"tap": setup.tap})["tap"])

    setup.encoder.set_weights(setup.initial_weights)
    diagnostics["initial"] = details.measures(details.features([setup.tap]))
    if split is not None and outcomes:
        score("initial", model.features(split.dataset, split.folds, progress=progress))
        if setup.teacher is not None:
            x = _teaching.features(setup.teacher, split.dataset, progress)
            score("teacher", {"backbone": Features(x, split.folds, np.arange(len(x)))})
        evaluation["results"] = score_rows(outcomes, split.dataset.class_name)
        diagnostics |= _of_test(split, outcomes, setup.tap)
    return evaluation, diagnostics


def _sample(dataset: Dataset) -> Dataset:
    """Images to measure and to show. Unseen ones, if there are enough."""
    is_unseen = dataset.is_test & (dataset.labels >= 0)
    is_used = is_unseen if is_unseen.sum() >= _FEWEST_TEST_IMAGES_TO_MEASURE else dataset.is_train
    return dataset.take(sample_rows(np.flatnonzero(is_used), _SAMPLES))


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
