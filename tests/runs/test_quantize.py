import json
import shutil

import keras
import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter
from click.testing import CliRunner

import keras_ssl as kssl
from keras_ssl import runs
from keras_ssl._backend import graphs
from keras_ssl._base.settings import DataConfig
from keras_ssl.cli import main
from keras_ssl.runs._exporting import _trade_off
from keras_ssl.zoo.internal import load_model
from tests import files, parts


@pytest.fixture(scope="module")
def student(tmp_path_factory):
    """A classifier of the distilled student's kind, whose first class number no image has."""
    folder = tmp_path_factory.mktemp("student")
    keras.utils.set_random_seed(0)
    shape = {"filters": (32, 96, 96), "strides": (1, 2, 2), "units": 64, "max_pool": True}
    kssl.backbones.ConvNet(parts.SHAPE, **shape).save(folder / "encoder.keras")
    images, labels = files.tinted(100)
    x, y = np.split(images, [79]), np.split(labels + 1, [79])
    np.savez(folder / "data.npz", x_train=x[0], y_train=y[0], x_test=x[1], y_test=y[1])
    runs.fine_tune(folder / "encoder.keras", folder / "data.npz", folder / "c.keras", epochs=0)
    return folder / "c.keras"


def scales_per_kernel(file):
    if file.suffix == ".tflite":
        tensors = Interpreter(str(file)).get_tensor_details()
        kernels = [x for x in tensors if tuple(x["shape"][1:3]) == (3, 3) and x["dtype"] == np.int8]
        return sorted(len(x["quantization_parameters"]["scales"]) for x in kernels)
    graph = onnx.load(file).graph
    shapes = {x.name: tuple(x.dims) for x in graph.initializer}
    kernels = [x.input for x in graph.node if shapes.get(x.input[0], ())[2:] == (3, 3)]
    return sorted(shapes[inputs[1]][0] for inputs in kernels)


