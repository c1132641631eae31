"""Finds the images that a model learned from, or those that the user gives in their place."""

import dataclasses
import os
from pathlib import Path

from keras_ssl._base import run_folder
from keras_ssl._recipes import resolving
from keras_ssl.data import ImageSet
from keras_ssl.data.internal import RequestedShape, Scored, absolute_source, read_with_labels
from keras_ssl.runs import _progress
from keras_ssl.runs._jobs._shipping._class_file import Origin
from keras_ssl.zoo.internal import is_remote

PathLike = str | os.PathLike[str]


def own_recipe(model: PathLike) -> resolving.Recipe:
    """That of a run folder. Other models have none."""
    config = Path(model).expanduser() / run_folder.CONFIG
    return {} if is_remote(model) or not config.is_file() else resolving.read(config)


def of_recipe(recipe: resolving.Recipe) -> Origin:
    return Origin(*map(recipe.get, ("data", "labels", "group_column")))


def of_run(model: PathLike) -> Origin | None:
    recipe = own_recipe(model)
    return of_recipe(recipe) if recipe else None


def chosen(own: Origin | None, data: PathLike | None, labels: PathLike | None) -> Origin | None:
    """A model's own labels go only with its own data."""
    data, labels = (None if x is None else absolute_source(os.fspath(x)) for x in (data, labels))
    if own is not None and data in (None, own.data):
        return dataclasses.replace(own, labels=labels or own.labels)
    if data is None:
        return None if labels is None else Origin(labels)
    return Origin(data, labels)


def read(
    origin: Origin, wanted: RequestedShape, progress: _progress.Report | None, remedy: str
) -> tuple[ImageSet, Scored | None]:
    """All its images, and the labelled ones with a test split, if there are enough."""
    for path in filter(None, (origin.data, origin.labels)):
        if Path(path).is_absolute() and not Path(path).exists():
            raise FileNotFoundError(f"There is no file or folder {path}. {remedy}")
    report = _progress.counting(progress, "reading")
    return read_with_labels(origin.data, origin.labels, wanted, report, origin.group_column)
