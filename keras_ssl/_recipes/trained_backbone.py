"""Backbones that a run starts from, when they are trained already."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from keras_ssl import backbones, zoo
from keras_ssl.backbones.internal import PRETRAINED_SIDE, is_pretrained_source
from keras_ssl.data.internal import RequestedShape
from keras_ssl.models.internal import heads_of
from keras_ssl.zoo.internal import is_saved_encoder, load_as_trained

TYPE = "pretrained"


def backbone(source: str, input_shape: Sequence[int], weights: str | None = None) -> keras.Model:
    if is_saved_encoder(source):
        return zoo.load(source, "backbone", input_shape=input_shape)
    return backbones.pretrained(source, input_shape, weights=weights)


def is_source(name: Any) -> bool:
    return is_pretrained_source(name) or is_saved_encoder(name)


def absolute(source: Any) -> Any:
    # A long address is no valid path, and `Path.exists` would raise.
    is_path = isinstance(source, str) and os.path.exists(Path(source).expanduser())  # noqa: PTH110
    return str(Path(source).expanduser().absolute()) if is_path else source


def saved(table: dict[str, Any]) -> str | None:
    """The source of a backbone table, if it is an encoder that `zoo.load` opens."""
    return table["source"] if is_saved_encoder(table.get("source")) else None


def requested_shape_for(table: dict[str, Any], asked: RequestedShape) -> RequestedShape:
    """What the user did not ask of the images, the backbone does."""
    if source := saved(table):
        height, width, channels = load_as_trained(source).input_shape[1:]
        return RequestedShape(asked.size or (height, width), asked.channels or channels)
    return dataclasses.replace(asked, side=PRETRAINED_SIDE) if table["type"] == TYPE else asked


def continue_heads(table: dict[str, Any], heads: Sequence[keras.Layer]) -> None:
    """Gives heads their trained weights, if the source has the same heads.

    A random head's first gradients would wreck a trained backbone.
    """

    def form(layers: Sequence[keras.Layer]) -> list[Any]:
        return [(type(layer), [tuple(w.shape) for w in layer.weights]) for layer in layers]

    trained = heads_of(load_as_trained(source)) if (source := saved(table)) else []
    if form(trained) == form(heads):
        for head, old in zip(heads, trained, strict=True):
            head.set_weights(old.get_weights())
