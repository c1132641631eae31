"""The tasks on arrays: their promises hold, and their layers do what they do."""

import keras
import numpy as np
import pytest
from sklearn import linear_model, metrics

from keras_ssl import transfer
from keras_ssl.data.internal import Dataset
from keras_ssl.evaluation.internal import Folds, auroc
from keras_ssl.transfer import _bank, _ridge, _tiles


def in_layers(task, x):
    given = keras.Input(x.shape[1:])
    return keras.ops.convert_to_numpy(keras.Model(given, task.layers(given))(x))


def scores(task, outputs, truth):
    folds = Folds.single(np.zeros(len(truth), int), None, np.arange(len(truth)))
    dataset = Dataset(*[None] * 11, targets=truth)
    return {row["metric"]: row for row in task.outcome(outputs, folds, dataset).rows()}


@pytest.mark.parametrize("shape", [(30, 50), (50, 6)])
def test_ridge_has_the_penalty_with_the_least_leave_one_out_error(shape):
    generator = np.random.default_rng(0)
    x = generator.normal(3, 2, shape).astype("float32")
    y = x[:, :3].sum(axis=1) + generator.normal(0, 2, len(x))
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    expected = linear_model.RidgeCV(_ridge._PENALTIES * shape[1]).fit(z, y).predict(z)
    np.testing.assert_allclose(_ridge.linear(x, y).head(x)[:, 0], expected, atol=1e-2)


@pytest.mark.parametrize(("rows", "unit"), [(150, 1e-6), (1100, 1e6)])
def test_intervals_hold_their_share_in_any_unit(rows, unit):
    generator = np.random.default_rng(rows)
    x = generator.normal(size=(rows + 2000, 8)).astype("float32")
    y = unit * (50 + 2 * x[:, 0] - x[:, 1] + generator.normal(0, 0.5, len(x)))
    task = transfer.Regress().fit(x[:rows], np.append(np.nan, y[1:rows]))
    outputs = task.predict(x[rows:])
    np.testing.assert_allclose(in_layers(task, x[rows:]), outputs, rtol=1e-4)
    found = scores(task, outputs, y[rows:])
    assert 0.86 < found["coverage"]["value"] < 0.95
    assert found["r2"]["value"] == pytest.approx(metrics.r2_score(y[rows:], outputs[:, 0]))
    assert 0.92 < found["r2"]["low"] < found["r2"]["value"] < found["r2"]["high"] < 0.97


def test_a_kernel_follows_a_curve():
    x = np.random.default_rng(0).normal(size=(300, 3))
    task = transfer.Regress().fit(x[:200], x[:200, 0] ** 2)
    assert metrics.r2_score(x[200:, 0] ** 2, task.predict(x[200:])[:, 0]) > 0.9


def test_several_labels_are_scored_as_scikit_learn_does():
    generator = np.random.default_rng(0)
    y = (generator.random((600, 4)) < [0.5, 0.3, 0.1, 0.03]).astype("float32")
    x = (y @ generator.normal(size=(4, 16)) + generator.normal(size=(600, 16))).astype("float32")
    hidden = np.where(generator.random((300, 4)) < 0.3, np.nan, y[:300])
    task = transfer.Multilabel().fit(x[:300], hidden)
    outputs = task.predict(x[300:])
    np.testing.assert_allclose(in_layers(task, x[300:]), outputs, atol=1e-5)
    found = scores(task, outputs := outputs.round(1), y[300:])
    f1 = metrics.f1_score(y[300:], outputs > 0.5, average="macro")
    assert found["f1_macro"]["value"] == pytest.approx(f1)
    assert found["map"]["value"] == pytest.approx(metrics.average_precision_score(y[300:], outputs))
    assert f1 > 0.7


@pytest.mark.parametrize("seed", range(3))
def test_auroc_counts_ties_half(seed):
    values, y = np.random.default_rng(seed).integers([[5], [2]], size=(2, 40))
    counts = (np.bincount(values[y == kind], minlength=5) for kind in (0, 1))
    assert auroc(*counts) == pytest.approx(metrics.roc_auc_score(y, values))


