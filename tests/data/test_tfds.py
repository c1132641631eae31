import socket

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

from keras_ssl import data
from keras_ssl.data.internal import Preprocessing
from tests import parts


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))


def test_a_prepared_set_is_decoded_once_and_streamed(tmp_path, monkeypatch):
    images = np.arange(6, dtype="uint8")[:, None, None, None] * np.ones(parts.SHAPE, "uint8")
    rows = tf.data.Dataset.from_tensor_slices({"image": images, "label": np.arange(6) % 2})
    features = {
        "image": tfds.features.Image(shape=parts.SHAPE),
        "label": tfds.features.ClassLabel(names=["even", "odd"]),
    }
    tfds.dataset_builders.store_as_tfds_dataset(
        "counting",
        "1.0.0",
        tfds.features.FeaturesDict(features),
        {"train": rows.take(4), "unlabelled": rows.skip(4).take(2), "test": rows.take(2)},
        data_dir=str(tmp_path),
    )
    data.load("tfds:counting")
    with monkeypatch.context() as patch:
        patch.delattr(Preprocessing, "conform")
        found = data.load("tfds:counting")
    assert not isinstance(found.x_train, np.ndarray)
    assert sorted(found.x_train[:, 0, 0, 0]) == list(range(6))
    tones = found.x_train[:, 0, 0, 0].astype(int)
    np.testing.assert_array_equal(np.where(tones < 4, tones % 2, -1), found.y_train)
    assert (len(found.x_test), found.class_names) == (2, ("even", "odd"))
    np.testing.assert_array_equal(found.x_test[:, 0, 0, 0] % 2, found.y_test)
    assert sorted(found.x_test[:, 0, 0, 0]) == [0, 1]
    assert len(data.load("tfds:counting", test_split="none").x_train) == 8
    assert len(data.load("tfds:counting", rules_off=["names"]).x_train) == 4


def test_a_download_is_announced_and_is_not_retried_offline(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/a.zip"

        class Unprepared(tfds.core.GeneratorBasedBuilder):
            VERSION = tfds.core.Version("1.0.0")
            url_infos = {url: None}  # noqa: RUF012
            _split_generators = _generate_examples = download_and_prepare = None

            def _info(self):
                return tfds.core.DatasetInfo(builder=self)

        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        with (
            pytest.warns(UserWarning, match="Downloading tfds:unprepared"),
            pytest.raises(OSError, match=r"cannot be reached\. Go online"),
        ):
            data.load("tfds:unprepared")
