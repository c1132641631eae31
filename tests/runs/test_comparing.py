import json
import shutil

import keras
import numpy as np
import pytest
from click.testing import CliRunner

from keras_ssl import cli, runs
from keras_ssl.data.internal import DataConfig, Dataset, Preprocessing, aligned
from tests import files, parts

MARKUP = "<img src=x onerror=alert(1)>"


def pooling(path, side, kernel):
    """A model that mixes each image's mean colour."""
    dense = keras.layers.Dense(len(kernel[0]), use_bias=False)
    layers = [keras.layers.Rescaling(1 / 255), keras.layers.GlobalAveragePooling2D(), dense]
    model = keras.Sequential([keras.Input((side, side, 3)), *layers])
    dense.set_weights([np.float32(kernel)])
    model.save(path)
    return str(path)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Two that see colour, at different sizes, and one that is blind."""
    folder = tmp_path_factory.mktemp("models")
    kinds = {"small": (4, np.eye(3)), "large": (8, np.eye(3, 5)), "blind": (8, np.zeros((3, 2)))}
    return [pooling(folder / f"{name}.keras", *kind) for name, kind in kinds.items()]


def patients(folder, split=lambda patient, shot: ""):
    """Each patient's images share a random colour, which says nothing of the class."""
    lines = ["path,diagnosis,Patient ID,split"]
    for patient, colour in enumerate(parts.images(20, (1, 1, 3))):
        for shot in range(3):
            files.save(folder / f"{patient}-{shot}.png", np.tile(colour, (8, 8, 1)))
            lines.append(
                f"{patient}-{shot}.png,{'ab'[patient % 2]},p{patient},{split(patient, shot)}"
            )
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder / "labels.csv"


def invoke(*arguments):
    result = CliRunner().invoke(cli.main, list(map(str, arguments)), env={"COLUMNS": "200"})
    assert result.exit_code == 0, result.output
    return result.stdout


def test_compare_tells_a_gap_from_a_tie_and_shows_the_mistakes(models, tmp_path):
    photos = files.by_class(tmp_path / "photos")
    (photos / "ant").rename(photos / MARKUP)
    shutil.move(photos / files.CLASSES[1] / "01.png", photos / MARKUP)
    files.save(photos / "unlabelled" / "a.png", parts.images(1)[0])
    arguments = *models[::-1], "--data", photos, "--out", tmp_path / "a.html", "--json"
    found = json.loads(invoke("compare", *arguments))
    assert (found["test_images"], found["folds"], found["best"]) == (30, 5, None)
    by_name = {row["model"]: row for row in found["models"]}
    small, large, blind = map(by_name.get, models)
    assert [row["weights"] for row in (small, large, blind)] == [9, 15, 6]
    assert (small["input_shape"], blind["accuracy"]) == ([4, 4, 3], pytest.approx(1 / 3, 0.1))
    assert small["accuracy"] == large["accuracy"] == pytest.approx((10 / 11 + 2) / 3)
    assert small["images_per_second"] > 0
    assert [gap["is_clear"] for gap in found["gaps"]] == [False, True, True]
    assert found["verdict"][0] == f"These labels cannot tell {models[1]} from {models[0]}."
    assert small["mistakes"] == [
        {"path": f"{MARKUP}/01.png", "label": MARKUP, "guess": files.CLASSES[1]}
    ]
    alone = runs.evaluate(models[0], photos)
    assert all({"model": "trained", "tap": "backbone", **row} in alone for row in small["scores"])
    page = (tmp_path / "a.html").read_text()
    assert (page.count("Confusion matrix"), MARKUP in page) == (3, False)
    assert f"{models[0]} is the most accurate." in invoke("compare", *models[::2], "--data", photos)


def test_compare_refuses_before_it_computes(models, tmp_path):
    (tmp_path / "mine.html").write_text("mine")
    with pytest.raises(FileExistsError, match="did not write it"):
        runs.compare(models, "missing", tmp_path / "mine.html")
    with pytest.raises(ValueError, match="each named once"):
        runs.compare(models[:1] * 2, "missing")
    with pytest.raises(ValueError, match=r"For .*small.keras: .*projection"):
        runs.compare(models, "missing", tap="projection")


