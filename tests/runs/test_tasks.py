"""Each task from files to scores, predictions, maps and exports."""

import contextlib
import csv
import json
import types

import keras
import numpy as np
import pytest
from PIL import Image

import keras_ssl as kssl
from keras_ssl._base.settings import DataConfig
from keras_ssl.runs import _inputs
from keras_ssl.transfer import _tiles
from keras_ssl.zoo.internal import load_model
from tests import files, parts
from tests.runs.test_fit import run

COLOURS = np.array([[90, 90, 90], [250, 30, 30], [30, 30, 250]])
METRICS = {
    "regress": ["r2", "mae", "coverage"],
    "multilabel": ["map", "f1_macro"],
    "segment": ["miou"],
    "anomaly": ["auroc", "pixel_auroc", "false_alarms", "found"],
}


def scene(seed, kinds=(1, 2), size=(32, 40)):
    """A mottled picture with a box of each kind, and its mask."""
    generator, mask = np.random.default_rng(seed), np.zeros(size, "uint8")
    for kind in kinds:
        height, top = generator.integers(8, 20), generator.integers(size[0] - 20)
        left = generator.integers(size[1] // 2 - 12) + (kind - 1) * size[1] // 2
        mask[top : top + height, left : left + 12] = kind
    mottle = Image.fromarray(generator.integers(0, 30, (8, 8, 3), "uint8")).resize(size[::-1])
    return np.clip(COLOURS[mask] + mottle - 15, 0, 255).astype("uint8"), mask


def write_table(path, rows, **options):
    with path.open("w", newline="") as file:
        csv.writer(file, **options).writerows(rows)
    return path


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    x = images = keras.Input((16, 16, 3))
    start = keras.initializers.GlorotUniform(seed=0)
    x = keras.layers.Conv2D(12, 2, 2, activation="tanh", kernel_initializer=start)(x)
    keras.Model(images, keras.layers.GlobalAveragePooling2D()(x)).save(folder / "m.keras")
    numbers, lists = [("path", "area")], [("path", "tags")]
    for seed in range(56):
        split, kinds = "train" if seed < 40 else "test", [(1,), (2,), (1, 2), ()][seed % 4]
        image, mask = scene(seed, kinds, (32, 40 + seed % 3 * 2))
        files.save(folder / "photos" / (name := f"{split}/{seed}.png"), image)
        files.save(folder / f"masks/{seed}.png", COLOURS[mask].astype("uint8"))
        numbers.append((name, round(100 * np.mean(mask == 1), 2)))
        lists.append((name, ";".join(["red", "blue"][x - 1] for x in kinds)))
        image, mask = scene(100 + seed, (1,) * (seed >= 48))
        files.save(folder / f"parts/{split}/{'dent' if mask.any() else 'good'}/{seed}.png", image)
        if mask.any():
            files.save(folder / f"parts/ground_truth/dent/{seed}_mask.png", 255 * mask)
    write_table(folder / "numbers.csv", numbers), write_table(folder / "lists.csv", lists)
    return folder


def data_of(desk, task):
    return {
        "regress": (desk / "photos", {"labels": desk / "numbers.csv"}),
        "multilabel": (desk / "photos", {"labels": desk / "lists.csv"}),
        "segment": (desk / "photos", {"masks": desk / "masks"}),
        "anomaly": (desk / "parts", {}),
    }[task]


def flags(options):
    return [x for key, value in options.items() for x in (f"--{key}", value)]


@pytest.mark.parametrize("task", METRICS)
def test_what_was_scored_is_what_predicts_and_is_exported(task, desk, tmp_path):
    (data, options), out = data_of(desk, task), tmp_path / "out"
    printed = run(
        "fit", desk / "m.keras", data, "--task", task, *flags(options), "--out", out
    ).stdout
    results = json.loads((out / "evaluation.json").read_text())["results"]
    assert [row["metric"] for row in results] == METRICS[task]
    assert results[0]["low"] <= results[0]["value"] > 0.85
    assert "16 test images" in printed
    assert str(desk) not in (page := (out / "report.html").read_text())
    assert "data:image/jpeg" in page or task == "multilabel"

    again = json.loads(run("evaluate", out, data, *flags(options), "--json").stdout)["results"]
    assert [x["value"] for x in again] == pytest.approx([x["value"] for x in results], abs=2e-3)
    assert "95% interval" in run("evaluate", out, data, *flags(options)).stdout
    expected = kssl.runs.predict(out, data / "test", probabilities=True)
    for name in ("a.onnx", "a.keras"):
        run("export", out, "--out", tmp_path / name)
        found = kssl.runs.predict(tmp_path / name, data / "test", probabilities=True)
        assert all(a == pytest.approx(b, abs=2e-3) for a, b in zip(found, expected, strict=True))
    models = [out, tmp_path / "a.onnx", desk / "m.keras"]
    found = kssl.runs.compare(models, data, tmp_path / "a.html", **options)
    assert (found["metric"], found["best"]) == (METRICS[task][0], None)
    assert [x["accuracy"] for x in found["models"]] == pytest.approx(
        [results[0]["value"]] * 3, 0.01
    )


@pytest.mark.slow
@pytest.mark.parametrize("task", METRICS)
@pytest.mark.parametrize("name", ["a.tflite", "a.onnx"])
def test_each_task_is_quantized(task, name, desk, tmp_path):
    data, options = data_of(desk, task)
    kssl.runs.fit(desk / "m.keras", data, tmp_path, task=task, **options)
    found = kssl.runs.export(tmp_path, tmp_path / name, quantize="int8")
    assert found["quantization"]["agreement"] >= 0.97
    assert kssl.runs.evaluate(tmp_path / name, data, **options)[0]["value"] > 0.85


def test_a_small_thing_in_a_large_image_is_found_in_the_masks_own_colours(
    desk, tmp_path, monkeypatch
):
    monkeypatch.setattr(_tiles, "_SIDE", 32)
    options = {"task": "segment", "masks": desk / "masks"}
    found = kssl.runs.fit(desk / "m.keras", desk / "photos/train", tmp_path / "out", **options)
    assert found["results"][0]["folds"] == 5
    image, mask = scene(0, size=(150, 210))
    files.save(tmp_path / "new/a/large.png", image)
    arguments = "predict", tmp_path / "out", tmp_path / "new", "--out", tmp_path / "a.csv"
    run(*arguments, "--maps", tmp_path / "maps")
    drawn = np.asarray(Image.open(tmp_path / "maps/a/large.png"))
    assert (drawn != COLOURS[mask]).any(axis=2).sum() < 0.3 * np.count_nonzero(mask)
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert float(row["#fa1e1e"]) == pytest.approx((drawn == COLOURS[1]).all(axis=2).mean())
    before = files.contents(tmp_path / "new")
    assert "destroy" in run(*arguments, "--maps", tmp_path / "new", "--overwrite", status=1).output
    assert files.contents(tmp_path / "new") == before
    run(*arguments, "--maps", tmp_path / "maps", "--overwrite")
    files.save(tmp_path / "maps/a/large.png", mask)
    assert (
        "did not write"
        in run(*arguments, "--maps", tmp_path / "maps", "--overwrite", status=1).output
    )
    # Its folder is a model like any other.
    found = kssl.runs.fit(tmp_path / "out", desk / "parts", tmp_path / "again", task="anomaly")
    assert found["results"][0]["value"] > 0.85
    dataset = _inputs.images(
        DataConfig(data=str(tmp_path / "new")), load_model(tmp_path / "out"), None
    )
    (tile,) = kssl.transfer.Segment().inputs(dataset)[:]
    corner = Image.fromarray(image[:30, :35]).resize(tile.shape[1::-1])
    assert np.abs(tile - np.asarray(corner, int)).mean() < 12


def test_anomalies_need_no_labels_and_faults_among_the_images_never_teach(desk, tmp_path):
    found = kssl.runs.fit(
        desk / "m.keras", desk / "parts/train/good", tmp_path / "a", task="anomaly"
    )
    assert [row["metric"] for row in found["results"]] == ["false_alarms"]
    rows = kssl.runs.predict(tmp_path / "a", desk / "parts/test", maps=tmp_path / "maps")
    assert all(row["anomalous"] for row in rows if row["path"].startswith("dent"))
    assert sum(row["anomalous"] for row in rows) <= 10
    heat = np.asarray(Image.open(tmp_path / "maps/dent/50.png"))
    mask = np.asarray(Image.open(desk / "parts/ground_truth/dent/50_mask.png"))
    assert np.median(heat[mask > 0]) > 128 > np.median(heat[mask == 0])
    with pytest.raises(ValueError, match="no honest score"):
        kssl.runs.evaluate(tmp_path / "a", desk / "parts/train")

    mixed = kssl.runs.fit(desk / "m.keras", desk / "parts/test", tmp_path / "b", task="anomaly")
    scores = {row["metric"]: row["value"] for row in mixed["results"]}
    assert (scores["auroc"], scores["found"], mixed["task"]["normal"]) == (1, 1, ("good",))


def test_a_table_gives_the_same_however_it_is_laid_out(desk, tmp_path):
    def scores(task, table):
        found = kssl.runs.fit(
            desk / "m.keras", desk / "photos", tmp_path, task=task, labels=table, overwrite=True
        )
        return found["results"]

    _, *lists = csv.reader((desk / "lists.csv").read_text().splitlines())
    marks = [(path, int("red" in x), int("blue" in x)) for path, x in lists]
    long = [(path, x) for path, cell in lists for x in cell.split(";")]
    expected = scores("multilabel", desk / "lists.csv")
    for rows in ([("file", "red", "blue"), *marks], [("file", "label"), *long]):
        assert scores("multilabel", write_table(tmp_path / "a.csv", rows)) == expected
    head, *numbers = csv.reader((desk / "numbers.csv").read_text().splitlines())
    german = [head, *((path, x.replace(".", ",")) for path, x in numbers)]
    table = write_table(tmp_path / "b.csv", german, delimiter=";")
    assert scores("regress", table) == scores("regress", desk / "numbers.csv")


def test_arrays_hold_numbers_and_marks(desk, tmp_path):
    images, labels = files.tinted(40)
    for task, y in (("regress", labels - 0.5), ("multilabel", np.eye(3)[labels])):
        np.savez(tmp_path / "a.npz", x_train=images, y_train=y)
        found = kssl.runs.fit(desk / "m.keras", tmp_path / "a.npz", tmp_path / task, task=task)
        assert found["results"][0]["value"] > 0.9
        assert len(kssl.runs.predict(tmp_path / task, tmp_path / "a.npz")) == 40


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--labels", "numbers.csv"], "--task regress"),
        (["--labels", "lists.csv"], "--task multilabel"),
        (["--labels", "lists.csv", "--task", "regress"], "Expected a number"),
        (["--task", "segment"], "needs --masks"),
        (["--masks", "masks"], "segment and anomaly"),
        (["--task", "anomaly", "--recall", "a=0.9"], "--recall is not for --task anomaly"),
    ],
)
def test_mistakes_name_the_remedy(options, message, desk, tmp_path, monkeypatch):
    monkeypatch.chdir(desk)
    assert message in run("fit", "m.keras", "photos", *options, "--out", tmp_path, status=1).output


