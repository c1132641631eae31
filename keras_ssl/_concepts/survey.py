"""Where each concept is in a set, and how much it tells the classes apart."""

import dataclasses
from collections.abc import Callable

import numpy as np

from keras_ssl._concepts import patches
from keras_ssl._maths import arrays
from keras_ssl.data.internal import Images
from keras_ssl.evaluation.internal import sample_rows
from keras_ssl.models.internal import ConceptHead
from keras_ssl.transfer.internal import Linear

# An image has a concept if that is the strongest in this share of its patches.
_LEAST_SHARE = 0.01
_MOST_LABELLED = 5000
# The strongest images, and then others at these places among all that have the concept.
_STRONGEST, _WEAKER = 4, (0.1, 0.3, 0.6, 0.9)


@dataclasses.dataclass
class Concept:
    """With labels, it has the class that it speaks for most.

    Attributes:
        rows: The images that have it, from the strongest on.
        examples: Some of those, each with its strength as a share of the largest, and its map.
        weight: Its share of the lead that a linear probe gives that class's images over the rest.
        shares: Those of that class's images, and of the other labelled ones, that have it.
    """

    number: int
    rows: np.ndarray
    examples: list[tuple[int, float, np.ndarray]]
    label: int | None = None
    weight: float | None = None
    shares: tuple[float, float] | None = None


@dataclasses.dataclass
class Survey:
    """`means` has each image's mean code. The concepts that matter most come first."""

    means: np.ndarray
    concepts: list[Concept]


def of(
    head: ConceptHead, grids: Images, labels: np.ndarray, report: Callable[[int, int], None]
) -> Survey:
    labelled = sample_rows(np.flatnonzero(labels >= 0), _MOST_LABELLED)
    means, peaks, has = (np.zeros((len(grids), head.units), x) for x in ("f4", "f4", bool))
    pooled, done = [], 0
    for batch in patches.batches(grids):
        rows = np.arange(done, done := done + len(batch))
        codes = head.codes(batch).reshape(len(batch), -1, head.units)
        leads = (codes == codes.max(axis=2, keepdims=True)) & (codes > 0)
        means[rows], peaks[rows] = codes.mean(axis=1), codes.max(axis=1)
        has[rows] = leads.mean(axis=1) >= _LEAST_SHARE
        pooled.append(batch[np.isin(rows, labelled)].mean(axis=(1, 2)))
        report(done, len(grids))
    order = np.argsort(-peaks, axis=0, kind="stable").T
    concepts = [Concept(number, rows[has[rows, number]], []) for number, rows in enumerate(order)]
    if len(np.unique(y := labels[labelled])) > 1:
        # What was removed can decide nothing.
        x, directions = (
            arrays.as_array(head.cleaned(each)) - head.centre.numpy()
            for each in (np.concatenate(pooled), head.centre.numpy() + head.dictionary.numpy())
        )
        weights = _weights(x, means[labelled], y, directions)
        for each, own, is_there in zip(concepts, weights.T, has[labelled].T, strict=True):
            each.label, each.weight = int(own.argmax()), float(own.max())
            each.shares = (
                float(is_there[y == each.label].mean()),
                float(is_there[y != each.label].mean()),
            )
    for each in concepts:
        rows, strengths = _examples(each, labels), peaks[:, each.number]
        places = head.codes(grids[rows])[..., each.number] if len(rows) else rows
        shares = (strengths[rows] / max(strengths.max(), 1e-9)).tolist()
        each.examples = list(zip(rows.tolist(), shares, places, strict=True))
    concepts.sort(key=lambda x: -len(x.rows) if x.weight is None else -x.weight)
    return Survey(means, concepts)


def _weights(
    pooled: np.ndarray, means: np.ndarray, y: np.ndarray, dictionary: np.ndarray
) -> np.ndarray:
    """(classes, concepts)."""
    kernel = Linear.fit(pooled, y, y.max() + 1).kernel
    found = np.full((y.max() + 1, len(dictionary)), -np.inf)
    for label in np.unique(y):
        gaps = [x[y == label].mean(axis=0) - x[y != label].mean(axis=0) for x in (means, pooled)]
        lead = max(gaps[1] @ kernel[:, label], 1e-9)
        # A concept that a class lacks speaks for the other classes.
        found[label] = np.maximum(gaps[0], 0) * (dictionary @ kernel[:, label]) / lead
    return found


def _examples(concept: Concept, labels: np.ndarray) -> np.ndarray:
    """The strongest are of its own class, since that is where it does its work."""
    rows = concept.rows
    own = rows if concept.label is None else rows[labels[rows] == concept.label]
    rest = rows[~np.isin(rows, first := own[:_STRONGEST])]
    places = np.unique(np.multiply(_WEAKER, len(rest)).astype(int))
    return np.append(first, rest if len(rest) <= len(_WEAKER) else rest[places])
