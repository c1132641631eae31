"""Runs the probes over folds, and keeps what each said of each image."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from keras_ssl._maths import arrays
from keras_ssl.data.internal import subset
from keras_ssl.evaluation import _intervals, _probes
from keras_ssl.evaluation._folds import Folds
from keras_ssl.evaluation._intervals import Interval

PROBES = {"knn": _probes.knn_guesses, "linear": _probes.linear_guesses}
PLAIN = ("knn_top1", "linear_top1")
BALANCED = ("knn_balanced", "linear_balanced")
METRICS = (*PLAIN, *BALANCED)
# A small probe cannot keep the cores busy alone, and several copies of its features cost little.
_BYTES_SIDE_BY_SIDE = 2**27
_MOST_NAMES = 10


class Features(NamedTuple):
    """One tap's features. `rows` are the places of those that `folds` speaks of, among all."""

    x: np.ndarray
    folds: Folds
    rows: np.ndarray


@dataclasses.dataclass
class Outcome:
    """For each metric, the class that its probe named, as (repeats, tested rows)."""

    folds: Folds
    guesses: dict[str, np.ndarray]
    # How far the named class led the true one, in the probe's own units.
    leads: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def hits(self, *metrics: str) -> np.ndarray:
        return np.mean([self.guesses[each] == self.folds.truth for each in metrics], axis=(0, 1))

    def accuracy(self, *metrics: str) -> Interval:
        """Of one metric, or the mean of several of one kind."""
        return _intervals.accuracy(self.hits(*metrics), self.folds, _is_balanced(metrics[0]))

    def gap(self, other: "Outcome", *metrics: str, among: int = 2) -> Interval:
        """How far this is ahead of another on the same folds."""
        hits = self.hits(*metrics), other.hits(*metrics)
        return _intervals.gap(*hits, self.folds, _is_balanced(metrics[0]), among)

    def score(self) -> Interval:
        """What ranks models: the mean of both balanced probes.

        So no probe is picked by its score, and much of each probe's own luck averages out, which
        a hundred labels cannot do without.
        """
        return self.accuracy(*BALANCED)

    def lead(self, other: "Outcome", among: int) -> Interval:
        return self.gap(other, *BALANCED, among=among)

    def margin(self, other: "Outcome", metric: str) -> float:
        """Gaps to another that are smaller than this are noise."""
        gap = self.gap(other, metric)
        return max(gap.value - gap.low, gap.high - gap.value)

    def row(self, metric: str, class_name: Callable[[int], str]) -> dict[str, Any]:
        sizes = {"test_images": len(self.folds.tested), "folds": self.folds.count}
        unnamed = np.setdiff1d(self.folds.truth, self.guesses[metric])[:_MOST_NAMES].tolist()
        row = {"metric": metric, **self.accuracy(metric)._asdict(), **sizes}
        return row | ({"never_named": list(map(class_name, unnamed))} if unnamed else {})


def examine(
    features: Mapping[str, Features], metrics: Sequence[str] = METRICS
) -> dict[str, Outcome]:
    """The outcome for each of several taps or models."""
    probes = dict.fromkeys(metric.partition("_")[0] for metric in metrics)
    jobs = [(name, probe) for name in features for probe in probes]

    def run(job: tuple[str, str]) -> Outcome:
        name, probe = job
        return _probed(features[name], probe, f"{probe}_balanced" in metrics)

    if sum(each.x.nbytes for each in features.values()) > _BYTES_SIDE_BY_SIDE:
        found = list(map(run, jobs))
    else:
        with _probes.on_one_thread(), ThreadPoolExecutor(os.cpu_count()) as threads:
            found = list(threads.map(run, jobs))
    outcomes = {name: Outcome(each.folds, {}) for name, each in features.items()}
    for (name, _), part in zip(jobs, found, strict=True):
        outcomes[name].guesses |= part.guesses
        outcomes[name].leads |= part.leads
    return outcomes


def _probed(features: Features, probe: str, with_balanced: bool) -> Outcome:
    x, folds = arrays.features(features.x, "features"), features.folds
    metrics = [f"{probe}_top1", f"{probe}_balanced"][: 1 + with_balanced]
    shape = len(folds.repeats), len(folds.tested)
    guesses = {metric: np.zeros(shape, folds.labels.dtype) for metric in metrics}
    leads = {metric: np.zeros(shape, "float32") for metric in metrics}
    for repeat, splits in enumerate(folds.repeats):
        for train, test in splits:
            known, asked = ((subset(x, rows)[:], folds.labels[rows]) for rows in (train, test))
            found, places = (
                PROBES[probe](*known, *asked, with_balanced),
                folds.tested.searchsorted(test),
            )
            for metric, each in zip(metrics, found, strict=True):
                guesses[metric][repeat, places], leads[metric][repeat, places] = each
    return Outcome(folds, guesses, leads)


def _is_balanced(metric: str) -> bool:
    return metric.endswith("_balanced")
