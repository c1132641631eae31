"""Digits over photos: a feature whose strength is known, and that augmentation can drop."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from keras_ssl import layers
from keras_ssl._base import checks
from keras_ssl._maths import arrays
from keras_ssl.data.internal import checked_images

# MNIST's mean. Brighter pixels are strokes.
_STROKE = 0.13 * 255


def overlay_digits(images: Any, digits: Any, strength: float = 1.0) -> np.ndarray:
    """Draws a digit in the middle of each image.

    On its strokes a pixel becomes `strength * digit + (1 - strength) * image`. The digits are
    used in turn, so the labels are `np.resize(digit_labels, len(images))`.

    Args:
        images: (images, height, width, channels) on the 0-255 scale.
        digits: Grey images on that scale and no larger, as from `kssl.data.load("tfds:mnist")`.
        strength: From 0, invisible, to 1.

    Example:

    >>> kssl.tasks.overlay_digits(np.zeros((1, 1, 3, 1)), [[[200]]], 0.5).ravel().tolist()
    [0, 100, 0]
    """
    images = checked_images(arrays.as_array(images), "images")
    digits = checked_images(arrays.as_array(digits), "digits")
    strength = checks.number("strength", strength, maximum=1)
    margins = [a - b for a, b in zip(images.shape[1:3], digits.shape[1:3], strict=True)]
    if min(margins) < 0 or digits.shape[3] != 1 or not len(digits):
        raise ValueError(
            "Expected some grey digits that are no larger than the images. "
            f"Received the shapes {digits.shape} and {images.shape}."
        )
    padded = np.pad(digits, [(0, 0), *((m // 2, m - m // 2) for m in margins), (0, 0)])
    drawn = np.empty(images.shape, "uint8")
    for part in arrays.chunks(len(images), int(np.prod(images.shape[1:]))):
        digit = padded[np.arange(len(images))[part] % len(digits)]
        share = np.float32(strength) * (digit > _STROKE)
        drawn[part] = np.round(share * digit + (1 - share) * images[part])
    return drawn


def digit_views(
    images: Any,
    digits: Any,
    strength: float = 1.0,
    drop_rate: float = 0.0,
    *,
    augmenter: layers.Augmenter | None = None,
    batch_size: int = 256,
    seed: int = 0,
) -> Iterator[tuple[np.ndarray]]:
    """Endless batches of two augmented views of `overlay_digits`, for `fit` with `steps_per_epoch`.

    Args:
        images: As for `overlay_digits`, like `digits` and `strength`.
        drop_rate: The chance that a view lacks its digit.
        augmenter: Applied after the digit is drawn. The default is `kssl.layers.Augmenter()`.
        batch_size: Images in a batch.
        seed: Fixes the order and every draw.

    Example:

    >>> (batch,) = next(kssl.tasks.digit_views(images, images[:, :8, :8, 0], batch_size=4))
    >>> batch.shape
    (4, 2, 16, 16, 3)
    """
    drawn = overlay_digits(images, digits, strength)
    plain = checked_images(arrays.as_array(images), "images")
    drop_rate = checks.number("drop_rate", drop_rate, maximum=1)
    parts = arrays.full_batches(len(drawn), batch_size)
    generator = np.random.default_rng(checks.integer("seed", seed, minimum=0))
    augment = augmenter or layers.Augmenter()

    def batches() -> Iterator[tuple[np.ndarray]]:
        while True:
            order = generator.permutation(len(drawn))
            for rows in (order[part].repeat(2) for part in parts):
                is_dropped = generator.random((len(rows), 1, 1, 1)) < drop_rate
                seeds = generator.integers(2**31, size=len(rows), dtype="int32")
                views = augment(np.where(is_dropped, plain[rows], drawn[rows]), seeds=seeds)
                yield (arrays.as_array(views).reshape(-1, 2, *views.shape[1:]),)

    return batches()
