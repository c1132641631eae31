"""What the second release stored for a user's files opens whole, through public names alone."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import keras_ssl as kssl
from tests.compatibility import store_format_2 as store

STORED = Path(__file__).with_name("format_2")
EXPECTED = json.loads((STORED / "expected.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def root(tmp_path):
    """The stored folders, with the files that they were made from beside them."""
    root = shutil.copytree(STORED, tmp_path / "stored")
    store.write_files(root)
    store.move(root, store.PLACE, root.as_posix())
    return root


def of_first_frames(found):
    """By path. In data that is given anew, each frame of a file has a row of its own."""
    return {path.removesuffix("#1"): x for path, x in found if not path.endswith(("#2", "#3"))}


def assert_features(model, data, name, tap="backbone", tolerance=1e-4):
    found = store.features(model, data, tap)
    found = found if data is None else of_first_frames(found.items())
    with np.load(STORED / "features.npz") as file:
        expected = dict(zip(file[f"{name} paths"].tolist(), file[f"{name} {tap}"], strict=True))
    assert found.keys() == expected.keys()
    for path, features in expected.items():
        np.testing.assert_allclose(found[path], features, atol=tolerance, err_msg=path)


def assert_predictions(found, name):
    expected = {row["path"]: row for row in EXPECTED["predictions"][name]}
    found = of_first_frames((row["path"], row) for row in found)
    assert list(found) == list(expected)
    for path, row in found.items():
        assert row["label"] == expected[path]["label"], path
        assert row["confidence"] == pytest.approx(expected[path]["confidence"], abs=2e-3)


def assert_right_on_test_rows(predictions):
    """A classifier that is fitted anew may be another one, but no worse."""
    truth = {f"{index}.png": store.CLASSES[index % 3] for index in range(21, 30)}
    found, stored = (
        sum(truth.get(row["path"]) == row["label"] for row in rows)
        for rows in (predictions, EXPECTED["predictions"]["photos"])
    )
    assert found >= stored


@pytest.mark.parametrize("name", store.RUNS)
def test_a_run_gives_the_features_that_it_gave(root, name):
    run, data = root / "runs" / name, root / store.RUNS[name]
    assert_features(run, None, name)
    assert_features(run, data.rename(root / "moved"), name, "projection")


@pytest.mark.parametrize("name", ["photos", "tiles"])
def test_an_encoder_that_left_its_run_gives_the_same_features(root, name):
    alone = shutil.copy(root / "runs" / name / "encoder.keras", root)
    shutil.rmtree(root / "runs")
    assert_features(alone, root / name, name)


@pytest.mark.parametrize("name", ["photos", "student"])
def test_a_run_gets_the_scores_that_it_got_and_a_report(root, name):
    found = {(x["tap"], x["metric"]): x for x in kssl.runs.evaluate(root / "runs" / name)}
    for expected in EXPECTED["scores"][name]:
        row = found[expected["tap"], expected["metric"]]
        assert row["test_images"] == expected["test_images"]
        assert row["value"] == pytest.approx(expected["value"], abs=1e-4), expected
    kssl.report.write(root / "runs" / name, root / "report.html")
    assert "projection" in (root / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["photos", "student", "head"])
def test_a_run_that_was_cut_off_resumes_to_the_stored_end(root, name):
    run = root / f"runs/{name}-cut"
    kssl.runs.resume(run, settings={"evaluate": False})
    assert_features(run, None, name, "projection", 2e-3)


@pytest.mark.slow
def test_a_finished_run_resumes_to_itself(root):
    kssl.runs.resume(root / "runs/tiles")
    assert_features(root / "runs/tiles", None, "tiles")


def test_a_student_is_tested_only_on_the_images_that_were_kept_from_it(root):
    run, copies = root / "runs/student", shutil.copytree(root / "leaves", root / "copies")
    for file in copies.glob("*/*"):
        file.rename(file.with_name(f"copy of {file.name}"))
    assert {row["test_images"] for row in kssl.runs.evaluate(run, copies)} == {6}
    # Without its data, nothing tells which those were.
    shutil.rmtree(root / "leaves")
    with pytest.raises(ValueError, match="no honest score"):
        kssl.runs.evaluate(run, copies)


@pytest.mark.parametrize("name", store.CLASSIFIERS)
def test_a_classifier_predicts_as_it_did(root, name):
    shutil.rmtree(root / "runs")
    assert_predictions(kssl.runs.predict(root / "classifiers" / name, root / "photos"), name)


def test_a_run_predicts_and_exports_a_classifier(root):
    run, photos = root / "runs/photos", root / "photos"
    found = kssl.runs.predict(run, photos)
    paths = of_first_frames((row["path"], row) for row in found)
    assert list(paths) == [x["path"] for x in EXPECTED["predictions"]["photos"]]
    assert_right_on_test_rows(found)
    exported = kssl.runs.export(run, root / "again.keras", classifier=True)
    assert list(exported["classes"]) == list(store.CLASSES)
    assert_right_on_test_rows(kssl.runs.predict(root / "again.keras", photos))


def test_a_classifier_exports_again(root):
    kssl.runs.export(root / "classifiers/tuned.keras", root / "again.onnx")
    assert_predictions(kssl.runs.predict(root / "again.onnx", root / "photos"), "tuned.keras")


def test_an_encoder_exports_again_with_its_range_of_values(root):
    kssl.runs.export(root / "runs/tiles", root / "again.keras")
    assert_features(root / "again.keras", root / "tiles", "tiles")


def test_a_zoo_folder_keeps_its_features_and_its_scores(root):
    entry, whole = root / "zoo/photos", ["hash", "outputs", "scores"]
    shutil.rmtree(root / "runs")
    assert_features(entry, root / "photos", "photos")
    assert kssl.zoo.verify(entry, root / "photos", labels=root / "labels.csv") == whole
    assert kssl.zoo.verify(entry, root / "leaves") == whole
