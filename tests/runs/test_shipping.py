import csv
import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import keras_ssl as kssl
from keras_ssl import runs
from keras_ssl.runs._exporting import _converting, _formats
from tests import files, parts


@pytest.mark.filterwarnings("ignore:Skipped")
def test_rows_line_up_with_their_paths_and_names_stay_text(trained, tmp_path):
    folder = tmp_path / "messy"
    tones = files.messy(folder)
    assert runs.embed(trained, folder, tmp_path / "a.npz", tap="head_1") == (len(tones), 16)
    found = np.load(tmp_path / "a.npz")
    assert sorted(found["paths"]) == sorted(tones)
    pixels = np.stack([kssl.data.read_image(folder / name, size=8) for name in found["paths"]])
    expected = kssl.zoo.load(trained, "head_1").predict(pixels, verbose=0)
    np.testing.assert_allclose(found["features"], expected, atol=1e-5)
    runs.embed(trained, folder, tmp_path / "a.csv", tap="head_1")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[:2] == ["path", "f0"]
    assert [folder / row[0] for row in rows] == [folder / name for name in found["paths"]]
    assert {"./=1+1.png", "./2024"} < {row[0] for row in rows}
    np.testing.assert_array_equal(np.float32([row[1:] for row in rows]), found["features"])


def test_sideways_photos_embed_as_upright_ones(trained, tmp_path):
    image, exif = parts.images(1)[0], Image.Exif()
    exif[0x0112] = 6
    files.save(tmp_path / "two/a.png", image)
    files.save(tmp_path / "two/b.png", np.rot90(image), exif=exif)
    runs.embed(trained, tmp_path / "two", tmp_path / "a.npz")
    np.testing.assert_allclose(*np.load(tmp_path / "a.npz")["features"], atol=1e-6)


def test_dims_keeps_the_top_features_of_all_batches_and_nothing_is_replaced(trained, tmp_path):
    data = parts.npz(tmp_path, 600)
    runs.embed(trained, data, tmp_path / "all.npz", tap="projection")
    runs.embed(trained, data, tmp_path / "top.npz", tap="projection", dims=3)
    whole, top = np.load(tmp_path / "all.npz")["features"], np.load(tmp_path / "top.npz")
    np.testing.assert_array_equal(
        top["columns"], kssl.evaluation.select_features(whole, 3, "explained_variance")
    )
    np.testing.assert_array_equal(top["features"], whole[:, top["columns"]])
    with pytest.raises(FileExistsError, match="--overwrite"):
        runs.embed(trained, data, data)
    with pytest.raises(ValueError, match="from 1 to 8"):
        runs.embed(trained, data, tmp_path / "b.npz", dims=9)


@pytest.mark.slow
def test_exports_and_the_classifier_run_without_this_package(trained, tmp_path):
    heads = [parts.PROJECTORS[name]() for name in ("nonneg", "topk", "quantized", "reweight")]
    kssl.models.SimCLR(parts.vit(), heads).encoder.save(tmp_path / "vit.keras")
    images, expected = parts.images(3).astype("float32"), {}
    for source, tap, name, form in [
        (trained, "backbone", "backbone.keras", None),
        (trained, "feature_map", "map.keras", None),
        (trained, "projection", "saved", "savedmodel"),
        (trained, "head_1", "head.tflite", None),
        (tmp_path / "vit.keras", "projection", "all.onnx", None),
        (tmp_path / "vit.keras", "projection", "all.keras", None),
    ]:
        assert runs.export(source, tmp_path / name, form, tap=tap)["difference"] < 1e-4
        expected[name] = kssl.zoo.load(source)(images)[tap.replace("feature_map", "backbone")]
    results = runs.fine_tune(trained, out=tmp_path / "classifier.keras", epochs=1)
    assert (results[-1]["metric"], results[-1]["value"]) == ("fine_tune_top1", 1.0)
    np.save(tmp_path / "images.npy", images)
    output, _ = parts.finish(parts.program("run_exports", tmp_path, *expected, "classifier.keras"))
    found = {name: np.array(x) for name, x in json.loads(output.splitlines()[-1]).items()}
    assert found["map.keras"].shape == (3, 4, 4, 8)
    found["map.keras"] = found["map.keras"].mean(axis=(1, 2))
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-4, err_msg=name)
    np.testing.assert_allclose(found["classifier.keras"].sum(axis=1), 1, atol=1e-5)
    classes = json.loads((tmp_path / "classifier.classes.json").read_text())["classes"]
    assert tuple(classes) == files.CLASSES


@pytest.mark.parametrize("name", ["a.keras", "a.onnx", "a.tflite", "saved"])
def test_an_export_never_computes_on_the_default_device(trained, tmp_path, name, request):
    is_soft = tf.config.get_soft_device_placement()
    request.addfinalizer(lambda: tf.config.set_soft_device_placement(is_soft))
    tf.config.set_soft_device_placement(False)
    # There is no such device, so whatever is placed on it fails.
    with tf.device("/device:TPU:0"):
        found = runs.export(trained, tmp_path / name, None if "." in name else "savedmodel")
    assert found["difference"] < 1e-5
    if name == "saved":
        # Whoever serves it chooses the device.
        (serve,) = tf.saved_model.load(tmp_path / name).serve.concrete_functions
        assert {operation.device for operation in serve.graph.get_operations()} == {""}


