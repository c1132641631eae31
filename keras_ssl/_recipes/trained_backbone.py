"""Backbones that a run starts from, when they are trained already."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras

from keras_ssl._base import checks, model_file, notes
from keras_ssl._base.settings import NONE, Recipe, Table
from keras_ssl._recipes import own_backbone
from keras_ssl.backbones import internal as backbones
from keras_ssl.data.internal import Preprocessing, Provenance
from keras_ssl.models.internal import heads_of
from keras_ssl.zoo import internal as zoo

TYPE = "pretrained"
# At 224 pixels, this many images take the memory of a default batch at 112.
_MICRO_BATCH_SIZE = 64


def backbone(
    source: str,
    input_shape: Sequence[int],
    weights: str | None = None,
    interpolation: str | None = None,
    revision: str | None = None,
    frozen: str | None = None,
) -> keras.Model:
    frozen = None if frozen == NONE else frozen
    if zoo.is_saved_encoder(source):
        if frozen is not None:
            raise ValueError("`frozen` is for published convolutional networks. Leave it out.")
        network = zoo.load_model(source, shape=input_shape, revision=revision).layers()
        return backbones.pretraining.declare(zoo.tapped(network, "backbone"))
    source = zoo.networks.pinned(source, revision)
    return backbones.pretrained_at(source, input_shape, None, interpolation, weights, frozen)


def is_source(name: Any) -> bool:
    return backbones.is_pretrained_source(name) or zoo.is_saved_encoder(name)


def absolute(source: Any) -> Any:
    # A long address is no valid path, and `Path.exists` would raise.
    is_path = isinstance(source, str) and os.path.exists(Path(source).expanduser())  # noqa: PTH110
    return str(Path(source).expanduser().absolute()) if is_path else source


def load(table: Table) -> zoo.TrainedModel | None:
    """The source of a backbone table, if it is an encoder that `zoo.load` opens."""
    is_saved = zoo.is_saved_encoder(table.get("source"))
    return zoo.load_model(table["source"], revision=table.get("revision")) if is_saved else None


def published_settings(recipe: Recipe, written: Any, settings: Mapping[str, Any]) -> Table:
    """The settings that give a network the revision, size and framing it was published with.

    `written` is the recipe's own backbone. One that spells the same network out, as every stored
    recipe does, is left as it is.
    """
    source, written = recipe.backbone.get("source"), written if isinstance(written, dict) else {}
    if source is None or (written.get("type"), absolute(written.get("source"))) == (TYPE, source):
        return {}
    # What the recipe says of another network does not hold for this one.
    own = written if written.get("type") == source else {}
    revision = settings.get("backbone.revision", own.get("revision"))
    if isinstance(chosen := settings.get("backbone"), Mapping):
        revision = chosen.get("revision", revision)
    added: Table = {"backbone.revision": (revision := revision or zoo.networks.revision_of(source))}
    if zoo.is_saved_encoder(source) or recipe.backbone.get("weights") == "random":
        return added
    form = backbones.published(zoo.networks.pinned(source, revision))
    interpolation = settings.get("backbone.interpolation", own.get("interpolation"))
    interpolation = interpolation or form.interpolation
    asked = checks.size("image_size", recipe.image_size) if recipe.image_size else None
    added["backbone.interpolation"] = interpolation
    if recipe.framing == "centre" and recipe.crop_fraction == 1:
        added["crop_fraction"] = form.crop_fraction
    lines = [form.describe(source, asked, interpolation)]
    if asked is None:
        added["image_size"] = list(form.usual_size)
        is_large = not recipe.freeze_backbone and recipe.batch_size > _MICRO_BATCH_SIZE
        if is_large and recipe.micro_batch_size is None:
            added["micro_batch_size"] = _MICRO_BATCH_SIZE
            lines.append(f"To save memory it runs {_MICRO_BATCH_SIZE} at a time (--micro-batch).")
    elif min(asked) < backbones.PRETRAINED_SIDE:
        lines.append(f"In training it enlarges them to {backbones.PRETRAINED_SIDE}.")
    notes.tell(" ".join(lines))
    return added


def preprocessing_for(
    recipe: Recipe, saved: zoo.TrainedModel | None
) -> tuple[Preprocessing, int | None]:
    """What the recipe leaves open, a backbone may say.

    Also the largest side that images of mixed sizes get, if the backbone has a say in that.
    """
    table = recipe.backbone
    own = Preprocessing.from_table({"interpolation": table.get("interpolation")})
    if saved is not None:
        own = saved.preprocessing.replace(pixel_range=None)
    elif table["type"] == own_backbone.TYPE:
        height, width, channels = own_backbone.declared_shape(table)
        own = Preprocessing((height, width) if height and width else None, channels)
    own = own.replace(
        framing="whole",
        crop_fraction=recipe.crop_fraction,
        max_value=own.max_value or "auto",
        channels=recipe.channels or own.channels,
    )
    is_download = table["type"] == TYPE and not saved
    return own.overridden(recipe), backbones.PRETRAINED_SIDE if is_download else None


def start_of(table: Table) -> tuple[tuple[float, float] | None, Provenance]:
    """The range of pixels that the backbone spreads out by itself, and what it has learned from."""
    if table["type"] == own_backbone.TYPE:
        return None, zoo.provenance_in(model_file.read(Path(table["file"]).expanduser()))
    if model := load(table):
        return model.preprocessing.pixel_range, model.provenance()
    if table["type"] == TYPE and table.get("weights") != "random":
        return None, zoo.networks.provenance(table["source"], table.get("revision"))
    return None, Provenance()


def continue_heads(table: Table, heads: Sequence[keras.Layer]) -> None:
    """Gives heads their trained weights, if the source has the same heads.

    A random head's first gradients would wreck a trained backbone.
    """

    def form(layers: Sequence[keras.Layer]) -> list[Any]:
        return [(type(layer), [tuple(w.shape) for w in layer.weights]) for layer in layers]

    if (model := load(table)) and form(trained := heads_of(model.network)) == form(heads):
        for head, old in zip(heads, trained, strict=True):
            head.set_weights(old.get_weights())
