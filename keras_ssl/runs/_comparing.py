"""Scores several models on the same labels."""

import functools
import math
import os
import statistics
import timeit
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ssl._base import checks, locks, notes, stages
from keras_ssl._base.settings import Labels, PathLike
from keras_ssl.data.internal import Dataset, Provenance
from keras_ssl.evaluation import internal as evaluation
from keras_ssl.report.internal import check_page, class_details, task_details, verdict, write_models
from keras_ssl.runs import _inputs
from keras_ssl.runs._comparing_tasks import measured
from keras_ssl.runs._scoring import outcome_of_fitted
from keras_ssl.transfer.internal import Classify, MaskSource, Task
from keras_ssl.zoo.internal import TrainedModel, load_model

_SECONDS_TO_TIME, _FEWEST_TIMINGS, _MOST_TIMINGS = 0.5, 3, 20


@locks.holding("out")
def compare(
    models: Sequence[PathLike],
    data: PathLike,
    out: PathLike | None = None,
    *,
    task: str | Task | None = None,
    labels: Labels = None,
    masks: PathLike | None = None,
    ignore: str | int | None = None,
    tap: str = "backbone",
    progress: stages.Report | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Scores models on the same images and folds, and tells their gaps from noise.

    A model's accuracy is the mean of `knn_balanced` and `linear_balanced`. The folds are those of
    `evaluate`, and test no image that any of the models has learned from. A fitted model is scored
    as it is. Only labelled images pass through the models, each at its own size.

    Args:
        models: Each is anything that `kssl.zoo.load` takes.
        data: As for `evaluate`, like `labels`, `masks`, `ignore`, `progress` and `**reading`.
        out: An `.html` file for a page that also shows each class, the worst mistakes, and the
            accuracy with fewer labels. An earlier page is replaced.
        task: As for `fit`. `None` is that of the fitted models, or else classification. For any
            other, encoders are fitted as by `fit`, and the task's first metric is the accuracy.
        tap: The tap that the probes score, in every model.

    Returns:
        A dict of:
            - `models`, the most accurate first: each `model` with its `accuracy`, the ends `low`
              and `high` of a 95% interval, `weights`, `images_per_second`, `input_shape`, `scores`
              (rows as from `evaluate`), `classes`, `confusion`, `mistakes` and `curve`.
            - `gaps`: for each pair, who is `ahead` and `behind`, by what `value`, from `low` to
              `high`, and whether it `is_clear`. The intervals hold for all pairs at once.
            - `best`: the model that is clearly ahead of all others, or `None`.
            - `verdict`: sentences that say so.
            - `metric`, `tap`, `test_images`, `folds`, and the number of tested `groups` or `None`.

    Example:

    >>> sample = kssl.data.load()
    >>> np.savez(folder / "few.npz", x_train=sample.x_train[:60], y_train=sample.y_train[:60])
    >>> kssl.backbones.ConvNet((8, 8, 1), filters=8, strides=2, units=0).save(folder / "m.keras")
    >>> models = [folder / "m.keras", "fashion-mnist-simclr-nonneg"]
    >>> kssl.runs.compare(models, folder / "few.npz")["models"][0]["model"]
    'fashion-mnist-simclr-nonneg'
    """
    names = [os.fspath(x) for x in ([models] if isinstance(models, str | os.PathLike) else models)]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"Expected one model or more, each named once. Received {names}.")
    if out is not None:
        check_page(out)
    said = _inputs.given(reading, data=data, labels=labels)
    # A mistake in the last name should not wait for the first model's pass.
    loaded = {name: load_model(name, said) for name in names}
    job = _task_of(loaded, task)
    source = _inputs.masks(masks, ignore, job)
    for name, model in loaded.items():
        if model.task is None:
            checks.choice(f"tap of {name}:", tap, model.taps)
    dataset = _inputs.labelled(_inputs.shared(said, [*loaded.values()]), progress, job, source)
    for model in loaded.values():
        count, dataset = len(dataset) * (dataset.images is not None), _inputs.read(dataset, model)
        if len(dataset) < count:
            notes.warn(
                f"Left out {count - len(dataset):,} images that not every model can read: "
                f"{', '.join([*dataset.skipped][:10])}"
            )
    if isinstance(job, Classify):
        outcomes, about = _probed(loaded, dataset, tap, progress)
    else:
        done = measured(job, loaded, dataset, source, bool(said.image_size), progress)
        outcomes = {name: outcome for name, (outcome, _, _) in done.items()}
        about = {
            name: {**_cost(model, tap, rows), "scores": x.rows(), **task_details(x, rows)}
            for name, (x, model, rows) in done.items()
        }
    ranked, gaps = evaluation.rank({name: outcomes[name] for name in names})
    ranked = [row | about[row["model"]] for row in ranked]
    folds = outcomes[names[0]].folds
    leader = ranked[0]["model"]
    is_clear = bool(gaps) and all(gap["is_clear"] for gap in gaps if gap["ahead"] == leader)
    found = {
        "metric": "accuracy" if isinstance(job, Classify) else ranked[0]["scores"][0]["metric"],
        "tap": tap,
        "test_images": len(folds.tested),
        "folds": folds.count,
        "groups": None if folds.groups is None else len(np.unique(folds.tested_groups)),
        "best": leader if is_clear else None,
        "models": ranked,
        "gaps": gaps,
    }
    if out is not None:
        write_models(found, Path(out).expanduser())
    for mistake in (each for row in ranked for each in row["mistakes"]):
        del mistake["jpeg"]
    answer = verdict(found)
    return {"verdict": [answer.headline, *answer.details], **found}


def _task_of(models: Mapping[str, TrainedModel], given: str | Task | None) -> Task:
    """It is fitted only if all the models are."""
    tasks = [x.task for x in models.values() if x.task]
    found = _inputs.task(given or (tasks[0].name if tasks else None))
    if others := {x.name for x in tasks} - {found.name}:
        raise ValueError(f"Expected models of one task. Received {found.name} and {min(others)}.")
    return tasks[0] if len(tasks) == len(models) else found


def _probed(
    loaded: Mapping[str, TrainedModel], dataset: Dataset, tap: str, progress: stages.Report | None
) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Each model's outcome, and what else is told of it."""
    encoders = {name: model for name, model in loaded.items() if model.task is None}
    past = functools.reduce(Provenance.__or__, (x.provenance() for x in loaded.values()))
    split = evaluation.split_for_testing(dataset, past, is_fitted=not encoders)
    split.require_score()
    folds = split.folds
    sets = {name: split.dataset.read_again(model.preprocessing) for name, model in loaded.items()}

    widths = [evaluation.tap_widths(encoders[x].network, sets[x].images)[tap] for x in encoders]
    features = {
        name: model.features(sets[name], folds, [tap], progress, max(widths))[tap]
        for name, model in encoders.items()
    }
    (progress or stages.silent)(stages.Progress("measuring"))
    costs = {name: _cost(model, tap, sets[name]) for name, model in loaded.items()}
    (progress or stages.silent)(stages.Progress("evaluating"))
    outcomes = evaluation.examine(features)
    folds = next((each.folds for each in features.values()), folds)
    rows = next((each.rows for each in features.values()), np.arange(len(split.dataset)))
    # Mistakes are shown as the model with the largest images saw them.
    shown = dict.fromkeys(loaded, max(sets.values(), key=lambda x: np.prod(x.images.shape[1:])))
    for name in loaded.keys() - encoders.keys():
        relabelled = loaded[name].task.with_targets(sets[name].take(rows), MaskSource())[1]  # type: ignore[union-attr]
        own = outcome_of_fitted(loaded[name], relabelled, folds, progress)
        # Its one set of guesses stands for those of each probe.
        firsts = (next(iter(each.values())) for each in (own.guesses, own.leads))
        parts = (dict.fromkeys(evaluation.METRICS, first) for first in firsts)
        outcomes[name], shown[name] = evaluation.Outcome(own.folds, *parts), relabelled
    about = {}
    for name, outcome in outcomes.items():
        scores = [outcome.row(metric, shown[name].class_name) for metric in outcome.guesses]
        details = class_details(outcome, shown[name], features.get(name))
        about[name] = {**costs[name], "scores": scores, **details}
    return outcomes, about


def _cost(model: TrainedModel, tap: str, dataset: Dataset) -> dict[str, Any]:
    """Of the network up to what is scored, on images that are decoded already."""
    network, output = model.network, model.prediction if model.task else tap
    if isinstance(network, keras.Function):
        network = keras.Model(network.input, network.output[output])
    size = (model.task or Classify()).batch_size(model.preprocessing.shape)
    batch = dataset.images[np.arange(size) % len(dataset)].astype("float32")
    seconds = median_seconds(lambda x: evaluation.run_encoder(network, x), batch)
    return {
        "weights": sum(math.prod(x.shape) for x in network.weights),
        "images_per_second": size / seconds,
        "input_shape": list(model.preprocessing.shape),
    }


def median_seconds(run: Callable[[np.ndarray], object], batch: np.ndarray) -> float:
    """The first call also prepares for the batch's shape, and is not counted."""
    run(batch)
    seconds: list[float] = []
    while len(seconds) < (_MOST_TIMINGS if sum(seconds) < _SECONDS_TO_TIME else _FEWEST_TIMINGS):
        seconds.append(timeit.timeit(lambda: run(batch), number=1))
    return statistics.median(seconds)
