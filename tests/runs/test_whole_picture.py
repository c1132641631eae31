"""Training crops come from all of a picture, and scoring can take all of it."""

import logging
import tomllib
import types

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_ssl as kssl
from keras_ssl import data, runs
from keras_ssl._base.settings import Recipe
from keras_ssl.data._images import _decoding
from keras_ssl.data.internal import Preprocessing
from keras_ssl.models.internal import make_views
from keras_ssl.runs._training import _pixels
from tests import files, parts


def strips(folder, count=48, seed=0):
    """Noise of 3:1. Only a bar in the outer tenth, at either end, tells the classes apart."""
    generator = np.random.default_rng(seed)
    for index in range(count):
        image = generator.integers(90, 160, (40, 120, 3), "uint8")
        ends = slice(12) if index % 4 < 2 else slice(-12, None)
        image[:, ends] = [(255, 0, 0), (0, 0, 255)][index % 2]
        files.save(folder / ["red", "blue"][index % 2] / f"{index:02}.png", image)
    return folder


def views_of(folder, count, settings, **changes):
    recipe, dataset = parts.prepared(data=folder, framing="centre", **settings)
    batch = {name: x[np.zeros(count, int)] for name, x in _pixels.to_crop(dataset).items()}
    table = {**recipe.augmenter[0], "jitter_probability": 0, **changes}
    table = {key: value for key, value in table.items() if key != "type"}
    augmenter = kssl.layers.Augmenter(**table | {"grayscale_probability": 0})
    return np.asarray(make_views(batch["image"], [augmenter], 0, batch.get("aspect"))[0])


@pytest.mark.slow
def test_a_mark_in_the_outer_tenth_is_learned_and_scored(tmp_path, caplog):
    folder = tmp_path / "strips"
    strips(folder / "train"), strips(folder / "test", 40, seed=1)
    settings = parts.settings("supervised", epochs=25, evaluate=True, monitor_every=0)
    settings |= {"image_size": [8, 24], "batch_size": 16, "method.num_classes": 2}
    runs.train(folder, tmp_path / "run", settings=settings)
    # The run's own classifier has seen crops alone, and is not a probe on whole images.
    log = parts.log_of(tmp_path / "run")
    assert np.mean([line["loss"] for line in log[-5:]]) < 0.75 * np.log(2)
    assert min(row["value"] for row in runs.evaluate(tmp_path / "run")) > 0.95
    with caplog.at_level(logging.INFO, "keras_ssl"):
        centres = runs.evaluate(tmp_path / "run", image_size=8, framing="centre")
    assert max(row["value"] for row in centres) < 0.75
    assert "by its centre, without 67% of a typical one. [--framing whole]" in caplog.text
    wholes = runs.evaluate(tmp_path / "run", image_size=8, framing="whole")
    assert min(row["value"] for row in wholes) > 0.95
    found = runs.export(tmp_path / "run", tmp_path / "a.keras", classifier=True)
    assert found["input_shape"] == (None, 8, 24, 3)
    with pytest.raises(FileExistsError, match="reads its images"):
        runs.export(tmp_path / "run", tmp_path / "a.onnx", classifier=True, framing="centre")
    rows = runs.predict(tmp_path / "a.keras", folder / "test")
    assert np.mean([row["path"].startswith(row["label"]) for row in rows]) > 0.95


@pytest.mark.slow
def test_long_images_are_framed_whole_by_default_in_every_form_of_the_model(tmp_path):
    folder = strips(tmp_path / "strips", 20)
    settings = parts.settings(steps=2, image_size=12, micro_batch_size=3, checkpoint_seconds=0)
    runs.train(folder, tmp_path / "run", settings=settings)
    config = tomllib.loads((tmp_path / "run/config.toml").read_text())
    assert (config["framing"], config["picture_size"]) == ("whole", [27, 27])
    assert "stretched" in (tmp_path / "run/data-inferences.json").read_text()
    assert runs.export(tmp_path / "run", tmp_path / "a.keras")["framing"] == "whole"
    runs.embed(tmp_path / "a.keras", folder, tmp_path / "a.npz")
    whole = data.read_image(folder / "blue/01.png", size=12, framing="whole")
    assert whole[0, 0].tolist()[2] > 200
    expected = keras.saving.load_model(tmp_path / "a.keras")(whole[None].astype("float32"))
    np.testing.assert_allclose(np.load(tmp_path / "a.npz")["features"][:1], expected, atol=1e-5)


