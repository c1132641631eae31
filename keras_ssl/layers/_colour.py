"""Colour changes on (batch, channels, pixels), with one factor per image."""

import math

import numpy as np
from keras import ops

from keras_ssl._maths import Tensor

_LUMA = np.array([0.299, 0.587, 0.114], "float32")
_TO_GREY = np.tile(_LUMA, (3, 1))
_IDENTITY = np.eye(3, dtype="float32")
_TO_MEAN = np.full((3, 3), 1 / 3, "float32")
# Takes the cross product with the grey axis.
_CROSS = (np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)).astype("float32")


def brightness_contrast(x: Tensor, brightness: Tensor, contrast: Tensor) -> Tensor:
    x = clip(x * brightness[:, None, None])
    channels = x.shape[1]
    weights = _LUMA if channels == 3 else np.full(channels, 1 / channels, "float32")
    grey = ops.sum(ops.multiply(ops.mean(x, axis=2), weights), axis=1)
    return clip(x * contrast[:, None, None] + ((1 - contrast) * grey)[:, None, None])


def saturation_hue_grey(x: Tensor, saturation: Tensor, hue: Tensor, grey: Tensor) -> Tensor:
    """For RGB. `hue` is in turns about the grey axis, and `grey` is boolean."""
    angle = 2 * math.pi * hue[:, None, None]
    rotation = _blend(_TO_MEAN, ops.cos(angle)) + ops.multiply(ops.sin(angle), _CROSS)
    matrix = ops.matmul(rotation, _blend(_TO_GREY, saturation[:, None, None]))
    matrix = ops.matmul(_blend(_TO_GREY, 1 - ops.cast(grey, "float32")[:, None, None]), matrix)
    return clip(ops.matmul(matrix, x))


def solarize(x: Tensor, chosen: Tensor) -> Tensor:
    return ops.where(chosen[:, None, None] & (x >= 128), 255 - x, x)


def clip(x: Tensor) -> Tensor:
    return ops.clip(x, 0.0, 255.0)


def _blend(other: np.ndarray, share: Tensor) -> Tensor:
    return ops.multiply(share, _IDENTITY) + ops.multiply(1 - share, other)