def test_a_classifier_and_its_export_say_unknown(desk, tmp_path):
    kssl.runs.fit(desk / "m.keras", files.by_class(tmp_path / "photos", 60), tmp_path / "out")
    kssl.runs.export(tmp_path / "out", tmp_path / "a.onnx")
    images = np.concatenate([files.tinted(30, seed=1)[0], np.full((3, *parts.SHAPE), 250, "uint8")])
    np.save(tmp_path / "new.npy", images)
    for model in ("out", "a.onnx"):
        rows = kssl.runs.predict(tmp_path / model, tmp_path / "new.npy")
        assert [(row["unknown"], row["confidence"]) for row in rows[30:]] == [(1, 0)] * 3
        assert sum(row["unknown"] for row in rows[:30]) <= 2


@pytest.mark.parametrize(
    ("names", "normal"),
    [
        (("ok_front", "def_front"), {"ok_front"}),
        (("OK", "not OK", "NOK"), {"OK"}),
        (("uncracked", "cracked"), {"uncracked"}),
        (("monday", "tuesday"), {"monday", "tuesday"}),
        (("shiny", "scratched"), None),
    ],
)
def test_which_classes_are_normal(names, normal):
    labels = np.arange(len(names))
    dataset = types.SimpleNamespace(labels=labels, is_test=labels < 0, class_name=names.__getitem__)
    assert kssl.transfer.Anomaly(normal=names[:1])._normal_classes(dataset) == {names[0]}
    with pytest.raises(ValueError, match="--normal") if not normal else contextlib.nullcontext():
        assert kssl.transfer.Anomaly()._normal_classes(dataset) == normal


def test_one_patient_or_an_unlabelled_test_split_gives_no_score_of_its_own(desk, tmp_path):
    _, *lists = csv.reader((desk / "lists.csv").read_text().splitlines())
    rows = [(path, x * ("train" in path), path.split("/")[0]) for path, x in lists]
    table = write_table(tmp_path / "a.csv", [("path", "label", "split"), *rows])
    given = desk / "m.keras", desk / "photos"
    found = kssl.runs.fit(*given, tmp_path / "a", task="multilabel", labels=table)
    assert (found["results"][0]["test_images"], found["results"][0]["folds"]) == (40, 5)
    rows = [(path, i, i * ("train" in path) - 1) for i, (path, _) in enumerate(lists, 1)]
    table = write_table(tmp_path / "b.csv", [("path", "label", "patient"), *rows])
    options = {"task": "regress", "labels": table, "group_column": "patient"}
    assert "no honest score" in kssl.runs.fit(*given, tmp_path / "b", **options)["no_score"]
