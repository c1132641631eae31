import gc
import json
import tomllib

import keras
import numpy as np
import psutil
import pytest

import keras_ssl as kssl
from keras_ssl import runs
from keras_ssl._recipes import resolving
from keras_ssl.data import _splits
from tests import parts


def test_the_run_folder_is_whole_and_its_config_repeats_it(tmp_path):
    data, run = parts.npz(tmp_path), tmp_path / "run"
    settings = parts.settings(evaluate=True, precision="mixed_bfloat16", monitor_every=1)
    results = runs.train(data, run, settings=settings)
    assert json.loads((run / "evaluation.json").read_text()) == {"format": 1, "results": results}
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


def test_a_run_that_appears_meanwhile_is_not_replaced(tmp_path):
    def rival(_):
        (tmp_path / "config.toml").write_text("theirs")

    with pytest.raises(FileExistsError, match="already holds a run"):
        runs.train(
            parts.npz(tmp_path), tmp_path, settings=parts.settings(max_time=1), progress=rival
        )
    assert (tmp_path / "config.toml").read_text() == "theirs"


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


def test_held_out_images_lose_their_labels_in_training():
    images = kssl.data.ImageSet(np.arange(40).reshape(40, 1, 1, 1), parts.labels(40))
    split = _splits.with_test_split(images)
    assert np.bincount(split.y_test).tolist() == [2] * 4
    assert np.flatnonzero(split.y_train < 0).tolist() == split.x_test.ravel().tolist()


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
