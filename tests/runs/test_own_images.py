import json
import shutil
import time
import tomllib
from pathlib import Path

import keras
import numpy as np
import pytest
import tifffile
from PIL import Image

import keras_ssl as kssl
from keras_ssl import runs
from keras_ssl._base.settings import DataConfig
from keras_ssl.data.internal import Rows, open_dataset
from keras_ssl.runs import _inputs
from tests import files, parts


def weights(run):
    return np.concatenate([w.ravel() for w in kssl.zoo.load(run).get_weights()])


@pytest.mark.slow
def test_labels_from_elsewhere_give_a_score_and_leave_the_weights_alone(tmp_path):
    files.flat(tmp_path / "photos")
    for path in list(tmp_path.glob("photos/*/*")):
        path.rename(tmp_path / "photos" / path.name)
    labelled, settings = (
        files.by_class(tmp_path / "labelled", seed=1),
        parts.settings(evaluate=True, monitor_every=1),
    )
    assert runs.train(tmp_path / "photos", tmp_path / "without", settings=settings) == []
    monitor = json.loads((tmp_path / "without/monitor.json").read_text())
    assert (monitor["metric"], monitor["is_proxy"]) == ("effective_rank", True)
    assert "only a proxy" in (tmp_path / "without/report.html").read_text()
    results = runs.train(
        tmp_path / "photos", tmp_path / "with", settings={**settings, "labels": labelled}
    )
    assert results[1]["value"] == 1.0
    np.testing.assert_array_equal(weights(tmp_path / "with"), weights(tmp_path / "without"))
    assert runs.evaluate(tmp_path / "with") == parts.rows_of("trained", results)
    assert runs.resume(tmp_path / "without", settings={"labels": labelled}) == results
    assert runs.evaluate(tmp_path / "without") == parts.rows_of("trained", results)
    monitor = json.loads((tmp_path / "without/monitor.json").read_text())
    assert (monitor["metric"], monitor["best"]) == ("knn", {"step": 6, "file": "encoder.keras"})


def test_a_supervised_method_trains_on_a_csv_without_its_held_out_labels(tmp_path):
    rows = files.flat(tmp_path)[:24]
    (tmp_path / "labels.csv").write_text("\n".join(map(",".join, rows)), encoding="utf-8")
    settings = {"data": tmp_path, "labels": tmp_path / "labels.csv", "method": "supervised"}
    setup = parts.about_to_train(**settings)
    training, tested = setup.training, setup.split.dataset.ids[setup.split.folds.tested]
    found = {name: training.label(row) for row, name in enumerate(training.ids)}
    found = {name: label for name, label in found.items() if label}
    assert found == {name: label for name, label in rows if name not in tested}
    assert (len(found), len(training), training.skipped) == (18, 30, {})


@pytest.mark.slow
def test_a_streamed_run_equals_one_in_memory_and_resumes_exactly(tmp_path):
    folder, settings = files.by_class(tmp_path / "photos"), parts.settings(checkpoint_seconds=0)
    images = kssl.data.load(folder)
    np.savez(tmp_path / "a.npz", x_train=images.x_train, y_train=images.y_train)
    runs.train(tmp_path / "a.npz", tmp_path / "memory", settings=settings)
    stop = parts.stopping("training", 5)
    with pytest.raises(KeyboardInterrupt):
        runs.train(folder, tmp_path / "streamed", settings=settings, progress=stop)
    runs.resume(tmp_path / "streamed")
    parts.assert_same_run(tmp_path / "memory", tmp_path / "streamed")
    files.save(folder / images.train_paths[0], parts.images(1, seed=9)[0])
    with pytest.raises(ValueError, match="not those that this run started with"):
        runs.resume(tmp_path / "streamed")


@pytest.mark.slow
def test_a_slowed_loader_is_reported_as_such(tmp_path, monkeypatch, recwarn):
    folder, settings = files.by_class(tmp_path / "photos"), parts.settings(monitor_every=0)
    runs.train(folder, tmp_path / "quick", settings=settings)
    assert not [each for each in recwarn if "bottleneck" in str(each.message)]
    read = Rows.batch
    monkeypatch.setattr(Rows, "batch", lambda *args: time.sleep(0.4) or read(*args))
    with pytest.warns(UserWarning, match="Input is the bottleneck"):
        runs.train(folder, tmp_path / "slow", settings=settings)


