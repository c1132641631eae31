import json
import shutil

import keras
import numpy as np
import pytest
import tifffile
from click.testing import CliRunner

from keras_ssl import cli, runs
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
    for patient, colour in enumerate(parts.images(20, (1, 1, 3)).clip(0, 250)):
        for shot in range(3):
            files.save(
                folder / f"{patient}-{shot}.png", colour + parts.images(3, seed=patient)[shot] // 64
            )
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
    with pytest.raises(ValueError, match=r"small.keras: .*projection"):
        runs.compare(models, "missing", tap="projection")


def test_models_are_compared_on_the_images_that_all_can_read(models, tmp_path):
    photos = files.by_class(tmp_path / "photos")
    tifffile.imwrite(photos / "ant/bands.tif", parts.images(1, (8, 8, 5))[0], planarconfig="contig")
    with pytest.warns(UserWarning, match="bands.tif"):
        assert runs.compare(models[:2], photos)["test_images"] == 30


def test_groups_stop_a_probe_from_recognizing_the_patient(models, tmp_path):
    table = patients(tmp_path)
    grouped = runs.evaluate(models[0], tmp_path, labels=table, group_column="patient_id")
    assert runs.evaluate(models[0], table, group_column="Patient ID") == grouped
    table.write_text(table.read_text().replace("diagnosis", "label"))
    leaking = runs.evaluate(models[0], table)
    assert leaking[0]["value"] > grouped[0]["value"] + 0.15
    assert "Tested on 60 images, cross-validated in 5 folds." in invoke(
        "evaluate", models[0], table
    )


@pytest.mark.parametrize(
    ("split", "data", "column", "message"),
    [
        (lambda _, shot: "test" * (shot == 0), "labels.csv", "patient id", "20 groups have"),
        (lambda *_: "", "labels.csv", "site", r"no column 'site'.*'Patient ID'"),
        (lambda *_: "", "labels.csv", "label", "not all of one group"),
        (lambda *_: "", "", "patient id", "needs a table"),
    ],
)
def test_groups_that_cannot_be_kept_apart_are_refused(
    models, tmp_path, split, data, column, message
):
    table = patients(tmp_path, split)
    table.write_text(table.read_text().replace("diagnosis", "label"))
    with pytest.raises(ValueError, match=message):
        runs.evaluate(models[0], tmp_path / data, group_column=column)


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
    with pytest.raises(ValueError, match="no honest score"):
        runs.evaluate(out, photos)
