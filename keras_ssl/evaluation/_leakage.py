"""Decides which images may test a model. Every score that a command gives comes through here.

An image is tested only if neither it, a copy of it, nor a member of its group helped to fit or to
choose what is scored.
"""

import dataclasses
from typing import Any

import numpy as np

from keras_ssl._base import notes
from keras_ssl._maths import arrays
from keras_ssl.data.internal import Dataset, Provenance, matches
from keras_ssl.evaluation._folds import FOLDS, Folds, holdout_rows, is_in_several_groups

# Beyond this, one fifth is test enough, and five probes for one would only cost time.
MOST_TO_CROSS = 5000


@dataclasses.dataclass(frozen=True)
class LabelledSplit:
    """The labelled rows of a set, and the folds that score a model on them.

    Attributes:
        may_learn: The rows whose labels are no test labels. What is shipped learns from all.
        problem: Why nothing is tested, if nothing is.
    """

    dataset: Dataset
    folds: Folds
    may_learn: np.ndarray
    problem: str | None = None

    def replace(self, **changes: Any) -> "LabelledSplit":
        return dataclasses.replace(self, **changes)

    def require_score(self) -> None:
        if self.problem is not None:
            raise ValueError(self.problem)


def to_score(dataset: Dataset) -> Dataset:
    """The rows that scoring has to read: those with a label, and the others of their groups."""
    is_labelled = dataset.labels >= 0
    groups = set(dataset.groups[is_labelled]) - {""}
    return dataset.take(is_labelled | np.array([x in groups for x in dataset.groups], bool))


def has_classes(dataset: Dataset) -> bool:
    """Whether there is anything to learn: two classes, one of them with two images."""
    counts = np.bincount(dataset.labels[dataset.labels >= 0])
    return bool(np.count_nonzero(counts) > 1 and counts.max() > 1)


def related(dataset: Dataset) -> np.ndarray | None:
    """A number for each row, which its copies and its group share. `None` if no two share one."""
    count, pairs = len(dataset), [np.zeros((0, 2), int)]
    keys = [dataset.groups] + ([] if dataset.signatures is None else [dataset.facts["hash"]])
    for column in keys:
        first: dict[object, int] = {}
        rows = [(i, first.setdefault(x, i)) for i, x in enumerate(column.tolist()) if x != ""]
        pairs.append(np.array(rows, int).reshape(-1, 2))
    if dataset.signatures is not None:
        pairs.append(matches(dataset.signatures[:]))
    numbers = arrays.components(np.concatenate(pairs), count)
    return None if len(np.unique(numbers)) == count else numbers


def split_for_testing(
    dataset: Dataset,
    provenance: Provenance,
    is_fitted: bool = False,
    most_to_cross: int = MOST_TO_CROSS,
    is_told: bool = True,
    only_tests: np.ndarray | None = None,
) -> LabelledSplit:
    """`dataset` has been read. With `is_fitted`, the model is scored as it is.

    `only_tests` marks the rows that can teach nothing, of a set in which all have a label.
    """
    dataset = to_score(dataset)
    groups = related(dataset)
    is_learned = _spread(provenance.has_learned(dataset), groups)
    is_labelled = dataset.labels >= 0
    is_test = dataset.is_test & is_labelled
    has_split = is_test.any() and (is_fitted or (is_labelled & ~is_test).any())
    if not has_split and not is_fitted:
        is_test = np.isin(np.arange(len(dataset)), holdout_rows(_strata(dataset), groups))
        is_test |= False if only_tests is None else _spread(only_tests, groups)
    # The test rows come last, so that the features of a large split need not be copied.
    order = np.flatnonzero(is_labelled)[np.argsort(is_test[is_labelled], kind="stable")]
    dataset, is_learned, is_test = dataset.take(order), is_learned[order], is_test[order]
    labels, groups = _strata(dataset), None if groups is None else groups[order]
    may_learn = np.arange(len(order))

    if is_fitted:
        is_wanted = is_test if has_split else np.ones(len(order), bool)
        folds = Folds.single(labels, groups, np.flatnonzero(is_wanted & ~is_learned))
    elif has_split:
        _check_split(dataset)
        is_wanted, (teaches, is_tested) = is_test, _parted(is_test, groups)
        # What neither teaches nor tests would teach in a single split.
        kept = np.flatnonzero(teaches | (is_tested & ~is_learned))
        may_learn = np.flatnonzero(teaches[kept])
        folds = Folds.single(labels, groups, np.flatnonzero(is_test)).among(kept)
        dataset = dataset.take(kept)
    else:
        is_wanted = np.ones(len(order), bool)
        folds = _without_split(labels, groups, ~is_learned, is_test, most_to_cross)
    seen = int(np.sum(is_wanted & is_learned))
    problem = _problem(dataset, folds, seen, provenance, is_fitted)
    if problem is None and is_told:
        _tell(dataset, folds, seen, provenance)
    return LabelledSplit(dataset, folds, may_learn, problem)


def _strata(dataset: Dataset) -> np.ndarray:
    """What each fold gets its share of. Other targets than classes are all of one kind."""
    return dataset.labels if dataset.targets is None else np.minimum(dataset.labels, 0)


