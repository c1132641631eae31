"""Tells whether two models compute the same function, in this process or in another."""

import hashlib
import json
from typing import Any

import keras
import numpy as np

from keras_ssl._backend.graphs import walk

# These vary between equal models: Keras numbers names by what the process has built before.
_INCIDENTAL = {"name", "trainable", "build_config", "compile_config", "shared_object_id", "seed"}


def fingerprint(model: keras.Model) -> str:
    """A hash of the layers, their settings and wiring, their precision and their weights."""
    described = _anonymous(keras.saving.serialize_keras_object(model), {})
    policies = [layer.dtype_policy.name for layer in walk(model)]
    result = hashlib.sha256(json.dumps([described, policies], sort_keys=True).encode())
    for weight in model.weights:
        result.update(np.ascontiguousarray(weight.numpy()).tobytes())
    return result.hexdigest()


def _anonymous(config: Any, places: dict[str, int]) -> Any:
    """With each layer's name replaced by its place in the graph that holds it."""
    if isinstance(config, list | tuple):
        is_reference = len(config) == 3 and isinstance(config[0], str) and config[0] in places
        if is_reference:
            return [places[config[0]], *config[1:]]
        return [_anonymous(each, places) for each in config]
    if not isinstance(config, dict):
        return config
    if "output_layers" in config:
        places = {layer["name"]: place for place, layer in enumerate(config["layers"])}
    return {
        key: _anonymous(value, places)
        for key, value in config.items()
        if key not in _INCIDENTAL and not key.endswith("initializer")
    }
