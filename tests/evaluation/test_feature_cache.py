import itertools
import logging
import os
import types

import keras
import numpy as np
import pytest

import keras_ssl as kssl
from keras_ssl._backend.fingerprint import fingerprint
from keras_ssl._base.settings import DataConfig
from keras_ssl.data.internal import open_dataset
from keras_ssl.evaluation import _feature_cache
from keras_ssl.evaluation.internal import embed
from keras_ssl.zoo.internal import load_model
from tests import parts


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_SSL_CACHE", str(tmp_path))
    monkeypatch.setattr(_feature_cache, "inference_batch_size", lambda shape: 4)
    return lambda: sorted(tmp_path.glob("features/*.bin"))


def set_clock(monkeypatch, seconds_a_batch):
    clock = itertools.count(0, seconds_a_batch)
    monkeypatch.setattr(_feature_cache, "time", types.SimpleNamespace(perf_counter=clock.__next__))


def sums(images, identity="model", keep=False, stop_after=None):
    """Runs a pass that adds up each image's pixels, and returns the rows that it computed."""
    computed = []

    def compute(rows):
        if len(computed) == stop_after:
            raise KeyboardInterrupt
        computed.extend(rows.tolist())
        return images[rows].sum(axis=(1, 2))

    job = _feature_cache.Pass(identity, [x.tobytes() for x in images], (3,), compute, "big", keep)
    found = _feature_cache.results(job, images.shape, None)
    np.testing.assert_array_equal(found, images.sum((1, 2)))
    return computed


def test_a_slow_pass_says_its_cost_and_resumes_even_after_a_torn_write(monkeypatch, caplog, stored):
    set_clock(monkeypatch, 60)
    caplog.set_level(logging.INFO, "keras_ssl")
    with pytest.raises(KeyboardInterrupt):
        sums(parts.images(20), stop_after=12)
    assert "big on 20 images will take about 5 minutes" in caplog.text
    (file,) = stored()
    os.truncate(file, file.stat().st_size - 1)
    assert sums(parts.images(20)) == list(range(11, 20))
    assert "The other 11 are in the cache" in caplog.text
    assert sums(parts.images(20)[::-3]) == []
    assert sums(np.concatenate([parts.images(2), parts.images(1, seed=1)])) == [2]


def test_a_cheap_pass_is_silent_and_leaves_nothing(monkeypatch, caplog, stored):
    set_clock(monkeypatch, 0.001)
    caplog.set_level(logging.INFO, "keras_ssl")
    monkeypatch.setattr(_feature_cache, "_MOST_BYTES_IN_MEMORY", 0)
    assert len(sums(parts.images(20))) == 20
    assert (caplog.text, stored()) == ("", [])


def test_damage_and_an_unwritable_cache_only_cost_time(stored, tmp_path, monkeypatch):
    sums(parts.images(4), keep=True)
    (file,) = stored()
    file.write_bytes(file.read_bytes()[:-2] + b"!!")
    assert len(sums(parts.images(4), keep=True)) == 4
    assert sums(parts.images(4)) == []
    monkeypatch.setenv("KERAS_SSL_CACHE", str(file))
    with pytest.warns(UserWarning, match="Cannot write the cache.*not kept"):
        sums(parts.images(8), keep=True)


def test_all_taps_and_heads_share_a_backbones_features(tmp_path, stored):
    backbone, images, reports = parts.backbone(), parts.images(4), []
    first, second = (kssl.models.SimCLR(backbone).encoder for _ in range(2))
    second.save(tmp_path / "a.keras")
    embed(first, images, ["backbone"], range(4), keep=True)
    for encoder in (second, load_model(tmp_path / "a.keras").network):
        found = embed(encoder, images, keys=range(4), report=lambda *done: reports.append(done))
        assert list(found) == list(second.output)
        for tap, expected in second(images).items():
            np.testing.assert_allclose(found[tap], expected, atol=1e-5)
    assert (reports, len(stored())) == ([], 1)


def test_embedding_a_heads_tap_uses_the_backbones_stored_features(tmp_path, stored):
    images, file, states = parts.images(4), tmp_path / "a.keras", []
    kssl.models.SimCLR(parts.backbone()).encoder.save(file)
    np.savez(tmp_path / "in.npz", x_train=images)
    model, dataset = load_model(file), open_dataset(DataConfig(data=str(tmp_path / "in.npz")))
    expected = model.embed(dataset.read(model.preprocessing), keep=True)["projection"]
    kssl.runs.embed(
        file, tmp_path / "in.npz", tmp_path / "a.npz", tap="projection", progress=states.append
    )
    np.testing.assert_allclose(np.load(tmp_path / "a.npz")["features"], expected, atol=1e-5)
    assert ([x for x in states if x.stage == "embedding"], len(stored())) == ([], 1)


def test_a_fingerprint_ignores_names_and_nothing_that_changes_features():
    def made(scale=1.0, side=8, fill=1.0, dtype="float32", swap=False):
        images = keras.Input((side, side, 3))
        pair = [keras.layers.Rescaling(scale)(images), keras.layers.ReLU()(images)]
        x = keras.layers.Subtract()(pair[::-1] if swap else pair)
        model = keras.Model(images, keras.layers.Dense(2, dtype=dtype)(x))
        model.set_weights([np.full_like(w, fill) for w in model.get_weights()])
        return fingerprint(model)

    assert made() == made()
    changes = {"scale": 2.0, "side": 9, "fill": 2.0, "dtype": "mixed_bfloat16", "swap": True}
    assert len({made(), *(made(**{key: value}) for key, value in changes.items())}) == 6
