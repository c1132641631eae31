"""A backbone's feature map at each stride, named as KerasHub names them: `P3` has stride 8."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
from keras import layers

from keras_ssl._backend import graphs
from keras_ssl._base import checks
from keras_ssl._maths import Tensor
from keras_ssl.backbones._feature_map import FEATURE_MAP, with_feature_map

_LEVELS = tuple(f"P{number}" for number in range(8))
# The taps that are grids. No encoder has them until they are asked for.
MAPS = (FEATURE_MAP, *_LEVELS)
# Of the images that show a network's strides, if it takes any size.
_SIDE = 224


def level(x: Tensor, stride: int) -> Tensor:
    """Marks the end of a stage, since the next stage's first layers may keep its stride."""
    return layers.Identity(name=_name(stride))(x)


def with_map(backbone: keras.Model, tap: str) -> keras.Model:
    """The same layers and weights, giving `backbone` and one of `MAPS`."""
    if tap == FEATURE_MAP:
        return with_feature_map(backbone)
    every = with_pyramid(backbone)
    names = "backbone", checks.choice("tap", tap, every.output)
    return keras.Model(every.input, {x: every.output[x] for x in names}, name=every.name)


def with_pyramid(backbone: keras.Model) -> keras.Model:
    """The same layers and weights, giving the pooled `backbone` and each level in one pass.

    Of a network that marks no stages, a level is the last map of its size.
    """
    both = with_feature_map(backbone)
    shape = both.input_shape[1:]
    probe, seen = tuple(side or _SIDE for side in shape), list[tuple[Any, Tensor]]()
    opened(both, probe, seen, {})
    places = {layer.name: place for place, (layer, _) in enumerate(seen) if _is_mark(layer)} or {
        _name(probe[0] / x.shape[1]): place
        for place, (layer, x) in enumerate(seen)
        # A padded map has no stride, and one of full size may be only the pixels.
        if 1 < x.shape[1] < probe[0] and type(layer) is not layers.ZeroPadding2D
    }
    every = opened(both, shape, [], {place: name for name, place in places.items()})
    found = {name: every.output[name] for name in sorted(places)}
    pooled = every.output["result"]["backbone"]
    return keras.Model(every.input, {"backbone": pooled, **found}, name=backbone.name)


def freeze_up_to(network: keras.Model, tap: str) -> None:
    """Of a network whose own graph marks its stages."""
    marks = {layer.name: layer for layer in network.layers if _is_mark(layer)}
    if not marks:
        raise ValueError("only the published convolutional networks have stages to freeze")
    last = marks[checks.choice("level to freeze", tap, marks)]
    keras.Model(network.input, last.output).trainable = False


def _grid(operation: Any, result: Any) -> Tensor | None:
    grid = result.get(FEATURE_MAP) if isinstance(result, dict) else result
    return grid if len(getattr(grid, "shape", ())) == 4 else None


def opened(
    model: keras.Model,
    shape: Sequence[int | None],
    seen: list[Any],
    wanted: Mapping[int, str],
    pick: Callable[[Any, Any], Tensor | None] = _grid,
) -> keras.Model:
    """Adds what `pick` finds to `seen` with its operation, and gives it at the `wanted` places."""
    found = {}

    def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
        if graphs.is_graph(operation) and len(args) == 1 and hasattr(args[0], "shape"):
            inner = opened(operation, args[0].shape[1:], seen, wanted, pick)
            found.update(inner(*args, **kwargs))
            return found.pop("result")
        result = operation(*args, **kwargs)
        if (grid := pick(operation, result)) is not None:
            found.update({wanted[len(seen)]: grid} if len(seen) in wanted else {})
            seen.append((operation, grid))
        return result

    images = keras.Input(tuple(shape), name="images")
    result = graphs.replay(model, images, call)
    return keras.Model(images, {"result": result, **found}, name=model.name)


def _name(stride: float) -> str:
    return f"P{max(0, round(math.log2(stride)))}"


def _is_mark(layer: Any) -> bool:
    return type(layer) is layers.Identity and layer.name in _LEVELS
