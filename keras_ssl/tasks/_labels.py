"""Tasks that differ from what an encoder was trained for."""

import colorsys
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_ssl._base import checks
from keras_ssl._maths import arrays
from keras_ssl.data.internal import checked_images, checked_labels


def colour_task(images: Any, strength: float = 1.0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labels each image red (0), green (1) or blue (2), by the channel with the highest mean.

    Args:
        images: (images, height, width, 3) on the 0-255 scale.
        strength: Scales each channel mean's offset from the mean of all three.

    Returns:
        The edited images; the labels; and each original's distinguishability, the lead of its
        highest channel mean over the second, by which subsets can be chosen.

    Example:

    >>> edited, labels, lead = kssl.tasks.colour_task([[[[110, 120, 70]]]], strength=2)
    >>> edited.ravel().tolist(), labels.tolist(), lead.tolist()
    ([120.0, 140.0, 40.0], [1], [10.0])
    """
    images = _colour_images(images)
    means = images.mean(axis=(1, 2), dtype="float64").astype("float32")
    shift = (checks.number("strength", strength) - 1) * (means - means.mean(axis=1, keepdims=True))
    ordered = np.sort(means, axis=1)
    edited = np.clip(images + shift[:, None, None], 0, 255)
    return edited, means.argmax(axis=1), ordered[:, -1] - ordered[:, -2]


def coarse_labels(labels: Any, groups: Sequence[Sequence[int]]) -> np.ndarray:
    """Merges classes. Train on the result, then probe each tap for the fine labels.

    Args:
        labels: Class numbers, with -1 for none.
        groups: The fine classes of each coarse one. Each class must be in exactly one.

    Example:

    >>> kssl.tasks.coarse_labels([0, 1, 2, -1], groups=[(0, 2), (1,)]).tolist()
    [0, 1, 0, -1]
    """
    labels = checked_labels(arrays.as_array(labels), len(labels), "labels")
    members = [(fine, coarse) for coarse, group in enumerate(groups) for fine in group]
    mapping = {-1: -1, **dict(members)}
    if len(mapping) != len(members) + 1 or not set(labels.tolist()) <= mapping.keys():
        raise ValueError(
            f"`groups` must hold each of the classes {np.unique(labels[labels >= 0]).tolist()} "
            f"once. Received: groups={groups!r}"
        )
    return np.array([mapping[fine] for fine in labels.tolist()], "int32")


def spurious_frames(
    images: Any, labels: Any, agreement: float = 0.95, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Frames each image in a colour that usually gives its class away.

    Train on these, then use `kssl.evaluation.retrain_last_layer` on images whose frames say
    nothing, which is an `agreement` of one over the number of classes.

    Args:
        images: (images, height, width, 3) on the 0-255 scale.
        labels: A class number for each.
        agreement: The chance of the class's own colour. Otherwise it is another class's.
        seed: Fixes the draws.

    Returns:
        The framed images, and each frame's colour as a class number: the spurious attribute.

    Example:

    >>> framed, attributes = kssl.tasks.spurious_frames(images, labels, agreement=1)
    >>> bool((attributes == labels).all()), framed[0, 0, 0].tolist()
    (True, [255, 0, 0])
    """
    framed = _colour_images(images).copy()
    labels = checked_labels(arrays.as_array(labels), len(framed), "labels")
    if labels.min() < 0 or (classes := int(labels.max()) + 1) < 2:
        raise ValueError("Spurious frames need a label for every image, and two classes or more.")
    generator = np.random.default_rng(checks.integer("seed", seed, minimum=0))
    agrees = generator.random(len(labels)) < checks.number("agreement", agreement, maximum=1)
    attributes = (labels + ~agrees * generator.integers(1, classes, len(labels))) % classes
    colours = 255 * np.array([colorsys.hsv_to_rgb(c / classes, 1, 1) for c in range(classes)])
    is_frame = np.ones(framed.shape[1:3], bool)
    width = max(1, min(is_frame.shape) // 8)
    is_frame[width:-width, width:-width] = False
    framed[:, is_frame] = colours.round()[attributes, None]
    return framed, attributes


def _colour_images(images: Any) -> np.ndarray:
    images = checked_images(arrays.as_array(images), "images")
    if images.shape[3] != 3:
        raise ValueError(f"This task needs RGB images. Received shape {images.shape}.")
    return images
