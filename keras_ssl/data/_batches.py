"""Batch sources, which give the rows of any step of training."""

import abc
import functools
from collections.abc import Callable, Mapping

import numpy as np

from keras_ssl._base import checks
from keras_ssl.data._lazy import Images

# Columns with a row per image: `image`, and any others, such as `label`.
Batch = dict[str, np.ndarray]


class BatchSource(abc.ABC):
    """A batch depends only on the seed and the step, so a source has no state to save."""

    batch_size: int
    steps_per_epoch: int

    @abc.abstractmethod
    def batch(self, seed: int, step: int) -> Batch:
        """Every batch has the same columns and shapes."""


class Rows(BatchSource):
    """Full batches of some columns. A set smaller than a batch is one batch."""

    def __init__(
        self, columns: Mapping[str, Images | None], batch_size: int, shuffle: bool = True
    ) -> None:
        self._columns = {name: column for name, column in columns.items() if column is not None}
        self._count = len(self._columns["image"])
        checks.integer("batch_size", batch_size, minimum=2)
        if self._count < 2:
            raise ValueError(f"Training needs at least 2 images. Received {self._count}.")
        self.batch_size = min(batch_size, self._count)
        self.steps_per_epoch = self._count // self.batch_size
        self._shuffle = shuffle

    def batch(self, seed: int, step: int) -> Batch:
        rows = self._rows(seed, step)
        return {name: np.asarray(column[rows]) for name, column in self._columns.items()}

    def _rows(self, seed: int, step: int) -> np.ndarray:
        epoch, place = divmod(step, self.steps_per_epoch)
        order = _order(self._count, seed, epoch, self._shuffle)
        return order[place * self.batch_size : (place + 1) * self.batch_size]


@functools.lru_cache(2)
def _order(count: int, seed: int, epoch: int, shuffle: bool) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count) if shuffle else np.arange(count)


class WithPositives(Rows):
    """Gives each image another of its group as `positive`, or itself if it is alone in that."""

    def __init__(
        self, columns: Mapping[str, Images | None], batch_size: int, groups: np.ndarray
    ) -> None:
        super().__init__(columns, batch_size)
        _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        # With each group's rows side by side, a partner is some places further round.
        self._members = np.argsort(numbers, kind="stable")
        self._starts, self._sizes = (np.cumsum(sizes) - sizes)[numbers], sizes[numbers]
        self._places = np.argsort(self._members) - self._starts

    def batch(self, seed: int, step: int) -> Batch:
        rows = self._rows(seed, step)
        sizes = self._sizes[rows]
        turns = np.random.default_rng([seed, step, 1]).integers(1, np.maximum(sizes, 2))
        partners = self._members[self._starts[rows] + (self._places[rows] + turns) % sizes]
        names = {"image": "positive", "aspect": "positive_aspect"}
        others = {names[k]: np.asarray(x[partners]) for k, x in self._columns.items() if k in names}
        return super().batch(seed, step) | others


class Mapped(BatchSource):
    """Another source's batches, each after a change."""

    def __init__(self, source: BatchSource, change: Callable[[Batch], Batch]) -> None:
        self.batch_size, self.steps_per_epoch = source.batch_size, source.steps_per_epoch
        self._source, self._change = source, change

    def batch(self, seed: int, step: int) -> Batch:
        return self._change(self._source.batch(seed, step))
