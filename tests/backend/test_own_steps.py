"""Every part gives the same update in a user's own `train_step`, on any number of devices."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_ssl as kssl
from tests import files, parts
from tests.programs import own_steps

ONE_OF_EACH = ["NTXent", "LDReg", "nonneg", "activity"]


def assert_equal(file, names):
    for name in names:
        expected = own_steps.changes(name.removeprefix("plain "), not name.startswith("plain "))
        error = np.linalg.norm(np.load(file)[name] - expected) / np.linalg.norm(expected)
        assert error < 0.005, name


@pytest.mark.parametrize(
    ("replicas", "names"),
    [
        (3, ["KoLeo"]),
        *(pytest.param(count, own_steps.CASES, marks=pytest.mark.slow) for count in (2, 3)),
    ],
)
def test_replicas_equal_one_device(replicas, names, tmp_path):
    parts.finish(parts.program("own_steps", tmp_path / "a.npz", replicas, *names))
    assert_equal(tmp_path / "a.npz", names)


@pytest.mark.slow
def test_two_workers_equal_one_device(tmp_path):
    workers = [
        parts.program("own_steps", tmp_path / f"{index}.npz", 2, *ONE_OF_EACH, TF_CONFIG=config)
        for index, config in enumerate(parts.two_workers())
    ]
    for index, worker in enumerate(workers):
        parts.finish(worker)
        assert_equal(tmp_path / f"{index}.npz", ONE_OF_EACH)


@pytest.mark.backends
@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_other_backends_equal_tensorflow(backend, tmp_path):
    names = ["plain LDReg", "plain nonneg"]
    parts.finish(parts.program("own_steps", tmp_path / "a.npz", 1, *names, KERAS_BACKEND=backend))
    assert_equal(tmp_path / "a.npz", names)


@pytest.mark.parametrize("rows", [8, 16])
def test_a_penalty_is_the_same_however_it_is_used(rows):
    x = np.random.default_rng(0).normal(size=(rows, 5)).astype("float32")
    regularizer = kssl.regularizers.LDReg(1.0)
    expected = float(regularizer([{"backbone": x}]))
    active, adding = keras.layers.Identity(activity_regularizer=regularizer), own_steps.Penalized()
    active(x), adding(x)
    found = regularizer(x), regularizer([x]), regularizer({"backbone": x})
    assert list(map(float, (*found, *active.losses, *adding.losses))) == pytest.approx(
        [expected] * 5
    )
    with pytest.raises(ValueError, match="compares two taps"):
        kssl.regularizers.InformationBottleneck()(x)


def test_the_monitor_watches_a_data_set_and_the_zoo_takes_the_encoder(tmp_path):
    images, labels = files.tinted(24)
    batches = tf.data.Dataset.from_tensor_slices((images, labels)).batch(8)
    model, monitor = own_steps.Own("NTXent"), kssl.callbacks.Monitor(batches.repeat(), samples=24)
    model.compile("sgd", run_eagerly=True)
    assert "knn" in model.fit(batches, callbacks=[monitor], verbose=0).history
    assert [check["step"] for check in monitor.checks] == [0, 3]
    expected = kssl.evaluation.features(model.encoder, batches)["backbone"]
    np.testing.assert_allclose(expected, model.encoder(images), atol=1e-4)
    with pytest.raises(ValueError, match="without end"):
        kssl.evaluation.features(model.encoder, batches.repeat())

    given = keras.Input(parts.SHAPE)
    keras.Model(given, model.encoder(given)).save(tmp_path / "mine.keras")
    data = files.by_class(tmp_path / "photos")
    entry = kssl.zoo.add(tmp_path / "mine.keras", zoo=tmp_path, data=data)
    assert kssl.zoo.verify(entry, data) == ["hash", "outputs", "scores"]
    np.testing.assert_allclose(kssl.zoo.load(entry, "backbone")(images), expected, atol=1e-4)
