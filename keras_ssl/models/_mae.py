"""The masked autoencoder."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_ssl import layers, optimizers
from keras_ssl._base import checks
from keras_ssl._maths import Taps, Tensor, draws, rows
from keras_ssl.backbones import ViT
from keras_ssl.backbones.internal import Transformer, patchify, position_codes
from keras_ssl.models import _encoder
from keras_ssl.models._method import Method


@keras.saving.register_keras_serializable("keras_ssl")
class MAE(Method):
    """Hides most patches of an image and learns to reconstruct them (He et al., 2022).

    The backbone must be a `kssl.backbones.ViT`. There is no head by default; one that you give
    acts on each token before the decoder. Regularizers see the taps of the masked image.

    Args:
        mask_ratio: The share of patches that are hidden.
        normalize_target: Standardize each patch before comparing it.
        decoder_units: The decoder's width. It has a head for each 32 of them.
        decoder_depth: The decoder's blocks. The other arguments are those of `Method`.

    Example:

    >>> model = kssl.models.MAE(kssl.backbones.ViT((16, 16, 3), units=32, depth=1))
    >>> model.compile()
    >>> sorted(model.fit(images, verbose=0).history)
    ['loss', 'reconstruction']
    """

    loss_arguments = ()
    num_views = 1

    def __init__(
        self,
        backbone: ViT,
        *args: Any,
        mask_ratio: float = 0.75,
        normalize_target: bool = True,
        decoder_units: int = 64,
        decoder_depth: int = 1,
        **kwargs: Any,
    ) -> None:
        if not isinstance(backbone, ViT):
            raise ValueError(
                "MAE hides patches from its backbone, which only kssl.backbones.ViT allows. "
                f"Received the backbone {getattr(backbone, 'name', backbone)!r}."
            )
        super().__init__(backbone, *args, **kwargs)
        self.mask_ratio = checks.number("mask_ratio", mask_ratio, maximum=1)
        self.normalize_target = checks.flag("normalize_target", normalize_target)
        self.decoder_units = checks.integer("decoder_units", decoder_units)
        self.decoder_depth = checks.integer("decoder_depth", decoder_depth)
        self._count_visible(backbone._grid(backbone.image_shape))
        pixels = backbone.patch_size**2 * backbone.image_shape[2]
        self.decoder = Decoder(decoder_units, decoder_depth, pixels, dtype=self.dtype_policy)

    @classmethod
    def default_projector(cls) -> keras.Layer:
        return layers.Projector(())

    @classmethod
    def default_augmenter(cls, shape: Sequence[int]) -> layers.Augmenter:
        return layers.Augmenter(crop_area=(0.5, 1.0), jitter_probability=0, grayscale_probability=0)

    @classmethod
    def default_optimizer(cls) -> keras.optimizers.Optimizer:
        return optimizers.Muon(0.03, adam_ratio=0.1)

    def build(self, input_shape: Sequence[int]) -> None:
        super().build(input_shape)
        self.decoder.build((None, None, self.encoder.output["projection"].shape[-1]))

    def _count_visible(self, grid: tuple[int, int]) -> int:
        patches = grid[0] * grid[1]
        visible = int(patches * (1 - self.mask_ratio) + 1e-9)
        if not 0 < visible < patches:
            raise ValueError(
                f"mask_ratio={self.mask_ratio} leaves {visible} of {patches} patches visible. MAE "
                "needs some visible and some hidden: change it, or use smaller patches."
            )
        return visible

    def forward(self, views: Sequence[Tensor], training: bool) -> list[Taps]:
        seeds = self.image_seeds(views[0])
        return [self._reconstruct(x, draws.fold(seeds, i), training) for i, x in enumerate(views)]

    def _reconstruct(self, images: Tensor, seeds: Tensor, training: bool) -> Taps:
        grid = self.backbone._grid(images.shape[1:])
        patches, visible = grid[0] * grid[1], self._count_visible(grid)
        keep = ops.top_k(draws.uniform(seeds, patches), visible)[1]
        tokens = self.backbone(images, keep=keep)
        # The pooled features pass through the head as one more token.
        tokens = ops.concatenate([self.backbone._pool(tokens)[:, None], tokens], axis=1)
        stages = _encoder.run_heads(
            self.projectors, ops.reshape(tokens, (-1, tokens.shape[-1])), training=training
        )
        stages = {
            name: ops.reshape(x, (-1, visible + 2, x.shape[-1])) for name, x in stages.items()
        }
        places = ops.one_hot(keep, patches)
        predicted = self.decoder(stages["projection"][:, 1:], places, grid=grid)
        targets = patchify(images / 64 - 2, self.backbone.patch_size)
        hidden = 1 - ops.sum(places, axis=1)
        error = reconstruction_error(rows.widen(predicted), targets, hidden, self.normalize_target)
        taps = {name: x[:, 0] for name, x in {"backbone": tokens, **stages}.items()}
        return {**taps, "error": error}

    def objective(self, outputs: Sequence[Taps], labels: Tensor | None) -> dict[str, Tensor]:
        return {"reconstruction": sum(ops.mean(view["error"]) for view in outputs) / len(outputs)}

    def get_config(self) -> dict[str, Any]:
        names = ("mask_ratio", "normalize_target", "decoder_units", "decoder_depth")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


def reconstruction_error(
    predicted: Tensor, targets: Tensor, hidden: Tensor, normalize: bool
) -> Tensor:
    """Each image's mean squared error over its hidden patches."""
    if normalize:
        targets = targets - ops.mean(targets, axis=-1, keepdims=True)
        variance = ops.sum(ops.square(targets), axis=-1, keepdims=True) / max(
            targets.shape[-1] - 1, 1
        )
        targets = targets / ops.sqrt(variance + 1e-6)
    errors = ops.mean(ops.square(predicted - targets), axis=-1)
    return ops.sum(errors * hidden, axis=1) / ops.sum(hidden, axis=1)


class Decoder(keras.layers.Layer):
    def __init__(self, units: int, depth: int, pixels: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        dtype = self.dtype_policy
        self.embedding = keras.layers.Dense(units, dtype=dtype)
        self.transformer = Transformer(units, depth, max(units // 32, 1), dtype=dtype)
        self.to_pixels = keras.layers.Dense(pixels, dtype=dtype)

    def build(self, input_shape: Sequence[int | None]) -> None:
        shape = (None, None, self.embedding.units)
        self.embedding.build(input_shape)
        self.transformer.build(shape)
        self.to_pixels.build(shape)
        initializer = keras.initializers.RandomNormal(stddev=0.02)
        self.mask_token = self.add_weight(
            shape=shape[2:], initializer=initializer, name="mask_token"
        )

    def call(self, tokens: Tensor, places: Tensor, grid: tuple[int, int]) -> Tensor:
        """`tokens` is the class token and the visible patches; `places` is one-hot for each."""
        tokens = self.embedding(tokens)
        patches = ops.matmul(ops.transpose(places, (0, 2, 1)), tokens[:, 1:] - self.mask_token)
        codes = position_codes(grid, grid, self.embedding.units, tokens.dtype)
        tokens = ops.concatenate([tokens[:, :1], patches + self.mask_token + codes], axis=1)
        return self.to_pixels(self.transformer(tokens)[:, 1:])
