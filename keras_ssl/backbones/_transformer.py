"""The transformer that ViT and MAE's decoder share."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from keras_ssl._maths import Tensor


class Transformer(layers.Layer):
    """Pre-norm attention blocks, followed by a layer norm."""

    def __init__(self, units: int, depth: int, num_heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if units % num_heads or units % 4:
            raise ValueError(
                "A transformer's width must be a multiple of 4 and of its number of heads. "
                f"Received a width of {units} with {num_heads} heads."
            )
        self.blocks = [
            AttentionBlock(units, num_heads, dtype=self.dtype_policy) for _ in range(depth)
        ]
        self.norm = layers.LayerNormalization(epsilon=1e-6, dtype=self.dtype_policy)

    def build(self, input_shape: Sequence[int | None]) -> None:
        for layer in (*self.blocks, self.norm):
            layer.build(input_shape)

    def call(self, tokens: Tensor) -> Tensor:
        for block in self.blocks:
            tokens = block(tokens)
        return self.norm(tokens)


class AttentionBlock(layers.Layer):
    def __init__(self, units: int, num_heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        dtype = self.dtype_policy
        self.attention_norm = layers.LayerNormalization(epsilon=1e-6, dtype=dtype)
        self.attention = layers.MultiHeadAttention(num_heads, units // num_heads, dtype=dtype)
        self.mlp_norm = layers.LayerNormalization(epsilon=1e-6, dtype=dtype)
        self.expand = layers.Dense(4 * units, activation="gelu", dtype=dtype)
        self.contract = layers.Dense(units, dtype=dtype)

    def build(self, input_shape: Sequence[int | None]) -> None:
        self.attention.build(input_shape, input_shape)
        for layer in (self.attention_norm, self.mlp_norm, self.expand):
            layer.build(input_shape)
        self.contract.build(self.expand.compute_output_shape(input_shape))

    def call(self, tokens: Tensor) -> Tensor:
        normed = self.attention_norm(tokens)
        tokens = tokens + self.attention(normed, normed)
        return tokens + self.contract(self.expand(self.mlp_norm(tokens)))


def patch_grid(images: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The whole patches down and across. They are tensors in a trace for images of any size."""
    down, across = ((images.shape[axis] or ops.shape(images)[axis]) // size for axis in (1, 2))
    return down, across


def patchify(images: Tensor, size: int) -> Tensor:
    """Patches in row-major order, each flattened as (row, column, channel).

    Rows and columns past the last whole patch are left out.
    """
    (down, across), channels = patch_grid(images, size), images.shape[3]
    x = images[:, : down * size, : across * size]
    x = ops.transpose(ops.reshape(x, (-1, down, size, across, size * channels)), (0, 1, 3, 2, 4))
    return ops.reshape(x, (-1, down * across, size * size * channels))


def position_codes(grid: Sequence[Tensor], native: Sequence[int], units: int, dtype: Any) -> Tensor:
    """Fixed sine and cosine codes. Any grid is stretched over the span of the `native` one."""
    frequencies = (10_000.0 ** -(np.arange(units // 4) / (units // 4))).astype("float32")
    patches, waves = ops.arange(grid[0] * grid[1]), []
    for place, n, span in zip((patches // grid[1], patches % grid[1]), grid, native, strict=True):
        position = (ops.cast(place, "float32") + 0.5) * span / ops.cast(n, "float32") - 0.5
        angles = ops.multiply(position[:, None], frequencies)
        waves += [ops.sin(angles), ops.cos(angles)]
    return ops.cast(ops.concatenate(waves, axis=1), keras.backend.standardize_dtype(dtype))
