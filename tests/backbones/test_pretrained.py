"""Some of those marked `slow` or `extras` download models from Hugging Face."""

import sys

import keras
import numpy as np
import pytest
from PIL import Image

import keras_ssl as kssl
from tests import files, parts

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
SHAPE = (112, 112, 3)
DINO = "hf://facebook/dinov2-small"


def photos(side=112):
    pictures = (Image.fromarray(x).resize((side, side)) for x in files.tinted(2)[0])
    return np.stack([np.asarray(each, "float32") for each in pictures])


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("VGG16", "vgg16"),
        ("MobileNet", "mobilenet"),
        pytest.param("DenseNet121", "densenet", marks=pytest.mark.slow),
        pytest.param("EfficientNetB0", "efficientnet", marks=pytest.mark.slow),
    ],
)
def test_an_application_gets_its_own_preprocessing(tmp_path, name, family):
    network = getattr(keras.applications, name)(
        include_top=False, weights=None, input_shape=(112, 112, 3)
    )
    network.save_weights(tmp_path / "a.weights.h5")
    backbone = kssl.backbones.pretrained(name, SHAPE, weights=str(tmp_path / "a.weights.h5"))
    prepared = getattr(keras.applications, family).preprocess_input(photos())
    expected = np.mean(network(prepared), axis=(1, 2))
    found = kssl.models.SimCLR(backbone).encoder(photos())["backbone"]
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.slow
def test_efficientnets_imagenet_file_gives_what_the_download_gives(tmp_path, monkeypatch):
    with monkeypatch.context() as offline:
        offline.setattr("keras.src.utils.file_utils.get_file", lambda *_, **__: "")
        offline.setattr(keras.Model, "load_weights", lambda *_: None)
        network = keras.applications.EfficientNetB0(False, "imagenet", input_shape=(112, 112, 3))
    # As in that file, which has the deviation in the place of the variance.
    (norm,) = (x for x in network.layers if isinstance(x, keras.layers.Normalization))
    norm.set_weights([MEAN, DEVIATION, np.array(0)])
    norm.finalize_state()
    network.save_weights(tmp_path / "a.weights.h5")
    backbone = kssl.backbones.pretrained(
        "EfficientNetB0", SHAPE, weights=str(tmp_path / "a.weights.h5")
    )
    expected = np.mean(network(photos()), axis=(1, 2))
    np.testing.assert_allclose(backbone(photos()), expected, atol=1e-3 * np.abs(expected).max())


def test_small_grey_images_are_enlarged_and_a_plain_call_does_not_train():
    backbone = kssl.backbones.pretrained("MobileNet", (8, 8, 1), weights="random")
    statistics = [w.numpy() for w in backbone.non_trainable_weights]
    assert backbone(parts.images(2, (8, 8, 1))).shape == (2, 1024)
    assert backbone.layers[-2].input_shape == (None, 112, 112, 3)
    for before, after in zip(statistics, backbone.non_trainable_weights, strict=True):
        np.testing.assert_array_equal(before, after.numpy())


def test_weights_of_another_network_are_an_error(tmp_path):
    parts.backbone().save_weights(tmp_path / "a.weights.h5")
    with pytest.raises(ValueError, match="Cannot load the backbone"):
        kssl.backbones.pretrained("MobileNet", weights=str(tmp_path / "a.weights.h5"))


@pytest.mark.parametrize(("source", "extra"), [(f"hub:{DINO}", "hub"), ("cv:resnet18", "cv")])
def test_a_missing_extra_is_named(monkeypatch, source, extra):
    monkeypatch.setitem(sys.modules, f"keras_{extra}", None)
    with pytest.raises(ImportError, match=rf'pip install "keras-ssl\[{extra}\]"'):
        kssl.backbones.pretrained(source)


