"""Divides labelled images into those that teach a probe and those that test it."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_ssl.data import _arrays
from keras_ssl.data._arrays import ImageSet

FOLDS = 5


@dataclasses.dataclass(frozen=True)
class Scored(ImageSet):
    """A set with a labelled test split. Its rows are the training images, then the test images."""

    # Whether the test split is a fifth that we chose, for want of one in the data.
    is_held_out: bool = False
    # The group of each file, if images come in groups that must stay on one side.
    group_of: Mapping[str, str] | None = None

    @property
    def splits(self) -> tuple[_arrays.Images, _arrays.Images]:
        assert self.x_test is not None
        return self.x_train, self.x_test

    @property
    def labels(self) -> np.ndarray:
        assert self.y_train is not None
        assert self.y_test is not None
        return np.concatenate([self.y_train, self.y_test])

    @property
    def paths(self) -> tuple[str, ...]:
        return self.train_paths + self.test_paths

    @property
    def groups(self) -> np.ndarray | None:
        return numbered_groups(self.paths, self.group_of)

    def image(self, row: int) -> np.ndarray:
        first, second = self.splits
        return first[row] if row < len(first) else second[row - len(first)]

    def class_name(self, number: int) -> str:
        return self.class_names[number] if self.class_names else str(number)


def with_test_split(images: ImageSet, group_of: Mapping[str, str] | None = None) -> Scored | None:
    """The set with a labelled test split, or `None` if it has too few labels.

    Images that are held out stay in the training split, without their labels.
    """
    if images.y_train is None or len(np.unique(images.y_train[images.y_train >= 0])) < 2:
        return None
    scored = Scored(**vars(images), group_of=group_of)
    _warn_of_missing_groups(scored)
    if images.y_test is None or not (images.y_test >= 0).any():
        return _hold_out(scored)
    unknown = np.setdiff1d(images.y_test[images.y_test >= 0], images.y_train)
    if len(unknown):
        warnings.warn(
            f"The test split has classes that no training image has, and that no probe can "
            f"get right: {', '.join(map(scored.class_name, unknown[:10]))}.",
            stacklevel=2,
        )
    _refuse_shared_groups(only_labelled(scored))
    return scored


def fifth(labels: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """The rows of a fixed fifth of each class. Rows with a negative label are never among them."""
    known = np.flatnonzero(labels >= 0)
    if groups is not None:
        return known[assign_folds(labels[known], groups[known]) == 0]
    generator = np.random.default_rng(0)
    members = [generator.permutation(known[labels[known] == x]) for x in np.unique(labels[known])]
    return np.sort(np.concatenate([rows[: (len(rows) + 3) // FOLDS] for rows in members]))


def assign_folds(
    labels: np.ndarray, groups: np.ndarray | None = None, seed: int = 0, folds: int = FOLDS
) -> np.ndarray:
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
    filled, found = np.zeros((folds, len(totals))), np.full(len(labels), -1)
    # Large groups go first, since small ones can then even the folds out.
    for group in order[np.argsort(-sizes[order], kind="stable")]:
        rows = members[group]
        if can_be_tested[rows].any():
            classes = numbers[rows]
            found[rows] = fold = np.argmin(filled[:, classes] @ totals[classes] ** -2.0)
            np.add.at(filled[fold], classes, 1)
    return found


def is_in_several_groups(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, whether its class is."""
    classes, spread = np.unique(np.unique([labels, groups], axis=1)[0], return_counts=True)
    return np.isin(labels, classes[spread > 1])


def only_labelled(images: Scored) -> Scored:
    return _keeping(images, images.labels >= 0)


