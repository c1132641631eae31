import numpy as np
import pytest
from PIL import Image

from keras_ssl import data
from tests import parts


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **{"format": "PNG", **options})


def test_the_sample_is_balanced():
    sample = data.load()
    assert np.bincount(sample.y_train).tolist() == [500] * 10
    assert np.bincount(sample.y_test).tolist() == [200] * 10


def test_class_folders_share_their_numbers_across_splits(tmp_path):
    images = parts.images(4)
    names = ["Train/b [1]/x.PNG", "Train/b [1]/deep/y.jpg", "Train/猫/z", "val/猫/w.png"]
    for name, image in zip(names, images, strict=True):
        save(tmp_path / name, image)
    found = data.load(tmp_path)
    assert found.class_names == ("b [1]", "猫")
    assert (found.y_train.tolist(), found.y_test.tolist()) == ([0, 0, 1], [1])
    np.testing.assert_array_equal(found.x_train, images[[1, 0, 2]])


def test_bad_files_are_named_and_labels_stay_in_line(tmp_path):
    save(tmp_path / "a/1.png", parts.images(1, (20, 30, 3))[0])
    save(tmp_path / "b/2.png", np.full((40, 20), 9, "uint8"))
    (tmp_path / "a/0.jpg").write_text("not an image")
    (tmp_path / "a/.DS_Store").write_text("")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    with pytest.warns(UserWarning, match=r"Skipped 1 .*0\.jpg$"):
        found = data.load(tmp_path)
    assert found.x_train.shape == (2, 20, 20, 3)
    assert found.y_train.tolist() == [0, 1]
    assert (found.x_train[1] == 9).all()


def test_a_class_may_be_called_train(tmp_path):
    for name in ("bus", "train"):
        save(tmp_path / name / "1.png", parts.images(1)[0])
    assert data.load(tmp_path).class_names == ("bus", "train")


def test_a_flat_grey_folder_has_no_labels_and_one_channel(tmp_path):
    save(tmp_path / "1.png", np.zeros((5, 7), "uint8"))
    found = data.load(tmp_path)
    assert (found.x_train.shape, found.y_train) == ((1, 5, 7, 1), None)


def test_photos_come_upright_and_16_bits_stay_a_ramp(tmp_path):
    image, exif = parts.images(1, (4, 6, 3))[0], Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / "turned.png", np.rot90(image), exif=exif)
    np.testing.assert_array_equal(data.read_image(tmp_path / "turned.png"), image)
    save(tmp_path / "deep.png", np.arange(256, dtype="uint16")[None] * 257)
    assert data.read_image(tmp_path / "deep.png", 1).ravel().tolist() == list(range(256))


GREY = parts.images(4, (6, 6))


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (GREY, np.array([0, 1, 1, 2])),
        (GREY[..., None] / 255, np.array([[0.0], [1.0], [1.0], [2.0]])),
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
        ({"x_train": np.zeros((4, 64))}, r"shape \(4, 64\)"),
        ({"x_train": GREY * np.nan}, "NaN"),
        ({"x_train": np.array([GREY, None], object)}, "plain arrays"),
    ],
)
def test_bad_arrays_are_explained(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        data.load(tmp_path / "a.npz")


def test_a_set_too_big_for_memory_is_refused_before_it_is_read(tmp_path):
    save(tmp_path / "1.png", parts.images(1)[0])
    with pytest.raises(ValueError, match="smaller `image_size`"):
        data.load(tmp_path, image_size=2_000_000)


def test_a_prepared_tfds_set_is_read_offline(tmp_path, monkeypatch):
    import tensorflow as tf
    import tensorflow_datasets as tfds

    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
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
        {"train": rows.take(6), "test": rows.take(2)},
        data_dir=str(tmp_path),
    )
    found = data.load("tfds:counting")
    assert sorted(found.x_train[:, 0, 0, 0]) == list(range(6))
    np.testing.assert_array_equal(found.x_train[:, 0, 0, 0] % 2, found.y_train)
    assert (len(found.x_test), found.class_names) == (2, ("even", "odd"))