@pytest.mark.extras
@pytest.mark.parametrize(
    ("source", "pool"),
    [(DINO, lambda x: x[:, 0]), ("hf://timm/resnet18.a1_in1k", lambda x: x.mean(axis=(1, 2)))],
)
def test_a_hub_preset_trains_saves_and_exports_with_its_own_preprocessing(tmp_path, source, pool):
    import keras_hub

    network = keras_hub.models.Backbone.from_preset(source, image_shape=(112, 112, 3))
    expected = pool(np.asarray(network((photos() / 255 - MEAN) / DEVIATION)))
    np.testing.assert_allclose(
        kssl.backbones.pretrained(f"hub:{source}", SHAPE)(photos()), expected, atol=2e-3
    )
    model = kssl.models.BYOL(kssl.backbones.pretrained(f"hub:{source}", (8, 8, 1)))
    model.compile(keras.optimizers.Adam(1e-4))
    grey = parts.images(4, (8, 8, 1))
    model.fit(grey, epochs=2, verbose=0)
    model.encoder.save(tmp_path / "a.keras")
    trained = model.encoder(grey)["backbone"]
    np.testing.assert_allclose(
        kssl.zoo.load(tmp_path / "a.keras", "backbone")(grey), trained, atol=1e-4
    )
    assert kssl.runs.export(tmp_path / "a.keras", tmp_path / "a.onnx")["difference"] < 1e-3
    found = kssl.runs.export(tmp_path / "a.keras", tmp_path / "b.keras", tap="feature_map")
    assert found["output_shape"][1:] == ((8, 8, 384) if source == DINO else (4, 4, 512))


@pytest.mark.parametrize(
    "source",
    [
        pytest.param("dinov2-small", marks=pytest.mark.slow),
        pytest.param(f"hub:{DINO}", marks=pytest.mark.extras),
    ],
)
def test_a_head_on_frozen_dinov2_from_the_command_line(source, tmp_path):
    flags = "--backbone", source, "--freeze-backbone", "--projector", "nonneg", "--epochs", 3
    flags += "--image-size", 112
    command = "-m", "keras_ssl", "train", files.by_class(tmp_path / "photos", 15), "--out", tmp_path
    output, _ = parts.finish(parts.start(*command, *flags))
    assert "The backbone was frozen" in output
    expected = kssl.zoo.load(tmp_path, "projection")(parts.images(2, (112, 112, 3)))
    assert np.min(expected) == 0
    entry = kssl.zoo.add(tmp_path, "head", tmp_path / "zoo")
    assert sum(file.stat().st_size for file in entry.iterdir()) < 2e6
    assert kssl.zoo.info(entry)["backbone"]["interpolation"] == "bicubic"
    found = kssl.zoo.load(entry, "projection")(parts.images(2, (112, 112, 3)))
    np.testing.assert_allclose(found, expected, atol=1e-4)
    larger = kssl.zoo.load(entry, "projection", input_shape=(140, 140, 3))
    assert larger(parts.images(1, (140, 140, 3))).shape == (1, 128)


@pytest.mark.extras
@pytest.mark.parametrize("rescales", [True, False])
def test_a_keras_cv_backbone_and_augmenter(tmp_path, rescales):
    import keras_cv
    from keras_cv.src.utils.preset_utils import save_to_preset

    stack = {"stackwise_filters": [64], "stackwise_blocks": [1], "stackwise_strides": [1]}
    network = keras_cv.models.ResNetBackbone(**stack, include_rescaling=rescales)
    save_to_preset(network, tmp_path)
    expected = np.mean(network(photos() / (1 if rescales else 255)), axis=(1, 2))
    backbone = kssl.backbones.pretrained(f"cv:{tmp_path}", SHAPE)
    np.testing.assert_allclose(backbone(photos()), expected, atol=1e-4)
    augmenter = keras.Sequential(
        [
            keras_cv.layers.RandomCropAndResize((8, 8), (0.3, 1.0), (3 / 4, 4 / 3)),
            keras_cv.layers.RandomFlip(),
            keras_cv.layers.RandomColorJitter((0, 255), 0.2, 0.2, (0.3, 0.7), 0.1),
        ]
    )
    model = kssl.models.SimCLR(network, augmenter=augmenter)
    model.compile(keras.optimizers.SGD(0.0))
    losses = model.fit(parts.images(), epochs=3, shuffle=False, verbose=0).history["loss"]
    # The weights stand still, so only new draws can change the loss.
    assert np.isfinite(losses).all()
    assert len(set(losses)) == 3
