"""Backbones that a run starts from, when they are trained already."""

import dataclasses
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras

from keras_ssl import zoo
from keras_ssl._base import checks
from keras_ssl._recipes import own_backbone
from keras_ssl._recipes.top_level import Options
from keras_ssl.backbones.internal import (
    INTERPOLATIONS,
    PRETRAINED_SIDE,
    is_pretrained_source,
    pretrained_at,
    published,
)
from keras_ssl.data.internal import Preprocessing
from keras_ssl.models.internal import heads_of
from keras_ssl.zoo.internal import is_saved_encoder, load_as_trained, rendering_of

TYPE = "pretrained"
# At 224 pixels, this many images take the memory of a default batch at 112.
_MICRO_BATCH_SIZE = 64

_logger = logging.getLogger("keras_ssl")


def backbone(
    source: str,
    input_shape: Sequence[int],
    weights: str | None = None,
    interpolation: str | None = None,
) -> keras.Model:
    if is_saved_encoder(source):
        return zoo.load(source, "backbone", input_shape=input_shape)
    return pretrained_at(source, input_shape, None, interpolation, weights)


def is_source(name: Any) -> bool:
    return is_pretrained_source(name) or is_saved_encoder(name)


def absolute(source: Any) -> Any:
    # A long address is no valid path, and `Path.exists` would raise.
    is_path = isinstance(source, str) and os.path.exists(Path(source).expanduser())  # noqa: PTH110
    return str(Path(source).expanduser().absolute()) if is_path else source


def saved(table: dict[str, Any]) -> str | None:
    """The source of a backbone table, if it is an encoder that `zoo.load` opens."""
    return table["source"] if is_saved_encoder(table.get("source")) else None


def published_settings(
    table: dict[str, Any], written: Any, settings: Mapping[str, Any], options: Options
) -> dict[str, Any]:
    """The settings that give a network the size and the interpolation it was published with.

    `table` is the resolved backbone, and `written` the recipe's own. A recipe that spells the same
    network out, as every stored one does, is left as it is.
    """
    source, written = table.get("source"), written if isinstance(written, dict) else {}
    is_stored = (written.get("type"), absolute(written.get("source"))) == (TYPE, source)
    is_network = is_pretrained_source(source) and not is_saved_encoder(source)
    if is_stored or not is_network or table.get("weights") == "random":
        return {}
    assert isinstance(source, str)
    form = published(source)
    own = written.get("interpolation") if written.get("type") == source else None
    interpolation = settings.get("backbone.interpolation", own) or form.interpolation
    asked = Preprocessing.asked(options.image_size, None).size
    added: dict[str, Any] = {"backbone.interpolation": interpolation}
    notes = [form.describe(source, asked, interpolation)]
    if asked is None:
        added["image_size"] = list(form.usual_size)
        is_large = not options.freeze_backbone and options.batch_size > _MICRO_BATCH_SIZE
        if is_large and options.micro_batch_size is None:
            added["micro_batch_size"] = _MICRO_BATCH_SIZE
            notes.append(f"To save memory it runs {_MICRO_BATCH_SIZE} at a time (--micro-batch).")
    elif min(asked) < PRETRAINED_SIDE:
        notes.append(f"In training it enlarges them to {PRETRAINED_SIDE}.")
    _logger.info(" ".join(notes))
    return added


def rendering_for(
    table: dict[str, Any], asked: Preprocessing, encoder: keras.Model | None
) -> Preprocessing:
    """What the user did not ask of the images, the backbone does. A saved one is `encoder`."""
    if encoder is not None:
        own = rendering_of(encoder)
        return dataclasses.replace(
            own,
            size=asked.size or own.size,
            channels=asked.channels or own.channels,
            framing=own.framing
            if (asked.framing, own.framing) == ("auto", "whole")
            else asked.framing,
            white=(own.white or "auto") if asked.white == "auto" else asked.white,
            rules=min(own.rules, asked.rules),
        )
    if table["type"] == own_backbone.TYPE:
        height, width, channels = own_backbone.declared_shape(table)
        size = asked.size or ((height, width) if height and width else None)
        return dataclasses.replace(asked, size=size, channels=asked.channels or channels)
    if table["type"] != TYPE:
        return asked
    if (interpolation := table.get("interpolation")) is not None:
        checks.choice("interpolation", interpolation, INTERPOLATIONS)
    return dataclasses.replace(asked, side=PRETRAINED_SIDE, interpolation=interpolation)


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
