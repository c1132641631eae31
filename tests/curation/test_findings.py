import numpy as np
import pytest
from PIL import Image

from keras_ssl import curation, data
from tests import files


def classes(counts, seed=0, noise=0.5):
    labels = np.repeat(np.arange(len(counts)), counts)
    random = np.random.default_rng(seed)
    return random.normal(size=(len(counts), 32))[labels] + noise * random.normal(
        size=(len(labels), 32)
    ), labels


def members(groups):
    return [np.flatnonzero(groups == group).tolist() for group in range(groups.max() + 1)]


@pytest.mark.parametrize("offset", [0, 5], ids=["spread out", "in a narrow cone"])
def test_one_threshold_finds_the_copies_and_those_across_the_splits_come_first(offset):
    x, _ = classes([50] * 4)
    x[[1, 2, 199]] = x[[0, 0, 70]] + 0.1 * np.random.default_rng(1).normal(size=(3, 32))
    groups, crosses = curation.duplicates(x + offset, is_test=np.arange(200) >= 150)
    assert members(groups) == [[70, 199], [0, 1, 2]]
    assert np.flatnonzero(crosses).tolist() == [70, 199]


def test_a_group_may_be_larger_than_the_neighbours_that_are_looked_at():
    x, _ = classes([50] * 4)
    x[:40] = x[0] + 0.02 * np.random.default_rng(1).normal(size=(40, 32))
    assert members(curation.duplicates(x).groups) == [list(range(40))]


def test_pixels_confirm_a_cropped_copy_and_refute_a_look_alike():
    x, _ = classes([30])
    x[[1, 2]] = x[0] + 0.01
    images = files.scenes(30)
    images[1] = Image.fromarray(images[0]).crop((6, 0, 48, 43)).resize((30, 30)).resize((48, 48))
    assert members(curation.duplicates(x).groups) == [[0, 1, 2]]
    assert members(curation.duplicates(x, images).groups) == [[0, 1]]


def test_mirrored_and_turned_copies_are_found_whatever_their_features():
    x, images = np.random.default_rng(0).normal(size=(30, 32)), files.scenes(30)
    images[1], images[5], images[29] = images[0, :, ::-1], np.rot90(images[0]), images[9, ::-1]
    groups, crosses = curation.duplicates(x, images, is_test=np.arange(30) > 25)
    assert members(groups) == [[9, 29], [0, 1, 5]]
    assert np.flatnonzero(crosses).tolist() == [9, 29]


@pytest.mark.parametrize("count", [1, 2, 3])
def test_tiny_sets(count):
    x = np.eye(4)[:count]
    assert members(curation.duplicates(x, files.scenes(count)).groups) == []
    np.testing.assert_allclose(curation.outliers(x), float(count > 1))
    assert sorted(curation.select(x, 5)) == list(range(count))


def test_outliers_equal_their_formula():
    x, _ = classes([40, 40, 1])
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    expected = np.sort(1 - unit @ unit.T)[:, 1:6].mean(axis=1)
    np.testing.assert_allclose(curation.outliers(x, k=5), expected, atol=1e-5)
    assert expected.argmax() == 80


def test_select_takes_one_of_each_class_by_size_and_skips_what_is_labelled():
    x, labels = classes([20, 80, 10, 40], noise=0.2)
    assert labels[curation.select(x, 4)].tolist() == [1, 3, 0, 2]
    for labelled in ([25, 0], np.isin(np.arange(150), [25, 0])):
        assert labels[curation.select(x, 2, labelled)].tolist() == [3, 2]
        assert set(curation.select(x, 500, labelled)) == set(range(150)) - {25, 0}
    with pytest.raises(ValueError, match="labels >= 0"):
        curation.select(x, 2, labels)


def test_flipped_labels_are_the_most_doubtful_and_get_their_own_back():
    x, true = classes([40, 40, 40, 1])
    given = true.copy()
    given[[3, 50, 100, 7]] = 1, 2, 0, -1
    scores, suggested = curation.doubtful_labels(x, given)
    assert np.flatnonzero(scores > 0.5).tolist() == [3, 50, 100]
    assert np.flatnonzero(np.isnan(scores)).tolist() == [7, 120]
    assert np.flatnonzero(suggested != true).tolist() == [7]


def test_the_rows_of_a_group_do_not_vouch_for_each_other():
    x, labels = classes([40, 40], noise=1)
    x[:12], labels[:12] = x[0], 1
    assert curation.doubtful_labels(x, labels).scores[0] < 0.5
    assert curation.doubtful_labels(x, labels, np.maximum(np.arange(80), 11)).scores[0] > 0.5


@pytest.mark.parametrize("blank", [None, "", np.nan, -1])
def test_a_blank_is_no_label_and_no_group(blank):
    x, _ = classes([10, 10])
    labels = ["a"] * 7 + [blank] * 6 + ["b"] * 7
    scores, _ = curation.doubtful_labels(x, labels, groups=[blank] * 18 + ["g"] * 2)
    assert np.flatnonzero(~(scores < 0.5)).tolist() == list(range(7, 13))


def test_names_of_splits_are_not_taken_for_flags():
    with pytest.raises(ValueError, match="flags"):
        curation.duplicates(np.eye(2), is_test=["train", "test"])


@pytest.mark.parametrize("least", [-9, 1.2], ids=["dense", "sparse"])
def test_a_crowd_of_equal_rows_is_one_group_in_an_approximate_index(least, monkeypatch):
    monkeypatch.setattr(curation._index, "MOST_FOR_EXACT", 0)
    monkeypatch.setattr(curation._index, "_MOST_CELLS_FOR_ALL", 2)
    x, _ = classes([200] * 10, noise=1)
    x[:1000] = x[0]
    assert members(curation.duplicates(np.where(x > least, x, 0)).groups)[0] == list(range(1000))


def test_garments_of_one_outline_are_no_copies():
    images = data.load().x_test[:1000]
    features = np.random.default_rng(0).normal(size=(len(images), 32))
    assert curation.duplicates(features, images).groups[[86, 366]].tolist() == [-1, -1]
