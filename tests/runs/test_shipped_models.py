"""What holds of a model wherever it is taken, and of the files that commands are given."""

import json
import os
import shutil
import zipfile

import keras
import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as litert
from click.testing import CliRunner

from keras_ssl import runs, zoo
from keras_ssl.cli import main
from tests import files, parts

slow = pytest.mark.slow


def arrays(path, x, y, x_test=None, y_test=None):
    tests = {} if x_test is None else {"x_test": x_test, "y_test": y_test}
    np.savez(path, x_train=x, y_train=y, **tests)
    return path


@pytest.fixture(scope="module")
def student(tmp_path_factory):
    """A run that learned from a teacher on 24 images. In `mixed.npz` 12 new ones follow them."""
    folder, (x, y) = tmp_path_factory.mktemp("student"), files.tinted(36, seed=3)
    np.save(folder / "seen.npy", x[:24])
    arrays(folder / "seen.npz", x[:24], y[:24])
    arrays(folder / "mixed.npz", x, y)
    parts.backbone().save(folder / "teacher.keras")
    settings = parts.settings(teacher=str(folder / "teacher.keras"), steps=1)
    del settings["method"], settings["projector.units"]
    runs.train(folder / "seen.npy", folder / "run", settings=settings)
    return folder / "run"


def saved(model, folder):
    model.save(folder / "a.keras")
    return folder / "a.keras"


def cut(run, folder):
    whole = zoo.load(run)
    return saved(keras.Model(whole.input, whole.output["backbone"]), folder)


def wrapped(run, folder):
    layers = keras.Input(parts.SHAPE), zoo.load(run, "backbone"), keras.layers.Dense(4)
    return saved(keras.Sequential(layers), folder)


def exported(name, **options):
    return lambda run, folder: runs.export(run, folder / name, **options) and folder / name


def trained_from(key, given=str):
    def train(run, folder):
        np.save(folder / "other.npy", parts.images(8, seed=9))
        settings = parts.settings(steps=1, **{key: given(run)})
        if key == "teacher":
            del settings["method"], settings["projector.units"]
        runs.train(folder / "other.npy", folder / "next", settings=settings)
        return shutil.copy(folder / "next/encoder.keras", folder / "a.keras")

    return train


WAYS = {
    "copied": lambda run, folder: shutil.copy(run / "encoder.keras", folder / "a.keras"),
    "saved again": lambda run, folder: saved(zoo.load(run), folder),
    "cut": cut,
    "wrapped": wrapped,
    "added to a zoo": lambda run, folder: zoo.add(run, "a", folder, float16=True),
    "keras": exported("a.keras"),
    "onnx": exported("a.onnx"),
}
SLOW_WAYS = {
    "backbone": trained_from("backbone"),
    "litert": exported("a.tflite", quantize="int8"),
    "teacher": trained_from("teacher"),
    "backbone object": trained_from("backbone", lambda run: zoo.load(run, "backbone")),
}


@pytest.mark.parametrize("way", [*WAYS, *(pytest.param(x, marks=slow) for x in SLOW_WAYS)])
def test_a_student_is_never_tested_on_what_it_learned(student, tmp_path, way):
    model = (WAYS | SLOW_WAYS)[way](student, tmp_path)
    with pytest.raises(ValueError, match="no honest score: the model has learned from 24"):
        runs.evaluate(model, student.parent / "seen.npz")
    assert runs.evaluate(model, student.parent / "mixed.npz")[0]["test_images"] == 12


def test_no_model_of_a_comparison_is_tested_on_what_one_has_learned(student):
    models = student.parent / "teacher.keras", student
    assert runs.compare(models, student.parent / "mixed.npz")["test_images"] == 12


@pytest.fixture(scope="module")
def fitted(trained, tmp_path_factory):
    """A folder from `fit`, with its data beside it and new images in `new`."""
    folder = tmp_path_factory.mktemp("fitted")
    runs.fit(trained / "encoder.keras", files.by_class(folder / "photos"), folder / "model")
    files.by_class(folder / "new", 12, seed=5)
    return folder / "model"


