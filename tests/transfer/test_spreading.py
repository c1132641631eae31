"""Labels that are spread over a teacher's features."""

import numpy as np
import pytest

from keras_ssl.evaluation.internal import Folds
from keras_ssl.transfer import Classify, _spreading
from keras_ssl.transfer.internal import Selection, Unlabelled

LABELLED = 30


def features(seed, teacher_noise):
    """Three classes, which a student's features show only faintly."""
    random, y = np.random.default_rng(seed), np.arange(600) % 3
    student = 2.5 * np.eye(100)[y] + random.normal(size=(600, 100))
    teacher = np.eye(8)[y] + teacher_noise * random.normal(size=(600, 8))
    return student.astype("float32"), teacher, y


def selection(student, teacher, y):
    task, known = Classify(classes=("a", "b", "c")), slice(LABELLED)
    unlabelled = Unlabelled(teacher[LABELLED:300], teacher[known])
    candidates = task.candidates(student[known], y[known])
    candidates += task.with_unlabelled(student[known], y[known], student[LABELLED:300], unlabelled)
    return Selection(task, candidates, y[known], None)


@pytest.mark.parametrize("seed", range(3))
def test_the_iteration_solves_the_papers_equation(seed):
    x = np.random.default_rng(seed).normal(size=(40, 5))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    cosines = x @ x.T - 9 * np.eye(40)
    graph = np.where(cosines >= np.sort(cosines)[:, [-10]], cosines.clip(0) ** 3, 0)
    graph = graph + graph.T
    graph /= np.sqrt(np.outer(graph.sum(axis=1), graph.sum(axis=1)))
    known = np.eye(2)[[0, 1, 1]]
    expected = np.linalg.solve(np.eye(40) - 0.8 * graph, np.eye(40, 3) @ (known / [1, 2]))
    found = _spreading._spread(x, known)
    np.testing.assert_allclose(found, expected / expected.sum(axis=1, keepdims=True), atol=1e-3)


@pytest.mark.parametrize(("teacher_noise", "spread_over"), [(0.1, 270), (100, 0)])
def test_they_are_used_only_if_cross_validation_says_that_they_help(teacher_noise, spread_over):
    student, teacher, y = features(0, teacher_noise)
    choice = selection(student, teacher, y).fit(np.arange(LABELLED))
    assert choice.candidate.unlabelled == spread_over
    plain = Classify().fit(student[:LABELLED], y[:LABELLED])
    ours, theirs = (
        np.mean(x.predict(student[300:]).argmax(1) == y[300:]) for x in (choice.task, plain)
    )
    assert ours >= theirs + 0.05 * bool(spread_over)


def test_a_fold_is_tested_without_its_own_labels_or_its_teachers_features():
    student, teacher, y = features(1, 0.5)
    folds = Folds.single(y[:LABELLED], None, np.arange(24, LABELLED))
    before = selection(student, teacher, y).held_out(folds)
    teacher[24:LABELLED] = 50
    np.testing.assert_array_equal(selection(student, teacher, y).held_out(folds), before)
    unlabelled = Unlabelled(teacher[LABELLED:], teacher[:LABELLED])
    assert set(unlabelled.classes(np.array([0, 2]), np.array([7, 4]))) == {4, 7}
