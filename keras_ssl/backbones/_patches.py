"""Features of each place in an image, from several depths of a backbone."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from keras_ssl._backend import graphs
from keras_ssl._maths import Tensor
from keras_ssl.backbones._feature_map import FEATURE_MAP, with_feature_map
from keras_ssl.backbones._pyramid import opened, with_pyramid

PATCHES, POOLED_MAP, MEAN_PATCH = "patches", "pooled_map", "mean_patch"
_LEVELS, _FINE_ENOUGH = 3, 12
_TAUGHT = tuple(f"taught_level_{number}" for number in range(_LEVELS))


def with_patches(backbone: keras.Model, is_local: bool = False) -> keras.Model:
    """The same layers at a fixed size, giving `backbone` and a grid of `patches`.

    That joins a transformer's middle and last layer, or a convolutional network's last three
    stages. With `is_local` the last stage is left out and neighbours are averaged, as in PatchCore
    (Roth et al., 2022), since that stage tells little of textures. Without it, a student that has
    learned a teacher's patches gives those.
    """
    if not is_local and isinstance(backbone.output, dict) and MEAN_PATCH in backbone.output:
        taps = dict((model := with_taught_levels(backbone)).output)
        levels = taps.pop("levels")
        summed = layers.Add(dtype="float32")([_like(levels[0], x) for x in levels])
        return keras.Model(model.input, {**taps, PATCHES: _standardized(summed)}, name=model.name)
    if (model := _with_middle(with_feature_map(backbone))) is not None:
        pooled, last = (model.output["result"][x] for x in ("backbone", FEATURE_MAP))
        tokens = model.output["middle"][:, -last.shape[1] * last.shape[2] :]
        grids = [layers.Reshape(last.shape[1:])(tokens), last]
    else:
        model = with_pyramid(backbone)
        pooled = model.output["backbone"]
        grids = _last_levels(model)
        if is_local and len(grids) == _LEVELS:
            grids = [layers.AveragePooling2D(3, 1, "same")(x) for x in grids[:-1]]
    return keras.Model(model.input, {"backbone": pooled, PATCHES: _joined(grids)}, name=model.name)


def with_last_patches(backbone: keras.Model) -> keras.Model:
    """As `with_patches`, but of the last map alone if that is fine enough.

    It tells most of what a thing is, and least of how it is lit.
    """
    model = with_feature_map(backbone)
    if min((grid := model.output[FEATURE_MAP]).shape[1:3]) < _FINE_ENOUGH:
        return with_patches(backbone)
    outputs = {"backbone": model.output["backbone"], PATCHES: _standardized(grid)}
    return keras.Model(model.input, outputs, name=model.name)


def with_grid(encoder: keras.Model, size_for: Callable[[int], Sequence[int]]) -> keras.Model:
    """At the size that suits its map's stride, unless it takes only its own."""
    height, _, channels = encoder.input_shape[1:]
    shape = (
        *size_for(round(height / with_feature_map(encoder).output[FEATURE_MAP].shape[1])),
        channels,
    )
    # Each backend has errors of its own for a wrong size.
    with contextlib.suppress(Exception):
        other = graphs.resized(encoder, shape)
        other(np.zeros((2, *shape), "float32"))
        return other
    return encoder


def with_mean_patch(backbone: keras.Model, units: int) -> keras.Model:
    """Gives `backbone` and `mean_patch`, the mean of a small decoder of the last three stages.

    Each stage is pooled by itself, so the model still takes any size, in layers of Keras alone.
    """
    model, means = with_pyramid(backbone), []
    for name, x in zip(_TAUGHT, _last_levels(model), strict=False):
        x = _with_context(layers.Dense(units, dtype="float32")(_standardized(x)))
        x = layers.Identity(name=name, dtype="float32")(x)
        means.append(layers.GlobalAveragePooling2D(dtype="float32")(x))
    mean = layers.Add(dtype="float32")(means)
    return keras.Model(model.input, {"backbone": model.output["backbone"], MEAN_PATCH: mean})


def _with_context(x: Tensor) -> Tensor:
    """A residual block that starts as the identity, and lets a place see its neighbours."""
    units = x.shape[-1]
    mixed = _standardized(layers.DepthwiseConv2D(5, padding="same", dtype="float32")(x))
    hidden = layers.Dense(2 * units, activation="relu", dtype="float32")(mixed)
    change = layers.Dense(units, kernel_initializer="zeros", dtype="float32")(hidden)
    return layers.Add(dtype="float32")([x, change])


def with_taught_levels(encoder: keras.Model) -> keras.Model:
    """Of an encoder with the tap `mean_patch`, also the `levels` whose sum is the patches."""
    taps = {name: encoder.output[name] for name in ("backbone", MEAN_PATCH)}
    model = keras.Model(encoder.input, taps, name=encoder.name)

    def marked(operation: Any, result: Any) -> Tensor | None:
        return result if operation.name in _TAUGHT else None

    model = opened(model, model.input_shape[1:], [], dict(enumerate(_TAUGHT)), marked)
    found = dict(model.output)
    taps, levels = found.pop("result"), sorted(found.values(), key=lambda x: -x.shape[1])
    return keras.Model(model.input, {**taps, "levels": levels}, name=model.name)


def _last_levels(pyramid: keras.Model) -> list[Tensor]:
    return [x for name, x in sorted(pyramid.output.items()) if name != "backbone"][-_LEVELS:]


def _joined(grids: Sequence[Tensor]) -> Tensor:
    """On the first one's grid. Each place of each is standardized, so that all count."""
    parts = [_like(grids[0], _standardized(x)) for x in grids]
    return layers.Concatenate(dtype="float32")(parts) if len(parts) > 1 else parts[0]


def _standardized(x: Tensor) -> Tensor:
    return layers.LayerNormalization(epsilon=1e-5, center=False, scale=False, dtype="float32")(x)


def _like(grid: Tensor, x: Tensor) -> Tensor:
    size = tuple(grid.shape[1:3])
    return x if tuple(x.shape[1:3]) == size else ops.image.resize(x, size)


def with_pooled_map(backbone: keras.Model) -> keras.Model:
    """Beside `backbone`, the same with its map's mean and extremes, which keep small things."""
    model = with_feature_map(backbone)
    pooled, grid = (model.output[x] for x in ("backbone", FEATURE_MAP))
    parts = [pooled, *(pool(grid, axis=(1, 2)) for pool in (ops.mean, ops.max, ops.min))]
    outputs = {"backbone": pooled, POOLED_MAP: layers.Concatenate(dtype="float32")(parts)}
    return keras.Model(model.input, outputs, name=model.name)


def _with_middle(model: keras.Model) -> keras.Model | None:
    """If it is a transformer whose residual sums can be reached."""
    last, seen = model.output[FEATURE_MAP].shape, list[tuple[Any, Tensor]]()

    def summed(operation: Any, result: Any) -> Tensor | None:
        is_sum = type(operation) is layers.Add and len(result.shape) == 3
        fits = is_sum and result.shape[2] == last[3] and result.shape[1] >= last[1] * last[2]
        return result if fits else None

    opened(model, model.input_shape[1:], seen, {}, summed)
    middle = {len(seen) // 2 - 1: "middle"}
    return opened(model, model.input_shape[1:], [], middle, summed) if len(seen) > 1 else None
