"""Learns a concept head from patches. The settings come from `benchmarks/concepts/codes.py`."""

from collections.abc import Callable

import keras
import numpy as np
from scipy import linalg

from keras_ssl import losses, models
from keras_ssl._concepts import patches
from keras_ssl._maths import arrays
from keras_ssl.data.internal import Images, subset
from keras_ssl.evaluation.internal import sample_rows
from keras_ssl.models.internal import ConceptHead

UNITS, ACTIVE, MOST_UNITS = 64, 8, 1024
NEIGHBOURS, TEMPERATURE = 30, 0.5
STEPS, BATCH, RATE = 100, 256, 3e-4
_MOST_IMAGES, _MOST_PATCHES, _AXES = 1000, 24_000, 64


def learn(grids: Images, units: int = UNITS, seed: int = 0) -> ConceptHead:
    """Non-negative contrastive learning, where a patch's positive is a like one elsewhere."""
    x, owners = sample(grids, seed)
    head = ConceptHead(units := min(units, len(x)), min(ACTIVE, units))
    head.build(x.shape)
    head.centre.assign(centre := x.mean(axis=0))
    z = arrays.as_array(head.standardized(keras.ops.convert_to_tensor(x)))
    head.projector.set_weights([centres(z, units, seed).T, np.zeros(units)])
    train(head.projector, z[pairs(z, owners, NEIGHBOURS, seed)], seed)
    codes = head.codes(x)
    # The penalty only gives a silent unit a row of zeros.
    gram = np.float64(codes.T @ codes) + 1e-2 * np.eye(units)
    head.dictionary.assign(np.float32(linalg.solve(gram, codes.T @ (x - centre), assume_a="sym")))
    return head


def sample(grids: Images, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Some patches of many images, and the image of each."""
    some, generator = sample_rows(np.arange(len(grids)), _MOST_IMAGES), np.random.default_rng(seed)
    count = min(_MOST_PATCHES // len(some), grids.shape[1] * grids.shape[2])
    parts = [
        generator.choice(grid.reshape(-1, grid.shape[2]), count, replace=False)
        for batch in patches.batches(subset(grids, some))
        for grid in batch
    ]
    return np.concatenate(parts), np.repeat(some, count)


def centres(z: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Of k-means, at unit length."""
    # It takes a second to import.
    from sklearn.cluster import MiniBatchKMeans

    found = MiniBatchKMeans(count, n_init=1, random_state=seed).fit(z)
    return arrays.unit_rows(found.cluster_centers_)


def pairs(z: np.ndarray, owners: np.ndarray, neighbours: int, seed: int) -> np.ndarray:
    """(pairs, 2): rows, each with one of its nearest among the patches of other images."""
    generator, axes = np.random.default_rng(seed), np.linalg.eigh(z.T @ z)[1][:, -_AXES:]
    reduced, anchors = arrays.unit_rows(z @ axes), generator.integers(len(z), size=STEPS * BATCH)
    count, found = min(neighbours, np.sum(owners != owners[0])), []
    for rows in (anchors[part] for part in arrays.chunks(len(anchors), len(z))):
        cosines = np.where(owners[rows, None] == owners, -2, reduced[rows] @ reduced.T)
        nearest = np.argpartition(cosines, -count)[:, -count:]
        found.append(nearest[np.arange(len(rows)), generator.integers(count, size=len(rows))])
    return np.c_[anchors, np.concatenate(found)]


def train(
    projector: keras.Layer,
    views: np.ndarray,
    seed: int,
    method: Callable[..., models.Method] = models.SimCLR,
    rate: float = RATE,
    epochs: int = 1,
) -> None:
    """`views` are (pairs, 2, features)."""
    stored = keras.Sequential([keras.Input(views.shape[2:]), keras.layers.Identity()])
    model = method(stored, projector, seed=seed)
    schedule = keras.optimizers.schedules.CosineDecay(rate, epochs * len(views) // BATCH)
    model.compile(keras.optimizers.Adam(schedule), losses.NTXent(TEMPERATURE))
    model.fit(views, batch_size=BATCH, epochs=epochs, verbose=0)
