"""Scores models on a task other than classification, for `compare`."""

import functools
from collections.abc import Mapping

from keras_ssl._base import stages
from keras_ssl.data.internal import Dataset, Provenance
from keras_ssl.evaluation.internal import Measured
from keras_ssl.runs import _fitted
from keras_ssl.runs._scoring import outcome_of_fitted
from keras_ssl.transfer.internal import MaskSource, Task
from keras_ssl.zoo.internal import TrainedModel


def measured(
    task: Task,
    models: Mapping[str, TrainedModel],
    dataset: Dataset,
    masks: MaskSource,
    is_sized: bool,
    progress: stages.Report | None,
) -> dict[str, tuple[Measured, TrainedModel, Dataset]]:
    """Each one's outcome, with the model and the rows that gave it. An encoder is fitted first."""
    past = functools.reduce(Provenance.__or__, (x.provenance() for x in models.values()))
    is_fitted, found, split = all(x.task for x in models.values()), {}, None
    for name, model in models.items():
        own, labelled = (model.task or task).with_targets(dataset, masks)
        if split is None:
            split = own.split(labelled, past, is_fitted=is_fitted)
            split.require_score()
        labelled = labelled.like(split.dataset).read_again(model.preprocessing)
        if model.task is not None:
            found[name] = outcome_of_fitted(model, labelled, split.folds, progress), model, labelled
            continue
        model, labelled = _fitted.adapted(own, model, labelled, is_sized)
        fitted = _fitted.fit_on(own, model, split.replace(dataset=labelled), progress)
        found[name] = fitted.outcome, fitted.model, labelled
    return found
