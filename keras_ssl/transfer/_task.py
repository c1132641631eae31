"""The interface of all tasks."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from keras_ssl._maths import Tensor, arrays
from keras_ssl.data.internal import Dataset, Images
from keras_ssl.evaluation.internal import Folds, Outcome
from keras_ssl.transfer._heads import Head
from keras_ssl.transfer._selection import Candidate, Selection
from keras_ssl.transfer._spreading import Unlabelled


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task(abc.ABC):
    """A job for frozen features: it fits on them, predicts, scores, and turns into Keras layers.

    A task never changes, so `fit` returns another. A subclass says which heads may do the job, and
    how a head's raw outputs become the task's.

    Example:
    >>> isinstance(kssl.transfer.Classify(), kssl.transfer.Task)
    True
    """

    name: ClassVar[str]
    # The kind that was chosen, such as "linear", and the fitted head itself.
    kind: str | None = None
    head: Head | None = dataclasses.field(default=None, repr=False, compare=False)

    def fit(self, features: Any, targets: Any, groups: Any = None) -> Self:
        """Chooses the kind of head by cross-validation, and fits it on all rows.

        Args:
            features: (samples, features).
            targets: One for each.
            groups: One for each, such as a patient. Cross-validation keeps each group whole.
        """
        x = arrays.features(features, "features")
        task, y = self._with_targets(arrays.labels(targets, len(x), "targets"))
        rows = np.flatnonzero(y >= 0)
        if groups is not None:
            _, groups = np.unique(arrays.labels(groups, len(x), "groups"), return_inverse=True)
            groups = groups[rows]
        candidates = task.candidates(x[rows], y[rows])
        return Selection(task, candidates, y[rows], groups).fit(np.arange(len(rows))).task

    def predict(self, features: Any) -> np.ndarray:
        """The outputs for (samples, features), such as each class's probability."""
        return self.outputs(self._fitted()(arrays.features(features, "features")))

    def layers(self, features: Tensor) -> Tensor:
        """`predict` on a symbolic tensor, in layers that load without this package."""
        return self._output_layers(self._fitted().layers(features))

    def _fitted(self) -> Head:
        if self.head is None:
            raise ValueError("This task is not fitted. Use the one that its `fit` returns.")
        return self.head

    def candidates(self, x: np.ndarray, y: np.ndarray, **about: str) -> list[Candidate]:
        """Each kind of head on these features, the usual one first."""

        def fit(make: Callable[..., Head], rows: np.ndarray) -> Head:
            return make(x[rows], y[rows])

        heads = self._makers(len(x)).items()
        return [Candidate(kind, x, functools.partial(fit, make), about) for kind, make in heads]

    def with_unlabelled(
        self, x: np.ndarray, y: np.ndarray, others: np.ndarray, unlabelled: Unlabelled, **about: str
    ) -> list[Candidate]:
        """Heads that also learn from `others`, which are the same features of unlabelled images."""
        return []

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def table(self) -> dict[str, Any]:
        """All but the head, whose weights are in a network."""
        return {"name": self.name, **{k: v for k, v in vars(self).items() if k != "head"}}

    @abc.abstractmethod
    def for_dataset(self, dataset: Dataset) -> Self:
        """Ready to learn these labels."""

    @abc.abstractmethod
    def relabelled(self, dataset: Dataset) -> Dataset:
        """Other labelled images, with their labels as this task has them."""

    @abc.abstractmethod
    def adjusted(self, head: Head, x: Images, y: np.ndarray) -> Head:
        """A head that has just learned these rows, as the task wants it."""

    @abc.abstractmethod
    def calibrated(self, raw: np.ndarray, y: np.ndarray) -> Self:
        """Fitted to a head's outputs for rows that it has not learned. There may be none."""

    @abc.abstractmethod
    def outputs(self, raw: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def losses(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        """One for each row. Their mean chooses between heads."""

    @abc.abstractmethod
    def outcome(self, outputs: np.ndarray, folds: Folds) -> Outcome:
        """Of the outputs for the rows that `folds` tests."""

    @abc.abstractmethod
    def scores(self, outcome: Outcome, name_of: Callable[[int], str]) -> list[dict[str, Any]]: ...

    @abc.abstractmethod
    def rows(self, outputs: np.ndarray, in_full: bool) -> Sequence[Mapping[str, Any]]:
        """The columns that `predict` writes."""

    @abc.abstractmethod
    def _with_targets(self, targets: np.ndarray) -> tuple[Self, np.ndarray]:
        """Ready to learn a user's array, and that array as numbers."""

    @abc.abstractmethod
    def _makers(self, rows: int) -> Mapping[str, Callable[[np.ndarray, np.ndarray], Head]]: ...

    @abc.abstractmethod
    def _output_layers(self, raw: Tensor) -> Tensor: ...
