"""A number for each image."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from keras_ssl._base import checks
from keras_ssl._base.settings import Targets
from keras_ssl._maths import Tensor, arrays
from keras_ssl.data.internal import Dataset, Images, as_number
from keras_ssl.evaluation.internal import (
    WORST_CASES,
    Case,
    Folds,
    Measured,
    conformal_rank,
    ratio,
    related,
)
from keras_ssl.transfer import _heads, _ridge
from keras_ssl.transfer._task import Makers, MaskSource, Size, Task

_FEWEST = 10
_ENDS = np.array([0.0, -1.0, 1.0])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Regress(Task):
    """Gives a number, and an interval about it, by ridge regression with or without a kernel.

    `predict` returns the columns `value`, `low` and `high`. A target of NaN is no label.

    Args:
        coverage: The share of true values that the intervals are to hold.

    Attributes:
        margin: Half of an interval's width, from the errors on rows that are left out one at a
            time, or with groups a fold at a time.

    Example:
    >>> x = np.random.default_rng(0).normal(size=(100, 3))
    >>> value, low, high = kssl.transfer.Regress().fit(x, 10 + 2 * x[:, 0]).predict([[1, 0, 0]])[0]
    >>> round(float(value)), bool(low < value < high)
    (12, True)
    """

    name, targets = "regress", Targets.NUMBERS
    gives = "a value, and the two ends of its interval"
    classes: Sequence[str] = ("value", "low", "high")
    coverage: float = 0.9
    margin: float | None = None
    # Whether some rows are copies or share a group, so that leaving out one hides nothing.
    has_groups: bool = False

    def __post_init__(self) -> None:
        checks.number("coverage", self.coverage, 0.5, 0.999)

    def with_targets(self, dataset: Dataset, masks: MaskSource) -> tuple[Self, Dataset]:
        names = {x: dataset.class_name(x) for x in np.unique(dataset.labels) if x >= 0}
        values = {label: as_number(name) for label, name in names.items()}
        if words := [
            names[label]
            for label, value in values.items()
            if value is None and names[label] != "nan"
        ]:
            raise ValueError(
                f"--task regress expects a number for each image, and found {words[0]!r}. Give "
                "--labels, a table with a column of paths and one of numbers."
            )
        targets = np.array([values.get(label) for label in dataset.labels], "float64")
        labels = np.where(np.isnan(targets), -1, dataset.labels)
        task = self if self.kind else self.replace(has_groups=related(dataset) is not None)
        return task, dataset.replace(labels=labels, targets=targets)

    def ready_for(self, dataset: Dataset) -> Self:
        return self._ready(dataset.truth)

    def _of_array(
        self, targets: Any, count: int, groups: Any
    ) -> tuple[Self, np.ndarray, np.ndarray]:
        y = arrays.labels(targets, count, "targets").astype("float64")
        task = self.replace(has_groups=groups is not None)
        return task._ready(y[np.isfinite(y)]), y, np.isfinite(y)

    def _ready(self, y: np.ndarray) -> Self:
        if len(y) < _FEWEST or not np.ptp(y):
            raise ValueError(
                f"Regression needs at least {_FEWEST} numbers that are not all equal, and there "
                f"are {len(y)}, of {len(np.unique(y))} different values. Label more images."
            )
        return self

    def _makers(self, rows: int) -> Makers:
        kernel = {"kernel": _ridge.Kernel.fit} if rows <= _ridge.MOST_FOR_A_KERNEL else {}
        return {**kernel, "linear": _ridge.linear}

    def adjusted(self, head: Any, x: Images, y: np.ndarray) -> _heads.Head:
        return _WithMargin(head.head, self._margin(head.errors))

    def _margin(self, errors: np.ndarray) -> float:
        return float(np.sort(errors)[conformal_rank(len(errors), 1 - self.coverage)])

    def calibrated(self, raw: np.ndarray, y: np.ndarray) -> Self:
        """Heads that lack a whole fold err more than the last one will, so this comes second."""
        return self.replace(margin=self._margin(np.abs(raw[:, 0] - y)) if self.has_groups else None)

    def with_head(self, head: Any) -> Self:
        return self.replace(head=head, margin=head.margin if self.margin is None else self.margin)

    def outputs(self, raw: np.ndarray) -> np.ndarray:
        return raw[:, :1] + _ENDS * (raw[:, 1:] if self.margin is None else self.margin)

    def _output_layers(self, raw: Tensor) -> Tensor:
        return _heads.shifted(
            _heads.dense(raw, np.ones((1, 3)), 0), 1.0, _ENDS * (self.margin or 0)
        )

    def losses(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.square(outputs[:, 0] - y)

    def outcome(self, outputs: np.ndarray, folds: Folds, dataset: Dataset) -> Measured:
        y, (values, low, high) = dataset.truth[folds.tested], outputs.astype("float64").T
        errors = np.abs(values - y)

        def r2(counts: np.ndarray) -> float:
            spread = counts @ np.square(y - np.average(y, weights=counts))
            return float(1 - ratio(counts @ errors**2, spread * bool(np.ptp(y[counts > 0]))))

        worst = [
            Case(i, [f"{y[i]:.6g}", f"given {values[i]:.4g}"])
            for i in np.argsort(-errors)[:WORST_CASES]
        ]
        metrics = {"r2": r2, "mae": lambda counts: float(np.average(errors, weights=counts))}
        return Measured(
            folds, metrics, {"coverage": 1.0 * (low <= y) * (y <= high)}, worst, guessing=0
        )

    def remarks(self) -> list[str]:
        return [f"Its {self.coverage:.0%} intervals reach {self.margin:.3g} to each side."]

    def row(self, output: np.ndarray, size: Size, in_full: bool) -> dict[str, Any]:
        return dict(zip(self.classes, output.tolist(), strict=True))

    def agreement(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return np.abs(after - before)[:, 0] <= (self.margin or 0) / 5


@dataclasses.dataclass
class _WithMargin:
    """Its second column is the margin, which is how that of a fold's head reaches `outputs`."""

    head: _heads.Head
    margin: float

    def __call__(self, x: Images) -> np.ndarray:
        return np.pad(self.head(x), ((0, 0), (0, 1)), constant_values=self.margin)

    def layers(self, x: Tensor) -> Tensor:
        return self.head.layers(x)
