"""Which labelled rows teach a probe, and which test it."""

import dataclasses
import functools
from typing import NamedTuple, Self

import numpy as np

from keras_ssl.data.internal import FOLDS, Scored, assign_folds, is_in_several_groups

# Beyond this, one fifth is test enough, and five probes for one would only cost time.
MOST_TO_CROSS = 5000
# With few labels a score depends much on how they were dealt, so they are dealt several times.
_TESTS_WANTED, _MOST_DEALS = 500, 5


class Split(NamedTuple):
    train: np.ndarray
    test: np.ndarray


@dataclasses.dataclass(frozen=True)
class Folds:
    """Each deal is a list of splits, which together test each of the rows `tested` once."""

    labels: np.ndarray
    groups: np.ndarray | None
    deals: list[list[Split]]

    @classmethod
    def of(cls, images: Scored, may_cross: bool = True) -> Self:
        """Cross-validation if the data has no test split of its own, and otherwise that split."""
        labels = images.labels
        if may_cross and images.is_held_out and len(labels) <= MOST_TO_CROSS:
            return cls.crossed(labels, images.groups)
        return cls.single(labels, images.groups, np.arange(len(images.x_train), len(labels)))

    @classmethod
    def single(cls, labels: np.ndarray, groups: np.ndarray | None, test: np.ndarray) -> Self:
        return cls(labels, groups, [[Split(np.delete(np.arange(len(labels)), test), test)]])

    @classmethod
    def crossed(cls, labels: np.ndarray, groups: np.ndarray | None, deals: int = 0) -> Self:
        """Stratified folds, which keep each group whole."""
        units = np.arange(len(labels)) if groups is None else groups
        can_be_tested = is_in_several_groups(labels, units)

        def splits(seed: int) -> list[Split]:
            folds = assign_folds(labels, groups, seed)
            masks = ((folds != each, (folds == each) & can_be_tested) for each in range(FOLDS))
            return [Split(*map(np.flatnonzero, pair)) for pair in masks if pair[1].any()]

        count = deals or int(np.clip(_TESTS_WANTED // len(labels), 1, _MOST_DEALS))
        return cls(labels, groups, [splits(seed) for seed in range(count)])

    @property
    def count(self) -> int:
        """It is 1 for a single split."""
        return len(self.deals[0])

    @functools.cached_property
    def tested(self) -> np.ndarray:
        return np.sort(np.concatenate([split.test for split in self.deals[0]]))

    @functools.cached_property
    def taught(self) -> np.ndarray:
        return np.unique(np.concatenate([split.train for split in self.deals[0]]))

    @property
    def truth(self) -> np.ndarray:
        return self.labels[self.tested]

    def among(self, rows: np.ndarray) -> Self:
        """For features of these sorted rows alone."""

        def kept(some: np.ndarray) -> np.ndarray:
            return np.flatnonzero(np.isin(rows, some))

        deals = [[Split(*map(kept, split)) for split in splits] for splits in self.deals]
        groups = None if self.groups is None else self.groups[rows]
        return dataclasses.replace(self, labels=self.labels[rows], groups=groups, deals=deals)
