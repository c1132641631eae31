"""Finds what some concepts do to an image's features, so that a classifier can be blind to it.

A ruler changes far more than its own patches, since each patch sees the whole image. So its places
are pasted into images that lack it, and the directions in which those images move are left out.
"""

from collections.abc import Callable, Sequence

import keras
import numpy as np
from PIL import Image
from scipy import linalg

from keras_ssl._base import checks
from keras_ssl._concepts import patches
from keras_ssl.data.internal import Dataset, LazyArray, subset
from keras_ssl.evaluation.internal import sample_rows
from keras_ssl.models.internal import (
    POOLED_PATCHES,
    ConceptHead,
    concept_head,
    patch_network,
    with_concepts,
)

_MOST_IMAGES, _PASTES, _SOURCES = 1000, 64, 16
# Of the largest activation in its image, what a patch needs in order to be pasted.
_LEAST_STRENGTH = 0.25
_DIRECTIONS = 8


def checked(encoder: keras.Model, concepts: Sequence[int]) -> list[int]:
    if (head := concept_head(encoder)) is None:
        raise ValueError(
            "--without-concept needs a model that has concepts. Give the folder that "
            "`keras-ssl concepts MODEL DATA --out DIR` writes."
        )
    numbers = {checks.integer("concept", x, minimum=0, maximum=head.units - 1) for x in concepts}
    return sorted(numbers | set(head.removed))


def check_tap(encoder: keras.Model, tap: str | None) -> None:
    if (head := concept_head(encoder)) and head.removed and tap not in (None, POOLED_PATCHES):
        raise ValueError(
            f"This model leaves concepts out, and its tap {tap!r} would bring them back. Use `fit` "
            "without --tap."
        )


def without(
    encoder: keras.Model,
    concepts: Sequence[int],
    dataset: Dataset,
    report: Callable[[int, int], None],
) -> keras.Model:
    """It looks at no label."""
    head = concept_head(encoder)
    assert head is not None
    dataset = dataset.take(sample_rows(np.arange(len(dataset)), _MOST_IMAGES))
    grids = patches.of(encoder, dataset, report)
    places = np.concatenate([head.codes(x)[..., concepts] for x in patches.batches(grids)])
    sources, targets = _pairs(places.mean(axis=(1, 2)))
    strengths = places[sources].sum(axis=3)
    masks = strengths > _LEAST_STRENGTH * strengths.max(axis=(1, 2), keepdims=True)

    def pasted(number: int) -> np.ndarray:
        source, target = (dataset.images[rows[number]] for rows in (sources, targets))
        return np.where(covered(masks[number], source.shape[:2])[..., None], source, target)

    shape, numbers = dataset.images.shape[1:], np.arange(len(sources))
    images = LazyArray(lambda x: np.stack([*map(pasted, x)]), numbers, shape, "float32")
    after, before = map(
        patches.pooled, (patches.of_images(patch_network(encoder), images), subset(grids, targets))
    )
    # What the paste covers is lost to the image, and is no effect of the concept.
    centre, left = head.centre.numpy(), 1 - masks.mean(axis=(1, 2))[:, None]
    moves = after - centre - left * (before - centre)
    return with_concepts(encoder, head.without(concepts, _basis(head, concepts, moves)))


def covered(mask: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """The pixels of these patches."""
    return np.asarray(Image.fromarray(mask).resize((size[1], size[0]), Image.Resampling.NEAREST))


def _pairs(means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Images that have much of each concept in turn, and images that have little of any."""
    generator = np.random.default_rng(0)
    best = [np.argsort(-x)[: max(1, min(_SOURCES, np.sum(x > x.max() / 3)))] for x in means.T]
    sources = [generator.choice(best[x % len(best)]) for x in range(max(_PASTES, len(best)))]
    least = np.argsort(means.sum(axis=1))[: max(1, len(means) // 2)]
    return np.array(sources), np.resize(generator.permutation(least), len(sources))


def _basis(head: ConceptHead, concepts: Sequence[int], moves: np.ndarray) -> np.ndarray:
    """The concepts' own directions are among them, so that none can push a logit."""
    count = min(_DIRECTIONS + len(concepts) - 1, moves.shape[1] // 8 + 1)
    main = np.linalg.svd(moves, full_matrices=False)[2][:count]
    return linalg.orth(np.float64(np.concatenate([head.dictionary.numpy()[concepts], main]).T))
