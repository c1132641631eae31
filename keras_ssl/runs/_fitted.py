"""Fits a task on a trained model. Every command that does so comes through here."""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ssl._base import notes, run_folder, stages
from keras_ssl._base.settings import DataConfig
from keras_ssl._concepts import patches
from keras_ssl._maths import arrays
from keras_ssl.backbones.internal import PATCHES, POOLED_MAP
from keras_ssl.data.internal import Dataset, Images, Provenance, subset
from keras_ssl.evaluation.internal import (
    MOST_TO_CROSS,
    Features,
    LabelledSplit,
    has_classes,
    sample_rows,
    split_for_testing,
    to_score,
)
from keras_ssl.models.internal import POOLED_PATCHES, concept_head
from keras_ssl.runs import _inputs, _teaching
from keras_ssl.transfer import Classify, Task
from keras_ssl.transfer.internal import Candidate, Choice, Selection, Unlabelled
from keras_ssl.zoo.internal import PREDICTION, TASK, TrainedModel, load_model

# A classifier on a wider tap would be far larger than its encoder.
_WIDEST = 16_384
# The taps that a task adds for itself.
_OF_TASKS = (PATCHES, POOLED_MAP)


@dataclasses.dataclass
class Fitted:
    """What is shipped, and the score of the procedure that made it."""

    model: TrainedModel
    choice: Choice
    split: LabelledSplit
    outcome: Any
    weights: str = run_folder.ENCODER

    def evaluation(self) -> dict[str, Any]:
        """The content of `evaluation.json`."""
        task, split, head = self.choice.task, self.split, concept_head(self.model.network)
        rows = task.scores(self.outcome, split.dataset.class_name) if self.outcome else []
        return {
            "results": [{"model": "trained", "tap": self.model.tap, **row} for row in rows],
            **({"no_score": split.problem} if split.problem else {}),
            "task": task.table(),
            "tap": self.model.tap,
            "weights": self.weights,
            "labelled_images": len(split.may_learn),
            "spread_over": self.choice.candidate.unlabelled,
            **({"without_concepts": list(head.removed)} if head and head.removed else {}),
        }


def can_learn(split: LabelledSplit) -> bool:
    return len(np.unique(split.dataset.labels[split.may_learn])) > 1


def adapted(
    task: Task, model: TrainedModel, dataset: Dataset, is_sized: bool
) -> tuple[TrainedModel, Dataset]:
    """With the taps and the size that suit the task, and the same rows read for that."""
    if (head := concept_head(model.layers())) and head.removed:
        # Every other tap would bring the concepts back.
        if task.is_dense:
            raise ValueError(f"--task {task.name} cannot leave concepts out. It reads every patch.")
        return model, dataset
    network, how = task.network(model.layers(), dataset, is_sized), model.preprocessing
    if task.is_dense:
        how = how.replace(size=network.input_shape[1:3], framing="whole", crop_fraction=1.0)
        dataset = dataset.read_again(how)
    return model.replace(network=network, preprocessing=how), dataset


def fit(
    task: Task,
    models: Mapping[str, TrainedModel],
    dataset: Dataset,
    progress: stages.Report | None,
    tap: str | None = None,
    known: tuple[LabelledSplit, Mapping[str, Features]] | None = None,
    with_score: bool = True,
    guide: _teaching.Guide | None = None,
) -> Fitted:
    """`models` are weights of one network by their files. What is `known` is of the first."""
    weights = _weights(task, models, dataset, tap, progress)
    model, features = models[weights], None
    if known is None or weights != next(iter(models)):
        split = task.split(dataset, model.provenance(), is_told=known is None)
    else:
        split = known[0]
        features = {name: x.x for name, x in known[1].items() if name in _taps(model, tap)}
        features = {name: x for name, x in features.items() if len(x) == len(split.dataset)}
    fitted = fit_on(task, model, split, progress, tap, features, with_score, guide)
    return dataclasses.replace(fitted, weights=weights)


def fit_on(
    task: Task,
    model: TrainedModel,
    split: LabelledSplit,
    progress: stages.Report | None,
    tap: str | None = None,
    features: Mapping[str, Images] | None = None,
    with_score: bool = True,
    guide: _teaching.Guide | None = None,
) -> Fitted:
    task, y = task.ready_for(split.dataset.take(split.may_learn)), split.dataset.truth
    report, taps = stages.counting(progress, "embedding"), _taps(model, tap)
    if taps == [POOLED_PATCHES] and (head := concept_head(model.network)):
        # The patches are in the cache. Only the usual head, a linear one, can be explained.
        pooled = patches.pooled(patches.of(model.network, split.dataset, report))
        candidates = task.candidates(arrays.as_array(head.cleaned(pooled)), y, tap=taps[0])[:1]
        features = {}
    else:
        features = features or task.read(model.network, split.dataset, taps, model.name, report)
        candidates = [x for name in features for x in task.candidates(features[name], y, tap=name)]
    # With more labels than unlabelled images, there is little left to guess.
    if guide is not None and len(guide.unlabelled) >= len(split.may_learn):
        teacher, others = guide
        taught = (_teaching.features(teacher, x, progress) for x in (others, split.dataset))
        unlabelled, own = Unlabelled(*taught), model.embed(others, list(features), progress)
        for name, x in features.items():
            candidates += task.with_unlabelled(x, y, own[name], unlabelled, tap=name)
    (progress or stages.silent)(stages.Progress("fitting"))
    selection = Selection(task, candidates, y, split.folds.groups, split.may_learn)
    return select(selection, model, split, with_score)


