"""Closed forms for a balanced linear network trained with the plain spectral loss."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_ssl._base import checks


def feature_weights(
    strengths: Sequence[float],
    disruption: Sequence[float] | float,
    noise: float,
    width: int,
    depth: int = 2,
) -> np.ndarray:
    """The length of each layer's response to each input feature, once training has converged.

    The network keeps the `width` features whose two views agree most. Earlier layers weigh those
    more evenly than later ones, which is why the layer before a head transfers better.

    Args:
        strengths: Feature j of an input is plus or minus `strengths[j]`.
        disruption: The chance that an augmentation redraws each feature's sign.
        noise: The deviation of the noise that an augmentation adds.
        width: The width of each layer.
        depth: The number of layers.

    Returns:
        (depth, features), from the first layer to the last.

    Example:

    >>> kssl.theory.feature_weights([1, 1], [0, 0.75], noise=0, width=2).tolist()
    [[1.0, 0.5], [1.0, 0.25]]
    """
    strength, chance, noise = _augmentation(strengths, disruption, noise)
    width, depth = checks.integer("width", width), checks.integer("depth", depth)
    shared, variance = (1 - chance) * strength, strength**2 + noise**2
    last = np.divide(shared, variance, out=np.zeros(len(shared)), where=variance > 0)
    last[np.argsort(-shared * last, kind="stable")[width:]] = 0
    return last ** (np.arange(1, depth + 1)[:, None] / depth)


def sample_complexity(
    weights: Any, downstream_strengths: Sequence[float] | float, relevant: int
) -> np.ndarray:
    """(radius / margin)² of a task whose label is the sign of one feature. Smaller is better.

    Args:
        weights: (layers, features), as from `feature_weights`.
        downstream_strengths: The strength of each feature in the task's inputs.
        relevant: The index of the feature that gives the label.

    Returns:
        One value per layer. It is infinite where the layer has lost that feature.

    Example:

    >>> kssl.theory.sample_complexity([[1.0, 0.5], [1.0, 0.25]], [1, 1], relevant=1).tolist()
    [5.0, 17.0]
    """
    weights = np.atleast_2d(np.asarray(weights, "float64"))
    strength = _per_feature("downstream_strengths", downstream_strengths, weights.shape[1])
    energy = np.square(weights * strength)
    margin = energy[:, checks.integer("relevant", relevant, 0, weights.shape[1] - 1)]
    return np.divide(energy.sum(axis=1), margin, out=np.full(len(margin), np.inf), where=margin > 0)


def synthetic_views(
    strengths: Sequence[float],
    disruption: Sequence[float] | float,
    noise: float,
    count: int,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Draws the data that `feature_weights` describes, whose first three arguments these are.

    Args:
        count: The number of inputs.
        seed: Fixes the draws.

    Returns:
        The inputs, (count, features), and two views of each, (count, 2, features).

    Example:

    >>> inputs, views = kssl.theory.synthetic_views([1.0, 2.0], 0.5, noise=0.1, count=8)
    >>> inputs.shape, views.shape
    ((8, 2), (8, 2, 2))
    """
    strength, chance, noise = _augmentation(strengths, disruption, noise)
    generator = np.random.default_rng(checks.integer("seed", seed, minimum=0))
    signed = strength * generator.choice([-1, 1], (checks.integer("count", count), 3, len(chance)))
    inputs, fresh = signed[:, :1], signed[:, 1:]
    views = np.where(generator.random(fresh.shape) < chance, fresh, inputs)
    views = views + generator.normal(0, noise, views.shape)
    return inputs[:, 0].astype("float32"), views.astype("float32")


def _augmentation(
    strengths: Any, disruption: Any, noise: Any
) -> tuple[np.ndarray, np.ndarray, float]:
    strength = _per_feature("strengths", strengths, np.size(strengths))
    chance = _per_feature("disruption", disruption, len(strength), maximum=1)
    return strength, chance, checks.number("noise", noise)


def _per_feature(name: str, values: Any, count: int, maximum: float = np.inf) -> np.ndarray:
    if np.shape(values) not in ((), (count,)) or not count:
        raise ValueError(
            f"`{name}` must be one number, or one for each of {count} features. "
            f"Received shape {np.shape(values)}."
        )
    listed = np.broadcast_to(values, count).tolist()
    return np.array([checks.number(name, each, maximum=maximum) for each in listed])
