"""Looks behind a score: at each class, at the mistakes, and at what fewer labels would give."""

import collections
from typing import Any

import numpy as np

from keras_ssl.evaluation import _intervals, _probes
from keras_ssl.evaluation._folds import sample_rows
from keras_ssl.evaluation._outcomes import Features, Outcome

_LABELS_PER_CLASS = (1, 2, 5, 10, 20, 50, 100)
# These keep the curve cheaper than one probe on a large set.
_MOST_TO_TEACH, _MOST_TO_TEST, _FEWEST_DRAWS = 500, 2000, 3


def recalls(outcome: Outcome, metric: str) -> list[tuple[int, int, float]]:
    """Each tested class, its number of images, and the share of them that were named rightly."""
    classes, numbers, counts = np.unique(
        outcome.folds.truth, return_inverse=True, return_counts=True
    )
    shares = np.bincount(numbers, outcome.hits(metric)) / counts
    return list(zip(classes.tolist(), counts.tolist(), shares.tolist(), strict=True))


def confusion(outcome: Outcome, metric: str) -> dict[tuple[int, int], float]:
    """From (true class, named class) to the number of images, as a mean over the repeats."""
    truth, guesses = outcome.folds.truth.tolist(), outcome.guesses[metric].tolist()
    counts = collections.Counter(x for each in guesses for x in zip(truth, each, strict=True))
    return {pair: count / len(guesses) for pair, count in sorted(counts.items())}


def worst_mistakes(outcome: Outcome, metric: str, most: int) -> list[tuple[int, int]]:
    """The row and the named class of the images that were got wrong most surely."""
    leads, guesses = outcome.leads[metric], outcome.guesses[metric]
    wrong = np.flatnonzero(outcome.hits(metric) < 0.5)
    worst = wrong[np.argsort(-leads[:, wrong].mean(axis=0), kind="stable")[:most]]
    return [(int(outcome.folds.tested[i]), int(guesses[leads[:, i].argmax(), i])) for i in worst]


def label_curve(features: Features, outcome: Outcome) -> list[dict[str, Any]]:
    """The balanced linear accuracy with at most so many labels a class, and last with all.

    Each point is a mean over draws from the training rows, which are the same for every model.
    """
    folds = features.folds
    splits = folds.repeats[0] * -(-_FEWEST_DRAWS // folds.count)
    classes = len(np.unique(folds.labels[folds.taught]))
    usual = float(np.mean([len(split.train) for split in splits])) / classes
    sizes = [
        n for n in _LABELS_PER_CLASS if n < usual and (n == 1 or n * classes <= _MOST_TO_TEACH)
    ]
    tested = sample_rows(folds.tested, _MOST_TO_TEST)
    hits, tries = np.zeros((len(sizes), len(folds.labels))), np.zeros(len(folds.labels))
    for seed, (train, test) in enumerate(splits):
        order, test = np.random.default_rng(seed).permutation(train), np.intersect1d(test, tested)
        places = _places_in_class(folds.labels[order])
        asked = features.x[test], folds.labels[test]
        tries[test] += 1
        for size, found in zip(sizes, hits, strict=True):
            rows = order[places < size]
            known = features.x[rows], folds.labels[rows]
            found[test] += _probes.linear_guesses(*known, *asked, True)[1].classes == asked[1]
    few = folds.among(tested)
    values = [_intervals.mean(each[tested] / tries[tested], few, True) for each in hits]
    points = zip(
        [*sizes, round(usual, 1)], [*values, outcome.accuracy("linear_balanced").value], strict=True
    )
    return [{"labels_per_class": size, "value": value} for size, value in points]


def _places_in_class(labels: np.ndarray) -> np.ndarray:
    order = np.argsort(labels, kind="stable")
    places = np.empty(len(labels), int)
    places[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return places
