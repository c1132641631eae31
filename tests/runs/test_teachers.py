"""Runs that distil."""

import json
import logging
import shutil
import tomllib

import keras
import numpy as np
import pytest
from PIL import Image

import keras_ssl as kssl
from tests import files, parts


def settings(teacher, **changes):
    usual = parts.settings(**changes)
    return {**{key: usual[key] for key in usual if key != "method"}, "teacher": str(teacher)}


def mean_colour(path):
    """A teacher of its own size, whose features tell the classes of `files.tinted` apart."""
    layers = [keras.layers.Rescaling(1.0), keras.layers.Conv2D(3, 1, use_bias=False)]
    model = keras.Sequential([keras.Input((12, 12, 3)), *layers])
    model.set_weights([np.eye(3)[None, None]])
    model.save(path)
    return path


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    changes = settings(mean_colour(folder / "t.keras"), evaluate=True, checkpoint_seconds=0)
    kssl.runs.train(files.by_class(folder / "photos"), folder / "run", settings=changes)
    return folder / "run"


def test_a_run_scores_student_teacher_and_untrained_student(taught):
    rows = json.loads((taught / "evaluation.json").read_text())["results"]
    knn = {
        x["model"]: x["value"] for x in rows if (x["tap"], x["metric"]) == ("backbone", "knn_top1")
    }
    assert knn.keys() == {"trained", "initial", "teacher"}
    assert knn["teacher"] == 1
    assert "teacher" in (taught / "report.html").read_text()
    assert json.loads((taught / "timing.json").read_text())["seconds"]["teacher"] > 0
    recipe = tomllib.loads((taught / "config.toml").read_text())
    assert (recipe["teacher_image_size"], recipe["method"]["live"]) == ([12, 12], False)


def test_a_run_resumes_exactly_but_not_with_another_teacher(taught, tmp_path):
    cut = shutil.copytree(taught, tmp_path / "cut")
    max(cut.glob("checkpoint/*")).unlink()
    kssl.runs.resume(cut, settings={"evaluate": False})
    parts.assert_same_run(cut, taught)
    other = keras.saving.load_model(teacher := taught.parent / "t.keras")
    other.set_weights([2 * other.get_weights()[0]])
    original = teacher.read_bytes()
    other.save(teacher)
    try:
        with pytest.raises(ValueError, match=r"or the weights of .*t\.keras"):
            kssl.runs.resume(cut)
    finally:
        teacher.write_bytes(original)


def test_a_zoo_folder_names_the_teacher_without_its_place(taught, tmp_path):
    entry = kssl.zoo.add(taught, "student", tmp_path)
    assert tomllib.loads((entry / "recipe.toml").read_text())["teacher"] == "PATH/TO/t.keras"
    assert "Teacher" in (entry / "README.md").read_text()


def test_each_image_gets_its_own_features_and_the_pass_is_not_repeated(taught, caplog):
    changes = settings(taught.parent / "t.keras", max_time="1m", data=taught.parent / "photos")
    seen = []
    with caplog.at_level(logging.INFO, "keras_ssl"):
        setup = parts.about_to_train(lambda state: seen.append(state.stage), **changes)
        found = setup.for_method["teacher"]
    np.testing.assert_allclose(found, setup.training.images[:].mean(axis=(1, 2)), atol=1.5)
    assert "embedding" not in seen
    assert "The teacher sees each image once" in caplog.text


def test_a_live_teacher_stays_out_of_the_checkpoint(taught, tmp_path):
    changes = settings(taught.parent / "t.keras", steps=1, **{"method.live": True})
    kssl.runs.train(parts.npz(tmp_path), tmp_path / "run", settings=changes)
    assert "tokens" in parts.log_of(tmp_path / "run")[0]
    arrays = np.load(max((tmp_path / "run/checkpoint").glob("step-*")))
    assert (1, 1, 3, 3) not in [x.shape for x in arrays.values()]


def test_a_head_on_a_frozen_backbone_is_taught(taught, tmp_path):
    changes = settings(taught.parent / "t.keras", steps=1, freeze_backbone=True)
    changes["backbone"] = str(taught)
    kssl.runs.train(parts.npz(tmp_path), tmp_path / "run", settings=changes)
    assert -1 < parts.log_of(tmp_path / "run")[0]["negative_cosine"] < 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "distillation"}, "needs a teacher"),
        ({"method": "byol", "teacher": "MobileNet"}, "Only distillation takes a teacher"),
        ({"teacher": "resnet18"}, "has random weights"),
        ({"teacher": "no-such-model"}, "no-such-model"),
        ({"teacher": "MobileNet", "method.live": True, "freeze_backbone": True}, "cannot be live"),
    ],
)
def test_mistakes_are_named_and_leave_no_run(changes, message, tmp_path):
    changes = {"backbone": "convnet", **changes}
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        kssl.runs.train(parts.npz(tmp_path), tmp_path / "run", settings=changes)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("changes", "epochs"), [({}, 1000), ({"batch_size": 2}, 63), ({"epochs": 3}, 3)]
)
def test_a_student_of_few_images_gets_a_thousand_steps(changes, epochs, tmp_path):
    changes = {"data": str(parts.npz(tmp_path)), "teacher": "MobileNet", **changes}
    changes["backbone"] = "convnet"
    assert parts.prepared(**changes)[0].epochs == epochs


