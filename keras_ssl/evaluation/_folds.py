"""Which labelled rows teach a probe, and which test it."""

import dataclasses
import functools
from typing import NamedTuple, Self

import numpy as np

FOLDS = 5
# With few labels a score depends much on how they were dealt, so they are dealt several times.
_TESTS_WANTED, _MOST_REPEATS = 500, 5


class Split(NamedTuple):
    train: np.ndarray
    test: np.ndarray


@dataclasses.dataclass(frozen=True)
class Folds:
    """Each repeat is a list of splits, which together test each of the rows `tested` once.

    No split divides a group. With `None`, each row is a group of its own.
    """

    labels: np.ndarray
    groups: np.ndarray | None
    repeats: list[list[Split]]

    @classmethod
    def single(cls, labels: np.ndarray, groups: np.ndarray | None, test: np.ndarray) -> Self:
        return cls(labels, groups, [[Split(np.delete(np.arange(len(labels)), test), test)]])

    @classmethod
    def crossed(
        cls, labels: np.ndarray, groups: np.ndarray | None, may_test: np.ndarray | bool = True
    ) -> Self:
        """Stratified folds. Rows that may not be tested still teach."""
        may_test = may_test & is_in_several_groups(labels, groups)

        def splits(seed: int) -> list[Split]:
            folds = assign_folds(labels, groups, seed)
            masks = ((folds != each, (folds == each) & may_test) for each in range(FOLDS))
            return [Split(*map(np.flatnonzero, pair)) for pair in masks if pair[1].any()]

        count = int(np.clip(_TESTS_WANTED // len(labels), 1, _MOST_REPEATS))
        return cls(labels, groups, [splits(seed) for seed in range(count)])

    @property
    def count(self) -> int:
        """It is 1 for a single split."""
        return len(self.repeats[0])

    @functools.cached_property
    def tested(self) -> np.ndarray:
        return np.sort(np.concatenate([np.zeros(0, int), *(x.test for x in self.repeats[0])]))

    @functools.cached_property
    def taught(self) -> np.ndarray:
        return np.unique(np.concatenate([split.train for split in self.repeats[0]]))

    @property
    def truth(self) -> np.ndarray:
        return self.labels[self.tested]

    @property
    def tested_groups(self) -> np.ndarray:
        """The group of each tested row. Without groups, each row is its own."""
        return self.tested if self.groups is None else self.groups[self.tested]

    def among(self, rows: np.ndarray) -> Self:
        """For features of these sorted rows alone."""

        def kept(some: np.ndarray) -> np.ndarray:
            return np.flatnonzero(np.isin(rows, some))

        repeats = [[Split(*map(kept, split)) for split in splits] for splits in self.repeats]
        groups = None if self.groups is None else self.groups[rows]
        return dataclasses.replace(self, labels=self.labels[rows], groups=groups, repeats=repeats)


def holdout_rows(labels: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """The rows of a fixed fifth of each class. Rows with a negative label are never among them."""
    known = np.flatnonzero(labels >= 0)
    if groups is not None or not len(known):
        return known[assign_folds(labels[known], None if groups is None else groups[known]) == 0]
    generator = np.random.default_rng(0)
    members = [generator.permutation(known[labels[known] == x]) for x in np.unique(labels[known])]
    return np.sort(np.concatenate([rows[: (len(rows) + 3) // FOLDS] for rows in members]))


def assign_folds(labels: np.ndarray, groups: np.ndarray | None = None, seed: int = 0) -> np.ndarray:
    """A fold for each row, such that groups stay whole and each class is spread evenly.

    A class that lies in one group cannot be both taught and tested, so it only teaches: the fold
    is -1 for the groups that hold such a class and no other.
    """
    numbers = np.unique(labels, return_inverse=True)[1]
    groups = np.unique(np.arange(len(labels)) if groups is None else groups, return_inverse=True)[1]
    sizes, totals = np.bincount(groups), np.bincount(numbers)
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(sizes)[:-1])
    can_be_tested = is_in_several_groups(labels, groups)
    order = np.random.default_rng(seed).permutation(len(sizes))
    filled, found = np.zeros((FOLDS, len(totals))), np.full(len(labels), -1)
    # Large groups go first, since small ones can then even the folds out.
    for group in order[np.argsort(-sizes[order], kind="stable")]:
        rows = members[group]
        if can_be_tested[rows].any():
            classes = numbers[rows]
            found[rows] = fold = np.argmin(filled[:, classes] @ totals[classes] ** -2.0)
            np.add.at(filled[fold], classes, 1)
    return found


def is_in_several_groups(labels: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """For each row, whether its class is."""
    groups = np.arange(len(labels)) if groups is None else groups
    classes, spread = np.unique(np.unique([labels, groups], axis=1)[0], return_counts=True)
    return np.isin(labels, classes[spread > 1])


def sample_rows(rows: np.ndarray, most: int, seed: int = 0) -> np.ndarray:
    """A fixed random choice of the rows, in order."""
    return np.sort(np.random.default_rng(seed).permutation(rows)[: max(1, most)])
