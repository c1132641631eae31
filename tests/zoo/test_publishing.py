import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from click.testing import CliRunner

from keras_ssl import runs, zoo
from keras_ssl.cli import main
from keras_ssl.zoo import _new_entries, _publishing
from tests import parts
from tests.zoo import editing


def invoke(*arguments):
    return CliRunner().invoke(main, ["zoo", *map(str, arguments)], catch_exceptions=False)


def test_an_entry_holds_the_runs_figures_and_no_path(run, entry):
    manifest, results = zoo.info(entry), json.loads((run / "evaluation.json").read_text())
    assert manifest["results"] == results["results"]
    assert len(manifest["scored_on"].pop("checksum")) == 64
    assert manifest["scored_on"] == {"train": 200, "test": 200, "folds": 5, "rules_off": []}
    assert manifest["compute"]["steps"] == 25
    # The convolution and its norm; then a dense layer, its norm and the last layer.
    assert manifest["parameters"] == {"backbone": 384 + 32, "head": 128 + 64 + 136}
    assert f"{results['results'][0]['value']:.1%}" in (entry / "README.md").read_text()
    for name in ("manifest.json", "recipe.toml", "README.md"):
        assert str(run.parent) not in (entry / name).read_text()
    with pytest.raises(FileExistsError, match="a name never changes"):
        zoo.add(run, "mine", entry.parent)
    with pytest.raises(ValueError, match="lower-case letters"):
        zoo.add(run, "../mine", entry.parent)


@pytest.mark.slow
def test_its_recipe_trains_the_same_model_again(run, entry, tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_SSL_ZOO", str(entry.parent))
    runs.train(
        run.parent / "images.npz",
        tmp_path,
        recipe="mine",
        settings={"evaluate": False, "precision": "float32"},
    )
    parts.assert_same_run(run, tmp_path)


def test_float16_weights_are_scored_as_stored_and_the_card_keeps_text(run, tmp_path):
    flags = "--out", tmp_path, "--float16", "--description", "<b>a</b> | *b*. More."
    assert invoke("add", run, *flags).exit_code == 0
    folder = tmp_path / "my-run"
    exact, stored = (keras.saving.load_model(x / "encoder.keras") for x in (run, folder))
    for a, b in zip(exact.get_weights(), stored.get_weights(), strict=True):
        assert b.dtype == np.float32
        np.testing.assert_array_equal(b, a.astype("float16") if a.ndim > 1 else a)
    assert parts.rows_of("trained", zoo.info(folder)["results"]) == runs.evaluate(
        folder, run.parent / "images.npz"
    )
    assert r"\<b\>a\</b\> \| \*b\*" in (folder / "README.md").read_text()


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("/home/me/run", "PATH/TO/run"),
        ("hub:/home/me/preset", "hub:PATH/TO/preset"),
        ("cv:~/preset", "cv:PATH/TO/preset"),
        ("https://me:key@127.0.0.1/a.keras?key=1#sha256=0", "https://127.0.0.1/a.keras#sha256=0"),
        ("hf://me/mine@v1", "hf://me/mine@v1"),
    ],
)
def test_a_recipe_keeps_no_path_or_password(source, shown):
    recipe = {"data": "/a", "labels": "/b", "precision": "float32", "backbone": {"source": source}}
    assert _publishing._portable(recipe) == {"precision": "auto", "backbone": {"source": shown}}


@pytest.mark.slow
def test_a_set_smaller_than_a_batch_has_its_own_batch_and_time(tmp_path):
    settings = parts.settings(batch_size=600, epochs=1, monitor_every=0)
    runs.train(parts.npz(tmp_path, 6), tmp_path, settings=settings)
    (line,) = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())
    compute = zoo.info(zoo.add(tmp_path, "a", tmp_path / "zoo"))["compute"]
    assert (compute["batch_size"], compute["seconds"]) == (6, round(6 / line["images_per_second"]))


def test_a_failure_writes_nothing(run, tmp_path):
    moved = shutil.copytree(run, tmp_path / "run")
    config = moved / "config.toml"
    config.write_text(config.read_text().replace("images.npz", "gone.npz"))
    with pytest.raises(FileNotFoundError, match=r"gone\.npz"):
        zoo.add(moved, "a", tmp_path / "zoo", float16=True)
    assert not (tmp_path / "zoo").exists()
    with pytest.warns(UserWarning, match=r"no checksum of its data.*gone\.npz"):
        assert "checksum" not in zoo.info(zoo.add(moved, "a", tmp_path / "zoo"))["scored_on"]


def test_in_a_clone_the_bundled_zoo_is_written_only_if_it_is_named(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert _new_entries.free_folder(None, "a", "") == Path("zoo/a")
    Path("keras_ssl/zoo").mkdir(parents=True)
    assert _new_entries.free_folder("zoo", "a", "") == Path("zoo/a")
    assert "goes to `my-zoo`" in invoke("add", run).stderr
    assert Path("my-zoo/my-run/manifest.json").is_file()
    assert not Path("zoo").exists()


def test_verify_notices_other_weights_scores_and_data(run, entry, tmp_path):
    data, folder = run.parent / "images.npz", shutil.copytree(entry, tmp_path / "a")
    assert zoo.verify(folder, data) == ["hash", "outputs", "scores"]
    with pytest.raises(ValueError, match=r"scored on 200 \+ 200 images .* has 32 \+ 32"):
        zoo.verify(folder, parts.npz(tmp_path))
    row = zoo.info(entry)["results"][0]
    editing.manifest(folder, results=[{**row, "value": row["value"] + 0.004}])
    zoo.verify(folder, data)
    editing.manifest(folder, results=[{**row, "value": row["value"] + 0.006}])
    with pytest.raises(ValueError, match="knn_top1 of `backbone` is"):
        zoo.verify(folder, data)

    def swap_features(file):
        kernel = file["layers/projector/last/dense/vars/0"]
        kernel[:] = kernel[:][:, ::-1]

    editing.weights(folder, swap_features)
    with pytest.raises(ValueError, match=r"other outputs .* in projection\."):
        zoo.verify(folder)


def test_the_commands_go_on_past_a_damaged_entry(run, entry, tmp_path, monkeypatch):
    folders = {name: shutil.copytree(entry, tmp_path / name) for name in ("bad", "good")}
    monkeypatch.setattr("keras_ssl.zoo._registry.entry_folders", lambda: folders)
    editing.manifest(folders["good"], description="Mine. In detail.")
    folders["useful"] = shutil.copytree(entry, tmp_path / "useful")
    editing.manifest(folders["useful"], use="leaves")
    (folders["bad"] / "manifest.json").write_text("{")
    listed = [x.split()[:2] for x in invoke("list").stdout.splitlines()]
    assert ["dinov2-small", "Meta's"] in listed
    assert [x for x in listed if x[0] in folders] == [
        ["useful", "Take"],
        ["bad", "(damaged;"],
        ["good", "Mine"],
    ]
    del folders["useful"]
    assert json.loads(invoke("info", "good").stdout) == zoo.info("good")
    result = invoke("verify", "--data", run.parent / "images.npz")
    assert result.exit_code == 1
    assert result.stdout.startswith("bad  FAILED")
    assert result.stdout.endswith("good  ok: hash, outputs, scores\n")
    assert "good  Scoring the features" in result.stderr
    del folders["bad"]
    assert invoke("verify").exit_code == 0
    assert "No entry's scores" in invoke("verify", "--data", parts.npz(tmp_path)).stderr
