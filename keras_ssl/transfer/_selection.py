"""Chooses among heads by cross-validation, and scores that whole procedure."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from keras_ssl.data.internal import Images, subset
from keras_ssl.evaluation.internal import (
    MOST_TO_CROSS,
    Folds,
    assign_folds,
    on_one_thread,
    sample_rows,
)
from keras_ssl.transfer._heads import Head

# Beyond this, one held-out fold tells the candidates apart.
_MOST_TO_CROSS = 1000
# In standard errors. With few labels, a smaller lead over the first candidate is mostly luck.
_LEAD = 1.65


@dataclasses.dataclass(frozen=True, eq=False)
class Candidate:
    """A kind of head, what it reads of each row, and how it learns from some of the rows.

    `about` says more of it, such as its `tap`. One that `is_network` reads the images, and its
    head lasts only until its next `fit`. `unlabelled` counts the other images that it learns from.
    """

    kind: str
    x: Images
    fit: Callable[[np.ndarray], Head]
    about: Mapping[str, str] = dataclasses.field(default_factory=dict)
    is_network: bool = False
    unlabelled: int = 0


class Choice(NamedTuple):
    """The winner, its calibrated task, and each candidate's outputs for the rows that chose."""

    candidate: Candidate
    task: Any
    rows: np.ndarray
    outputs: Mapping[Candidate, np.ndarray]


class Selection:
    """Every choice uses the same folds, so nested cross-validation shares most of its fits."""

    def __init__(
        self,
        task: Any,
        candidates: Sequence[Candidate],
        y: np.ndarray,
        groups: np.ndarray | None,
        may_learn: np.ndarray | None = None,
        most_to_cross: int = _MOST_TO_CROSS,
    ) -> None:
        self._task, self.candidates, self._y = task, list(candidates), y
        self._fold_of, self._most_to_cross = np.full(len(y), -1), most_to_cross
        # Test labels have no say even in how the others are dealt.
        rows = np.arange(len(y)) if may_learn is None else may_learn
        self._strata = task.strata(y)
        self._fold_of[rows] = assign_folds(
            self._strata[rows], None if groups is None else groups[rows]
        )
        self._may_learn = rows
        self._raw: dict[tuple[Candidate, bytes], np.ndarray] = {}

    def fit(self, rows: np.ndarray) -> Choice:
        """The winner on these rows, which then learns from them all."""
        choice = self.choose(rows)
        head = self._head(choice.candidate, rows)
        return choice._replace(task=choice.task.with_head(head))

    def held_out(self, folds: Folds) -> np.ndarray:
        """The outputs for the tested rows, which had no part in the choice or in the fit."""
        found = []
        for train, test in folds.repeats[0]:
            choice = self.choose(train)
            found.append(choice.task.outputs(self._others(choice.candidate, train, test)))
        return np.concatenate(found)[np.argsort(np.concatenate([x.test for x in folds.repeats[0]]))]

    def choose(self, rows: np.ndarray) -> Choice:
        # A dense task has one kind of head, which needs no held-out outputs.
        splits = [] if self._task.is_dense else self._splits(rows)
        tested = np.concatenate([rows[:0], *(test for _, test in splits)])
        y, first = self._y[tested], self.candidates[0]
        if not len(y):
            return Choice(first, self._task.replace(kind=first.kind), tested, {})

        def raw(candidate: Candidate) -> np.ndarray:
            return np.concatenate([self._others(candidate, *split) for split in splits])

        quick = [each for each in self.candidates if not each.is_network]
        with on_one_thread(), ThreadPoolExecutor(os.cpu_count()) as threads:
            raws = dict(zip(quick, threads.map(raw, quick), strict=True))
        raws |= {each: raw(each) for each in self.candidates if each.is_network}
        tasks = {each: self._task.calibrated(x, y) for each, x in raws.items()}
        outputs = {each: tasks[each].outputs(x) for each, x in raws.items()}
        losses = {each: tasks[each].losses(x, y) for each, x in outputs.items()}

        def is_ahead(each: Candidate) -> bool:
            leads = losses[first] - losses[each]
            # Unlabelled images usually help, so their lead need not be beyond doubt.
            return leads.mean() > (not each.unlabelled) * _LEAD * leads.std() / np.sqrt(len(y))

        ranked = sorted(self.candidates, key=lambda each: losses[each].mean())
        contenders = ranked[0], *(each for each in ranked if each.unlabelled)
        best = next(filter(is_ahead, contenders), first)
        return Choice(best, tasks[best].replace(kind=best.kind), tested, outputs)

    def _splits(self, rows: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        is_few, rows = len(rows) <= self._most_to_cross, sample_rows(rows, MOST_TO_CROSS)
        folds, found = self._fold_of[rows], []
        least = min(len(np.unique(self._strata)), 2)
        for fold in np.unique(folds[folds >= 0]):
            train, test = rows[folds != fold], rows[folds == fold]
            test = test[np.isin(self._strata[test], self._strata[train])]
            if len(test) and len(np.unique(self._strata[train])) >= least:
                found.append((train, test))
        return found if is_few else found[:1]

    def _head(self, candidate: Candidate, rows: np.ndarray) -> Head:
        return self._task.adjusted(candidate.fit(rows), subset(candidate.x, rows), self._y[rows])

    def _others(self, candidate: Candidate, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """Raw outputs. Of few rows, all that were not learned are kept for other splits."""
        is_few = len(self._may_learn) <= self._most_to_cross
        rows = np.setdiff1d(self._may_learn, train) if is_few else test
        if (key := (candidate, train.tobytes() + rows.tobytes())) not in self._raw:
            self._raw[key] = self._head(candidate, train)(subset(candidate.x, rows))
        return self._raw[key][np.searchsorted(rows, test)]