def select(
    selection: Selection, model: TrainedModel, split: LabelledSplit, with_score: bool
) -> Fitted:
    """Scores the selection on images that have no part in it, then runs it on all labels."""
    folds, with_score = split.folds, with_score and split.problem is None
    is_final = len(split.may_learn) < len(split.dataset)
    outputs = selection.held_out(folds) if with_score and not is_final else None
    choice = selection.fit(split.may_learn)
    task, candidate = choice.task, choice.candidate
    if with_score and is_final:
        outputs = task.outputs(task.head(subset(candidate.x, folds.tested)))

    encoder, tap = model.layers(), candidate.about["tap"]
    x = encoder.input if candidate.is_network else encoder.output[tap]
    # In a model of its own, no layer can have the name of one of the encoder's.
    head = keras.Model(given := keras.Input(x.shape[1:]), task.layers(given), name=TASK)
    taps = {name: encoder.output[name] for name in model.taps if name not in _OF_TASKS}
    network = keras.Model(encoder.input, {**taps, PREDICTION: head(x)}, name=encoder.name)
    learned = split.dataset.take(split.may_learn)
    provenance = functools.cache(lambda: model.provenance() | Provenance.of(learned))
    fitted = model.replace(network=network, provenance=provenance, task=task, tap=tap)
    outcome = None if outputs is None else task.outcome(outputs, folds, split.dataset)
    return Fitted(fitted, choice, split, outcome)


def _taps(model: TrainedModel, tap: str | None) -> list[str]:
    shapes = {name: model.layers().output[name].shape[1:] for name in model.taps}
    usable = [name for name, shape in shapes.items() if len(shape) == 1 and shape[0] <= _WIDEST]
    if only := tap or next((x for x in (PATCHES, POOLED_PATCHES) if x in shapes), None):
        return [only]
    return sorted(usable or shapes, key=lambda name: (name != POOLED_MAP, name != "backbone"))


def _weights(
    task: Task,
    models: Mapping[str, TrainedModel],
    dataset: Dataset,
    tap: str | None,
    progress: stages.Report | None,
) -> str:
    """Chosen on images that could not test the last of them, which a monitor picked by labels."""
    if len(models) == 1:
        return next(iter(models))
    split = split_for_testing(
        dataset, [*models.values()][-1].provenance(), most_to_cross=0, is_told=False
    )
    rows = sample_rows(np.setdiff1d(split.may_learn, split.folds.tested), MOST_TO_CROSS)
    some, groups = split.dataset.take(rows), split.folds.groups
    if not has_classes(some):
        return next(iter(models))
    task, candidates = task.ready_for(split.dataset.take(split.may_learn)), list[Candidate]()
    for name, model in models.items():
        (x,) = model.embed(some, _taps(model, tap)[:1], progress).values()
        candidates += task.candidates(x, some.labels, weights=name)
    selection = Selection(task, candidates, some.labels, None if groups is None else groups[rows])
    return selection.choose(np.arange(len(rows))).candidate.about["weights"]


def with_best(model: TrainedModel, said: DataConfig) -> dict[str, TrainedModel]:
    """A model, and of a run also the weights that its monitor liked best."""
    models, best = {run_folder.ENCODER: model}, Path(model.name).expanduser() / run_folder.BEST
    if best in model.files and best.is_file():
        models[run_folder.BEST] = load_model(best, said)
    return models


def stored(model: TrainedModel, said: DataConfig) -> TrainedModel:
    """The model with a task, which for a run is the one that it fitted at its end."""
    file = Path(model.name).expanduser() / run_folder.FITTED
    if model.task is None and file in model.files and file.is_file():
        return load_model(file, said).replace(name=model.name, data=model.data)
    return model


def fit_now(
    model: TrainedModel,
    said: DataConfig,
    config: DataConfig | None,
    progress: stages.Report | None,
    tap: str | None = None,
) -> TrainedModel:
    """For the commands that take an encoder with labels in the place of a fitted model."""
    is_there = config is not None and (config is said or said.labels or _inputs.is_there(config))
    if not (config and is_there and has_classes(dataset := _inputs.opened(config, progress))):
        raise ValueError(
            f"{model.name} is an encoder, and needs labels to become a classifier. Expected at "
            "least two classes, with several images of each. Give --labels, a table or a folder of "
            f"class folders, or use the folder from: keras-ssl fit {model.name} DATA --out DIR"
        )
    models, dataset = with_best(model, said), _inputs.read(to_score(dataset), model)
    fitted = fit(
        Classify(),
        models,
        dataset,
        progress,
        tap,
        with_score=False,
        guide=_teaching.guide_of(model, config, progress),
    )
    notes.tell(
        f"A {fitted.choice.task.kind} head was fitted on the tap {fitted.model.tap}, with "
        f"{len(fitted.split.may_learn):,} labels. `keras-ssl fit` also scores and keeps one."
    )
    return fitted.model.replace(data=config)
