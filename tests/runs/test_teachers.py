"""Runs that distil."""

import json
import logging
import shutil
import tomllib

import keras
import numpy as np
import pytest

import keras_ssl as kssl
from keras_ssl._backend import backend
from keras_ssl._backend.interface import Gpu
from keras_ssl._base import stages
from keras_ssl._recipes import distilling, resolving
from keras_ssl.runs import _inputs
from keras_ssl.runs._training import _subjects, _teaching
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
    def teaching(report):
        changes = settings(taught.parent / "t.keras", max_time="1m")
        changes["data"] = str(taught.parent / "photos")
        inputs = _inputs.resolve({}, changes, stages.silent, "float32")
        return inputs, _teaching.of(inputs, report)

    seen = []
    with caplog.at_level(logging.INFO, "keras_ssl"):
        inputs, found = teaching(lambda state: seen.append(state.stage))
    expected = np.asarray(inputs.images.x_train).mean(axis=(1, 2))
    np.testing.assert_allclose(found.columns["teacher"], expected, atol=1.5)
    assert "embedding" not in seen
    assert "--max-time leaves this pass out" in caplog.text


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


@pytest.mark.parametrize("gpus", [[], [Gpu("A card", (8, 0))]])
def test_the_teacher_is_live_on_a_gpu_unless_the_recipe_says_otherwise(gpus, monkeypatch):
    def method(recipe):
        return resolving.tables(*distilling.with_teacher(recipe, {}), (8, 8, 3))["method"]

    monkeypatch.setattr(backend, "gpus", lambda: gpus)
    assert method({"teacher": "MobileNet"})["live"] == bool(gpus)
    stored = {"teacher": "MobileNet", "method": {"type": "distillation", "live": False}}
    assert method(stored)["live"] is False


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
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        kssl.runs.train(parts.npz(tmp_path), tmp_path / "run", settings=changes)
    assert not (tmp_path / "run/config.toml").exists()


def test_a_run_cannot_replace_its_teacher(taught, tmp_path):
    run = shutil.copytree(taught, tmp_path / "run")
    with pytest.raises(FileExistsError, match="The teacher is in"):
        kssl.runs.train(parts.npz(tmp_path), run, settings=settings(run), overwrite=True)


@pytest.mark.parametrize(
    ("changes", "epochs"), [({}, 1000), ({"batch_size": 2}, 63), ({"epochs": 3}, 3)]
)
def test_a_student_of_few_images_gets_a_thousand_steps(changes, epochs, tmp_path):
    changes = {"data": str(parts.npz(tmp_path)), "teacher": "MobileNet", **changes}
    assert _inputs.resolve({}, changes, stages.silent, "float32").recipe["epochs"] == epochs


@pytest.mark.parametrize(("labelled", "withheld"), [(12, 12), (60, 12)])
def test_no_image_that_tests_a_student_is_in_its_batches(taught, labelled, withheld, tmp_path):
    x, y = files.tinted(60)
    np.savez(
        data := tmp_path / "x.npz", x_train=x, y_train=np.where(np.arange(60) < labelled, y, -1)
    )
    changes = settings(taught.parent / "t.keras", data=str(data), batch_size=60)
    inputs = _inputs.resolve({}, changes, stages.silent, "float32")
    batch = _subjects.Subject(inputs, stages.silent).source().batch(0, 0)
    tested = x[:labelled] if labelled == withheld else np.asarray(inputs.scored.x_test)
    assert len(batch["image"]) == 60 - withheld
    assert not {each.tobytes() for each in tested} & {each.tobytes() for each in batch["image"]}
    np.testing.assert_allclose(batch["teacher"], batch["image"].mean(axis=(1, 2)), atol=1.5)


def test_later_scores_test_a_student_only_on_withheld_files(taught, tmp_path):
    assert {row["test_images"] for row in kssl.runs.evaluate(taught)} == {6}
    photos = taught.parent / "photos"
    rows = [f"{x.relative_to(photos)},{x.parent.name}" for x in sorted(photos.glob("*/*"))[::2]]
    (tmp_path / "later.csv").write_text("\n".join(rows), encoding="utf-8")
    with pytest.warns(UserWarning, match="scores may be too high"):
        kssl.runs.evaluate(taught, labels=tmp_path / "later.csv")
