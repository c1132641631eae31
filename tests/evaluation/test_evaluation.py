import tracemalloc

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from keras_ssl import evaluation, models
from keras_ssl.evaluation import _taps
from keras_ssl.evaluation._regression import Regression
from tests import parts


def blobs(count, seed=0, width=6):
    generator = np.random.default_rng(seed)
    y = generator.integers(0, 3, count)
    x = (generator.normal(size=(count, width)) + np.eye(3, width)[y] * 1.5).astype("float32")
    return x, y


@given(st.integers(1, 300), st.integers(1, 50))
def test_knn_equals_scikit_learn(k, seed):
    train, test = blobs(100, seed), blobs(60)
    reference = KNeighborsClassifier(
        min(k, 100), metric="cosine", weights=lambda d: np.exp(-d / 0.1)
    )
    assert evaluation.knn(*train, *test, k) == pytest.approx(reference.fit(*train).score(*test))


@pytest.mark.parametrize("penalty", [3.0, 300.0])
def test_the_regression_reaches_scikit_learns_optimum_on_correlated_features(penalty):
    x, y = blobs(1500)
    x = (x @ (np.eye(6) + 20) * np.geomspace(1e-3, 1e3, 6) + 5).astype("float32")
    standard = StandardScaler().fit_transform(x.astype("float64"))
    reference = LogisticRegression(C=1 / penalty, tol=1e-9, max_iter=5000).fit(standard, y)
    predicted = Regression(x, 3).fit(slice(None), y, penalty).predict(x)
    assert np.mean(predicted == reference.predict(standard)) > 0.995


@pytest.mark.parametrize("probe", [evaluation.knn, evaluation.linear_probe])
def test_unlabelled_rows_are_not_a_class(probe):
    (x, y), (tx, ty) = blobs(200), blobs(80, 1)
    padded = np.r_[x, tx, tx], np.r_[y, [-1] * 160], np.r_[tx, x], np.r_[ty, [-1] * 200]
    assert probe(*padded) == probe(x, y, tx, ty) > 0.6


@pytest.mark.parametrize("probe", [evaluation.knn, evaluation.linear_probe])
def test_test_labels_choose_nothing(probe):
    """With fixed predictions, each row is right under exactly one of the three relabellings."""
    train, (x, y) = blobs(300, width=100), blobs(90, 1, width=100)
    assert sum(probe(*train, x, (y + shift) % 3) for shift in range(3)) == pytest.approx(1)


@pytest.mark.parametrize("probe", [evaluation.knn, evaluation.linear_probe])
def test_dead_features_one_class_and_named_classes_work(probe):
    assert probe(np.zeros((3, 2)), [7, 7, 7], np.zeros((2, 2)), [7, 1]) == 0.5
    assert probe(np.eye(2), ["cat", "dog"], np.eye(2), ["cat", "dog"]) == 1


def test_knn_on_100_000_rows_never_holds_the_whole_product():
    train, test = blobs(100_000), blobs(2000, 1)
    tracemalloc.start()
    accuracy = evaluation.knn(*train, *test)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert accuracy > 0.7
    assert peak < 100_000 * 2000 * 4 / 2


def test_taps_are_scored_in_groups_and_one_too_wide_on_a_sample(monkeypatch):
    encoder = models.SimCLR(parts.backbone(), parts.PROJECTORS["topk"]()).encoder
    split = parts.images(), parts.labels(), parts.images(seed=1), parts.labels()
    everything = evaluation.score_taps(encoder, *split)
    monkeypatch.setattr(_taps, "_FEATURE_BYTES", 32 * 4 * 20)
    with pytest.warns(UserWarning, match="`code` is scored on 62% of the images"):
        narrow = evaluation.score_taps(encoder, *split)
    assert [row["tap"] for row in narrow] == [row["tap"] for row in everything]
    assert (narrow[:2], narrow[4:]) == (everything[:2], everything[4:])


@pytest.mark.parametrize("seed", range(3))
def test_each_selected_feature_explains_the_most_that_is_left(seed):
    generator = np.random.default_rng(seed)
    z = np.maximum(generator.normal(size=(60, 4)) @ generator.normal(size=(4, 7)), 0) + 0.01
    z = np.column_stack([np.zeros(60), z, z[:, 0]])
    order = evaluation.select_features(z, 9, "explained_variance").tolist()
    x = z / np.linalg.norm(z, axis=1, keepdims=True)
    x -= x.mean(axis=0)

    def left(columns):
        return np.square(x - x[:, columns] @ np.linalg.lstsq(x[:, columns], x)[0]).sum()

    for count in range(4):
        best = min(left([*order[:count], each]) for each in range(9))
        assert left(order[: count + 1]) == pytest.approx(best, rel=1e-4)
    assert sorted(order) == list(range(9))
    assert order[-1] == 0
    assert order[-2] in (1, 8)


def test_a_lone_image_is_run_as_a_pair_and_gives_one_row():
    x, sizes = np.random.default_rng(0).uniform(0, 255, (3, 8, 8, 3)), []
    encoder = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Conv2D(2, 3)])
    predict = encoder.predict_on_batch
    encoder.predict_on_batch = lambda batch: sizes.append(len(batch)) or predict(batch)
    alone, together = (evaluation.features(encoder, each)["backbone"] for each in (x[:1], x))
    np.testing.assert_allclose(alone, together[:1], rtol=1e-4, atol=1e-3)
    assert sizes == [2, 3]