def test_a_fitted_folder_and_its_exports_are_scored_wherever_they_are(fitted, tmp_path):
    for name in ("a.keras", "b.onnx", "c.tflite"):
        runs.export(fitted, tmp_path / "first" / name)
    models = [shutil.move(x, tmp_path) for x in (tmp_path / "first").glob("?.*[sxe]")]
    models.append(shutil.copytree(fitted, tmp_path / "moved"))
    for model in models:
        row = runs.evaluate(model, fitted.parent / "new")[0]
        assert (row["value"], row["test_images"], row["folds"]) == (1, 12, 1)
        with pytest.raises(ValueError, match="no honest score"):
            runs.evaluate(model, fitted.parent / "photos")
    found = runs.compare(models, fitted.parent / "new")
    assert [row["accuracy"] for row in found["models"]] == [1] * 4


def test_a_long_record_lies_in_the_class_file_and_nothing_is_scored_without_it(
    fitted, tmp_path, monkeypatch
):
    monkeypatch.setattr("keras_ssl.zoo._class_file._MOST_INSIDE", 10)
    runs.export(fitted, tmp_path / "a.onnx")
    runs.export(fitted, tmp_path / "a.keras")
    with pytest.raises(ValueError, match="has learned from 30"):
        runs.evaluate(tmp_path / "a.onnx", fitted.parent / "photos")
    (tmp_path / "a.classes.json").unlink()
    with pytest.raises(ValueError, match=r"no honest score.*a\.classes\.json beside it"):
        runs.evaluate(tmp_path / "a.onnx", fitted.parent / "new")
    assert len(runs.predict(tmp_path / "a.onnx", fitted.parent / "new")) == 12


def metadata(file):
    if file.suffix == ".keras":
        return json.loads(zipfile.ZipFile(file).read("assets/keras_ssl.json"))
    if file.suffix == ".onnx":
        return json.loads({x.key: x.value for x in onnx.load(file).metadata_props}["keras_ssl"])
    model = litert.ModelT.InitFromPackedBuf(file.read_bytes(), 0)
    (buffer,) = (x.buffer for x in model.metadata if x.name == b"keras_ssl")
    return json.loads(bytes(model.buffers[buffer].data))


@pytest.fixture(scope="module", params=["linear", "knn"])
def head(request, tmp_path_factory):
    """A fitted folder with this kind of head, on classes that only that kind is best at."""
    folder, generator = tmp_path_factory.mktemp("head"), np.random.default_rng(0)
    keras.utils.set_random_seed(0)
    mixing = keras.layers.Conv2D(3, 1, kernel_initializer="orthogonal")
    keras.Sequential([keras.Input(parts.SHAPE), mixing]).save(folder / "m.keras")
    # A vote by cosines is blind to brightness, and no plane parts many scattered colours.
    colours = np.tile([150, 190, 230], 9).reshape(27, 1, 1, 1)
    if request.param == "knn":
        colours = generator.integers(0, 240, (27, 1, 1, 3))
    y = np.arange(135) % 3
    x = (colours[np.arange(135) % 27] + parts.images(135) // 16).astype("uint8")
    data = arrays(folder / "data.npz", x[:108], y[:108], x[108:], y[108:])
    found = runs.fit(folder / "m.keras", data, folder / "model", framing="centre")
    assert found["task"]["kind"] == request.param
    return folder / "model"


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        ("a.keras", None),
        ("a.onnx", "int8"),
        *(pytest.param("a.onnx", x, marks=slow) for x in (None, "float16")),
        *(pytest.param("a.tflite", x, marks=slow) for x in (None, "float16", "int8")),
    ],
)
def test_every_export_predicts_as_its_source_and_describes_itself(head, tmp_path, name, precision):
    runs.export(head, tmp_path / name, quantize=precision)
    (tmp_path / "a.classes.json").unlink()
    own = metadata(tmp_path / name)
    assert own["task"]["classes"] == ["0", "1", "2"]
    assert own["preprocessing"].items() >= {"framing": "centre", "channels": 3}.items()
    expected, found = (
        runs.predict(x, head.parent / "data.npz", probabilities=True)[108:]
        for x in (head, tmp_path / name)
    )
    margin = {None: 1e-3, "float16": 0.02, "int8": 0.1}[precision]
    assert found == [pytest.approx(row, abs=margin) for row in expected]


