"""Networks that are opened by name. Those marked `slow` or `extras` download from Hugging Face."""

import json
import logging
import sys

import keras
import numpy as np
import pytest
import tomli_w
from PIL import Image

import keras_ssl as kssl
from keras_ssl._base import fetching
from keras_ssl._base.settings import DataConfig
from keras_ssl._recipes import resolving
from keras_ssl.backbones import _pretrained, _published
from keras_ssl.data.internal import Preprocessing, open_dataset
from keras_ssl.zoo.internal import load_model
from tests import files, parts
from tests.golden import make_dinov2

DINO = f"hf://{make_dinov2.MODEL}"


@pytest.fixture
def network(monkeypatch, tmp_path):
    """The name of one that is published at 128 pixels, bicubic, and needs no download."""

    def tiny(name, shape):
        images = keras.Input(shape)
        model = keras.Model(images, keras.layers.Conv2D(4, 4, 4, kernel_initializer="ones")(images))
        return _pretrained._Scaled(model, np.eye(3) / 255, np.zeros(3))

    monkeypatch.setattr(_pretrained, "_application", tiny)
    monkeypatch.setitem(_published._SIDES, "ConvNeXtTiny", 128)
    monkeypatch.setenv("KERAS_SSL_CACHE", str(tmp_path / "cache"))
    return "ConvNeXtTiny"


def test_a_network_gets_its_published_size_unless_one_is_asked_for(network, caplog):
    caplog.set_level(logging.INFO, "keras_ssl")
    wanted = load_model(network).preprocessing
    assert (wanted.size, wanted.interpolation) == ((128, 128), "bicubic")
    assert "128x128 pixels with bicubic resizing, as it was published" in caplog.text

    def inner_shape(model):
        return model.get_layer("pretrained_backbone").layers[-2].input_shape[1:3]

    assert inner_shape(load_model(network, DataConfig(image_size=16)).network) == (16, 16)
    assert inner_shape(kssl.zoo.load(network, input_shape=(16, 16, 1))) == (128, 128)


def test_a_new_run_records_what_was_published_and_a_stored_recipe_is_kept(network, tmp_path):
    def shape(recipe, **settings):
        (file := tmp_path / "recipe.toml").write_text(tomli_w.dumps({"format": 1, **recipe}))
        found = kssl.runs.inspect(parts.npz(tmp_path), None, recipe=file, settings=settings)
        return tuple(found["input_shape"])

    settings = parts.settings(backbone=network, freeze_backbone=True, epochs=1, frozen_views=2)
    kssl.runs.train(parts.npz(tmp_path, 8), tmp_path / "run", settings=settings)
    config = resolving.read(tmp_path / "run/config.toml")
    assert (config["image_size"], config["backbone"]["interpolation"]) == ([128, 128], "bicubic")
    assert load_model(tmp_path / "run").preprocessing.interpolation == "bicubic"
    assert shape(config) == (128, 128, 3)
    assert shape({"backbone": {"type": "pretrained", "source": network}}) == parts.SHAPE
    assert shape({}, backbone=network, image_size=16) == (16, 16, 3)


@pytest.mark.parametrize("kind", ["arrays", "files", "labels", "one large file"])
def test_small_images_are_enlarged_as_pillow_does_without_a_large_copy(tmp_path, monkeypatch, kind):
    monkeypatch.setenv("KERAS_SSL_CACHE", str(tmp_path / "cache"))
    wanted = Preprocessing((64, 64), 3, interpolation="bicubic")
    folder = files.by_class(tmp_path / "photos", 30)
    if kind == "one large file":
        monkeypatch.setattr("keras_ssl.data._sources._cached._SAMPLE", 2)
        files.save(folder / files.CLASSES[0] / "large.png", parts.images(1, (64, 64, 3))[0])
    source = {"data": str(parts.npz(tmp_path) if kind in ("arrays", "labels") else folder)}
    config = DataConfig(**source, labels=str(folder) if kind == "labels" else None)
    dataset = open_dataset(config)
    dataset = dataset.take(dataset.labels >= 0).read(wanted)
    pictures = (Image.open(folder / path) for path in dataset.ids)
    if kind == "arrays":
        pictures = map(Image.fromarray, parts.images(32))
    expected = [x.resize((64, 64), Image.Resampling.BICUBIC) for x in pictures]
    np.testing.assert_array_equal(dataset.images[:], np.stack(expected))
    size = sum(file.stat().st_size for file in tmp_path.glob("cache/images/*.bin"))
    assert (size < 2 * 64 * 64 * 3) == (kind != "one large file")