@pytest.mark.backends
@pytest.mark.parametrize(
    ("backend", "written", "default_device"),
    [
        ("jax", "savedmodel", {"JAX_NUM_CPU_DEVICES": "2"}),
        ("torch", "onnx", {"KERAS_TORCH_DEVICE": "meta"}),
    ],
)
def test_other_backends_export_on_the_cpu_or_refuse_first(
    tmp_path, backend, written, default_device
):
    kssl.models.SimCLR(parts.backbone()).encoder.save(tmp_path / "model.keras")
    process = parts.program("export_each", tmp_path, KERAS_BACKEND=backend, **default_device)
    found = json.loads(parts.finish(process)[0].splitlines()[-1])
    assert list(found) == [kind.name for kind in _formats.FORMATS]
    for name, outcome in found.items():
        if name in ("keras", written):
            assert outcome == pytest.approx(0, abs=1e-5)
        else:
            assert f"this is {backend}. Export with KERAS_BACKEND=tensorflow" in outcome
        assert (tmp_path / name).exists() == (name in ("keras", written))


def test_an_export_that_disagrees_is_not_kept_and_a_folder_is_not_replaced(
    trained, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        _converting, "opened", lambda path: lambda x: _formats.opened(path)(x / 255)
    )
    with pytest.raises(ValueError, match="differs from its source"):
        runs.export(trained, tmp_path / "a.keras")
    assert not list(tmp_path.iterdir())
    with pytest.raises(FileExistsError, match="is a folder"):
        runs.export(trained, tmp_path, "savedmodel", overwrite=True)


def test_pixels_in_0_to_1_are_warned_of_wherever_they_enter(trained):
    small, model = parts.images() / 255, parts.model()
    for call in (
        lambda: kssl.zoo.load(trained, "backbone").predict(small, verbose=0),
        lambda: model.encoder.predict(small, verbose=0),
        lambda: model.predict(small, verbose=0),
        lambda: model.fit(((small,) for _ in range(2)), steps_per_epoch=1, verbose=0),
        lambda: kssl.evaluation.features(model.encoder, small),
    ):
        with pytest.warns(UserWarning, match="taken to be on the 0-255 scale"):
            call()


def test_a_backbone_that_normalizes_exports_to_onnx(tmp_path):
    normalization = keras.layers.Normalization(mean=[90, 120, 150], variance=[900, 1600, 2500])
    keras.Sequential([keras.Input(parts.SHAPE), normalization, parts.backbone()]).save(
        tmp_path / "a.keras"
    )
    assert runs.export(tmp_path / "a.keras", tmp_path / "a.onnx")["difference"] < 1e-5


def test_a_nested_backbone_gives_its_map(tmp_path):
    inner = keras.Sequential([parts.backbone(), keras.layers.Flatten(), keras.layers.Dense(5)])
    inner(parts.images())
    kssl.models.SimCLR(inner).encoder.save(tmp_path / "a.keras")
    found = runs.export(tmp_path / "a.keras", tmp_path / "b.keras", tap="feature_map")
    assert found["output_shape"] == (None, 3, 3, 12)


def test_the_feature_map_loads_and_embeds_as_a_grid(trained, tmp_path):
    data, images = parts.npz(tmp_path, 300), parts.images(300)
    assert "feature_map" not in kssl.zoo.load(trained).output
    model = kssl.zoo.load(trained, "feature_map")
    assert model(parts.images(1, (12, 20, 3))).shape == (1, 6, 10, 8)
    grids = model(images).numpy()
    pooled = kssl.zoo.load(trained, "backbone")(images)
    np.testing.assert_allclose(grids.mean(axis=(1, 2)), pooled, atol=1e-5)
    assert runs.embed(trained, data, tmp_path / "a.npz", tap="feature_map", dims=3) == (300, 3)
    found = np.load(tmp_path / "a.npz")
    np.testing.assert_array_equal(
        found["columns"],
        kssl.evaluation.select_features(grids.reshape(-1, 8), 3, "explained_variance"),
    )
    np.testing.assert_allclose(found["features"], grids[..., found["columns"]], atol=1e-5)
    with pytest.raises(ValueError, match=r"a CSV cannot hold\. Choose an \.npz"):
        runs.embed(trained, data, tmp_path / "a.csv", tap="feature_map")


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("convnet", "a.keras"),
        ("convnet", "a.tflite"),
        pytest.param("vit", "a.onnx", marks=pytest.mark.slow),
    ],
)
def test_an_export_of_any_size_runs_at_a_third_one(trained, tmp_path, source, name):
    parts.vit().save(tmp_path / "vit.keras")
    source = {"convnet": trained, "vit": tmp_path / "vit.keras"}[source]
    found = runs.export(source, tmp_path / name, tap="feature_map", any_size=True)
    assert found["input_shape"] == (None, None, None, 3)
    images = parts.images(2, (10, 22, 3)).astype("float32")
    expected = kssl.zoo.load(source, "feature_map")(images)
    np.testing.assert_allclose(_formats.opened(tmp_path / name)(images), expected, atol=1e-4)


def test_a_network_of_one_size_refuses_any_size(tmp_path):
    layers = [keras.Input(parts.SHAPE), parts.backbone(), keras.layers.Flatten()]
    keras.Sequential([*layers, keras.layers.Dense(5)]).save(tmp_path / "a.keras")
    with pytest.raises(ValueError, match="works only on images of 8x8"):
        runs.export(tmp_path / "a.keras", tmp_path / "a.onnx", any_size=True)