def test_rows_are_matched_by_file_when_one_reading_lacks_an_image(tmp_path):
    photos = files.by_class(tmp_path / "photos")
    whole = Dataset(DataConfig(str(photos))).labelled(Preprocessing((8, 8), 3))
    (photos / whole.train_paths[0]).unlink()
    with pytest.warns(UserWarning, match="Left out 1 images"):
        a, b = aligned([whole, Dataset(DataConfig(str(photos))).labelled(Preprocessing((8, 8), 3))])
    assert a.paths == b.paths == whole.paths[1:]
    for ours, theirs in zip(a.splits, b.splits, strict=True):
        np.testing.assert_array_equal(ours[:], theirs[:])


def test_groups_stop_a_probe_from_recognizing_the_patient(models, tmp_path):
    table = patients(tmp_path)
    grouped = runs.evaluate(models[0], tmp_path, labels=table, group_column="patient_id")
    assert runs.evaluate(models[0], table, group_column="Patient ID") == grouped
    table.write_text(table.read_text().replace("diagnosis", "label"))
    leaking = runs.evaluate(models[0], table)
    assert leaking[0]["value"] > grouped[0]["value"] + 0.15
    widths = [rows[0]["high"] - rows[0]["low"] for rows in (grouped, leaking)]
    assert widths[0] > 1.2 * widths[1]
    assert "Tested on 60 images, cross-validated in 5 folds." in invoke(
        "evaluate", models[0], table
    )


@pytest.mark.parametrize(
    ("split", "data", "column", "message"),
    [
        (lambda _, shot: "test" * (shot == 0), "labels.csv", "patient id", "20 groups have"),
        (lambda *_: "", "labels.csv", "site", r"no column 'site'.*'Patient ID'"),
        (lambda *_: "", "labels.csv", "label", "lie in one group"),
        (lambda *_: "", "", "patient id", "needs a table"),
    ],
)
def test_groups_that_cannot_be_kept_apart_are_refused(tmp_path, split, data, column, message):
    table = patients(tmp_path, split)
    table.write_text(table.read_text().replace("diagnosis", "label"))
    with pytest.raises(ValueError, match=message):
        Dataset(DataConfig(str(tmp_path / data), group_column=column)).labelled(Preprocessing())


def test_a_model_is_not_tested_on_labels_that_it_learned(trained, models, tmp_path, recwarn):
    photos, run = trained.parent / "photos", shutil.copytree(trained, tmp_path / "run")
    assert runs.evaluate(run)[0]["test_images"] == 60
    # The monitor picks such weights by their training labels.
    assert (
        runs.evaluate(shutil.copy(run / "encoder.keras", run / "best.keras"), photos)[0]["folds"]
        == 1
    )
    config = run / "config.toml"
    config.write_text(config.read_text().replace('"simclr"', '"supcon"'))
    copy = shutil.copytree(photos, tmp_path / "copy")
    assert runs.compare([models[0], run], copy)["test_images"] == 12
    assert runs.evaluate(run, files.by_class(tmp_path / "other", 15))[0]["test_images"] == 15
    assert not [each for each in recwarn if "trained on labels" in str(each.message)]
    with pytest.warns(UserWarning, match="was trained on labels"):
        runs.evaluate(run, photos, labels=files.by_class(tmp_path / "other", 15))


def test_fine_tuning_that_does_harm_yields_to_its_probe(models, tmp_path):
    photos, out = files.by_class(tmp_path / "photos"), tmp_path / "a.keras"
    # These views have another class's colour.
    harm = {"augmenter": lambda batch, seeds: np.roll(batch, 1, 3), "learning_rate": 10.0}
    _, linear, found = runs.fine_tune(models[0], photos, out, epochs=2, **harm)
    assert (found["kept"], found["test_images"], found["value"]) == ("linear_probe", 30, 1)
    assert found["held_out"]["fine_tuned"] < found["held_out"]["linear_probe"] == linear["value"]
    images, labels = files.tinted(30, seed=1)
    guesses = keras.saving.load_model(out).predict_on_batch(images[:, ::2, ::2].astype("float32"))
    np.testing.assert_array_equal(np.argmax(guesses, axis=1), labels)
    with pytest.warns(UserWarning, match="was trained on labels"):
        runs.evaluate(out, photos)