@pytest.mark.parametrize(
    "channels", [*(pytest.param(x, marks=pytest.mark.slow) for x in (1, 2, 4)), 13]
)
def test_any_channels_of_12_bits_train_embed_and_export(tmp_path, channels, recwarn):
    (tmp_path / "tiles").mkdir()
    tiles = parts.images(16, (16, 16, channels)).astype("uint16") * 16
    for index, tile in enumerate(tiles):
        tifffile.imwrite(tmp_path / f"tiles/{index:02}.tif", tile.squeeze())
    runs.train(tmp_path / "tiles", tmp_path / "run", settings=parts.settings(epochs=1))
    is_announced = any("for RGB, are left out" in str(each.message) for each in recwarn)
    assert is_announced == (channels != 1)
    config = tomllib.loads((tmp_path / "run/config.toml").read_text())
    assert config["pixel_range"] == pytest.approx([0, 4080 / 257], abs=0.1)
    runs.embed(tmp_path / "run", tmp_path / "tiles", tmp_path / "a.npz")
    runs.export(tmp_path / "run", tmp_path / "a.keras")
    exported = keras.saving.load_model(tmp_path / "a.keras")(tiles / 257)
    np.testing.assert_allclose(np.load(tmp_path / "a.npz")["features"], exported, atol=1e-4)


@pytest.mark.slow
def test_dark_deep_images_train_as_their_8_bit_twins_do(tmp_path):
    images, found = parts.images(32), []
    for name, x in (("bytes", images), ("deep", images.astype("uint16") * 16)):
        np.savez(tmp_path / f"{name}.npz", x_train=x)
        settings = parts.settings(steps=2, optimizer="sgd")
        runs.train(tmp_path / f"{name}.npz", tmp_path / name, settings=settings)
        runs.embed(tmp_path / name, tmp_path / f"{name}.npz", tmp_path / f"{name}-out.npz")
        found.append(np.load(tmp_path / f"{name}-out.npz")["features"])
    np.testing.assert_allclose(*found, atol=1e-3)


def test_inspect_counts_and_draws_what_a_run_would_see(tmp_path):
    folder = files.by_class(tmp_path / "photos")
    files.save(folder / "ant/big.png", np.zeros((20, 30), "uint8"))
    (folder / "bad.png").touch()
    with pytest.warns(UserWarning, match="Skipped"):
        found = runs.inspect(folder, tmp_path / "a.png", settings={"augmenter": "colour"})
    assert found.pop("duplicates") == {"groups": [], "across_splits": 0}
    inferred = {each["topic"]: each for each in found.pop("inferences")}
    assert "stretched" in inferred["Framing"]["finding"]
    assert inferred["Framing"]["setting"] == "--framing centre"
    assert found == {
        "train_images": 31,
        "test_images": 0,
        "input_shape": (8, 8, 3),
        "pixel_range": [0, 255],
        "sizes": [((8, 8), 30), ((20, 30), 1)],
        "channels": [(3, 30), (1, 1)],
        "classes": dict(zip(files.CLASSES, [[9, 2], [8, 2], [8, 2]], strict=True)),
        "skipped": {"bad.png": "it is empty"},
    }
    centres = np.asarray(Image.open(tmp_path / "a.png"))[60::118, 70::118]
    assert centres.shape == (8, 8, 3)
    assert len({each.tobytes() for each in centres[0]}) > 4


def test_the_colour_preset_keeps_each_images_colour_and_the_photo_one_does_not():
    images = np.broadcast_to(np.float32([120, 60, 30]), (200, 4, 4, 3))

    def ratios(name):
        views = np.asarray(kssl.layers.Augmenter.preset(name, contrast=0)(images))
        return views[:, 0, 0, 0] / np.maximum(views[:, 0, 0, 2], 1)

    np.testing.assert_allclose(ratios("colour"), 4, rtol=1e-4)
    assert ratios("photo").min() < 1.5


