"""Features of each place in an image, from several depths of a backbone."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import layers, ops

from keras_ssl._maths import Tensor
from keras_ssl.backbones._feature_map import FEATURE_MAP, with_feature_map
from keras_ssl.backbones._pyramid import opened, with_pyramid

PATCHES, POOLED_MAP = "patches", "pooled_map"
_LEVELS = 3


def with_patches(backbone: keras.Model, is_local: bool = False) -> keras.Model:
    """The same layers at a fixed size, giving `backbone` and a grid of `patches`.

    That joins a transformer's middle and last layer, or a convolutional network's last three
    stages. With `is_local` the last stage is left out and neighbours are averaged, as in PatchCore
    (Roth et al., 2022), since that stage tells little of textures.
    """
    if (model := _with_middle(with_feature_map(backbone))) is not None:
        pooled, last = (model.output["result"][x] for x in ("backbone", FEATURE_MAP))
        tokens = model.output["middle"][:, -last.shape[1] * last.shape[2] :]
        grids = [layers.Reshape(last.shape[1:])(tokens), last]
    else:
        model = with_pyramid(backbone)
        pooled = model.output["backbone"]
        grids = last_levels(model)
        if is_local and len(grids) == _LEVELS:
            grids = [layers.AveragePooling2D(3, 1, "same")(x) for x in grids[:-1]]
    return keras.Model(model.input, {"backbone": pooled, PATCHES: _joined(grids)}, name=model.name)


def last_levels(pyramid: keras.Model) -> list[Tensor]:
    return [x for name, x in sorted(pyramid.output.items()) if name != "backbone"][-_LEVELS:]


def _joined(grids: Sequence[Tensor]) -> Tensor:
    """On the first one's grid. Each place of each is standardized, so that all count."""
    size, parts = tuple(grids[0].shape[1:3]), []
    for x in grids:
        x = layers.LayerNormalization(epsilon=1e-5, center=False, scale=False, dtype="float32")(x)
        parts.append(x if tuple(x.shape[1:3]) == size else ops.image.resize(x, size))
    return layers.Concatenate(dtype="float32")(parts) if len(parts) > 1 else parts[0]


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
