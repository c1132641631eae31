"""Suits a method's augmenters to its images and its backbone."""

import functools
from collections.abc import Callable, Sequence

import keras

from keras_ssl._base import notes
from keras_ssl.layers import Augmenter
from keras_ssl.layers.internal import crop_ratio_for
from keras_ssl.models import _encoder


class PerView(tuple[keras.Layer, ...]):
    """Layers that each make a view, where a plain list would be applied in turn."""


def per_view(layers: list[keras.Layer], given: object) -> list[keras.Layer]:
    are_whole = isinstance(given, PerView) or all(isinstance(x, Augmenter) for x in layers)
    return layers if are_whole or len(layers) == 1 else [keras.Sequential(layers)]


def starting(augmenter: keras.Layer, shape: Sequence[int], is_pretrained: bool) -> keras.Layer:
    """From a method's default. A pretrained network keeps the size that it knows."""
    if isinstance(augmenter, Augmenter) and augmenter.crop_ratio == crop_ratio_for(1):
        augmenter.crop_ratio = crop_ratio_for(augmenter.size or shape[:2])
    return _at_size(augmenter, None) if is_pretrained else augmenter


def for_features(augmenters: Sequence[keras.Layer]) -> list[keras.Layer]:
    if any(isinstance(each, Augmenter) for each in augmenters):
        raise ValueError(
            "An Augmenter is for images, and the backbone takes features. Leave it out."
        )
    return list(augmenters) or [keras.layers.Identity()]


def fitted(
    augmenters: Sequence[keras.Layer], encoder: keras.Model, is_default: bool
) -> list[keras.Layer]:
    """Ones whose views the encoder can take."""
    # Trying a size costs a trace, and many views share one.
    takes = functools.cache(functools.partial(_encoder.takes_size, encoder))
    return [_fitted(x, tuple(encoder.input_shape[1:3]), takes, is_default) for x in augmenters]


def _fitted(
    augmenter: keras.Layer, own: Sequence[int], takes: Callable[..., bool], is_default: bool
) -> keras.Layer:
    size = augmenter.size if isinstance(augmenter, Augmenter) else None
    if size is None or size == own or takes(tuple(size)):
        return augmenter
    if augmenter.local:
        notes.warn(
            f"The backbone cannot take local views of size {size}, so they are enlarged to its "
            "own, and cost as much as global ones."
        )
    elif not is_default:
        raise ValueError(
            f"The augmenter makes views of size {size}, but the backbone works only on {own}. "
            "Leave `size` out, or pool in place of flattening."
        )
    return _at_size(augmenter, own if augmenter.local else None)


def _at_size(augmenter: keras.Layer, size: Sequence[int] | None) -> keras.Layer:
    if not isinstance(augmenter, Augmenter):
        return augmenter
    return Augmenter.from_config({**augmenter.get_config(), "size": size})