@pytest.mark.parametrize("patches", [20_000, 60])
def test_the_rate_of_false_alarms_holds_however_small_the_bank(patches, monkeypatch):
    monkeypatch.setattr(_bank, "_MOST_PATCHES", patches)
    rates = []
    for seed in range(40):
        x = np.random.default_rng(seed).normal([3, 0, 0, 0], 1, (139, 3, 3, 4))
        task = transfer.Anomaly().fit(x[:39])
        rates.append(np.mean(task.predict(x[39:]).max(axis=(1, 2)) > 1))
        assert task.head.patches.shape[1] <= patches
    assert 0.025 < np.mean(rates) < 0.065
    np.testing.assert_allclose(in_layers(task, x)[..., 0], task.predict(x), atol=1e-4)


def test_copies_do_not_lower_the_threshold_and_few_images_state_their_rate():
    x = np.random.default_rng(0).normal([3, 0, 0], 1, (9, 3))
    alone, copied = (
        transfer.Anomaly().fit(x),
        transfer.Anomaly().fit([*x, *x], None, [*range(9)] * 2),
    )
    assert copied.threshold == pytest.approx(alone.threshold, rel=1e-4)
    assert copied.false_alarms == alone.false_alarms == 0.1
    with pytest.raises(ValueError, match="several normal images"):
        transfer.Anomaly().fit(x[:1])


def test_a_rare_class_outlives_the_sampling_of_patches(monkeypatch):
    monkeypatch.setattr("keras_ssl.transfer._segment._MOST_PATCHES", 300)
    generator = np.random.default_rng(1)
    masks = generator.choice(3, (4, 40, 40), p=[0.6, 0.39, 0.01])
    x = (np.eye(3)[masks] + generator.normal(0, 0.05, (4, 40, 40, 3))).astype("float32")
    large = masks.repeat(3, axis=1).repeat(2, axis=2)
    large[:, :9] = 255
    task = transfer.Segment().fit(x, large)
    assert (task.predict(x).argmax(axis=3) == masks).all()
    np.testing.assert_allclose(in_layers(task, x), task.predict(x), atol=1e-5)


@pytest.mark.parametrize("rows", [30, 100, 600])
def test_a_classifier_calls_few_of_its_own_unknown_and_all_that_are_far(rows):
    rates = []
    for seed in range(6):
        generator = np.random.default_rng(seed)
        y, centres = np.arange(rows + 500) % 3, generator.normal(size=(4, 32))
        x = (centres[y] + generator.normal(0, 0.5, (len(y), 32))).astype("float32")
        task = transfer.Classify().fit(x[:rows], y[:rows])
        rates.append(np.mean(task.predict(x[rows:]).sum(axis=1) < 0.5))
    assert 0.001 < np.mean(rates) < 0.025
    far = (centres[3] + generator.normal(0, 0.5, (50, 32))).astype("float32")
    assert task.predict(far).sum(axis=1) == pytest.approx(1e-5)
    both = np.concatenate([far, x[-50:]])
    np.testing.assert_allclose(in_layers(task, both), task.predict(both), rtol=1e-3)
    assert transfer.Classify(unknown=0).fit(x, y).predict(far).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(5))
def test_tiles_keep_the_scale_up_to_their_limit(seed):
    for size in np.random.default_rng(seed).integers(1, 40_000, (200, 2)) // 4**seed + 1:
        grid = np.array(_tiles.grid_for(size, (400, 500), 36))
        assert 1 <= grid.prod() <= 36
        if (np.ceil(size / [400, 500])).prod() <= 36:
            assert (size / (grid * [400, 500]) <= 1.5).all()


def test_a_tile_scores_the_mean_of_its_worst_patch_in_a_hundred():
    task = transfer.Anomaly().fit(np.tile(np.float32([1, 0]), (20, 20, 20, 1)))
    maps = np.tile(np.float32([1, 0]), (3, 20, 20, 1))
    for row, count in enumerate((1, 4, 20)):
        maps[row, 0, :count] = 0, 1
    scores = task.predict(maps).max(axis=(1, 2)) * task.threshold
    np.testing.assert_allclose(scores, [0.25, 1, 1], atol=1e-4)
