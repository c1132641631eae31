"""The scores of a task other than classification, with intervals from resampling the images."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from keras_ssl.evaluation import _intervals
from keras_ssl.evaluation._folds import Folds
from keras_ssl.evaluation._intervals import Interval

# From how often each tested image counts, to a score. That is NaN if those images cannot give one.
Metric = Callable[[np.ndarray], float]
WORST_CASES = 12
_DRAWS = 1000
# The other metrics lie between 0 and 1.
_BOUNDS = {"r2": (-np.inf, 1), "mae": (0, np.inf)}


class Case(NamedTuple):
    """A tested image to show, by its place among those. Each overlay is a small RGBA array."""

    place: int
    lines: Sequence[str]
    overlays: Mapping[str, np.ndarray] = {}


@dataclasses.dataclass
class Measured:
    """What a task made of the images that `folds` tests.

    Attributes:
        metrics: The first ranks models, and is better when it is higher.
        rates: For each share of images, whether each image is counted in it, or NaN for neither.
        parts: A row of figures for each class or label.
        guessing: About what the first metric would be without looking at the images.
    """

    folds: Folds
    metrics: Mapping[str, Metric]
    rates: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    worst: Sequence[Case] = ()
    parts: Sequence[Mapping[str, Any]] = ()
    guessing: float = 0

    def __post_init__(self) -> None:
        once = np.ones(len(self.folds.tested))
        self._ranking = next(iter(self.metrics))
        self.metrics = {name: x for name, x in self.metrics.items() if np.isfinite(x(once))}
        self.rates = {name: x for name, x in self.rates.items() if not np.isnan(x).all()}

    def rows(self) -> list[dict[str, Any]]:
        found = {name: self._interval(name) for name in self.metrics}
        for name, hits in self.rates.items():
            some = self.folds.among(self.folds.tested[~np.isnan(hits)])
            found[name] = _intervals.accuracy(hits[~np.isnan(hits)], some, False)
        sizes = {"test_images": len(self.folds.tested), "folds": self.folds.count}
        rows = [{"metric": name, **x._asdict(), **sizes} for name, x in found.items()]
        return [
            x | {"guessing": self.guessing} if x["metric"] == self._ranking else x for x in rows
        ]

    def score(self) -> Interval:
        self._first()
        return self._interval(self._ranking)

    def lead(self, other: "Measured", among: int) -> Interval:
        """Over another on the same images. It holds for all pairs `among` so many models."""
        ours, theirs = self._first(), other._first()
        risk = _intervals.RISK / (among * (among - 1) // 2)
        return self._resampled(lambda counts: ours(counts) - theirs(counts), risk)

    def _first(self) -> Metric:
        if self._ranking not in self.metrics:
            raise ValueError("These images cannot tell models apart. They need varied labels.")
        return self.metrics[self._ranking]

    def _interval(self, name: str) -> Interval:
        value, low, high = self._resampled(self.metrics[name], _intervals.RISK)
        least, most = _BOUNDS.get(name, (0, 1))
        if low == most:
            # No resampling finds a mistake that no image has shown.
            low = (_intervals.RISK / 2) ** (1 / len(np.unique(self.folds.tested_groups)))
        return Interval(value, max(low, least), min(high, most))

    def _resampled(self, metric: Metric, risk: float) -> Interval:
        """Percentiles, widened as Student's t is: few groups show too little of the spread."""
        value = float(metric(np.ones(len(self.folds.tested))))
        count = len(np.unique(self.folds.tested_groups))
        draws = [x for x in map(metric, self._counts()) if np.isfinite(x)]
        low, high = np.quantile([value, *draws], [risk / 2, 1 - risk / 2]) - value
        factor = special.stdtrit(count - 1, 1 - risk / 2) / special.ndtri(1 - risk / 2)
        factor *= np.sqrt(_intervals.dependence(self.folds) * count / (count - 1))
        return Interval(
            value, float(value + min(low, 0) * factor), float(value + max(high, 0) * factor)
        )

    def _counts(self) -> Iterator[np.ndarray]:
        distinct, places = np.unique(self.folds.tested_groups, return_inverse=True)
        generator = np.random.default_rng(0)
        for _ in range(_DRAWS):
            drawn = generator.integers(len(distinct), size=len(distinct))
            yield np.bincount(drawn, minlength=len(distinct))[places].astype("float64")


def ratio(above: Any, below: Any) -> np.ndarray:
    """NaN where there is nothing to divide by."""
    return np.asarray(above / np.where(np.asarray(below) > 0, below, np.nan))


def mean_of_known(values: np.ndarray) -> float:
    return float(ratio(np.nansum(values), np.isfinite(values).sum()))


def auroc(negatives: np.ndarray, positives: np.ndarray) -> float:
    """From the counts at each score, in rising order. A tie counts half."""
    wins = positives @ (np.cumsum(negatives) - negatives / 2)
    return float(ratio(wins, negatives.sum() * positives.sum()))


def conformal_rank(count: int, risk: float) -> int:
    """A new score passes the one at this place among `count` sorted ones with at most this risk.

    With too few for that, it is the last, whose risk is 1 / (count + 1).
    """
    return min(int(np.ceil((count + 1) * (1 - risk) - 1e-9)), count) - 1
