import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, confusion_matrix
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from keras_ssl.evaluation import _classes, _intervals, _probes
from keras_ssl.evaluation.internal import Features, Folds, Outcome, examine, rank


def one_split(count, groups=None):
    """One split that tests so many rows of one class."""
    return Folds.single(np.zeros(count, int), groups, np.arange(count))


def once(labels):
    folds = Folds.crossed(labels, None)
    return Folds(labels, None, folds.repeats[:1])


def probed(x, folds):
    features = Features(x.astype("float32"), folds, np.arange(len(x)))
    return features, examine({"x": features})["x"]


def blobs(labels, distance, seed=0, width=8):
    noise = np.random.default_rng(seed).normal(size=(len(labels), width))
    return noise + distance * np.eye(width)[labels]


@given(st.lists(st.integers(2, 12), min_size=2, max_size=4), st.integers(1, 4), st.integers(0, 99))
def test_each_repeat_tests_each_row_once_and_keeps_groups_whole(sizes, per_group, seed):
    generator = np.random.default_rng(seed)
    of_group = generator.permutation(np.repeat(np.arange(len(sizes)), sizes))
    groups = np.repeat(np.arange(len(of_group)), per_group)
    labels = of_group[groups]
    for splits in Folds.crossed(labels, groups if per_group > 1 else None).repeats:
        assert sorted(row for split in splits for row in split.test) == list(range(len(labels)))
        for train, test in splits:
            assert not set(groups[train]) & set(groups[test])
            assert len(train) + len(test) == len(labels)
        counts = [np.bincount(labels[split.test], minlength=len(sizes)) for split in splits]
        assert np.ptp(counts, axis=0).max() <= per_group


def test_a_class_of_one_image_teaches_and_is_not_tested():
    folds = Folds.crossed(np.array([0, 0, 1, 1, 2]), None)
    assert (folds.tested.tolist(), folds.count) == ([0, 1, 2, 3], 2)
    assert all(4 in split.train for split in folds.repeats[0])


@pytest.mark.parametrize("right", [0, 150, 399, 400])
def test_an_accuracy_has_wilsons_interval(right):
    found = _intervals.accuracy(1.0 * (np.arange(400) < right), one_split(400), False)
    expected = stats.binomtest(right, 400).proportion_ci(method="wilson")
    assert found == pytest.approx((right / 400, *expected), abs=5e-4)


@given(st.integers(0, 99))
def test_a_gap_has_the_paired_t_interval(seed):
    a, b = 1.0 * (np.random.default_rng(seed).random((2, 500)) < [[0.8], [0.7]])
    found = _intervals.gap(a, b, one_split(500), False)
    assert found[1:] == pytest.approx(stats.ttest_rel(a, b).confidence_interval(), abs=3e-4)
    of_three = _intervals.gap(a, b, one_split(500), False, among=3)
    expected = stats.ttest_rel(a, b).confidence_interval(1 - 0.05 / 3)
    assert of_three[1:] == pytest.approx(expected, abs=3e-4)


def test_copies_within_a_group_are_no_new_evidence():
    a, b = 1.0 * (np.random.default_rng(0).random((2, 30)) < 0.7)
    copies = one_split(300, np.repeat(np.arange(30), 10))
    many = np.repeat(a, 10), np.repeat(b, 10)
    assert _intervals.gap(*many, copies, False) == pytest.approx(
        _intervals.gap(a, b, one_split(30), False)
    )
    assert _intervals.accuracy(many[0], copies, False) == pytest.approx(
        _intervals.accuracy(a, one_split(30), False)
    )


def test_folds_widen_an_interval_and_agreement_on_a_few_images_proves_nothing():
    labels, (a, b) = np.zeros(500, int), 1.0 * (np.random.default_rng(0).random((2, 500)) < 0.5)
    crossed, single = (
        _intervals.gap(a, b, x, False) for x in (Folds.crossed(labels, None), one_split(500))
    )
    assert np.ptp(crossed) / np.ptp(single) == pytest.approx(1.25**0.5, abs=1e-3)
    assert _intervals.gap(np.ones(10), np.ones(10), one_split(10), False).high > 0.2


def test_both_linear_probes_follow_scikit_learn_with_fewer_rows_than_features():
    labels, asked = np.repeat([0, 1, 2], [30, 8, 4]), np.arange(300) % 3
    x, queries = (blobs(y, 2, len(y), width=60).astype("float32") for y in (labels, asked))
    reference = make_pipeline(StandardScaler(), LogisticRegression(C=1 / 3, tol=1e-8))
    chances = reference.fit(x, labels).predict_proba(queries)
    plain, balanced = _probes.linear_guesses(x, labels, queries, asked, True)
    assert np.mean(plain.classes == chances.argmax(axis=1)) > 0.99
    assert np.mean(balanced.classes == (chances / [30, 8, 4]).argmax(axis=1)) > 0.99
    assert np.mean(balanced.classes == asked) > np.mean(plain.classes == asked) + 0.05


def test_balanced_scores_find_a_rare_class_that_plain_knn_never_names():
    labels = np.repeat([0, 1], [95, 5])
    _, outcome = probed(blobs(labels, 8) + 20, once(labels))
    row = outcome.row("knn_top1", str)
    assert (row["value"], row["never_named"]) == (0.95, ["1"])
    for metric in ("knn_balanced", "linear_balanced"):
        value, low, _ = outcome.accuracy(metric)
        # Five images say little of their class, however many the other has.
        assert (value, round(low, 1)) == (1, 0.8)


def test_the_details_add_up_and_a_wrong_label_is_the_worst_mistake():
    labels = np.repeat([0, 1, 2], [30, 20, 10])
    x = blobs(labels, 3)
    x[7] = 6 * np.eye(8)[2]
    features, outcome = probed(x, once(labels))
    (guesses,) = outcome.guesses["linear_balanced"]
    expected, value = confusion_matrix(labels, guesses), balanced_accuracy_score(labels, guesses)
    assert _classes.confusion(outcome, "linear_balanced") == {
        x: n for x, n in np.ndenumerate(expected) if n
    }
    assert _classes.recalls(outcome, "linear_balanced")[0] == (
        0,
        30,
        pytest.approx(expected[0, 0] / 30),
    )
    assert _classes.worst_mistakes(outcome, "linear_balanced", 1) == [(7, 2)]
    sizes, values = zip(*(x.values() for x in _classes.label_curve(features, outcome)), strict=True)
    assert sizes == (1, 2, 5, 10, 16)
    assert 0.4 < values[0] < values[-1] - 0.1
    assert values[-1] == pytest.approx(value)


def test_a_lead_must_outlast_the_choice_among_models():
    folds = once(np.zeros(100, int))

    def missing(count):
        guesses = 1 * (np.arange(100) < count)[None]
        return Outcome(
            folds, dict.fromkeys(("knn_balanced", "linear_balanced", "linear_top1"), guesses)
        )

    models, (gap,) = rank({"b": missing(7), "a": missing(0)})
    assert [(row["model"], row["accuracy"]) for row in models] == [("a", 1), ("b", 0.93)]
    assert (gap["ahead"], gap["is_clear"]) == ("a", True)
    assert not rank({"b": missing(7), "a": missing(0), "c": missing(50)})[1][0]["is_clear"]