def aligned(sets: Sequence[Scored]) -> list[Scored]:
    """Readings of one source in several shapes, with the rows and the split of the first.

    A file that could not be read in one shape is left out of all.
    """
    first = sets[0]
    if all(each.paths == first.paths for each in sets):
        return [dataclasses.replace(first, x_train=x.x_train, x_test=x.x_test) for x in sets]
    shared = set.intersection(*(set(each.paths) for each in sets))
    odd = sorted({path for each in sets for path in each.paths} - shared)
    first = _keeping(first, np.array([path in shared for path in first.paths]))
    problem = f"{len(odd):,} images that not every model can read: {', '.join(odd[:10])}"
    if not (first.train_paths and first.test_paths):
        raise ValueError(f"Too few labelled images are left without the {problem}")
    warnings.warn(f"Left out {problem}", stacklevel=2)

    def like_first(other: Scored) -> Scored:
        images, rows = _arrays.joined(*other.splits), {x: i for i, x in enumerate(other.paths)}
        train, test = (
            _arrays.subset(images, [rows[path] for path in paths])
            for paths in (first.train_paths, first.test_paths)
        )
        return dataclasses.replace(first, x_train=train, x_test=test)

    return list(map(like_first, sets))


def _keeping(images: Scored, is_kept: np.ndarray) -> Scored:
    changes: dict[str, Any] = {}
    masks = np.split(is_kept, [len(images.x_train)])
    for split, mask in zip(("train", "test"), masks, strict=True):
        x, y, paths = (
            getattr(images, key) for key in (f"x_{split}", f"y_{split}", f"{split}_paths")
        )
        if len(rows := np.flatnonzero(mask)) < len(y):
            changes[f"x_{split}"], changes[f"y_{split}"] = _arrays.subset(x, rows), y[rows]
            changes[f"{split}_paths"] = tuple(paths[row] for row in rows if paths)
    return dataclasses.replace(images, **changes)


def _hold_out(images: Scored) -> Scored | None:
    y, groups = images.y_train, numbered_groups(images.train_paths, images.group_of)
    assert y is not None
    held = fifth(y, groups)
    if groups is not None:
        _check_spread(images, y[y >= 0], groups[y >= 0])
    if not len(held):
        return None
    y_train = y.copy()
    y_train[held] = -1
    return dataclasses.replace(
        images,
        y_train=y_train,
        x_test=_arrays.subset(images.x_train, held),
        y_test=y[held],
        test_paths=tuple(images.train_paths[row] for row in held if images.train_paths),
        is_held_out=True,
    )


def numbered_groups(paths: Sequence[str], group_of: Mapping[str, str] | None) -> np.ndarray | None:
    """A file without a group is a group of its own."""
    if group_of is None:
        return None
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(group_of.get(x, (x,)), len(numbers)) for x in paths])


def _check_spread(images: Scored, labels: np.ndarray, groups: np.ndarray) -> None:
    confined = np.unique(labels[~is_in_several_groups(labels, groups)])
    names = ", ".join(map(images.class_name, confined[:10]))
    if len(np.unique(labels)) - len(confined) < 2:
        raise ValueError(
            f"All images of these classes lie in one group, so none is left to test on: {names}. "
            "Expected at least two classes with images from several groups. Label more groups, or "
            "choose another --group-column."
        )
    if len(confined):
        warnings.warn(
            f"All images of these classes lie in one group, so no score covers them: {names}.",
            stacklevel=2,
        )


def _refuse_shared_groups(images: Scored) -> None:
    group_of = images.group_of or {}
    train, test = (
        {group_of[path] for path in paths if path in group_of}
        for paths in (images.train_paths, images.test_paths)
    )
    if shared := sorted(train & test):
        raise ValueError(
            f"{len(shared):,} groups have labelled images in both the training and the test split, "
            f"which would flatter the scores: {', '.join(shared[:10])}. Move each group to one "
            "side, or remove the split to have the images cross-validated by group."
        )


def _warn_of_missing_groups(images: Scored) -> None:
    if images.group_of is None:
        return
    splits = (images.train_paths, images.y_train), (images.test_paths, images.y_test)
    labelled = (
        paths[row] for paths, y in splits if y is not None for row in np.flatnonzero(y >= 0)
    )
    if missing := [path for path in labelled if path not in images.group_of]:
        warnings.warn(
            f"{len(missing):,} labelled images have no group, and each is taken as a group of its "
            f"own: {', '.join(missing[:10])}",
            stacklevel=2,
        )


def check_same_files(own: Sequence[str], other: Sequence[str]) -> None:
    """Two readings of one source, in different shapes."""
    if odd := sorted(set(own) ^ set(other)):
        raise ValueError(
            f"{odd[0]} can be read in only one of two shapes that this run needs. Remove it from "
            "the data."
        )
