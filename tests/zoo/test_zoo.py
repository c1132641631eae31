import json

import keras
import numpy as np
import pytest

from keras_ssl import runs, zoo
from tests import parts


def test_an_added_run_loads_by_name_and_its_hash_is_checked(tmp_path, monkeypatch):
    results = runs.train(
        parts.npz(tmp_path), tmp_path / "run", settings=parts.settings(evaluate=True)
    )
    entry = zoo.add(tmp_path / "run", "mine", tmp_path / "zoo", license="MIT")
    monkeypatch.setenv("KERAS_SSL_ZOO", str(tmp_path / "zoo"))
    assert (zoo.list_models(), zoo.info("mine")["results"]) == (["mine"], results)
    assert str(tmp_path) not in (entry / "recipe.toml").read_text() + json.dumps(zoo.info(entry))
    expected = zoo.load(tmp_path / "run")(parts.images())["projection"]
    np.testing.assert_array_equal(zoo.load("mine", "projection")(parts.images()), expected)
    with pytest.raises(FileExistsError, match="a name never changes"):
        zoo.add(tmp_path / "run", "mine", tmp_path / "zoo", license="MIT")
    parts.model().encoder.save(entry / "encoder.keras")
    with pytest.raises(ValueError, match="SHA-256"):
        zoo.load("mine")


def test_a_file_with_code_in_it_is_refused(tmp_path):
    layers = [keras.Input(parts.SHAPE), keras.layers.Lambda(lambda x: x)]
    keras.Sequential(layers).save(tmp_path / "a.keras")
    with pytest.raises(ValueError, match=r"Cannot load .*Lambda"):
        zoo.load(tmp_path / "a.keras")
