import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_ssl.evaluation.internal import Folds
from keras_ssl.transfer import Classify
from keras_ssl.transfer.internal import Candidate, Selection


def blobs(counts, distance=2.0, seed=0, width=6):
    y = np.repeat(np.arange(len(counts)), counts)
    noise = np.random.default_rng(seed).normal(size=(len(y), width))
    return (noise + distance * np.eye(width)[y]).astype("float32"), y


def petals(count, seed=0):
    """Each class lies in two opposite directions, which no line separates."""
    generator, y = np.random.default_rng(seed), np.arange(count) % 2
    x = generator.choice([-4, 4], (count, 1)) * np.eye(2)[y] + generator.normal(size=(count, 2))
    return x.astype("float32"), y


def test_the_head_that_suits_the_features_is_chosen():
    x, y = petals(300, seed=1)
    task = Classify().fit(*petals(60))
    assert (task.kind, np.mean(task.predict(x).argmax(axis=1) == y) > 0.95) == ("knn", True)
    # Far from the origin, all rows have nearly one direction.
    x, y = blobs([30, 30])
    assert Classify().fit(x * [1, 1, 9, 9, 9, 9] + 50, y).kind == "linear"


@pytest.mark.parametrize("data", [blobs([9, 20, 7]), petals(40)], ids=["linear", "knn"])
def test_its_layers_compute_what_it_predicts(data):
    task = Classify(recall=("1", 0.8)).fit(*data)
    features = keras.Input(data[0].shape[1:])
    found = keras.Model(features, task.layers(features))(data[0])
    np.testing.assert_allclose(found, task.predict(data[0]), atol=1e-5)


def test_a_rare_class_counts_as_much_as_a_common_one_unless_that_is_turned_off():
    x, y = blobs([1000, 1000], 1.2, seed=1)
    found = {}
    for balanced in (True, False):
        named = Classify(balanced=balanced).fit(*blobs([380, 20], 1.2)).predict(x).argmax(axis=1)
        found[balanced] = named[y == 1].mean(), 1 - named[y == 0].mean()
    assert min(found[True]) > 0.68
    assert found[False][0] < 0.4 < 0.95 < found[False][1]


def test_confidence_is_as_high_as_accuracy():
    new, y = blobs([1000] * 3, 1.5, seed=1, width=40)
    found = [Classify().fit(*blobs([60] * 3, 1.5, x, 40)).predict(new) for x in range(2, 8)]
    gaps = [shares.max(axis=1).mean() - np.mean(shares.argmax(axis=1) == y) for shares in found]
    assert np.abs(gaps).mean() < 0.04


@pytest.mark.parametrize("share", [0.6, 0.95])
def test_a_recall_that_is_asked_for_holds_on_new_rows(share):
    x, y = blobs([10, 2000, 10], 1.0, seed=99)
    tasks = [Classify(recall=("1", share)).fit(*blobs([80] * 3, 1.0, seed)) for seed in range(12)]
    recalls = [np.mean(task.predict(x[y == 1]).argmax(axis=1) == 1) for task in tasks]
    assert np.mean(recalls) == pytest.approx(share, abs=0.04)


def test_names_become_classes_and_a_number_that_no_row_has_is_never_named():
    x, y = blobs([8, 8], 6)
    task = Classify().fit(x, np.array(["oak", "ash"])[y])
    assert [task.classes[each] for each in task.predict(x[[0, -1]]).argmax(axis=1)] == [
        "oak",
        "ash",
    ]
    shares = Classify().fit(x, np.where(np.arange(16) == 3, -1, 2 * y)).predict(x)
    assert (shares[:, 1].max() < 1e-9, shares.argmax(axis=1).tolist()) == (True, (2 * y).tolist())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Classify(recall=("1", 0.95)).fit(*blobs([30, 5])), "at least 19 .* there are 5"),
        (lambda: Classify(recall=("cat", 0.5)).fit(*blobs([9, 9])), "Unknown class 'cat'"),
        (lambda: Classify(recall=("1", 95)), "between 0 and 1"),
        (lambda: Classify().fit(*blobs([9])), "two classes"),
        (lambda: Classify().fit(np.eye(3), [0.5, 1.5, 2.5]), "real numbers"),
        (lambda: Classify().predict(np.eye(3)), "not fitted"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@settings(max_examples=10)
@given(st.integers(0, 99), st.integers(0, 4))
def test_a_tested_label_has_no_part_in_what_is_said_of_its_fold(seed, fold):
    x, y = blobs([12, 9, 14], 1.0, seed)
    folds, task = Folds.crossed(y, None), Classify(classes=("a", "b", "c"))
    test = folds.repeats[0][fold].test

    def outputs(labels):
        taps = {"wide": x, "narrow": x[:, :2]}
        candidates = [c for tap in taps for c in task.candidates(taps[tap], labels, tap=tap)]
        selection = Selection(task, candidates, labels, None)
        # The folds were dealt by the true labels.
        selection._fold_of = Selection(task, candidates, y, None)._fold_of
        return selection.held_out(folds)[test]

    changed = y.copy()
    changed[test] = (y[test] + 1) % 3
    np.testing.assert_allclose(outputs(changed), outputs(y), atol=1e-6)


def test_nested_folds_share_their_fits():
    (x, y), task, fits = blobs([10, 10]), Classify(classes=("a", "b")), []
    (linear, _) = task.candidates(x, y)
    counted = Candidate("linear", x, lambda rows: fits.append(rows) or linear.fit(rows))
    selection = Selection(task, [counted], y, None)
    selection.held_out(Folds.crossed(y, None))
    selection.fit(np.arange(20))
    # Without each pair of folds, without each fold, and with all.
    assert len(fits) == 10 + 5 + 1