def _without_split(
    labels: np.ndarray,
    groups: np.ndarray | None,
    is_new: np.ndarray,
    is_held_out: np.ndarray,
    most_to_cross: int,
) -> Folds:
    """Cross-validation, unless one split tests as many images, or enough of them."""
    may_test = is_new & is_in_several_groups(labels, groups)
    tested = np.flatnonzero(may_test)
    is_small = (FOLDS - 2) * len(tested) <= len(labels)
    if is_small and np.isin(labels[tested], labels[~is_new]).all():
        return Folds.single(labels, groups, np.flatnonzero(_spread(may_test, groups)))
    if len(labels) <= most_to_cross:
        return Folds.crossed(labels, groups, may_test)
    return Folds.single(labels, groups, np.flatnonzero(is_held_out & is_new))


def _parted(is_test: np.ndarray, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Which rows teach, and which test. Of shared copies, the side that loses less yields."""
    is_shared = _spread(is_test, groups) & _spread(~is_test, groups)
    if not is_shared.any():
        return ~is_test, is_test
    spares_test = is_shared[~is_test].mean() < is_shared[is_test].mean()
    is_dropped = is_shared & (is_test != spares_test)
    notes.tell(
        f"{is_dropped.sum():,} {'training' if spares_test else 'test'} images have a copy in the "
        "other split, and are left out."
    )
    return ~is_test & ~is_dropped, is_test & ~is_dropped


def _spread(flags: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """For each row, whether any of its group has the flag."""
    return flags if groups is None else np.isin(groups, groups[flags])


def _check_split(dataset: Dataset) -> None:
    train, test = dataset.take(~dataset.is_test), dataset.take(dataset.is_test)
    if shared := sorted(set(train.groups) & set(test.groups) - {""}):
        raise ValueError(
            f"{len(shared):,} groups have labelled images in both the training and the test split, "
            f"which would flatter the scores: {', '.join(shared[:10])}. Move each group to one "
            "side, or remove the split to have the images cross-validated by group."
        )
    if len(unknown := np.setdiff1d(_strata(test), _strata(train))):
        notes.warn(
            f"The test split has classes that no training image has, and that no probe can "
            f"get right: {_names(dataset, unknown)}."
        )


def _problem(
    dataset: Dataset, folds: Folds, seen: int, provenance: Provenance, is_fitted: bool
) -> str | None:
    classes = len(np.unique(folds.truth))
    if dataset.targets is not None:
        # One image or group shows nothing of how far a score varies.
        count = len(np.unique(folds.tested_groups))
        classes = count * (count > 1)
    if not (is_fitted or len(folds.taught)):
        classes = 0
    if classes > 1 or (classes and (is_fitted or dataset.is_test[folds.tested].all())):
        return None
    if seen and not provenance.is_complete:
        return (
            "There is no honest score: the model learned from images that are not on record, and "
            "these may be among them. Put images that it has never seen into a test split, such as "
            "a folder `test` beside a folder `train`."
        )
    if seen:
        return (
            f"There is no honest score: the model has learned from {seen:,} of the images that "
            "would test it, from copies of them, or from their groups. Label images that it has "
            "not seen, or train it again with --labels, which keeps some from it."
        )
    needs = "two classes that each have " * (dataset.targets is None)
    return (
        f"There is no honest score: it needs {needs}several images, which are "
        "no copies of each other and not all of one group. Label more images, or more groups."
    )


def _tell(dataset: Dataset, folds: Folds, seen: int, provenance: Provenance) -> None:
    if seen:
        notes.tell(
            f"The model has learned from {seen:,} of the labelled images, or from their copies or "
            "groups, so those do not test it."
        )
    if count := np.isin(dataset.facts["hash"][folds.tested], provenance.unlabelled).sum():
        notes.tell(f"{count:,} tested images are also for pretraining, with no label or teacher.")
    if folds.count > 1 and len(rest := np.setdiff1d(folds.labels, folds.truth)):
        notes.warn(
            "No score covers these classes, whose images lie in one group, are copies of one, or "
            f"were learned from: {_names(dataset, rest)}."
        )


def _names(dataset: Dataset, classes: np.ndarray) -> str:
    return ", ".join(map(dataset.class_name, classes[:10]))


def to_withhold(dataset: Dataset, may_take_all: bool) -> np.ndarray:
    """For each row, whether a model that learns targets must be kept from it, to be scored later.

    With `may_take_all`, few labelled images are all withheld, so that all can be tested.
    """
    if not has_classes(dataset):
        return np.zeros(len(dataset), bool)
    is_labelled = dataset.labels >= 0
    is_tested = dataset.is_test & is_labelled
    if not is_tested.any():
        is_trained = _spread(dataset.is_train, groups := related(dataset))
        if may_take_all and FOLDS * np.sum(is_labelled & is_trained) <= dataset.is_train.sum():
            return _spread(is_labelled, groups)
        is_tested[holdout_rows(dataset.labels, groups)] = True
        return _spread(is_tested, groups)
    return _spread(is_tested, related(dataset))
