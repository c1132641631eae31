"""The interface of all tasks."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import keras
import numpy as np
from PIL import Image

from keras_ssl._base.settings import Targets
from keras_ssl._maths import Tensor, arrays
from keras_ssl.backbones.internal import with_pooled_map
from keras_ssl.data.internal import Dataset, Images, Provenance, subset
from keras_ssl.evaluation.internal import (
    MOST_TO_CROSS,
    Folds,
    LabelledSplit,
    embed,
    inference_batch_size,
    split_for_testing,
    to_score,
)
from keras_ssl.transfer._heads import Head
from keras_ssl.transfer._selection import Candidate, Selection
from keras_ssl.transfer._spreading import Unlabelled

Report = Callable[[int, int], None]
Makers = Mapping[str, Callable[[Any, np.ndarray], Any]]
Size = tuple[int, int]


class MaskSource(NamedTuple):
    """Where masks are, if any were given, and what to ignore in them."""

    path: Path | None = None
    ignore: str | int | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task(abc.ABC):
    """A job for frozen features: it fits on them, predicts, scores, and turns into Keras layers.

    A task never changes, so `fit` returns another. A subclass says which images and features it
    needs, which heads may do the job, and how a head's raw outputs become the task's.

    Example:
    >>> isinstance(kssl.transfer.Classify(), kssl.transfer.Task)
    True
    """

    name: ClassVar[str]
    # What its output is, for those who run an export.
    gives: ClassVar[str]
    targets: ClassVar[Targets] = Targets.CLASSES
    # Whether it takes masks, and gives a map of each image.
    is_dense: ClassVar[bool] = False
    # The name of each output.
    classes: Sequence[str] = ()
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
        x = self._as_features(features)
        if groups is not None:
            _, groups = np.unique(arrays.labels(groups, len(x), "groups"), return_inverse=True)
        task, y, is_known = self._of_array(targets, len(x), groups)
        x, y, groups = x[is_known], y[is_known], None if groups is None else groups[is_known]
        return Selection(task, task.candidates(x, y), y, groups).fit(np.arange(len(y))).task

    def predict(self, features: Any) -> np.ndarray:
        """The outputs for these features, such as each class's probability."""
        return self.outputs(self._fitted()(self._as_features(features)))

    def layers(self, features: Tensor) -> Tensor:
        """`predict` on a symbolic tensor, in layers that load without this package."""
        return self._output_layers(self._fitted().layers(features))

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def table(self) -> dict[str, Any]:
        """All but the head, whose weights are in a network."""
        return {"name": self.name, **{k: v for k, v in vars(self).items() if k != "head"}}

    # From files to targets.

    def wanted(self, dataset: Dataset, masks: MaskSource) -> Dataset:
        """The rows that it needs, before any is decoded."""
        return to_score(dataset)

    @abc.abstractmethod
    def with_targets(self, dataset: Dataset, masks: MaskSource) -> tuple[Self, Dataset]:
        """Of a set that has been read. A fitted task keeps its classes, and numbers the set's."""

    def split(self, dataset: Dataset, past: Provenance, **options: Any) -> LabelledSplit:
        return split_for_testing(dataset, past, **{"most_to_cross": MOST_TO_CROSS, **options})

    def ready_for(self, dataset: Dataset) -> Self:
        """To learn these rows. It refuses too few."""
        return self

    # From images to features.

    def network(self, encoder: keras.Model, dataset: Dataset, is_sized: bool) -> keras.Model:
        """With any tap that suits it better than the encoder's. `is_sized` fixes its size."""
        try:
            return with_pooled_map(encoder)
        except ValueError:
            return encoder

    def inputs(self, dataset: Dataset) -> Images:
        """For each image, one input such as a fitted network gets of it."""
        return dataset.images

    def batch_size(self, shape: Sequence[int]) -> int:
        """For a fitted network, on images of this shape."""
        return 2 if self.is_dense else inference_batch_size(shape)

    def read(
        self, network: keras.Model, dataset: Dataset, taps: Sequence[str], name: str, report: Report
    ) -> Mapping[str, Images]:
        """Each image's features, or a fitted network's outputs."""
        return embed(network, dataset.images, taps, dataset.keys.tolist(), name, report)

    # From features to a head.

    def candidates(self, x: Any, y: np.ndarray, **about: str) -> list[Candidate]:
        """Each kind of head on these features, the usual one first."""

        def fit(make: Callable[..., Head], rows: np.ndarray) -> Head:
            return make(subset(x, rows), y[rows])

        heads = self._makers(len(x)).items()
        return [Candidate(kind, x, functools.partial(fit, make), about) for kind, make in heads]

    def with_unlabelled(
        self, x: Any, y: np.ndarray, others: np.ndarray, unlabelled: Unlabelled, **about: str
    ) -> list[Candidate]:
        """Heads that also learn from `others`, which are the same features of unlabelled images."""
        return []

    def strata(self, y: np.ndarray) -> np.ndarray:
        """What each fold gets its share of."""
        return np.zeros(len(y), int)

    def adjusted(self, head: Head, x: Images, y: np.ndarray) -> Head:
        """A head that has just learned these rows, as the task wants it."""
        return head

    def with_head(self, head: Head) -> Self:
        return self.replace(head=head)

    def calibrated(self, raw: np.ndarray, y: np.ndarray) -> Self:
        """Fitted to a head's outputs for rows that it has not learned."""
        return self

    def outputs(self, raw: np.ndarray) -> np.ndarray:
        return raw

    def losses(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        """One for each row. Their mean chooses between heads."""
        raise NotImplementedError

    # From outputs to scores and files.

    @abc.abstractmethod
    def outcome(self, outputs: Any, folds: Folds, dataset: Dataset) -> Any:
        """Of the outputs for the rows of `dataset` that `folds` tests."""

    def scores(self, outcome: Any, name_of: Callable[[int], str]) -> list[dict[str, Any]]:
        return outcome.rows()

    def remarks(self) -> list[str]:
        """What a user should know of the fitted task."""
        return []

    @abc.abstractmethod
    def row(self, output: np.ndarray, size: Size, in_full: bool) -> dict[str, Any]:
        """The columns that `predict` writes for an image of this size."""

    def picture(self, output: np.ndarray, size: Size) -> Image.Image:
        """What `predict --maps` writes, if it `is_dense`."""
        raise NotImplementedError

    @abc.abstractmethod
    def agreement(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """For each image of two batches of outputs, the share of its answer that is the same."""

    def _fitted(self) -> Head:
        if self.head is None:
            raise ValueError("This task is not fitted. Use the one that its `fit` returns.")
        return self.head

    def _as_features(self, features: Any) -> np.ndarray:
        return arrays.features(features, "features")

    @abc.abstractmethod
    def _of_array(
        self, targets: Any, count: int, groups: np.ndarray | None
    ) -> tuple[Self, np.ndarray, np.ndarray]:
        """Ready to learn a user's array, with that as its own targets, and which rows have one."""

    @abc.abstractmethod
    def _makers(self, rows: int) -> Makers: ...

    def _output_layers(self, raw: Tensor) -> Tensor:
        return raw