def test_an_untrained_name_is_the_same_random_baseline_each_time(run, tmp_path, monkeypatch):
    with pytest.warns(UserWarning, match="convnet is untrained: its weights are random"):
        first, second = (load_model("convnet", DataConfig(image_size=8)).network for _ in range(2))
    np.testing.assert_array_equal(parts.flat_weights(first), parts.flat_weights(second))
    assert not kssl.models.SimCLR(keras.Model(first.input, first.output["backbone"])).pretrained
    monkeypatch.chdir(tmp_path)
    (tmp_path / "convnet").symlink_to(run)
    assert "projection" in load_model("convnet").taps


def test_a_hub_network_without_the_extra_says_what_to_install(tmp_path, monkeypatch):
    def from_hub(address, *_):
        if address != "hf://google/vit/config.json":
            raise FileNotFoundError(f"There is no {address}")
        return tmp_path

    monkeypatch.setattr(fetching, "from_hub", from_hub)
    monkeypatch.setitem(sys.modules, "keras_hub", None)
    with pytest.raises(ImportError, match=r'pip install "keras-ssl\[hub\]"'):
        kssl.runs.evaluate("hf://google/vit")
    with pytest.raises(FileNotFoundError, match="There is no hf://facebook/misspelt"):
        kssl.runs.evaluate("hf://facebook/misspelt")


@pytest.mark.parametrize(
    ("name", "config", "expected"),
    [
        ("preprocessor_config", {"size": 384}, ((384, 384), "bilinear")),
        ("preprocessor_config", {"size": {"height": 8, "width": 9}}, ((8, 9), "bilinear")),
        (
            "preprocessor_config",
            {"size": {"shortest_edge": 256}, "crop_size": 224, "resample": 3},
            ((224, 224), "bicubic"),
        ),
        ("preprocessor_config", {"size": {"longest_edge": 9}}, (None, "bilinear")),
        (
            "config",
            {"pretrained_cfg": {"input_size": [3, 160, 160], "interpolation": "bicubic"}},
            ((160, 160), "bicubic", 1.0),
        ),
    ],
)
def test_the_published_form_is_read(tmp_path, monkeypatch, name, config, expected):
    monkeypatch.setitem(sys.modules, "keras_hub", json)
    (tmp_path / f"{name}.json").write_text(json.dumps(config))
    assert _pretrained.published(f"hub:{tmp_path}") == _published.Published(*expected)


def test_timms_crop_is_taken_only_when_the_centre_is_asked_for(network, tmp_path, monkeypatch):
    config = {"pretrained_cfg": {"input_size": [3, 16, 16], "crop_pct": 0.5}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    monkeypatch.setitem(sys.modules, "keras_hub", json)
    monkeypatch.setattr(_pretrained, "_hub", lambda *given: _pretrained._application(*given))
    framed = np.full((64, 64, 3), 255, "uint8")
    framed[12:52, 12:52] = 0
    files.save(tmp_path / "in/a.png", framed)
    for framing, white in [(None, 1 - (40 / 64) ** 2), ("centre", 0)]:
        options = {"framing": framing, "overwrite": True}
        kssl.runs.embed(f"hub:{tmp_path}", tmp_path / "in", tmp_path / "a.npz", **options)
        assert np.load(tmp_path / "a.npz")["features"] / 48 == pytest.approx(white, abs=0.01)


# KerasHub resizes the position codes with another cubic kernel.
@pytest.mark.parametrize(
    ("source", "least", "most"),
    [
        pytest.param(DINO, 0, 1e-4, marks=pytest.mark.slow),
        pytest.param(f"hub:{DINO}", 1e-3, 0.02, marks=pytest.mark.extras),
    ],
)
def test_embed_gives_transformers_features_for_dinov2(source, least, most, tmp_path):
    for index, picture in enumerate(make_dinov2.pictures()):
        files.save(tmp_path / "photos" / f"{index}.png", picture)
    kssl.runs.embed(source, tmp_path / "photos", tmp_path / "a.npz")
    found, expected = np.load(tmp_path / "a.npz")["features"], np.load(make_dinov2.FILE)
    errors = np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert least <= errors.max() < most
