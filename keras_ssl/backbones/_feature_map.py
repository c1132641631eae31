"""Reaches the grid of features that a backbone pools."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import layers, ops

from keras_ssl._backend import graphs
from keras_ssl._maths import Tensor
from keras_ssl.backbones._vit import ViT

FEATURE_MAP = "feature_map"
# Class and register tokens. More than these mean that the patch size was misread.
_MOST_EXTRA_TOKENS = 16

Shape = Sequence[int | None]


def with_feature_map(backbone: keras.Model) -> keras.Model:
    """The same layers and weights, giving `{"backbone": pooled, "feature_map": grid}` in one pass.

    The grid is (rows, height, width, channels). A transformer's patch tokens are put back in their
    places, and the class and register tokens before them are dropped. An encoder stands for its
    tap `backbone`.
    """
    if isinstance(backbone, keras.Function) and isinstance(backbone.output, dict):
        backbone = keras.Model(backbone.input, backbone.output["backbone"], name=backbone.name)
    shape = getattr(backbone, "input_shape", None)
    model = _opened(backbone, shape[1:]) if isinstance(shape, tuple) else None
    if model is None:
        raise ValueError(
            f"The backbone {backbone.name!r} has no feature map that can be reached from outside "
            "it. Expected a functional or Sequential model that pools a grid of features or of "
            "patch tokens. Use the tap 'backbone', or let the model return its grid unpooled."
        )
    return model


def _opened(model: keras.Model, shape: Shape) -> keras.Model | None:
    images, search = keras.Input(tuple(shape), name="images"), _Search()
    pooled = graphs.replay(model, images, search)
    if len(getattr(pooled, "shape", ())) in (3, 4):
        pooling = {3: layers.GlobalAveragePooling1D, 4: layers.GlobalAveragePooling2D}
        pooled = search(pooling[len(pooled.shape)](name="map_pooling"), pooled)
    grid = search.grid()
    # Pixels that were only scaled are no features.
    if grid is None or grid is images or not keras.Model(images, grid).weights:
        return None
    result = keras.Model(images, {"backbone": pooled, FEATURE_MAP: grid}, name=model.name)
    # Views of another size are for the layers to take or to refuse.
    result.input_spec = None
    return result


class _Search:
    """Calls each operation of a graph, and notes what was pooled last."""

    def __init__(self) -> None:
        self.unpooled: Tensor | None = None
        # The operation that last turned a grid or an image into tokens, and its input.
        self.tokenizer: tuple[Any, Tensor] | None = None

    def __call__(self, operation: Any, *args: Any, **kwargs: Any) -> Any:
        result = operation(*args, **kwargs)
        x: Tensor = next(iter(keras.tree.flatten(args)), None)
        ranks = tuple(len(getattr(each, "shape", ())) for each in (x, result))
        if ranks[0] == 4 and graphs.is_graph(operation) and isinstance(result, dict):
            return self._inside(operation, x, result)
        if ranks == (4, 3):
            self.tokenizer = operation, x
        if ranks not in ((3, 2), (4, 2)):
            return result
        if getattr(type(operation), "call", None) is ViT.call:
            both = ViTWithMap(operation, name=f"{operation.name}_with_map")(x)
        elif graphs.is_graph(operation) and (inner := _opened(operation, x.shape[1:])):
            both = inner(x, **kwargs)
        else:
            # A closed model may hold any number of later maps, so its input is not the last.
            is_closed = isinstance(operation, keras.Model) and not graphs.is_graph(operation)
            both = {"backbone": result, FEATURE_MAP: None if is_closed else x}
        self.unpooled = both[FEATURE_MAP]
        return both["backbone"]

    def _inside(self, model: keras.Model, x: Tensor, result: dict[str, Any]) -> Any:
        """A model with several outputs, as a fitted task's network holds."""
        if (pooled := _pooled_of(model.output)) is None:
            return result
        if (
            inner := _opened(keras.Model(model.input, pooled, name=model.name), x.shape[1:])
        ) is None:
            return result
        both, old = inner(x), _pooled_of(result)
        self.unpooled = both[FEATURE_MAP]
        return keras.tree.map_structure(lambda y: both["backbone"] if y is old else y, result)

    def grid(self) -> Tensor | None:
        if (tokens := self.unpooled) is None or len(tokens.shape) == 4:
            return tokens
        if self.tokenizer is None:
            return None
        operation, source = self.tokenizer
        layer = TokenGrid(_patch_size(operation), dtype=tokens.dtype, name="token_grid")
        return layer(tokens, source) if layer.fits(tokens, source) else None


