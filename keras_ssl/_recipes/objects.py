"""Turns the classes and the objects among some settings into the tables of a recipe."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras

from keras_ssl import models
from keras_ssl._recipes import arguments, catalog, own_backbone


def as_tables(settings: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """A method that is made already brings its parts. A backbone is stored in `folder`."""
    method = settings.get("method")
    given = {**(_parts_of(method) if isinstance(method, models.Method) else {}), **settings}
    return {
        key: _table(key, value, folder) if key in catalog.TYPES else value
        for key, value in given.items()
    }


def label(value: Any) -> Any:
    """A short name for a class or an object. Plain values are their own."""
    if isinstance(value, list | tuple):
        return [label(each) for each in value]
    if isinstance(value, Mapping):
        return {key: label(each) for key, each in value.items()}
    return getattr(value, "__name__", type(value).__name__) if callable(value) else value


def _parts_of(method: models.Method) -> dict[str, Any]:
    is_chosen = method.compiled and method._planner.default_rate is None
    parts = {
        "backbone": method.backbone,
        "projector": list(method.projectors),
        "regularizer": list(method.regularizers),
        "augmenter": list(method.augmenters) or None,
        "seed": method.seed,
        "loss": method.loss if method.compiled else None,
        "optimizer": method.optimizer if is_chosen else None,
    }
    return {key: value for key, value in parts.items() if value is not None}


def _table(section: str, value: Any, folder: Path) -> Any:
    if isinstance(value, list | tuple):
        return [_table(section, each, folder) for each in value]
    if isinstance(value, Mapping):
        kind = value.get("type")
        return {**value, "type": catalog.name_of(section, kind)} if callable(kind) else value
    if inspect.isclass(value) or inspect.isfunction(value):
        return catalog.name_of(section, value)
    if section == "backbone" and isinstance(value, keras.Model):
        return own_backbone.stored(value, folder)
    return arguments.describe(section, value) if hasattr(value, "get_config") else value
