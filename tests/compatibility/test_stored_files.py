"""What users stored in any format still opens whole."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_ssl as kssl
from tests import parts
from tests.compatibility import store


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


def test_the_method_trains_on(stored):
    model = keras.saving.load_model(stored / "method.keras")
    logs = model.fit(kssl.data.load().x_train[:16], verbose=0).history
    assert set(logs) == {"loss", "byol", *(each.name for each in parts.regularizers())}
    assert int(model.optimizer.iterations.numpy()) == 2