def _pooled_of(outputs: Any) -> Tensor | None:
    while isinstance(outputs, dict):
        outputs = outputs.get("backbone", outputs.get("result"))
    return outputs


def _patch_size(tokenizer: Any) -> tuple[int, int]:
    for layer in graphs.walk(tokenizer) if isinstance(tokenizer, keras.Layer) else ():
        size = getattr(layer, "patch_size", None)
        if size is None and isinstance(layer, layers.Conv2D) and layer.kernel_size == layer.strides:
            size = layer.strides
        if size is not None:
            return (size, size) if isinstance(size, int) else (size[0], size[1])
    # A reshape, for which each place is a token.
    return 1, 1


@keras.saving.register_keras_serializable("keras_ssl")
class TokenGrid(layers.Layer):
    """Lays the last tokens out as the patches of `source`, row by row."""

    def __init__(self, patch_size: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.patch_size = tuple(patch_size)

    @staticmethod
    def sides(shape: Sequence[Any], patch_size: Sequence[int]) -> list[Any]:
        sides = zip(shape[1:3], patch_size, strict=True)
        return [None if side is None else side // patch for side, patch in sides]

    def fits(self, tokens: Tensor, source: Tensor) -> bool:
        (down, across), count = self.sides(source.shape, self.patch_size), tokens.shape[1]
        return None in (down, across, count) or 0 <= count - down * across <= _MOST_EXTRA_TOKENS

    def call(self, tokens: Tensor, source: Tensor) -> Tensor:
        down, across = self.sides(ops.shape(source), self.patch_size)
        return ops.reshape(tokens[:, -down * across :], (-1, down, across, tokens.shape[2]))

    def compute_output_shape(self, tokens_shape: Shape, source_shape: Shape) -> Shape:
        return tokens_shape[0], *self.sides(source_shape, self.patch_size), tokens_shape[2]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "patch_size": self.patch_size}


@keras.saving.register_keras_serializable("keras_ssl")
class ViTWithMap(layers.Layer):
    """Our transformer pools inside its `call`, where no graph reaches."""

    def __init__(self, vit: ViT, name: str | None = None) -> None:
        super().__init__(name=name, dtype=vit.dtype_policy)
        self.vit = vit
        self.grid = TokenGrid((vit.patch_size,) * 2, dtype=vit.dtype_policy)

    def build(self, input_shape: Shape) -> None:
        self.grid.built = True

    def call(self, images: Tensor) -> dict[str, Tensor]:
        tokens = self.vit._tokens(images)
        return {"backbone": self.vit._pool(tokens), FEATURE_MAP: self.grid(tokens, images)}

    def compute_output_shape(self, input_shape: Shape) -> dict[str, Shape]:
        pooled = self.vit.compute_output_shape(input_shape)
        grid = self.grid.compute_output_shape((pooled[0], None, pooled[1]), input_shape)
        return {"backbone": pooled, FEATURE_MAP: grid}

    def get_config(self) -> dict[str, Any]:
        return {"vit": keras.saving.serialize_keras_object(self.vit), "name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "ViTWithMap":
        return cls(keras.saving.deserialize_keras_object(config["vit"]), config["name"])
