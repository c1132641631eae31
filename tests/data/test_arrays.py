import numpy as np
import pytest

from keras_ssl import data
from keras_ssl._base.settings import DataConfig
from keras_ssl.data.internal import open_dataset
from tests import parts


def test_the_sample_is_balanced():
    sample = data.load()
    assert np.bincount(sample.y_train).tolist() == [500] * 10
    assert np.bincount(sample.y_test).tolist() == [200] * 10


GREY = parts.images(4, (6, 6))


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (GREY, np.array([0, 1, 1, 2])),
        (GREY[..., None] / 255, np.array([[0.0], [1.0], [1.0], [2.0]])),
        ((GREY * np.int32(257) - 32768).astype("int16"), np.array([0, 1, 1, 2])),
        ((GREY * np.int32(257)).astype(">u2"), np.array([0, 1, 1, 2], ">i4")),
        ((GREY / 255).astype(">f4"), np.array([b"a", b"b", b"b", "é".encode()])),
        (GREY.astype("int64"), np.eye(3)[[0, 1, 1, 2]]),
        (GREY.astype("uint16") * 257, np.array(["ant", "bee", "bee", "cat"])),
    ],
)
def test_arrays_in_ordinary_forms_read_alike(tmp_path, x, y):
    np.savez_compressed(tmp_path / "a.npz", x_train=x, y_train=y)
    found = data.load(tmp_path / "a.npz")
    np.testing.assert_allclose(found.x_train, GREY[..., None], atol=1e-3)
    assert found.y_train.tolist() == [0, 1, 1, 2]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"arr_0": GREY, "arr_1": GREY}, r"\['arr_0', 'arr_1'\]. Expected `x_train`"),
        ({"images": GREY, "X": GREY}, "could be in `images` and `X`"),
        ({"x": GREY, "y": np.arange(4), "labels": np.arange(4)}, "could be in `y` and `labels`"),
        (
            {"x_train": GREY, "y_train": list("abab"), "x_test": GREY, "y_test": [0, 1, 0, 1]},
            "`y_train` are names and those of `y_test` are numbers",
        ),
        ({"x_train": GREY, "y_train": np.arange(3)}, "each of 4 images"),
        ({"x_train": GREY, "y_train": np.arange(4) / 3}, "whole class numbers"),
        ({"x_train": np.zeros((4, 3, 8, 8))}, "channels-first"),
        ({"x_train": np.zeros((4, 3, 8, 12))}, "channels-first"),
        ({"x_train": np.zeros((4, 13, 32, 32))}, "channels-first"),
        ({"x_train": np.zeros((4, 64))}, r"shape \(4, 64\)"),
        ({"x_train": GREY * np.nan}, "NaN"),
        ({"x_train": np.array([GREY, None], object)}, "plain arrays"),
    ],
)
def test_bad_arrays_are_explained(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        data.load(tmp_path / "a.npz")


@pytest.mark.parametrize(
    "keys", ["x y", "Images Labels", "data target", "X_train Y_train", "trainX trainY", "arr_0"]
)
def test_arrays_go_by_their_usual_names(tmp_path, keys):
    with (tmp_path / "download").open("wb") as file:
        np.savez(file, **dict(zip(keys.split(), (GREY, [0, 1, 1, 2]), strict=False)))
    found = data.load(tmp_path / "download")
    np.testing.assert_array_equal(found.x_train[..., 0], GREY)
    assert found.y_train is None if keys == "arr_0" else found.y_train.tolist() == [0, 1, 1, 2]


def test_the_test_split_of_arrays_can_be_chosen(tmp_path):
    path, arrays = tmp_path / "a.npz", {}
    for number, split in enumerate(("train", "val", "test")):
        arrays |= {f"{split}_images": GREY[[number]], f"{split}_labels": [[number]]}
    np.savez(path, **arrays)
    assert data.load(path).y_test.tolist() == [2]
    assert data.load(path, test_split="val").y_test.tolist() == [1]
    everything = data.load(path, test_split="none")
    np.testing.assert_array_equal(everything.x_train[..., 0], GREY[everything.y_train])
    assert (sorted(everything.y_train), everything.x_test) == ([0, 1, 2], None)
    assert data.load(path, class_depth=0).y_train is None
    finding = open_dataset(DataConfig(data=str(path))).assumptions[0].finding
    assert finding == "Training uses `train`, and testing `test`. Neither uses `val`."
    with pytest.raises(ValueError, match="takes `val` and `test`"):
        data.load(path, test_split="dev")
    with pytest.raises(ValueError, match="--leave-out is about folders"):
        data.load(path, leave_out=["val"])


def test_numbers_as_text_in_one_split_are_the_classes_of_the_other(tmp_path):
    path, y = tmp_path / "a.npz", np.array([0, 2, 10, 11])
    np.savez(path, x_train=GREY, y_train=y.astype(str), x_test=GREY, y_test=y)
    found = data.load(path)
    assert found.y_train.tolist() == found.y_test.tolist() == y.tolist()


def test_without_the_rule_of_names_only_our_own_arrays_are_read(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=GREY, x_val=GREY, data=GREY[:1])
    assert len(data.load(tmp_path / "a.npz").x_test) == 4
    assert data.load(tmp_path / "a.npz", rules_off=["names"]).x_test is None
