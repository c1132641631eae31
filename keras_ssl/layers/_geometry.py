"""Crop, resize, flip and blur, as one matrix per image and axis."""

import math
from collections.abc import Callable, Sequence

from keras import ops

from keras_ssl._maths import Tensor

CROP_ATTEMPTS = 10


def _triangle(distance: Tensor) -> Tensor:
    return ops.relu(1 - distance)


def _cubic(distance: Tensor) -> Tensor:
    near = (1.5 * distance - 2.5) * distance * distance + 1
    far = ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
    return ops.where(distance < 1, near, far * ops.cast(distance < 2, "float32"))


FILTERS: dict[str, Callable[[Tensor], Tensor]] = {"bilinear": _triangle, "bicubic": _cubic}


def crop_size(
    area_draws: Tensor,
    ratio_draws: Tensor,
    shape: tuple[int, int | Tensor],
    area: tuple[float, float],
    ratio: tuple[float, float],
) -> tuple[Tensor, Tensor, Tensor]:
    """The height and width of each image's first attempt that fits, and whether one did.

    If none does, the crop is the largest whose aspect ratio is allowed. The width in `shape`
    may be a column, with a row for each image.
    """
    height, width = shape
    pixels = height * width * between(area, area_draws)
    aspect = ops.exp(between((math.log(ratio[0]), math.log(ratio[1])), ratio_draws))
    heights, widths = ops.sqrt(pixels / aspect), ops.sqrt(pixels * aspect)
    fits = ops.cast((heights <= height) & (widths <= width), "float32")
    first = fits * ops.cast(ops.cumsum(fits, axis=1) < 1.5, "float32")
    found = ops.sum(first, axis=1)
    each = ops.reshape(ops.cast(width, "float32"), (-1,))
    return (
        ops.sum(first * heights, axis=1) + (1 - found) * ops.minimum(each / ratio[0], height),
        ops.sum(first * widths, axis=1) + (1 - found) * ops.minimum(each, height * ratio[1]),
        found > 0,
    )


def with_short_side(shape: Sequence[int], side: int) -> list[int]:
    """The height and width of `shape`, shrunk alike until the shorter one is at most `side`."""
    return [round(each * min(1, side / min(shape[:2]))) for each in shape[:2]]


def between(limits: tuple[float, float], draws: Tensor) -> Tensor:
    return limits[0] + (limits[1] - limits[0]) * draws


def resampling(
    start: Tensor, length: Tensor, source: int, target: int, interpolation: str
) -> Tensor:
    """(batch, target, source) weights that resample a window. A negative length mirrors it."""
    stride = (length / target)[:, None, None]
    centres = start[:, None, None] + stride * (_positions(target)[:, None] + 0.5)
    # Widening the filter when shrinking is what antialiases.
    distance = ops.abs(_positions(source) + 0.5 - centres) / ops.maximum(ops.abs(stride), 1.0)
    return _sum_to_one(FILTERS[interpolation](distance))


def blurring(sigma: Tensor, size: int) -> Tensor:
    """(batch, size, size) Gaussian weights. They sum to 1 at the edges too, so none darkens."""
    distance = _positions(size)[:, None] - _positions(size)
    # The cap keeps the tails out of the subnormal range, where CPUs are slow.
    exponent = ops.minimum(ops.square(distance / sigma[:, None, None]) / 2, 30.0)
    return _sum_to_one(ops.exp(-exponent))


def resample(images: Tensor, vertical: Tensor, horizontal: Tensor) -> Tensor:
    """From (batch, height, width, channels) to (batch, channels, pixels)."""
    _, source_height, source_width, channels = images.shape
    height, width = vertical.shape[1], horizontal.shape[1]
    x = ops.matmul(vertical, ops.reshape(images, (-1, source_height, source_width * channels)))
    x = ops.transpose(ops.reshape(x, (-1, height * source_width, channels)), (0, 2, 1))
    x = ops.reshape(x, (-1, channels * height, source_width))
    x = ops.matmul(x, ops.transpose(horizontal, (0, 2, 1)))
    return ops.reshape(x, (-1, channels, height * width))


def resized(images: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinear. Unlike `keras.ops.image.resize`, it and its gradient compile under XLA."""
    source = tuple(images.shape[1:3])
    if source == tuple(size):
        return images
    vertical, horizontal = (
        resampling(ops.zeros((1,)), old * ops.ones((1,)), old, new, "bilinear")[0]
        for old, new in zip(source, size, strict=True)
    )
    wide = ops.einsum("bhwc,xw->bhxc", images, horizontal)
    return ops.einsum("bhxc,yh->byxc", wide, vertical)


def _positions(size: int) -> Tensor:
    return ops.arange(size, dtype="float32")


def _sum_to_one(weights: Tensor) -> Tensor:
    return weights * (1 / ops.sum(weights, axis=2, keepdims=True))
