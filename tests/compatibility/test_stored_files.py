"""What users stored in any format still opens whole."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_ssl as kssl
from keras_ssl._base.settings import Recipe
from keras_ssl._recipes import assembly
from keras_ssl.runs._training import _checkpoint, _variables
from tests import parts
from tests.compatibility import store, store_checkpoints, store_on_files

CHECKPOINTS = Path(__file__).with_name("checkpoints")


@pytest.fixture(params=["format_1"])
def stored(request):
    return Path(__file__).with_name(request.param)


def test_each_file_gives_the_same_outputs(stored):
    expected = dict(np.load(stored / "outputs.npz"))
    for source in store.SOURCES:
        for tap, found in store.outputs(stored / source).items():
            np.testing.assert_allclose(found, expected.pop(f"{source} {tap}"), atol=1e-4)
    assert not expected
    assert kssl.zoo.verify(stored / "zoo/tiny") == ["hash", "outputs"]


def test_the_run_reports_and_resumes_to_the_same_end(stored, tmp_path):
    run = shutil.copytree(stored / "run", tmp_path / "run")
    kssl.report.write(run, tmp_path / "a.html")
    assert "Best tap" in (tmp_path / "a.html").read_text()
    max(run.glob("checkpoint/*")).unlink()
    kssl.runs.resume(run, settings={"evaluate": False})
    assert parts.log_of(run)[-1]["step"] == 3
    expected = np.load(stored / "outputs.npz")["run projection"]
    np.testing.assert_allclose(store.outputs(run)["projection"], expected, atol=2e-3)


@pytest.mark.slow
def test_the_method_trains_on(stored):
    model = keras.saving.load_model(stored / "method.keras")
    logs = model.fit(kssl.data.load().x_train[:16], verbose=0).history
    assert set(logs) == {"loss", "byol", *(each.name for each in parts.regularizers())}
    assert int(model.optimizer.iterations.numpy()) == 2


@pytest.mark.parametrize("method", store_checkpoints.RUNS)
def test_format_1_gives_each_array_the_name_that_format_2_has_for_it(method):
    """The two formats hold the same run, as written by the release that had each."""
    old, new = (_checkpoint.read(CHECKPOINTS / x / method) for x in ("format_1", "format_2"))
    assert (old.format, new.format) == (1, 2)
    restored = []
    # As NumPy 2.0 and 2.1 wrote it.
    old.arrays["allow_pickle"] = np.array(False)
    for saved in (old, new):
        model = assembly.compiled(Recipe.of(saved.state.recipe), (28, 28, 1))
        best = {f"best {i}": weights for i, weights in enumerate(saved.restore(model))}
        restored.append(_variables.snapshot(model) | best)
    for name, expected in restored[1].items():
        assert (
            np.linalg.norm(restored[0][name] - expected) <= 0.05 * np.linalg.norm(expected) + 1e-4
        ), name


@pytest.mark.slow
@pytest.mark.parametrize(("version", "method"), [("format_1", "byol"), ("format_2", "supervised")])
def test_a_stored_checkpoint_resumes_to_the_stored_end(version, method, tmp_path):
    run = shutil.copytree(CHECKPOINTS / version / method, tmp_path / "run")
    (expected,) = parts.log_of(run)
    kssl.runs.resume(run)
    assert parts.log_of(run)[-1]["loss"] == pytest.approx(expected["loss"], rel=1e-2)
    assert _checkpoint.read(run).format == 2


@pytest.fixture
def on_files(tmp_path):
    """A run of the first release, its files, and the features that it gave for them."""
    stored = Path(__file__).with_name("format_1_on_files")
    run = shutil.copytree(stored / "run", tmp_path / "run")
    tiles, config = store_on_files.write_tiles(tmp_path / "tiles"), run / "config.toml"
    config.write_text(config.read_text().replace(store_on_files.PLACE, tiles.as_posix()))
    with np.load(stored / "features.npz") as file:
        return run, tiles, dict(zip(file["paths"], file["features"], strict=True))


def assert_features(model, source, expected, tolerance=1e-4):
    out = Path(model).parent / "features.npz"
    kssl.runs.embed(model, source, out, overwrite=True)
    with np.load(out) as file:
        found = dict(zip(file["paths"], file["features"], strict=True))
    for path, features in expected.items():
        np.testing.assert_allclose(found[path], features, atol=tolerance, err_msg=path)


@pytest.mark.filterwarnings("ignore:Skipped", "ignore:Floats are read")
def test_a_run_on_files_gives_the_features_that_it_gave(on_files, tmp_path):
    run, tiles, expected = on_files
    assert len(expected) == 11
    assert_features(run, None, expected)
    # The dark tile keeps the run's scale in a folder of its own.
    (tmp_path / "alone").mkdir()
    shutil.copy(tiles / "train2017/0.tif", tmp_path / "alone")
    for model in (run, kssl.zoo.add(run, "old", tmp_path / "zoo")):
        assert_features(model, tmp_path / "alone", {"0.tif": expected["train2017/0.tif"]})
    moved = tiles.rename(tmp_path / "moved")
    for model in (run, shutil.copy(run / "encoder.keras", tmp_path)):
        assert_features(model, moved, expected)


@pytest.mark.filterwarnings("ignore:Skipped")
def test_a_run_on_files_resumes_to_the_same_end_and_its_recipe_keeps_its_crops(on_files):
    run, tiles, expected = on_files
    crops = kssl.runs.inspect(recipe=run / "config.toml")["inferences"][-1]
    assert crops["finding"] == "Training crops come from that frame alone."
    (run / "encoder.keras").unlink()
    kssl.runs.resume(run)
    assert_features(run, tiles, expected, 2e-3)
    kssl.runs.resume(run, settings={"evaluate": False})
