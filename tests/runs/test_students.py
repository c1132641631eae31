"""A student's defaults, its holdout, its classifier, and the limit on its time."""

import json
import shutil
import time

import numpy as np
import pytest

import keras_ssl as kssl
from keras_ssl._backend import backend
from keras_ssl._backend.interface import Gpu
from keras_ssl._base import stages
from keras_ssl._migrations import recipes as older
from keras_ssl._recipes import distilling, resolving
from keras_ssl.backbones.internal import with_patches
from keras_ssl.runs._training._deadline import Deadline
from tests import files, parts
from tests.runs.test_teachers import mean_colour, settings


def resolved(recipe=None, **changes):
    given = distilling.with_teacher(recipe or {}, {"teacher": "MobileNet", **changes})
    return resolving.resolve(*given, (224, 224, 3))


def read(run, name):
    return json.loads((run / name).read_text())


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """120 images, of which 24 have labels, and a teacher."""
    folder = tmp_path_factory.mktemp("students")
    x, y = files.tinted(120)
    np.savez(folder / "x.npz", x_train=x, y_train=np.where(np.arange(120) < 24, y, -1))
    mean_colour(folder / "t.keras")
    return folder


def watched(desk, **changes):
    usual = {"holdout": 0.25, "monitor_every": 1, "evaluate": True, "checkpoint_seconds": 0}
    return settings(desk / "t.keras", data=str(desk / "x.npz"), **usual | changes)


@pytest.fixture(scope="module")
def run(desk):
    kssl.runs.train(out=desk / "run", settings=watched(desk))
    return desk / "run"


def test_the_default_student_is_pretrained_and_the_same_on_a_gpu(monkeypatch):
    recipe = resolved()
    assert (recipe.backbone["source"], recipe.backbone["frozen"]) == ("mobilenetv4-small", "P4")
    assert (recipe.optimizer["type"], recipe.method["live"]) == ("adamw", False)
    monkeypatch.setattr(backend, "gpus", lambda: [Gpu("A card", (8, 0))])
    assert resolved() == recipe
    assert not kssl.models.Distillation(parts.backbone(), teacher=parts.backbone()).live
    assert resolved(recipe.table()) == recipe
    assert resolved(**{"backbone.frozen": "none"}).backbone["frozen"] == "none"


@pytest.mark.parametrize("changes", [{"backbone": "convnet"}, {"backbone.units": 64}])
def test_the_student_from_nothing_keeps_its_own_recipe(changes):
    recipe = resolved(**changes)
    assert recipe.backbone["filters"] == [24, 48, 96, 96, 192, 192]
    assert (recipe.optimizer["type"], recipe.batch_size) == ("muon", 128)


def test_a_stored_student_keeps_keras_hubs_networks_and_trains_on_all_its_images():
    stored = {"teacher": "hf://facebook/dinov2-small", "teacher_image_size": [224, 224]}
    stored["backbone"] = {"type": "pretrained", "source": "hf://timm/resnet18.a1_in1k"}
    found = older.for_its_run(stored)
    assert found["teacher"] == "hub:hf://facebook/dinov2-small"
    assert found["backbone"]["source"] == "hub:hf://timm/resnet18.a1_in1k"
    assert found["holdout"] == 0
    assert older.for_its_run(found) == found
    assert older.for_its_run({**stored, "rules_off": []})["teacher"] == stored["teacher"]


def test_the_holdout_and_its_copies_are_in_no_batch_and_never_test(desk, tmp_path):
    np.save(tmp_path / "x.npy", np.tile(files.tinted(40)[0], (2, 1, 1, 1)))
    changes = watched(desk, batch_size=60) | {"data": str(tmp_path / "x.npy")}
    setup = parts.about_to_train(**changes)
    held, seen = setup.holdout.images[:], setup.source().batch(0, 0)["image"]
    assert (len(held), len(seen)) == (20, 60)
    assert not {x.tobytes() for x in held} & {x.tobytes() for x in seen}
    assert setup.model.provenance().has_learned(setup.holdout).all()


def test_it_is_watched_on_the_holdout_and_resumes_exactly(run, tmp_path):
    monitor = read(run, "monitor.json")
    assert (monitor["metric"], monitor["samples"]) == ("agreement", 24)
    assert read(run, "diagnostics.json")["images"] == 72
    assert "agreement with the teacher went from" in (run / "report.html").read_text()
    cut = shutil.copytree(run, tmp_path / "cut")
    max(cut.glob("checkpoint/*")).unlink()
    kssl.runs.resume(cut, settings={"evaluate": False})
    parts.assert_same_run(cut, run)


