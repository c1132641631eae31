import numpy as np
import pytest

from keras_ssl import data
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
        ({"images": GREY}, r"\['images'\]. Expected `x_train`"),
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
