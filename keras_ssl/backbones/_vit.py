"""The vision transformer."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_ssl._base import checks
from keras_ssl._maths import Tensor
from keras_ssl.backbones import _pixels, _transformer


@keras.saving.register_keras_serializable("keras_ssl")
class ViT(keras.Model):
    """A vision transformer (Dosovitskiy et al., 2021) with fixed position codes.

    It takes images of other sizes too. The defaults are small enough for a CPU. ViT-B/16 is
    `ViT((224, 224, 3), patch_size=16, units=768, depth=12, num_heads=12)`.

    Args:
        input_shape: (height, width, channels). Pixels are on the 0-255 scale.
        patch_size: The side of a patch. `None` is an eighth of the shorter side, but at least 4.
        units: The width of the tokens, and so of the features.
        depth: The number of blocks.
        num_heads: The number of attention heads.
        pooling: `"mean"` for the mean of all tokens, or `"token"` for the class token, which MAE
            trains only slowly.

    Example:

    >>> tuple(kssl.backbones.ViT((32, 32, 3), units=64)(np.zeros((2, 32, 32, 3))).shape)
    (2, 64)
    """

    def __init__(
        self,
        input_shape: Sequence[int] = (32, 32, 3),
        *,
        patch_size: int | None = None,
        units: int = 128,
        depth: int = 3,
        num_heads: int = 4,
        pooling: str = "mean",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.image_shape = _pixels.checked_shape(input_shape)
        side = min(self.image_shape[:2])
        patch_size = min(side, max(4, side // 8)) if patch_size is None else patch_size
        self.patch_size = checks.integer("patch_size", patch_size, maximum=side)
        self.units = checks.integer("units", units)
        self.depth = checks.integer("depth", depth)
        self.num_heads = checks.integer("num_heads", num_heads)
        self.pooling = checks.choice("pooling", pooling, ("token", "mean"))
        self.scaling = _pixels.pixel_scaling()
        self.embedding = keras.layers.Dense(units, dtype=self.dtype_policy)
        self.transformer = _transformer.Transformer(
            units, depth, num_heads, dtype=self.dtype_policy
        )
        self.class_token = self.add_weight(
            shape=(units,),
            initializer=keras.initializers.RandomNormal(stddev=0.02),
            name="class_token",
        )
        self.build(self.input_shape)

    @property
    def input_shape(self) -> tuple[int | None, ...]:
        return (None, *self.image_shape)

    def _grid(self, shape: Sequence[int]) -> tuple[int, int]:
        """The number of patches down and across an image of this (height, width, ...)."""
        return shape[0] // self.patch_size, shape[1] // self.patch_size

    def build(self, input_shape: Sequence[int | None]) -> None:
        if not self.embedding.built:
            self.embedding.build((None, None, self.patch_size**2 * self.image_shape[2]))
            self.transformer.build((None, None, self.units))

    def call(self, images: Tensor, keep: Tensor | None = None) -> Tensor:
        """The features. With `keep`, indices of the visible patches, the tokens instead."""
        tokens = self._tokens(images, keep)
        return self._pool(tokens) if keep is None else tokens

    def _tokens(self, images: Tensor, keep: Tensor | None = None) -> Tensor:
        tokens = self.embedding(_transformer.patchify(self.scaling(images), self.patch_size))
        grid = _transformer.patch_grid(images, self.patch_size)
        native = self._grid(self.image_shape)
        tokens = tokens + _transformer.position_codes(grid, native, self.units, tokens.dtype)
        if keep is not None:
            tokens = ops.take_along_axis(tokens, keep[:, :, None], axis=1)
        first = ops.zeros_like(tokens[:, :1]) + self.class_token
        return self.transformer(ops.concatenate([first, tokens], axis=1))

    def _pool(self, tokens: Tensor) -> Tensor:
        return tokens[:, 0] if self.pooling == "token" else ops.mean(tokens, axis=1)

    def compute_output_shape(self, input_shape: Sequence[int | None]) -> tuple[int | None, int]:
        return input_shape[0], self.units

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "trainable": self.trainable,
            "dtype": self.dtype_policy.name,
            "input_shape": tuple(self.image_shape),
            "patch_size": self.patch_size,
            "units": self.units,
            "depth": self.depth,
            "num_heads": self.num_heads,
            "pooling": self.pooling,
        }