def test_the_score_on_uneven_classes_is_that_of_the_shipped_classifier(tmp_path):
    y, generator = (np.arange(400) % 10 == 0).astype(int), np.random.default_rng(0)
    tones = generator.normal(100, 15, (400, 1, 1, 3)) + y[:, None, None, None] * [20, -20, 0]
    x = (tones + parts.images(400) // 8).astype("uint8")
    data = arrays(tmp_path / "a.npz", x[:200], y[:200], x[200:], y[200:])
    found = runs.fit(saved(parts.backbone(), tmp_path), data, tmp_path / "model")
    runs.export(tmp_path / "model", tmp_path / "b.keras")
    guesses = np.argmax(keras.saving.load_model(tmp_path / "b.keras")(x[200:]), axis=1)
    recalls = [np.mean(guesses[y[200:] == label] == label) for label in (0, 1)]
    assert found["results"][1]["value"] == pytest.approx(np.mean(recalls))
    assert 0.5 < min(recalls) < 1


def test_nothing_that_is_meant_to_be_shared_holds_a_path(trained, fitted, tmp_path):
    shutil.copytree(fitted, tmp_path / "fitted")
    runs.compare([trained, fitted], fitted.parent / "new", tmp_path / "page.html")
    for name in ("a.keras", "a.onnx"):
        runs.export(trained, tmp_path / name, classifier=True)
    zoo.score(zoo.add(trained, "a", tmp_path), fitted.parent / "new")
    for file, content in files.contents(tmp_path).items():
        if file.suffix == ".keras":
            archive = zipfile.ZipFile(file)
            content = b"".join(map(archive.read, archive.namelist()))
        assert os.fsencode(tmp_path.parent) not in content, file


@pytest.fixture
def home(trained, fitted, tmp_path, monkeypatch):
    """The working folder, with a run whose labels are `labels.csv`, and other names for things."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    rows = "\n".join(map(",".join, [("path", "label"), *files.flat(tmp_path / "photos", 12)]))
    for name in ("labels.csv", "photos/metadata.csv"):
        (tmp_path / name).write_text(rows, encoding="utf-8")
    config = shutil.copytree(trained, tmp_path / "run") / "config.toml"
    config.write_text(f"labels = '{tmp_path / 'labels.csv'}'\n{config.read_text()}")
    shutil.copytree(fitted, "fitted")
    shutil.copy("run/encoder.keras", "m.keras")
    parts.npz(tmp_path)
    (tmp_path / "here").symlink_to(tmp_path)
    (tmp_path / "soft.csv").symlink_to("labels.csv")
    (tmp_path / "hard.csv").hardlink_to("labels.csv")
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "predict m.keras photos --labels labels.csv --out here/labels.csv",
        "predict m.keras photos --labels soft.csv --out ~/labels.csv",
        "predict fitted labels.csv --out hard.csv",
        "predict fitted labels.csv --out missing/../labels.csv",
        "predict fitted photos --out here/photos/metadata.csv",
        "predict run images.npz --out labels.csv",
        "embed run images.npz --out soft.csv",
        "embed m.keras here/images.npz --out photos/../images.npz",
        "export here/m.keras --out m.keras",
        "export run --out here/run/fitted.keras",
        "export fitted --out fitted/fitted.keras",
        "finetune m.keras images.npz --out here/m.keras",
        "fit fitted images.npz --out here/fitted",
        "train images.npz --backbone run --out here/run",
        "train images.npz --teacher run/encoder.keras --out run",
    ],
)
def test_no_command_writes_over_its_own_input(home, command):
    def contents():
        return {x: x.read_bytes() for x in [*home.glob("*.*"), *home.glob("[pfr]*/*.*")]}

    before = contents()
    result = CliRunner().invoke(main, [*command.split(), "--overwrite"], catch_exceptions=False)
    assert (result.exit_code, "takes as input" in result.stderr) == (1, True), result.output
    assert contents() == before
