import json
import shutil
import tomllib

import keras
import numpy as np
import pytest

import keras_ssl as kssl
from keras_ssl import runs
from keras_ssl.evaluation import _features
from keras_ssl.runs._training import _setup
from tests import files, parts


def continued(source, **changes):
    settings = parts.settings(backbone=str(source), projector="nonneg", evaluate=True)
    return {**settings, "data": source.parent / "photos", **changes}


@pytest.mark.slow
def test_a_destructive_rate_is_called_worse_and_the_start_is_best(tmp_path):
    sample, trained = kssl.data.load(image_size=8), tmp_path / "start"
    np.savez(tmp_path / "a.npz", x_train=sample.x_train[:600], y_train=sample.y_train[:600])
    settings = parts.settings(data=tmp_path / "a.npz", batch_size=64, epochs=4, monitor_every=4)
    runs.train(out=trained, settings={**settings, "method": "supcon"})
    settings |= {"backbone": str(trained), "optimizer.learning_rate": 30, "evaluate": True}
    with pytest.warns(UserWarning, match="worse than the start"):
        results = runs.train(out=tmp_path, settings=settings)
    assert parts.rows_of("initial", results) == runs.evaluate(trained)
    assert "worse than the start" in (tmp_path / "report.html").read_text()
    best = {"step": 0, "file": "best.keras"}
    for _ in ("after the run", "after a resume"):
        assert json.loads((tmp_path / "monitor.json").read_text())["best"] == best
        kept, start = (
            kssl.zoo.load(each).get_weights() for each in (tmp_path / "best.keras", trained)
        )
        for a, b in zip(kept, start, strict=True):
            np.testing.assert_array_equal(a, b)
        (tmp_path / "best.keras").unlink()
        runs.resume(tmp_path)


@pytest.mark.slow
def test_test_labels_never_pick_the_best_weights_or_tap(tmp_path):
    found = []
    for name, y_test in (("a", parts.labels(32)), ("b", parts.labels(32)[::-1])):
        arrays = {"x_train": parts.images(32), "y_train": parts.labels(32), "y_test": y_test}
        np.savez(tmp_path / "a.npz", x_test=parts.images(32, seed=1), **arrays)
        results = runs.train(
            tmp_path / "a.npz",
            tmp_path / name,
            settings=parts.settings(evaluate=True, monitor_every=1),
        )
        choice = json.loads((tmp_path / name / "evaluation.json").read_text())["fitted"]
        del choice["results"]
        found.append((results, choice, (tmp_path / name / "monitor.json").read_text()))
    assert found[0][0] != found[1][0]
    assert found[0][1:] == found[1][1:]


@pytest.mark.slow
def test_a_zoo_name_starts_a_gentle_run_at_another_size(trained, tmp_path, monkeypatch):
    kssl.zoo.add(trained, "mine", tmp_path / "zoo", license="MIT")
    monkeypatch.setenv("KERAS_SSL_ZOO", str(tmp_path / "zoo"))
    settings = continued(
        trained, backbone="mine", image_size=12, method="byol", epochs=1, evaluate=False
    )
    runs.train(out=tmp_path / "run", settings=settings)
    config = tomllib.loads((tmp_path / "run/config.toml").read_text())
    assert config["backbone"] == {"type": "pretrained", "source": "mine"}
    assert config["optimizer"]["type"] == "adamw"
    before, after = (kssl.zoo.load(each) for each in ("mine", tmp_path / "run"))
    assert keras.saving.load_model(tmp_path / "run/encoder.keras").input_shape[1:] == (12, 12, 3)
    moved = [
        np.abs(a - b).max()
        for a, b in zip(before.trainable_weights, after.trainable_weights, strict=True)
    ]
    assert 0 < max(moved) < 0.01


def test_the_teacher_starts_as_the_loaded_student_with_a_gentle_optimizer(trained):
    model = kssl.models.BYOL(kssl.zoo.load(trained, "backbone", input_shape=parts.SHAPE))
    model.compile()
    assert isinstance(model.optimizer, keras.optimizers.AdamW)
    expected = kssl.zoo.load(trained)(parts.images())["backbone"]
    np.testing.assert_allclose(model.teacher(parts.images())["backbone"], expected, atol=1e-6)


