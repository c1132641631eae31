"""How a model's images are framed and scaled.

It is in the name of a layer that does nothing, so that it survives every file and every copy.
"""

import contextlib
import dataclasses
import re
import tomllib
import warnings
from collections.abc import Sequence
from pathlib import Path

import keras

from keras_ssl._backend import graphs
from keras_ssl._base import run_folder
from keras_ssl._base.recipe_keys import is_of_first_release
from keras_ssl.backbones.internal import interpolation_of
from keras_ssl.data.internal import DataConfig, Dataset, Preprocessing

# The part of an encoder that holds a run's `pixel_range`.
RESCALED = "rescaled_backbone"
_OF_FIRST_RELEASE = "stretched_backbone"
_RANGE = "pixel_range"
_NAME = re.compile(r"reads_(centre|whole)_white_(none|auto|\d[\d.]*(?:e-?\d+)?)_rules_([12])")


def rendering_of(encoder: keras.Model) -> Preprocessing:
    """What a model of fixed size wants of its images."""
    height, width, channels = encoder.input_shape[1:]
    plain = Preprocessing((height, width), channels, interpolation=interpolation_of(encoder))
    names = [layer.name for layer in graphs.walk(encoder)]
    # The outermost comes first.
    if found := next(filter(None, map(_NAME.fullmatch, names)), None):
        framing, white, rules = found.groups()
        white = None if white == "none" else white if white == "auto" else float(white)
        return dataclasses.replace(plain, framing=framing, white=white, rules=int(rules))  # type: ignore[arg-type]
    # The first release recorded nothing, and took white from each folder that it read.
    return (
        dataclasses.replace(plain, white="auto", rules=1) if _OF_FIRST_RELEASE in names else plain
    )


def with_rendering(encoder: keras.Model, rendering: Preprocessing) -> keras.Model:
    """The same layers, with this framing, white and rules on record."""
    if (name := _name(rendering)) == _name(rendering_of(encoder)):
        return encoder
    marker = keras.layers.Identity(name=name, dtype="float32")
    return graphs.with_first(encoder, marker, in_place_of=lambda x: bool(_NAME.fullmatch(x.name)))


def range_of(encoder: keras.Model) -> list[float] | None:
    """The part of the 0-255 scale that it spreads out, if it does."""
    for part in graphs.walk(encoder):
        if part.name in (RESCALED, _OF_FIRST_RELEASE, _RANGE):
            layers = getattr(part, "layers", [part])
            layer = next(x for x in layers if isinstance(x, keras.layers.Rescaling))
            return [(end - layer.offset) / layer.scale for end in (0, 255)]
    return None


def with_range(encoder: keras.Model, pixel_range: Sequence[float]) -> keras.Model:
    """The same layers, behind one that spreads this range over 0-255."""
    low, high = pixel_range
    if range_of(encoder):
        raise ValueError("This model has a pixel range of its own inside. Leave --pixel-range out.")
    scale = 255 / (high - low)
    spread = keras.layers.Rescaling(scale, -low * scale, name=_RANGE, dtype="float32")
    return graphs.with_first(encoder, spread)


def as_its_run_read(encoder: keras.Model, file: Path) -> Preprocessing:
    """A run of the first release has its white found again, in its own data if that is there."""
    own, config = rendering_of(encoder), file.with_name(run_folder.CONFIG)
    if file.name not in (run_folder.ENCODER, run_folder.BEST):
        return own
    with contextlib.suppress(OSError, ValueError), warnings.catch_warnings(action="ignore"):
        recipe = tomllib.loads(config.read_text(encoding="utf-8-sig"))
        # Only files have tags, and only they were scaled by their folder.
        if is_of_first_release(recipe) and _is_of_files(data := Path(recipe.get("data", "tfds:"))):
            own = dataclasses.replace(own, white="auto", rules=1)
            origin = DataConfig(str(data), recipe.get("labels"), data_rules=1)
            own = Dataset(origin).settled(own)
    return own


def _is_of_files(data: Path) -> bool:
    return data.is_absolute() and data.suffix.lower() not in (".npz", ".npy")


def _name(rendering: Preprocessing) -> str:
    white = rendering.white if rendering.white in (None, "auto") else float(rendering.white)
    name = f"reads_{rendering.framing}_white_{white}_rules_{rendering.rules}"
    return name.lower().replace("+", "")