@pytest.mark.parametrize("width", [120, 400])
def test_crops_reach_both_ends_of_a_picture_that_is_scored_by_its_centre(tmp_path, width):
    image = np.zeros((40, width, 3), "uint8")
    image[:, : width // 10, 0] = image[:, -width // 10 :, 2] = 255
    files.save(tmp_path / "a.png", image)
    assert not parts.prepared(data=tmp_path, image_size=16, framing="centre")[1].images[0].any()
    seen = (views_of(tmp_path, 400, {"image_size": 16}).max(axis=(1, 2)) > 200).mean(axis=0)
    assert min(seen[0], seen[2]) > 0.05
    assert not views_of(tmp_path, 50, {"image_size": 16, "whole_picture": False}).any()


@pytest.mark.parametrize(
    ("shape", "size"), [((60, 100), 24), ((100, 60), 24), ((40, 120), [16, 48])]
)
def test_views_keep_the_shape_of_things(tmp_path, shape, size):
    """The channels count rows and columns, so their slopes are the view's two scales."""
    rows, columns = np.indices(shape)
    files.save(tmp_path / "a.png", np.dstack([2 * rows, 2 * columns, 0 * rows]).astype("uint8"))
    for index in range(3):
        files.save(tmp_path / f"other {index}.png", parts.images(1, (80, 80, 3))[0])
    views = views_of(tmp_path, 100, {"image_size": size}, flip_probability=0)
    down = np.diff(views[:, 2:-2, :, 0], axis=1).mean(axis=(1, 2))
    across = np.diff(views[:, :, 2:-2, 1], axis=2).mean(axis=(1, 2))
    assert 0.72 < min(across / down) < 0.85
    assert 1.2 < max(across / down) < 1.38


@given(st.integers(16, 3000), st.integers(16, 3000), st.integers(8, 128), st.floats(0.1, 1))
def test_the_smallest_crop_has_the_pixels_of_a_view_if_the_file_has(height, width, side, area):
    recipe = Recipe(augmenter=[{"type": "augmenter", "size": side, "crop_area": [area, 1]}])
    sample = np.array([(height, width)], [("height", int), ("width", int)])
    dataset = types.SimpleNamespace(sample=lambda _: sample)
    found = _pixels.picture_size(recipe, dataset, Preprocessing((side, side), 3, framing="centre"))
    assert np.prod(found) >= min(side**2 / area, height * width) * 0.999
    assert (np.array(found) <= np.maximum([height, width], side)).all()


def test_one_decoding_of_a_photo_serves_its_frame_and_its_picture(tmp_path, monkeypatch):
    for index in range(3):
        files.save(tmp_path / f"{index}.jpg", parts.images(1, (150, 200, 3))[0], format="JPEG")
    sizes, decode = [], _decoding.frames
    monkeypatch.setattr(_decoding, "frames", lambda *x: sizes.append(x[1].size) or decode(*x))
    assert parts.prepared(data=tmp_path, framing="centre")[1].pictures.shape == (3, 78, 104, 3)
    assert [size for size in sizes if size != (32, 32)] == [(64, 64)] * 3


def test_a_frozen_backbone_gets_its_views_from_the_whole_picture(trained, tmp_path):
    settings = {"backbone": str(trained), "freeze_backbone": True, "steps": 1, "evaluate": False}
    settings |= {"framing": "centre", "augmenter.jitter_probability": 0, "frozen_views": 16}
    image = np.zeros((20, 60, 3), "uint8")
    image[:, :12] = 255
    for name in "ab":
        files.save(tmp_path / f"{name}.png", image)

    def spread(**changes):
        views = parts.about_to_train(data=tmp_path, **settings, **changes).views
        return np.ptp(views, axis=(0, 1)).max()

    assert spread() > 0.1 > 1e-4 > spread(whole_picture=False)
