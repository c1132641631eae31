"""Small pictures of one shape each, drawn from known factors in the manner of dSprites."""

import numpy as np

SIDE = 20
# How many values each factor takes.
FACTORS = {"shape": 3, "size": 4, "angle": 6, "x": 6, "y": 6}
# Each pixel is the mean of this many points a side, which smooths the edges.
_FINE = 3


def draw(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """White shapes on black, and a row of independent factors for each."""
    factors = np.random.default_rng(seed).integers(list(FACTORS.values()), size=(count, 5))
    kinds, which = np.unique(factors, axis=0, return_inverse=True)
    return np.stack([_picture(*row) for row in kinds])[which.ravel()], factors


def _picture(shape: int, size: int, angle: int, x: int, y: int) -> np.ndarray:
    down, across = (np.indices((SIDE * _FINE,) * 2) + 0.5) / (SIDE * _FINE)
    # All angles lie within a quarter turn, after which a square would repeat itself.
    turn = np.exp(-0.5j * np.pi * angle / FACTORS["angle"])
    place = across - (0.3 + 0.08 * x) + 1j * (down - (0.3 + 0.08 * y))
    point = place * turn / (0.15 + 0.04 * size)
    u, v = point.real, point.imag
    square = np.maximum(abs(u), abs(v)) < 0.75
    ellipse = u**2 + (2 * v) ** 2 < 1
    triangle = (u > -0.5) & (abs(v) < (1 - u) / np.sqrt(3))
    inside = (square, ellipse, triangle)[shape].reshape(SIDE, _FINE, SIDE, _FINE)
    return np.rint(255 * inside.mean(axis=(1, 3)))[..., None].astype("uint8")