def silencing(z1, z2):
    return keras.ops.mean(z1 + z2)


def test_a_run_ships_and_names_its_best_weights_when_they_are_clearly_better(tmp_path):
    # The start keeps each colour apart, and training drives every feature to zero.
    start = keras.Sequential(
        [keras.Input(parts.SHAPE), keras.layers.Conv2D(3, 1, activation="relu")]
    )
    start.set_weights([np.eye(3)[None, None] / 255, np.zeros(3)])
    settings = parts.settings(backbone=start, evaluate=True, monitor_every=2)
    settings["optimizer"] = {"type": "sgd", "learning_rate": 1}
    settings |= {"loss": silencing, "projector.units": []}
    photos, run = files.by_class(tmp_path / "photos", 90), tmp_path / "run"
    with pytest.warns(UserWarning, match="collapsed|worse than the start"):
        results = runs.train(photos, run, settings=settings)
    assert parts.rows_of("trained", results)[1]["value"] < 0.8
    fitted = json.loads((run / "evaluation.json").read_text())["fitted"]
    assert fitted["weights"] == "best.keras"
    assert f"<code>{fitted['tap']}</code> of <code>best.keras" in (run / "report.html").read_text()
    # On another machine, without its data.
    moved, new = run.rename(tmp_path / "moved"), files.by_class(tmp_path / "new", 12, seed=1)
    shutil.rmtree(photos)
    found = runs.predict(moved, new)
    assert [row["label"] for row in found] == [row["path"].split("/")[0] for row in found]


@pytest.mark.slow
def test_a_frozen_backbone_runs_once_and_only_the_head_changes(trained, tmp_path, monkeypatch):
    seen, run = [], _features.run_encoder

    def counting(encoder, batch):
        seen.append(len(batch) * (batch.shape[1:] == parts.SHAPE))
        return run(encoder, batch)

    for module in (_features, _setup):
        monkeypatch.setattr(module, "run_encoder", counting)
    settings = continued(trained, freeze_backbone=True, frozen_views=3, checkpoint_seconds=0)
    results = runs.train(out=tmp_path / "a", settings=settings)
    assert sum(seen) == 60 * (3 + 1)
    runs.train(out=tmp_path / "b", settings={**settings, "projector": "quantized", "epochs": 1})
    assert sum(seen) == 60 * (3 + 1)
    before, after = (
        kssl.zoo.load(each).predict_on_batch(parts.images()) for each in (trained, tmp_path / "a")
    )
    np.testing.assert_array_equal(before["backbone"], after["backbone"])
    assert np.abs(before["projection"] - after["projection"]).max() > 1e-3
    assert runs.evaluate(tmp_path / "a") == parts.rows_of("trained", results)
    cut = shutil.copytree(tmp_path / "a", tmp_path / "cut")
    max(cut.glob("checkpoint/*")).unlink()
    runs.resume(cut)
    parts.assert_same_run(cut, tmp_path / "a")


def test_a_head_without_views_learns_from_the_backbones_own_features(trained):
    changes = {"teacher": str(trained), "frozen_views": 0, "evaluate": False, "epochs": 1}
    settings = continued(trained, freeze_backbone=True, method="distillation", **changes)
    batch = parts.about_to_train(**settings).source().batch(0, 0)
    np.testing.assert_array_equal(batch["image"][:, 0], batch["teacher"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"backbone": "convnet"}, "starts random"),
        ({"projector": "reweight"}, "one with weights"),
        ({"frozen_views": 1}, "must be at least 2"),
    ],
)
def test_freezing_needs_a_trained_backbone_and_a_head_to_train(trained, tmp_path, changes, message):
    settings = continued(trained, freeze_backbone=True, **changes)
    del settings["projector.units"]
    with pytest.raises(ValueError, match=message):
        runs.train(out=tmp_path, settings=settings)
