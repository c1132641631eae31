"""DINOv2 (Oquab et al., 2023), as Transformers lays it out and computes it."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from keras_ssl._maths import Tensor
from keras_ssl.backbones import _transformer
from keras_ssl.backbones._feature_map import TokenGrid
from keras_ssl.backbones._ported.tensors import Tensors, dense, filled

Shape = Sequence[int | None]


@dataclasses.dataclass(frozen=True)
class DINOv2:
    depth: int
    num_heads: int
    epsilon: float

    def __call__(self, tensors: Tensors, x: Tensor) -> Tensor:
        x = _tokens(tensors, x)
        for block in (f"encoder.layer.{number}" for number in range(self.depth)):
            y = _attend(tensors, self._norm(tensors, x, f"{block}.norm1"), block, self.num_heads)
            x = _add(tensors, x, y, f"{block}.layer_scale1")
            y = dense(tensors, self._norm(tensors, x, f"{block}.norm2"), f"{block}.mlp.fc1", "gelu")
            x = _add(tensors, x, dense(tensors, y, f"{block}.mlp.fc2"), f"{block}.layer_scale2")
        return self._norm(tensors, x, "layernorm")[:, 0]

    def _norm(self, tensors: Tensors, x: Tensor, name: str) -> Tensor:
        weights = [tensors.take(f"{name}.{part}") for part in ("weight", "bias")]
        return filled(layers.LayerNormalization(epsilon=self.epsilon), x, weights)


def _tokens(tensors: Tensors, images: Tensor) -> Tensor:
    kernel = tensors.take("embeddings.patch_embeddings.projection.weight")
    width, _, size, _ = kernel.shape
    (codes,) = tensors.take("embeddings.position_embeddings")
    side = math.isqrt(len(codes) - 1)
    weights = [
        tensors.take("embeddings.cls_token").ravel() + codes[0],
        codes[1:].reshape(side, side, width),
        kernel.transpose(2, 3, 1, 0).reshape(-1, width),
        tensors.take("embeddings.patch_embeddings.projection.bias"),
    ]
    return filled(PatchTokens(width, size, side), images, weights)


def _attend(tensors: Tensors, x: Tensor, block: str, num_heads: int) -> Tensor:
    parts = [f"{block}.attention.attention.{part}" for part in ("query", "key", "value")]
    inputs = [dense(tensors, x, part) for part in parts]
    return dense(tensors, HeadAttention(num_heads)(*inputs), f"{block}.attention.output.dense")


def _add(tensors: Tensors, x: Tensor, branch: Tensor, name: str) -> Tensor:
    return layers.Add()([x, filled(LayerScale(), branch, [tensors.take(f"{name}.lambda1")])])


@keras.saving.register_keras_serializable("keras_ssl")
class PatchTokens(layers.Layer):
    """A class token, then each patch with its learned position code, for images of any size."""

    def __init__(self, units: int, patch_size: int, side: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.patch_size, self.side = units, patch_size, side
        self.embedding = layers.Dense(units, kernel_initializer="zeros", dtype=self.dtype_policy)

    def build(self, input_shape: Sequence[int]) -> None:
        grid = self.side, self.side, self.units
        self.class_token = self.add_weight((self.units,), "zeros", name="class_token")
        self.codes = self.add_weight(grid, "zeros", name="codes", autocast=False)
        self.embedding.build((None, None, self.patch_size**2 * input_shape[3]))

    def call(self, images: Tensor) -> Tensor:
        tokens = self.embedding(_transformer.patchify(images, self.patch_size))
        down, across = _transformer.patch_grid(images, self.patch_size)
        codes = ops.matmul(_bicubic(self.side, down), ops.reshape(self.codes, (self.side, -1)))
        codes = ops.reshape(codes, (-1, self.side, self.units))
        codes = ops.reshape(ops.matmul(_bicubic(self.side, across), codes), (-1, self.units))
        tokens = tokens + ops.cast(codes, self.compute_dtype)
        first = ops.zeros_like(tokens[:, :1]) + self.class_token
        return ops.concatenate([first, tokens], axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        down, across = TokenGrid.sides(input_shape, (self.patch_size,) * 2)
        return input_shape[0], None if None in (down, across) else 1 + down * across, self.units

    def get_config(self) -> dict[str, Any]:
        own = {"units": self.units, "patch_size": self.patch_size, "side": self.side}
        return {**super().get_config(), **own}


def _bicubic(old: int, new: int | Tensor) -> Tensor:
    """The (new, old) matrix of PyTorch's bicubic resizing. Keras's has another kernel."""
    a, step = -0.75, old / ops.cast(new, "float32")
    places = (ops.cast(ops.arange(new), "float32") + 0.5) * step - 0.5
    # Two cells beyond each edge repeat it.
    cells = np.arange(-2, old + 2)
    t = ops.abs(places[:, None] - cells.astype("float32"))
    near, far = ((a + 2) * t - (a + 3)) * t * t + 1, a * (((t - 5) * t + 8) * t - 4)
    weights = ops.where(t <= 1, near, ops.where(t < 2, far, 0.0))
    return ops.matmul(weights, np.eye(old, dtype="float32")[cells.clip(0, old - 1)])


@keras.saving.register_keras_serializable("keras_ssl")
class HeadAttention(layers.Layer):
    """Attention between projected tokens. On a CPU, `MultiHeadAttention`'s einsums are slow."""

    def __init__(self, num_heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_heads = num_heads

    def call(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        count, width = query.shape[1] or ops.shape(query)[1], query.shape[2]
        shape = -1, count, self.num_heads, width // self.num_heads
        query, value = (ops.transpose(ops.reshape(x, shape), (0, 2, 1, 3)) for x in (query, value))
        key = ops.transpose(ops.reshape(key, shape), (0, 2, 3, 1))
        mixed = ops.matmul(ops.softmax(ops.matmul(query * shape[3] ** -0.5, key)), value)
        return ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (-1, count, width))

    def compute_output_shape(self, query_shape: Shape) -> Shape:
        return query_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_heads": self.num_heads}


@keras.saving.register_keras_serializable("keras_ssl")
class LayerScale(layers.Layer):
    """A learned factor for each channel (Touvron et al., 2021)."""

    def build(self, input_shape: Sequence[int]) -> None:
        self.scale = self.add_weight((input_shape[-1],), "ones", name="scale")

    def call(self, x: Tensor) -> Tensor:
        return x * self.scale

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