@pytest.mark.parametrize(("labelled", "withheld"), [(12, 12), (60, 12)])
def test_no_image_that_tests_a_student_is_in_its_batches(taught, labelled, withheld, tmp_path):
    x, y = files.tinted(60)
    np.savez(
        data := tmp_path / "x.npz", x_train=x, y_train=np.where(np.arange(60) < labelled, y, -1)
    )
    changes = settings(taught.parent / "t.keras", data=str(data), batch_size=60)
    setup = parts.about_to_train(**changes | {"evaluate": True})
    batch, tested = setup.source().batch(0, 0), setup.split.dataset.images[setup.split.folds.tested]
    assert len(tested) == withheld
    assert len(batch["image"]) == 60 - withheld
    assert not {each.tobytes() for each in tested} & {each.tobytes() for each in batch["image"]}
    np.testing.assert_allclose(batch["teacher"], batch["image"].mean(axis=(1, 2)), atol=1.5)


def test_later_scores_test_a_student_only_on_withheld_files(taught, tmp_path):
    assert {row["test_images"] for row in kssl.runs.evaluate(taught)} == {6}
    photos = taught.parent / "photos"
    trained_on = json.loads((taught / "training-images.json").read_text())["images"]
    rows = [f"{name},{name.split('/')[0]}" for name in trained_on]
    (tmp_path / "later.csv").write_text("\n".join(rows), encoding="utf-8")
    with pytest.raises(ValueError, match="no honest score"):
        kssl.runs.evaluate(taught, photos, labels=tmp_path / "later.csv")


def test_copies_in_a_folder_of_labels_are_kept_from_the_student(taught, tmp_path):
    scenes = files.scenes(60)
    for index, scene in enumerate(scenes):
        files.save(tmp_path / f"photos/{index:02}.png", scene)
    for index in range(0, 60, 6):
        copy = Image.fromarray(scenes[index]).resize((40, 40))
        name = f"sorted/{'ab'[index % 12 > 0]}/pick {99 - index}.jpg"
        files.save(tmp_path / name, copy, format="JPEG", quality=90)
    places = {"data": tmp_path / "photos", "labels": tmp_path / "sorted"}
    setup = parts.about_to_train(**settings(taught.parent / "t.keras", **places, evaluate=True))
    assert set(setup.training.ids) == {f"{index:02}.png" for index in range(60) if index % 6}
    assert len(setup.split.folds.tested) == 10


def test_a_student_that_gets_labels_later_is_tested_on_the_new_images_alone(taught, tmp_path):
    rows, run = files.flat(tmp_path / "photos"), tmp_path / "run"
    changes = settings(taught.parent / "t.keras", steps=1, class_depth=0)
    kssl.runs.train(tmp_path / "photos", run, settings=changes)
    (tmp_path / "a.csv").write_text("\n".join(map(",".join, rows)), encoding="utf-8")
    assert kssl.runs.resume(run, settings={"labels": tmp_path / "a.csv", "evaluate": True}) == []
    assert "no honest score" in (run / "report.html").read_text()
    assert len(kssl.runs.predict(run, tmp_path / "photos")) == 30
    for index, (image, label) in enumerate(zip(*files.tinted(9, seed=1), strict=True)):
        rows.append((f"new {index}.png", files.CLASSES[label]))
        files.save(tmp_path / "photos" / rows[-1][0], image)
    (tmp_path / "a.csv").write_text("\n".join(map(",".join, rows)), encoding="utf-8")
    assert {row["test_images"] for row in kssl.runs.resume(run)} == {9}


@pytest.mark.parametrize("resumes", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_run_that_stopped_in_the_teachers_pass_goes_on(taught, resumes, tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_SSL_CACHE", str(tmp_path / "cache"))
    arguments = taught.parent / "photos", tmp_path / "run"
    changes = settings(taught.parent / "t.keras")
    with pytest.raises(KeyboardInterrupt):
        kssl.runs.train(*arguments, settings=changes, progress=parts.stopping("embedding", 0))
    assert not (tmp_path / "run/checkpoint").exists()
    if resumes:
        kssl.runs.resume(tmp_path / "run")
    else:
        kssl.runs.train(*arguments, settings=changes)
    parts.assert_same_run(tmp_path / "run", taught)
