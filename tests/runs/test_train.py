import gc
import json
import shutil
import tomllib

import keras
import numpy as np
import psutil
import pytest

import keras_ssl as kssl
from keras_ssl import runs
from keras_ssl._recipes import resolving
from tests import files, parts


def test_the_run_folder_is_whole_and_its_config_repeats_it(tmp_path):
    data, run = parts.npz(tmp_path), tmp_path / "run"
    settings = parts.settings(evaluate=True, precision="mixed_bfloat16", monitor_every=1)
    results = runs.train(data, run, settings=settings)
    assert json.loads((run / "evaluation.json").read_text())["results"] == results
    # The released rows keep their places.
    assert [(row["model"], row["tap"], row["metric"]) for row in results] == [
        (model, tap, f"{probe}_{kind}")
        for kind in ("top1", "balanced")
        for model in ("trained", "initial")
        for tap in ("backbone", "head_1", "projection")
        for probe in ("knn", "linear")
    ]
    checked = ["effective_rank", "lid", "knn", "lower_estimate", "upper_estimate"]
    keys = ["epoch", "step", "loss", "nt_xent", *checked]
    assert [list(line) for line in parts.log_of(run)] == [keys] * 2
    assert (
        json.loads((run / "environment.json").read_text())["versions"]["keras"] == keras.version()
    )
    encoder = keras.saving.load_model(run / "encoder.keras")
    assert {layer.compute_dtype for layer in encoder.layers} == {"float32"}
    assert runs.evaluate(run) == parts.rows_of("trained", results)
    assert runs.train(out=tmp_path / "again", recipe=run / "config.toml") == results
    parts.assert_same_run(run, tmp_path / "again")


@pytest.mark.slow
def test_a_run_equals_a_bare_compile_and_fit(tmp_path):
    runs.train(
        parts.npz(tmp_path),
        tmp_path,
        settings={"batch_size": 8, "epochs": 1, "precision": "float32", "evaluate": False},
    )
    keras.utils.set_random_seed(0)
    model = kssl.models.SimCLR(kssl.backbones.ConvNet(parts.SHAPE), seed=0)
    model.compile()
    history = model.fit(parts.images(32), batch_size=8, verbose=0).history
    assert history["loss"] == [line["loss"] for line in parts.log_of(tmp_path)]


@pytest.mark.slow
def test_a_timed_run_records_its_steps_and_repeats_exactly(tmp_path):
    runs.train(parts.npz(tmp_path, 800), tmp_path / "timed", settings=parts.settings(max_time="4s"))
    config = tomllib.loads((tmp_path / "timed/config.toml").read_text())
    assert config["steps"] == parts.log_of(tmp_path / "timed")[-1]["step"]
    runs.train(out=tmp_path / "again", recipe=tmp_path / "timed/config.toml")
    parts.assert_same_run(tmp_path / "timed", tmp_path / "again")


def test_an_existing_run_is_replaced_only_on_request(tmp_path):
    data = parts.npz(tmp_path)
    (tmp_path / "metrics.jsonl").write_text("mine")
    with pytest.raises(FileExistsError, match="--overwrite"):
        runs.train(data, tmp_path)
    with pytest.raises(ValueError, match="temperature"):
        runs.train(data, tmp_path, settings={"loss.temperature": -1}, overwrite=True)
    assert (tmp_path / "metrics.jsonl").read_text() == "mine"
    runs.train(data, tmp_path, settings=parts.settings(steps=1), overwrite=True)
    assert len(parts.log_of(tmp_path)) == 1
    assert data.exists()


def test_a_second_run_into_the_same_folder_is_refused(tmp_path):
    def rival(_):
        runs.train(data, tmp_path / "run", overwrite=True)

    data = files.by_class(tmp_path / "photos", seed=7)
    with pytest.raises(FileExistsError, match="Another job is writing"):
        runs.train(data, tmp_path / "run", settings=parts.settings(), progress=rival)


def test_a_run_that_fails_before_its_start_leaves_nothing(tmp_path):
    for changes in ({"epoch": 1}, {"loss.temperature": -1}):
        settings = parts.settings(backbone=parts.backbone(), **changes)
        with pytest.raises(ValueError, match=r"epoch|temperature"):
            runs.train(parts.npz(tmp_path), tmp_path / "new/run", settings=settings)
        assert not (tmp_path / "new").exists()


def broken_loss(z1, z2):
    raise ZeroDivisionError


