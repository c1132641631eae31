import csv
import json
import shutil

import keras
import numpy as np
import pytest
from click.testing import CliRunner

import keras_ssl as kssl
from keras_ssl import runs
from keras_ssl.cli import main
from tests import files, parts


@pytest.fixture(scope="module")
def classifier(trained, tmp_path_factory):
    file = tmp_path_factory.mktemp("classifier") / "c.keras"
    runs.fine_tune(trained, out=file, epochs=0)
    return file


def test_the_command_names_each_readable_image_and_counts_the_others(classifier, tmp_path):
    truth = dict(files.flat(tmp_path / "new", 9))
    (tmp_path / "new/broken.jpg").write_text("not an image")
    arguments = [
        "predict",
        str(classifier),
        str(tmp_path / "new"),
        "--out",
        str(tmp_path / "a.csv"),
    ]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert "Skipped 1 unreadable files: broken.jpg" in result.stderr
    assert all(name in result.stdout for name in files.CLASSES)
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["path", "label", "confidence", "unknown"]
    assert {path: label for path, label, *_ in rows} == truth
    pixels = np.stack([kssl.data.read_image(tmp_path / "new" / row[0]) for row in rows])
    expected = np.max(keras.saving.load_model(classifier)(pixels), axis=1)
    np.testing.assert_allclose([float(row[2]) for row in rows], expected, atol=1e-4)
    (one,) = runs.predict(classifier, tmp_path / "new/trip 1/05.png")
    assert (one["path"], one["label"]) == ("05.png", files.CLASSES[2])
    assert "--overwrite" in CliRunner().invoke(main, arguments).stderr


def test_a_run_with_labels_and_its_exported_probe_predict_alike(trained, tmp_path):
    truth = dict(files.flat(tmp_path / "new", 6))
    found = runs.export(trained, tmp_path / "a.onnx", classifier=True, any_size=True)
    assert found["classes"] == list(files.CLASSES)
    assert str(trained.parent) not in (tmp_path / "a.classes.json").read_text()
    rows, exported = (runs.predict(x, tmp_path / "new") for x in (trained, tmp_path / "a.onnx"))
    assert {row["path"]: row["label"] for row in rows} == truth
    assert exported == [pytest.approx(row, abs=1e-4) for row in rows]


def test_an_encoder_needs_labels_and_takes_them_for_some_of_the_images(trained, tmp_path):
    truth = files.flat(tmp_path / "new")
    with pytest.raises(ValueError, match=r"needs labels.*--labels.*keras-ssl fit"):
        runs.predict(trained / "encoder.keras", tmp_path / "new")
    with pytest.raises(ValueError, match="needs labels"):
        runs.export(trained / "encoder.keras", tmp_path / "a.keras", classifier=True)
    with (tmp_path / "labels.csv").open("w", encoding="utf-8") as file:
        csv.writer(file).writerows(truth[:18])
    rows = runs.predict(trained / "encoder.keras", tmp_path / "new", labels=tmp_path / "labels.csv")
    assert {row["path"]: row["label"] for row in rows} == dict(truth)


def test_names_of_the_first_release_work_stay_text_and_must_fit(tmp_path):
    file, names = tmp_path / "c.keras", tmp_path / "c.classes.json"
    layers = keras.layers.GlobalAveragePooling2D(), keras.layers.Softmax()
    keras.Sequential([keras.Input(parts.SHAPE), *layers]).save(file)
    np.save(tmp_path / "x.npy", files.tinted(3)[0])
    with pytest.raises(ValueError, match=r"c\.classes\.json is not beside it"):
        runs.predict(file, tmp_path / "x.npy")
    for classes, message in [(["a", "b"], "has 3 classes"), ("abc", "is damaged")]:
        names.write_text(json.dumps({"format": 1, "classes": classes}))
        with pytest.raises(ValueError, match=message):
            runs.predict(file, tmp_path / "x.npy")
    names.write_text(json.dumps({"format": 1, "classes": ["=1+1", "b", "c"]}))
    runs.predict(file, tmp_path / "x.npy", tmp_path / "a.csv")
    header, first, *_ = csv.reader((tmp_path / "a.csv").read_text("utf-8").splitlines())
    # The mark is there even if all is ASCII.
    assert (header[0], first[:2]) == ("\ufeffrow", ["0", "'=1+1"])
    with pytest.raises(ValueError, match=r"are not at hand.*--data"):
        runs.export(file, tmp_path / "a.tflite", quantize="int8")


def test_files_that_share_a_name_never_get_each_others_classes(trained, classifier, tmp_path):
    shutil.copytree(classifier.parent, tmp_path, dirs_exist_ok=True)
    before = files.contents(tmp_path)
    runs.export(tmp_path / "c.keras", tmp_path / "c", "savedmodel")
    other = {"classifier": True, "data": parts.npz(tmp_path), "overwrite": True}
    with pytest.raises(FileExistsError, match="names the classes of"):
        runs.export(trained, tmp_path / "c.onnx", **other)
    with pytest.raises(FileExistsError, match="another framing"):
        runs.export(tmp_path / "c.keras", tmp_path / "c.onnx", framing="centre", overwrite=True)
    assert before.items() <= files.contents(tmp_path).items()
    # Now only the SavedModel needs the names.
    with pytest.raises(FileExistsError, match="names the classes of"):
        runs.fine_tune(trained, other["data"], tmp_path / "c.keras", epochs=0, overwrite=True)
    # An encoder beside a classifier's names is still an encoder.
    shutil.copy(trained / "encoder.keras", tmp_path / "c.keras")
    assert "classes" not in runs.export(tmp_path / "c.keras", tmp_path / "d.keras")


def test_a_run_predicts_without_its_data_and_fits_nothing(tmp_path, monkeypatch):
    photos = files.by_class(tmp_path / "photos", 24)
    runs.train(photos, tmp_path / "run", settings=parts.settings(evaluate=True, steps=1))
    assert (
        json.loads((tmp_path / "run/evaluation.json").read_text())["fitted"]["labelled_images"]
        == 24
    )
    moved, truth = (
        shutil.move(tmp_path / "run", tmp_path / "moved"),
        files.flat(tmp_path / "new", 6),
    )
    shutil.rmtree(photos)
    monkeypatch.setattr(kssl.transfer.Classify, "ready_for", lambda *_: pytest.fail("It fits."))
    arguments = "predict", moved, tmp_path / "new", "--out", tmp_path / "a.csv", "--probabilities"
    CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["path"]: row["label"] for row in rows} == dict(truth)
    for row in rows:
        shares = {name: float(row[f"p_{name}"]) for name in files.CLASSES}
        assert sum(shares.values()) == pytest.approx(1, abs=1e-5)
        assert shares[row["label"]] == pytest.approx(float(row["confidence"]), abs=1e-4)
    assert runs.export(moved, tmp_path / "a.keras", classifier=True)["classes"] == [*files.CLASSES]


def test_an_exported_encoder_or_a_damaged_file_is_no_classifier(trained, tmp_path):
    runs.export(trained, tmp_path / "a.onnx")
    with pytest.raises(ValueError, match=r"gives features.*--classifier"):
        runs.predict(tmp_path / "a.onnx", parts.npz(tmp_path))
    (tmp_path / "a.tflite").write_text("no model")
    with pytest.raises(ValueError, match="Cannot run"):
        runs.predict(tmp_path / "a.tflite", parts.npz(tmp_path))
