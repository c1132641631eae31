"""The patches of a set's images, which are never all in memory."""

from collections.abc import Callable, Iterator

import keras
import numpy as np

from keras_ssl.backbones.internal import PATCHES
from keras_ssl.data.internal import Dataset, Images, mapped
from keras_ssl.evaluation.internal import run_encoder
from keras_ssl.models.internal import patch_network
from keras_ssl.transfer.internal import maps

# Of DINOv2-small, these take 1 GB in the cache. More are computed whenever they are read.
_MOST_TO_KEEP = 5000
_BATCH = 16


def of(
    encoder: keras.Model, dataset: Dataset, report: Callable[[int, int], None] = lambda *_: None
) -> Images:
    """(images, height, width, features)."""
    if dataset.preprocessing.framing == "centre":
        raise ValueError(
            "Concepts are read from whole images, since a shortcut often lies at the edge. Leave "
            "out --framing centre."
        )
    network = patch_network(encoder)
    if len(dataset) > _MOST_TO_KEEP:
        return of_images(network, dataset.images)
    stored = maps(network, dataset, PATCHES, 1, report, "float16")
    shape = network.output[PATCHES].shape[1:]
    return mapped(stored, lambda tiles: np.stack([x[0, 0] for x in tiles]), shape, "float32")


def of_images(network: keras.Model, images: Images) -> Images:
    """`network` is from `patch_network`. Nothing is kept."""
    shape = network.output[PATCHES].shape[1:]
    return mapped(images, lambda x: run_encoder(network, x)[PATCHES], shape, "float32")


def batches(patches: Images) -> Iterator[np.ndarray]:
    return (patches[start : start + _BATCH] for start in range(0, len(patches), _BATCH))


def pooled(patches: Images) -> np.ndarray:
    return np.concatenate([x.mean(axis=(1, 2)) for x in batches(patches)])
