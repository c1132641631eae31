import os
from pathlib import Path

import numpy as np
import pytest

from keras_ssl import data
from keras_ssl.data import _cache
from keras_ssl.data._images import _decoding
from tests import files, parts


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that are decoded at their final size."""
    names, decode = [], _decoding.decode

    def spy(file, options):
        names.extend([os.path.basename(file.name)] * (options.at_least == (8, 8)))  # noqa: PTH119
        return decode(file, options)

    monkeypatch.setattr(_decoding, "decode", spy)
    return names


def test_a_messy_folder_loses_only_its_bad_files(tmp_path):
    tones = files.messy(tmp_path)
    os.mkfifo(tmp_path / "pipe.png")
    (tmp_path / "loop").symlink_to(tmp_path)
    before = files.contents(tmp_path)
    with pytest.warns(UserWarning, match=r"Skipped 5 .*empty\.jpg \(it is empty\)"):
        found = data.load(tmp_path)
    assert set(found.skipped) == {*files.BAD, "pipe.png"}
    assert dict(zip(found.train_paths, found.x_train[:].mean((1, 2, 3)), strict=True)) == (
        pytest.approx(tones, abs=1.5)
    )
    assert files.contents(tmp_path) == before


@pytest.mark.parametrize(
    ("names", "train", "test"),
    [
        (["1", "2"], [None, None], []),
        (["bus/1", "train/1"], ["bus", "train"], []),
        (["all/x/a/1", "all/x/b/deep/1", "notes"], ["a", "b", None], []),
        (["a/1", "b/1", "Unlabeled/1"], [None, "a", "b"], []),
        (["Train/a/1", "Train/b [1]/1", "val/b [1]/1"], ["a", "b [1]"], ["b [1]"]),
        (["set/train/a/1", "set/test/a/1", "set/val/a/1", "set/more/1"], [None, "a"], ["a", None]),
        (["labelled/a/1", "labelled/b/1", "unlabelled/1"], ["a", "b", None], []),
        (["seg_train/a/1", "seg_test/A/1"], ["a"], ["a"]),
        (["bullet train/1", "test tube/1"], ["bullet train", "test tube"], []),
        (["train/a/1", "test/images/1", "val/a/1"], ["a"], [None, "a"]),
        (["train/a/1", "test/1", "val/a/1"], ["a"], [None, "a"]),
    ],
)
def test_layouts(tmp_path, names, train, test):
    for name in names:
        files.save(tmp_path / name, parts.images(1)[0])
    found = data.load(tmp_path)

    def named(labels, paths):
        numbers = [-1] * len(paths) if labels is None else labels
        return [[*found.class_names, None][number] for number in numbers]

    assert named(found.y_train, found.train_paths) == train
    assert named(found.y_test, found.test_paths) == test
    assert sorted(found.train_paths + found.test_paths) == sorted(names)


def test_grey_files_get_one_channel_and_flags_choose_another_shape(tmp_path):
    files.save(tmp_path / "1.png", np.zeros((5, 7, 3), "uint8"))
    assert data.load(tmp_path).x_train.shape == (1, 5, 7, 1)
    assert data.load(tmp_path, image_size=(9, 4), channels=3).x_train.shape == (1, 9, 4, 3)


def test_each_file_is_decoded_once_until_it_changes(tmp_path, decoded):
    rows = files.flat(tmp_path, 6)
    first = data.load(tmp_path).x_train
    before = first[:]
    assert len(decoded) == 6
    path = tmp_path / rows[0][0]
    status = path.stat()
    files.save(path, np.zeros(parts.SHAPE, "uint8"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    (tmp_path / rows[5][0]).unlink()
    second = data.load(tmp_path).x_train
    assert decoded[6:] == ["00.png"]
    assert not second[0].any()
    np.testing.assert_array_equal(second[1:], before[1:5])
    np.testing.assert_array_equal(first, before)


def test_an_interrupted_pass_is_continued(tmp_path, decoded):
    files.flat(tmp_path, 6)
    whole = data.load(tmp_path).x_train
    expected, cache = whole[:], whole.cache
    os.truncate(cache.path, 4 * cache.record_size + 10)
    np.testing.assert_array_equal(data.load(tmp_path).x_train, expected)
    assert len(decoded) == 6 + 2


def test_a_damaged_cache_is_noticed_and_mended_while_it_is_open(tmp_path, monkeypatch):
    # Windows cannot delete an open file.
    monkeypatch.delattr(Path, "unlink")
    files.flat(tmp_path, 2)
    images = data.load(tmp_path).x_train
    expected, path = images[:], images.cache.path
    path.write_bytes(path.read_bytes()[:-9] + bytes(9))
    with pytest.raises(OSError, match="was damaged"):
        images[1]
    np.testing.assert_array_equal(data.load(tmp_path).x_train, expected)


def test_the_cache_does_not_grow_without_end(tmp_path, monkeypatch):
    monkeypatch.setattr(_cache, "_SPARE_BYTES", 0)
    files.save(tmp_path / "kept.png", parts.images(1)[0])
    for seed in range(8):
        image = files.save(tmp_path / "new.png", parts.images(1, seed=seed)[0])
        images = data.load(tmp_path).x_train
    cache = images.cache
    assert cache.path.stat().st_size <= 4 * cache.record_size
    np.testing.assert_array_equal(images, [parts.images(1)[0], data.read_image(image)])


def test_a_set_too_big_for_the_disk_is_refused_before_it_is_read(tmp_path):
    files.flat(tmp_path, 1)
    with pytest.raises(OSError, match="smaller `image_size`"):
        data.load(tmp_path, image_size=20_000_000)