def test_a_cache_that_fails_in_training_gives_its_own_message(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_SSL_CACHE", str(tmp_path / "cache"))

    def damage(progress):
        if progress.stage == "training" and progress.step == 1:
            for path in filter(Path.is_file, (tmp_path / "cache").rglob("*")):
                with path.open("r+b") as file:
                    file.write(bytes(path.stat().st_size))

    folder, settings = files.by_class(tmp_path / "photos", 240), parts.settings(monitor_every=0)
    with pytest.raises(OSError, match="was damaged"):
        runs.train(folder, tmp_path / "run", settings=settings, progress=damage)


def test_inspect_counts_copies_and_puts_those_across_the_split_first(tmp_path):
    files.by_class(tmp_path / "train", 12), files.by_class(tmp_path / "val", 6, seed=1)
    for source, copy in (("00", "train/ant/copy"), ("03", "val/ant/a"), ("03", "val/ant/b")):
        shutil.copy(tmp_path / f"train/ant/{source}.png", tmp_path / f"{copy}.png")
    # The same pixels in other bytes are no copy.
    files.save(tmp_path / "val/ant/c.bmp", Image.open(tmp_path / "train/ant/06.png"), format="BMP")
    assert runs.inspect(tmp_path)["duplicates"] == {
        "groups": [
            ["train/ant/03.png", "val/ant/a.png", "val/ant/b.png"],
            ["train/ant/00.png", "train/ant/copy.png"],
        ],
        "across_splits": 1,
    }
    x = parts.images(5)
    np.savez(tmp_path / "a.npz", x_train=x[:4], x_test=x[3:])
    found = runs.inspect(tmp_path / "a.npz")["duplicates"]
    assert found == {"groups": [["train[3]", "test[0]"]], "across_splits": 1}


def test_a_table_of_the_test_split_alone_leaves_the_probes_to_the_class_folders(tmp_path):
    files.by_class(tmp_path / "photos/train", 12, seed=1)
    rows = files.flat(tmp_path / "photos/val", 6)
    (tmp_path / "val.csv").write_text("\n".join(map(",".join, rows)), encoding="utf-8")
    found = runs.inspect(tmp_path / "photos", settings={"labels": tmp_path / "val.csv"})
    assert found["classes"] == {name: [4, 2] for name in files.CLASSES}


def test_a_setting_of_the_layout_goes_to_the_data_or_to_the_labels_whichever_has_it(tmp_path):
    rows = files.flat(tmp_path / "photos", 18)
    lines = [f"{a},{b},{['train', 'val', 'test'][i // 6]}" for i, (a, b) in enumerate(rows)]
    (tmp_path / "a.csv").write_text("\n".join(["path,label,split", *lines]), encoding="utf-8")
    for site in "ab":
        files.by_class(tmp_path / "sites" / site, 9)

    def scored(labels, **settings):
        paths = {"data": tmp_path / "photos", "labels": tmp_path / labels}
        return open_dataset(DataConfig.of(paths | settings))

    with pytest.warns(UserWarning, match="No label is taken"):
        found = scored("a.csv", test_split="val")
    assert set(found.ids[found.is_test & (found.labels >= 0)]) == {x for x, _ in rows[6:12]}
    assert scored("sites", class_depth=2, leave_out=["ant"]).class_names == files.CLASSES[1:]
    for labels, settings in (("a.csv", {"leave_out": ["ant"]}), ("sites", {"test_split": "c"})):
        with pytest.raises(ValueError, match=r"There is no (folder 'ant'|split 'c')"):
            scored(labels, **settings)


def test_patients_that_are_called_as_files_are_not_taken_for_paths(tmp_path):
    files.flat(tmp_path, 6)
    lines = [f"gone {i}.jpg,{i:02},{i % 2}" for i in range(6)]
    (tmp_path / "a.csv").write_text("\n".join(["image,patient,label", *lines]))
    with pytest.raises(ValueError, match=r"'image' of .* names no file .* If 'patient' names them"):
        runs.inspect(tmp_path, settings={"labels": tmp_path / "a.csv"})


def test_a_runs_settings_go_with_its_data_under_any_name_and_its_groups_can_be_dropped(tmp_path):
    paths = {"data": tmp_path / "a", "labels": tmp_path / "a.csv"}
    own = DataConfig.of({**paths, "group_column": "patient", "test_split": "b"})
    again = _inputs.given({}, data=tmp_path / "b/../a", labels=tmp_path / "b/../a.csv")
    found = _inputs.with_own(again, own)
    assert (found.group_column, found.test_split) == ("patient", "b")
    found = _inputs.with_own(_inputs.given({"group_column": "none"}), own)
    assert (found.group_column, found.test_split) == ("none", "b")


def test_the_test_rows_of_a_table_are_not_trained_on(tmp_path):
    rows, table = files.flat(tmp_path / "photos", 24), tmp_path / "photos/a.csv"
    lines = [f"{a},{b},{'train' if i % 4 else 'test'}" for i, (a, b) in enumerate(rows)]
    table.write_text("\n".join(["path,label,split", *lines]), "utf-8")
    trained_on = {name for i, (name, _) in enumerate(rows) if i % 4}
    for places in ({"data": table}, {"data": table.parent, "labels": table}):
        setup = parts.about_to_train(**parts.settings(**places, batch_size=99, evaluate=True))
        assert set(setup.training.ids) == trained_on
        assert len(setup.source().batch(0, 0)["image"]) == 18
        assert len(setup.split.folds.tested) == 6


def test_a_patient_in_both_splits_is_refused_before_the_first_step(tmp_path):
    rows = files.flat(tmp_path / "photos", 12)
    lines = [f"{a},{b},{['train', 'test'][i % 2]},p{i // 2}" for i, (a, b) in enumerate(rows)]
    (tmp_path / "a.csv").write_text("\n".join(["path,label,split,patient", *lines]), "utf-8")
    settings = parts.settings(labels=tmp_path / "a.csv", group_column="patient", evaluate=True)
    with pytest.raises(ValueError, match="both the training and the test split"):
        runs.train(tmp_path / "photos", tmp_path / "run", settings=settings)
    assert not (tmp_path / "run").exists()