def test_training_that_does_harm_is_undone_and_the_report_says_so(desk, tmp_path):
    # The teacher's copy cannot get better, and one huge step scrambles its weights.
    harm = {"optimizer": {"type": "adamw", "learning_rate": 100.0}, "steps": 1}
    changes = watched(desk, backbone=str(desk / "t.keras"), projector="none", **harm)
    del changes["projector.units"]
    kssl.runs.train(out=tmp_path, settings=changes)
    assert read(tmp_path, "monitor.json")["best"] == {"step": 0, "file": "encoder.keras"}
    images = parts.images(2, (12, 12, 3))
    found = kssl.zoo.load(tmp_path, "backbone")(images)
    np.testing.assert_allclose(found, images.mean(axis=(1, 2)), rtol=1e-4)
    assert not (tmp_path / "best.keras").exists()
    assert "Training was not worth it." in (tmp_path / "report.html").read_text()


def test_fit_on_the_run_tries_the_same_heads_as_the_run_did(run, tmp_path, monkeypatch):
    counts, original = [], kssl.transfer.Classify.with_unlabelled

    def noting(task, x, y, others, *rest, **about):
        counts.append(len(others))
        return original(task, x, y, others, *rest, **about)

    monkeypatch.setattr(kssl.transfer.Classify, "with_unlabelled", noting)
    found, own = kssl.runs.fit(run, None, tmp_path), read(run, "evaluation.json")["fitted"]
    assert set(counts) == {96}
    assert (found["results"], found["spread_over"]) == (own["results"], own["spread_over"])
    page = (run / "report.html").read_text()
    assert all(name in page for name in ("s classifier", "Teacher", "Frozen start"))


def test_more_time_adds_no_steps_that_a_pretrained_student_would_learn_by_heart():
    assert [distilling.most_steps(resolved(), length) for length in (1, 100)] == [750, 6000]
    assert distilling.most_steps(resolved(backbone="convnet"), 100) > 10**9


def test_a_pass_that_cannot_fit_is_refused_at_its_first_batches(monkeypatch):
    def batches(seconds):
        guarded = Deadline(0, seconds).guarding(stages.silent)
        for done in range(1, 101):
            monkeypatch.setattr(time, "perf_counter", lambda now=done: float(now))
            guarded(stages.Progress("embedding", 8 * done, 800))

    batches(120)
    with pytest.raises(ValueError, match=r"800 images needs about 95 more seconds.* leaves 85"):
        batches(90)


def test_the_time_for_training_is_what_the_rest_leaves(monkeypatch):
    monkeypatch.setattr(time, "perf_counter", lambda: 150.0)
    assert Deadline(100, 120).for_training(30) == 40
    with pytest.warns(UserWarning, match="about 115 of the 120 seconds"):
        assert Deadline(100, 120).for_training(65) == 12


@pytest.mark.slow
def test_the_readmes_path_gives_a_file_that_names_its_terms(tmp_path):
    photos = files.by_class(tmp_path / "photos")
    changes = {"teacher": "dinov2-small", "steps": 2, "batch_size": 8}
    kssl.runs.train(photos, tmp_path / "run", settings=changes)
    assert all(
        x.trainable for x in kssl.zoo.load(tmp_path / "run").weights if "moving" not in x.name
    )
    kssl.runs.export(tmp_path / "run", tmp_path / "a.onnx", classifier=True, quantize="float16")
    terms = {x["name"]: x.get("terms", "") for x in read(tmp_path, "a.classes.json")["sources"]}
    assert "ImageNet" in terms["hf://timm/mobilenetv4_conv_small.e2400_r224_in1k"]
    assert "hf://facebook/dinov2-small" in terms
    assert b"non-commercial" in (tmp_path / "a.onnx").read_bytes()


def test_a_student_without_classes_learns_maps_unless_it_is_stored_or_told_not_to():
    def of(recipe, **changes):
        return resolving.resolve(*distilling.with_teacher(recipe, changes, False), (224, 224, 3))

    recipe = of({}, teacher="MobileNet")
    assert (recipe.teach_maps, [x["local"] for x in recipe.augmenter]) == (True, [False, True])
    assert of({}, teacher="MobileNet", teach_maps=False) == resolved()
    stored = {**resolved().table(), "teacher_image_size": [224, 224]}
    del stored["teach_maps"]
    assert not of(stored).teach_maps


def test_a_run_teaches_maps_and_resumes(desk, tmp_path):
    kssl.backbones.ConvNet(parts.SHAPE, filters=8, strides=2, units=0).save(tmp_path / "t.keras")
    given = settings(tmp_path / "t.keras", data=str(desk / "x.npz"), teach_maps=True, holdout=0.25)
    kssl.runs.train(out=tmp_path / "a", settings=given)
    assert "patches" in parts.log_of(tmp_path / "a")[0]
    # Dense tasks read the very map that was taught, at any size.
    encoder = kssl.zoo.load(tmp_path / "a", input_shape=(16, 32, parts.SHAPE[2]))
    x = parts.images(2, encoder.input_shape[1:])
    assert with_patches(encoder).output["patches"].shape[3] == encoder(x)["mean_patch"].shape[1]
    with pytest.raises(KeyboardInterrupt):
        kssl.runs.train(out=tmp_path / "b", settings=given, progress=parts.stopping("training", 14))
    kssl.runs.resume(tmp_path / "b")
    parts.assert_same_run(tmp_path / "a", tmp_path / "b")
