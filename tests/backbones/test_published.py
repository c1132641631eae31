"""The published networks that are written here. Their weights come from Hugging Face."""

import sys

import keras
import numpy as np
import pytest

import keras_ssl as kssl
from keras_ssl._base import fetching
from keras_ssl.backbones._ported import catalog
from tests import parts
from tests.golden import make_networks

QUICK = ("resnet18-timm", "dinov2-small")
NAMES = [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in catalog.PINNED]
PICTURES = make_networks.pictures().astype("float32")


@pytest.fixture(autouse=True)
def _no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "keras_hub", None)


@pytest.mark.parametrize("name", NAMES)
def test_the_features_are_pytorchs_and_each_stride_has_a_map(name):
    network = kssl.backbones.pretrained(name, PICTURES.shape[1:])
    expected = np.load(make_networks.FILE)[name]
    np.testing.assert_allclose(network(PICTURES), expected, rtol=0, atol=1e-4)
    sizes = {level: tuple(x.shape[1:3]) for level, x in network.pyramid_outputs.items()}
    halved = {"P1": (64, 83), "P2": (32, 42), "P3": (16, 21), "P4": (8, 11), "P5": (4, 6)}
    assert sizes == ({"P4": (9, 11)} if "dinov2" in name else halved)
    info = kssl.zoo.info(name)
    assert info["taps"] == {"backbone": expected.shape[1]}
    assert info["weights"]["location"].startswith(f"hf://{make_networks.REPOSITORIES[name]}@")
    assert ("ImageNet" in info.get("terms", "")) == ("dinov2" not in name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mobilenetv3-small", "dinov2-small"])
def test_it_takes_any_size_and_its_exports_agree(name, tmp_path):
    expected = np.load(make_networks.FILE)[name]
    network = kssl.zoo.load(f"hf://{make_networks.REPOSITORIES[name]}", "backbone")
    np.testing.assert_allclose(network.predict(PICTURES, verbose=0), expected, atol=1e-4)
    network.save(tmp_path / "a.keras")
    np.testing.assert_allclose(
        kssl.zoo.load(tmp_path / "a.keras")(PICTURES)["backbone"], expected, atol=1e-4
    )
    for file in ("b.keras", "b.onnx"):
        found = kssl.runs.export(name, tmp_path / file, tap="P4", image_size=112)
        assert found["output_shape"][1:3] == ((8, 8) if "dinov2" in name else (7, 7))
        assert found["difference"] < 1e-3
        assert found["sources"][0]["license"] == "Apache-2.0"


@pytest.mark.slow
def test_a_stage_ends_before_the_next_ones_expansion():
    maps = kssl.backbones.pretrained("mobilenetv3-small").pyramid_outputs
    assert [x.shape[-1] for x in maps.values()] == [16, 16, 24, 48, 576]


def test_frozen_stages_stay_as_they_are():
    network = kssl.backbones.pretrained("resnet18-timm", (112, 112, 3), frozen="P4")
    early = keras.Model(network.input, network.pyramid_outputs["P4"])
    images, before = parts.images(2, (112, 112, 3)), parts.flat_weights(network)
    seen = np.asarray(early(images))
    model = kssl.models.Distillation(network, teacher=np.eye(2))
    model.compile(keras.optimizers.AdamW(0.01), run_eagerly=True)
    model.fit(images, verbose=0)
    np.testing.assert_array_equal(early(images), seen)
    assert not np.array_equal(parts.flat_weights(network), before)
    with pytest.raises(ValueError, match="P9"):
        kssl.backbones.pretrained("resnet18-timm", frozen="P9")


def test_a_file_with_another_hash_is_refused(tmp_path, monkeypatch):
    (wrong := tmp_path / "model.safetensors").write_bytes(b"other weights")
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda **_: str(wrong))
    monkeypatch.setattr(fetching, "_ask", lambda *_: wrong)
    with pytest.raises(ValueError, match="has the SHA-256"):
        kssl.zoo.verify("resnet18-timm")


@pytest.mark.parametrize(
    ("backbone", "sizes"),
    [
        (lambda: kssl.backbones.ConvNet((32, 32, 3)), {"P1": 16, "P2": 8, "P3": 4}),
        (lambda: kssl.backbones.ViT((32, 32, 3), units=8, depth=1), {"P2": 8}),
    ],
)
def test_a_saved_encoder_gives_its_levels_as_taps(backbone, sizes, tmp_path):
    kssl.models.SimCLR(backbone()).encoder.save(file := tmp_path / "a.keras")
    images = parts.images(1, (32, 32, 3))
    found = {level: kssl.zoo.load(file, level)(images) for level in sizes}
    assert {level: x.shape[1] for level, x in found.items()} == sizes
    np.testing.assert_allclose(found[max(sizes)], kssl.zoo.load(file, "feature_map")(images))
    with pytest.raises(ValueError, match="P5"):
        kssl.zoo.load(file, "P5")