@pytest.mark.slow
def test_a_run_is_replaced_only_by_one_that_can_take_a_step(trained, tmp_path):
    run, data = shutil.copytree(trained, tmp_path / "run"), parts.npz(tmp_path)
    before = files.contents(run)
    with pytest.raises(ZeroDivisionError):
        runs.train(data, run, settings=parts.settings(loss=broken_loss), overwrite=True)
    assert files.contents(run) == before
    for folder in (run, tmp_path / "fresh"):
        runs.train(data, folder, settings=parts.settings("moco", steps=3), overwrite=True)
    parts.assert_same_run(run, tmp_path / "fresh")
    assert not (run / "fitted.keras").exists()


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("data", "tensorboard/images.npz"),
        ("labels", "checkpoint/sorted"),
        ("recipe", "config.toml"),
        ("backbone", "."),
        ("backbone", "encoder.keras"),
        ("teacher", "."),
        ("teacher", "fitted.keras"),
    ],
)
def test_a_run_never_replaces_its_own_input(trained, tmp_path, key, name):
    run = shutil.copytree(trained, tmp_path / "run")
    (run / "tensorboard").mkdir()
    parts.npz(run / "tensorboard"), files.by_class(run / "checkpoint/sorted", 6)
    before, settings = files.contents(run), {"data": trained.parent / "photos", "steps": 1}
    settings[key] = str(run / name)
    recipe = settings.pop("recipe", None)
    with pytest.raises(FileExistsError, match="would destroy"):
        runs.train(out=run, recipe=recipe, settings=settings, overwrite=True)
    assert files.contents(run) == before


def test_a_bare_backbone_scores_as_it_does_inside_its_encoder(tmp_path):
    model = kssl.models.SimCLR(parts.backbone())
    model.backbone.save(tmp_path / "backbone.keras")
    model.encoder.save(tmp_path / "encoder.keras")
    data = parts.npz(tmp_path, 400)
    bare, whole = (runs.evaluate(tmp_path / f"{x}.keras", data) for x in ("backbone", "encoder"))
    assert bare == [row for row in whole if row["tap"] == "backbone"]


def test_a_blown_up_loss_is_named_and_the_last_checkpoint_is_sound(tmp_path):
    settings = parts.settings("vicreg", optimizer={"type": "sgd", "learning_rate": 1e6})
    with pytest.raises(FloatingPointError, match=r"at .*step.* \d, in .*`covariance`.*last good"):
        runs.train(parts.npz(tmp_path), tmp_path, settings=settings)
    (kept,) = (tmp_path / "checkpoint").iterdir()
    assert all(np.isfinite(array).all() for array in np.load(kept).values())


def test_a_warm_up_longer_than_the_run_still_trains(tmp_path):
    settings = parts.settings(steps=1, **{"schedule.warmup_epochs": 10})
    runs.train(parts.npz(tmp_path, 7), tmp_path, settings=settings)
    before, after = (
        np.load(path)["model/backbone/conv2d/kernel"]
        for path in sorted(tmp_path.glob("checkpoint/*"))
    )
    assert np.abs(after - before).max() > 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", resolving.bundled())
def test_each_bundled_recipe_takes_some_steps(name, tmp_path):
    """With a tiny backbone and head."""
    recipe = resolving.read(name)
    is_vit = recipe.get("backbone", {}).get("type") == "vit"
    small = parts.settings("mae" if is_vit else "simclr")["backbone"]
    settings = {"steps": 2, "batch_size": 8, "image_size": 8, "backbone": small, "evaluate": False}
    if units := recipe["projector"][0].get("units"):
        settings["projector.units"] = [width // 32 for width in units]
    if recipe.get("method", {}).get("type") == "mae":
        settings |= {"method.decoder_depth": 1, "method.decoder_units": 32}
    runs.train(parts.npz(tmp_path), tmp_path, recipe=name, settings=settings)
    assert np.isfinite(parts.log_of(tmp_path)[0]["loss"])


@pytest.mark.slow
def test_many_epochs_with_evaluation_take_no_more_memory_or_traces():
    model, process = parts.model(), psutil.Process()
    split = parts.images(64), parts.labels(64), parts.images(), parts.labels()
    sizes = []
    for _ in range(100):
        model.fit(split[0], verbose=0)
        kssl.evaluation.score_taps(model.encoder, *split, metrics=["knn_top1"])
        sizes.append(process.memory_info().rss)
    assert sizes[-1] - sizes[30] < 20 * 2**20
    assert model.encoder.predict_function.experimental_get_tracing_count() <= 2


@pytest.mark.slow
def test_runs_in_one_process_leave_no_model_behind(tmp_path):
    def live_models():
        gc.collect()
        return sum(type(each) is kssl.models.SimCLR for each in gc.get_objects())

    counts = []
    for _ in range(3):
        runs.train(parts.npz(tmp_path), tmp_path, settings=parts.settings(steps=1), overwrite=True)
        counts.append(live_models())
    assert counts[-1] <= counts[0]