@pytest.mark.parametrize("name", ["a.onnx", pytest.param("a.tflite", marks=pytest.mark.slow)])
def test_an_int8_classifier_is_small_right_and_needs_only_its_runtime(student, tmp_path, name):
    found = runs.export(student, tmp_path / name, quantize="int8")["quantization"]
    whole, small = found["files"]["float32"], found["files"]["int8"]
    assert (found["metric"], found["images"], found["change"]) == ("top1", 21, 0)
    assert (small["accuracy"], found["agreement"]) == (1, 1)
    assert small["bytes"] == (tmp_path / name).stat().st_size < 0.36 * whole["bytes"]
    assert scales_per_kernel(tmp_path / name) == [32, 96, 96]
    assert {path.name for path in tmp_path.iterdir()} == {name, "a.classes.json"}
    images, labels = files.tinted(12, seed=1)
    np.save(tmp_path / "x.npy", images)
    script = parts.ROOT / "tests/programs/run_quantized.py"
    output, _ = parts.finish(parts.start(script, tmp_path / name, tmp_path / "x.npy"))
    names, shares = json.loads(output)
    assert names == [str(label + 1) for label in labels]
    np.testing.assert_allclose(np.sum(shares, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(shares, keras.saving.load_model(student)(images), atol=0.05)
    rows = runs.predict(tmp_path / name, tmp_path / "x.npy")
    assert [row["label"] for row in rows] == names


@pytest.mark.parametrize("name", ["a.onnx", pytest.param("a.tflite", marks=pytest.mark.slow)])
def test_float16_halves_the_file_and_without_labels_features_are_compared(student, tmp_path, name):
    np.save(tmp_path / "x.npy", parts.images(20))
    options = {"quantize": "float16", "data": tmp_path / "x.npy"}
    found = runs.export(student.with_name("encoder.keras"), tmp_path / name, **options)
    found = found["quantization"]
    assert (found["metric"], found["change"], found["images"]) == (None, None, 4)
    assert found["agreement"] == pytest.approx(1, abs=1e-5)
    sizes = [file["bytes"] for file in found["files"].values()]
    assert sizes[1] / sizes[0] == pytest.approx(0.5, abs=0.03)


def test_the_command_prints_size_latency_and_an_encoders_knn_on_the_runs_data(trained, tmp_path):
    arguments = ["export", str(trained), "--out", str(tmp_path / "a.onnx"), "--quantize", "int8"]
    output = CliRunner().invoke(main, arguments, catch_exceptions=False).stdout
    assert "On 12 held-out images, kNN accuracy changes by +0.00 points" in output
    assert (output.count(" MB"), output.count(" ms"), output.count("100.0%")) == (2, 2, 2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.onnx", "a.tflite"])
def test_a_transformer_is_quantized_too(tmp_path, name):
    kssl.backbones.ViT(parts.SHAPE, units=128, depth=1).save(tmp_path / "vit.keras")
    options = {"quantize": "int8", "data": parts.npz(tmp_path)}
    found = runs.export(tmp_path / "vit.keras", tmp_path / name, **options)["quantization"]
    assert 0.99 < found["agreement"] < 1
    assert found["files"]["int8"]["bytes"] < 0.4 * found["files"]["float32"]["bytes"]


@pytest.mark.parametrize("kind", ["folder", "arrays", "unlabelled"])
def test_no_image_both_calibrates_and_tests(trained, tmp_path, kind):
    np.save(tmp_path / "x.npy", parts.images(30))
    source = {
        "folder": files.by_class(tmp_path / "photos"),
        "arrays": parts.npz(tmp_path, 30),
        "unlabelled": tmp_path / "x.npy",
    }[kind]
    trial = _trade_off.data_for(load_model(trained), DataConfig(data=str(source)), "int8", None)
    calibrating, tested = ({x.tobytes() for x in y[:]} for y in (trial.calibration, trial.tested))
    assert len(calibrating) + len(tested) == len(calibrating | tested) == 30


def test_accuracy_is_of_new_images_which_are_matched_by_the_names_of_their_classes(
    trained, tmp_path
):
    def measured(data):
        options = {"classifier": True, "quantize": "float16", "data": data, "overwrite": True}
        found = runs.export(trained / "fitted.keras", tmp_path / "a.onnx", **options)
        return found["quantization"]["files"]["float16"]["accuracy"]

    assert measured(trained.parent / "photos") is None
    shutil.rmtree(files.by_class(tmp_path / "new", seed=7) / files.CLASSES[0])
    assert measured(tmp_path / "new") == 1
    np.savez(tmp_path / "a.npz", x_train=parts.images(seed=8), y_train=parts.labels())
    with pytest.warns(UserWarning, match="accuracy is not measured"):
        assert measured(tmp_path / "a.npz") is None


@pytest.mark.parametrize(
    ("change", "expected", "agreement", "loss"),
    [
        (-0.02, 0, 0.98, "gets 4 fewer of 200 held-out images right"),
        (None, -0.008, 0.98, "changes the answer for 4 of 200 images"),
        (None, 0, 0.9, "changes the answer for 20 of 200 images"),
        (None, None, 0.98, "has features whose cosine to float32 is only 0.980"),
        (-0.01, -0.004, 0.98, None),
    ],
)
def test_a_loss_is_found_with_labels_or_without(change, expected, agreement, loss):
    found = {"change": change, "expected_change": expected, "agreement": agreement}
    assert _trade_off.loss_of({**found, "images": 200}) == loss


@pytest.mark.parametrize("name", ["a.onnx", pytest.param("a.tflite", marks=pytest.mark.slow)])
def test_a_network_with_wide_channel_ranges_is_never_shipped_lossy(student, tmp_path, name):
    """One channel is scaled up a thousandfold, and down again by the next kernel."""
    model = keras.saving.load_model(student.with_name("encoder.keras"))
    norm = next(x for x in model.layers if isinstance(x, keras.layers.BatchNormalization))
    convolution = [x for x in model.layers if isinstance(x, keras.layers.Conv2D)][1]
    factors = np.where(np.arange(32) < 4, 1000, 1).astype("float32")
    norm.gamma.assign(norm.gamma * factors)
    convolution.kernel.assign(convolution.kernel / factors[:, None])
    model.save(tmp_path / "wide.keras")
    options = {"classifier": True, "quantize": "int8", "data": student.with_name("data.npz")}
    found = runs.export(tmp_path / "wide.keras", tmp_path / name, **options)["quantization"]
    assert found["form"] == "weights in int8, but for the sensitive layers"
    assert found["files"]["int8"]["bytes"] < 0.45 * found["files"]["float32"]["bytes"]
    assert runs.evaluate(tmp_path / name, options["data"])[0]["value"] == 1


def test_if_every_form_loses_nothing_is_written(student, tmp_path, monkeypatch):
    monkeypatch.setattr(_trade_off, "loss_of", lambda *_: "is wrong")
    with pytest.raises(ValueError, match="With weights in float16, it is wrong"):
        runs.export(student, tmp_path / "a.onnx", quantize="int8")
    assert not list(tmp_path.iterdir())


def test_a_grouped_convolution_is_exported(tmp_path):
    layers = [keras.layers.Conv2D(6, 3), keras.layers.Conv2D(9, 3, 2, groups=3, activation="relu")]
    keras.Sequential([keras.Input(parts.SHAPE), *layers]).save(tmp_path / "a.keras")
    assert runs.export(tmp_path / "a.keras", tmp_path / "a.onnx")["difference"] < 1e-5


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.keras", {"quantize": "int8"}, "is for ONNX and LiteRT"),
        ("a.onnx", {"quantize": "int4"}, "float16"),
        ("a.onnx", {"data": "photos"}, "serve --classifier and --quantize"),
        ("a.onnx", {"quantize": "int8", "data": "moved"}, "no file or folder .*moved"),
        ("a.onnx", {"classifier": True, "tap": "feature_map"}, "reads pooled features"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(trained, tmp_path, name, options, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        runs.export(trained, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_pooling_moves_behind_a_batch_norm_only_if_that_keeps_the_order():
    keras.utils.set_random_seed(0)
    shape = {"filters": (4, 4, 4), "strides": (1, 2, 2), "units": 0, "max_pool": True}
    model = kssl.backbones.ConvNet(parts.SHAPE, **shape)
    norms = [x for x in model.layers if isinstance(x, keras.layers.BatchNormalization)]
    norms[1].gamma.assign([0.5, 1.0, 2.0, 3.0])
    norms[2].gamma.assign([0.5, -1.0, 2.0, 3.0])
    moved = graphs.pooling_last(model)
    order = "".join(type(layer).__name__[0] for layer in moved.layers[2:-1])
    assert order == "CBA" + "CBAM" + "CMBA"
    np.testing.assert_allclose(moved(parts.images()), model(parts.images()), atol=1e-5)
