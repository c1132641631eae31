import os

import numpy as np
import pytest

from keras_ssl import data
from tests import files, parts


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


@pytest.mark.filterwarnings("ignore:Skipped")
def test_a_folder_without_a_readable_image_is_no_class(tmp_path):
    files.save(tmp_path / "ant/1.png", parts.images(1)[0])
    files.save(tmp_path / "bee/1.png", parts.images(1)[0]).write_text("not an image")
    files.save(tmp_path / "cat/1.png", parts.images(1)[0])
    found = data.load(tmp_path)
    assert (found.class_names, found.y_train.tolist()) == (("ant", "cat"), [0, 1])
