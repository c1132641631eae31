"""How far rows are from a standard Gaussian (Balestriero and LeCun, 2025)."""

import math

import keras
import numpy as np
from keras import ops

from keras_ssl._maths import Tensor, draws, rows


def epps_pulley(x: Tensor, knots: int = 17, t_max: float = 3.0) -> Tensor:
    """The statistic of each column. It is about 1 for Gaussian numbers, however many."""
    dtype = keras.backend.standardize_dtype(x.dtype)
    t = np.linspace(0, t_max, knots, dtype=dtype)
    gaussian = np.exp(-(t**2) / 2)
    # The trapezium rule over both signs of t.
    weights = np.r_[1, np.full(knots - 2, 2), 1].astype(dtype) * t[1] * gaussian
    angles = x[..., None] * ops.convert_to_tensor(t)
    real, imaginary = (ops.mean(f(angles), axis=0) for f in (ops.cos, ops.sin))
    errors = ops.square(real - ops.convert_to_tensor(gaussian)) + ops.square(imaginary)
    return rows.count(x) * ops.sum(errors * ops.convert_to_tensor(weights), axis=-1)


def sigreg(views: list[Tensor], directions: Tensor, **quadrature: float) -> Tensor:
    """The mean statistic over the views, and over the unit columns of `directions`."""
    each = (ops.mean(epps_pulley(ops.matmul(z, directions), **quadrature)) for z in views)  # type: ignore[arg-type]
    return sum(each) / len(views)


def random_directions(seed: Tensor, width: int, count: int) -> Tensor:
    """(width, count), with unit columns that are spread evenly over the sphere."""
    numbers = draws.uniform(draws.fold(seed, ops.arange(count)), 2 * width)
    radii, turns = ops.split(numbers, 2, axis=1)
    normal = ops.sqrt(-2 * ops.log(1 - radii)) * ops.cos(2 * math.pi * turns)
    return ops.transpose(rows.normalize(normal))
