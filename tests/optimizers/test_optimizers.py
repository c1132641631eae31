import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import ops

from keras_ssl import optimizers
from keras_ssl._backend import backend
from keras_ssl.optimizers import _muon

GENERATOR = np.random.default_rng(0)


def stepped(optimizer, start, gradient, name="kernel", steps=1):
    variable = keras.Variable(np.float32(start), name=name)
    for _ in range(steps):
        optimizer.apply([ops.convert_to_tensor(np.float32(gradient))], [variable])
    return variable.numpy()


@pytest.mark.parametrize("shape", [(3, 3, 4, 8), (6, 20)])
def test_muon_keeps_the_norm_and_evens_out_the_gradient(shape):
    start = GENERATOR.normal(size=shape)
    u, _, v = np.linalg.svd(GENERATOR.normal(size=shape).reshape(-1, shape[-1]), False)
    gradient = (u * np.geomspace(1, 0.05, len(v))) @ v
    end = stepped(optimizers.Muon(0.01), start, gradient.reshape(shape))
    step = (start - end).reshape(gradient.shape)
    assert np.linalg.norm(end) == pytest.approx(np.linalg.norm(start), rel=1e-5)
    assert np.linalg.norm(step) == pytest.approx(0.01 * np.linalg.norm(start), rel=0.03)
    assert np.sum(step * (u @ v)) / np.linalg.norm(step) / np.sqrt(len(v)) > 0.95


def test_muon_is_adam_for_everything_else():
    start, gradient = GENERATOR.normal(size=(2, 3, 4))
    ours = stepped(optimizers.Muon(0.1, adam_ratio=0.5), start, gradient, "bias", steps=3)
    adam = keras.optimizers.Adam(0.05, 0.9, 0.99, 1e-8)
    np.testing.assert_allclose(ours, stepped(adam, start, gradient, steps=3), atol=1e-6)


@pytest.mark.parametrize("kind", [optimizers.LARS, optimizers.Muon])
def test_zero_gradients_weights_and_rates_are_harmless(kind):
    ones, zeros = np.ones((2, 2)), np.zeros((2, 2))
    np.testing.assert_allclose(stepped(kind(), ones, zeros), ones, rtol=1e-6)
    np.testing.assert_allclose(stepped(kind(0), ones, ones), ones, rtol=1e-6)
    assert (stepped(kind(), zeros, ones) < 0).all()


@pytest.mark.parametrize("kind", [optimizers.LARS, optimizers.Muon])
def test_config_round_trip(kind):
    original = kind(optimizers.WarmupDecay(0.3, 10, 2), momentum=0.5, weight_decay=0.1)
    copy = keras.optimizers.deserialize(keras.optimizers.serialize(original))
    start, gradient = GENERATOR.normal(size=(2, 3, 4))
    ends = [stepped(each, start, gradient, steps=3) for each in (original, copy)]
    np.testing.assert_array_equal(*ends)


@given(st.integers(1, 20), st.integers(0, 30), st.sampled_from(["cosine", "linear"]))
def test_the_rate_rises_then_falls_and_no_step_is_wasted(total, warmup, decay):
    schedule = optimizers.WarmupDecay(2.0, total, warmup, decay)
    rates = np.array([float(schedule(step)) for step in range(total)])
    assert (rates > 0).all()
    assert (np.diff(rates[: warmup + 1]) > 0).all()
    assert (np.diff(rates[warmup:]) < 0).all()
    assert (rates.max() == 2.0) == (warmup < total)


@pytest.mark.parametrize("shape", [(288, 16), (8, 40)])
@pytest.mark.parametrize("ns_steps", [2, 3, 5])
def test_muon_steps_alike_when_iterations_share_their_products(shape, ns_steps, monkeypatch):
    generator = np.random.default_rng(0)
    # Singular values over four decades, as a real gradient has.
    gradient = (generator.normal(size=shape) * np.logspace(0, -4, shape[1])).astype("float32")

    def step(is_exact):
        monkeypatch.setattr(backend, "multiplies_exactly", lambda: is_exact)
        kernel = keras.Variable(np.ones(shape, "float32"), name="kernel")
        optimizers.Muon(ns_steps=ns_steps).apply([keras.ops.convert_to_tensor(gradient)], [kernel])
        return kernel.numpy() - 1

    shared, plain = step(True), step(False)
    assert np.linalg.norm(shared - plain) < 1e-3 * np.linalg.norm(plain)


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="It reads a TensorFlow graph.")
def test_muon_never_sums_three_matrices_which_tensorflow_would_add_in_any_order():
    import tensorflow as tf

    traced = tf.function(lambda gram: _muon._factor(gram, 3)).get_concrete_function(tf.eye(4))
    sums = [op for op in traced.graph.get_operations() if op.type == "AddV2"]
    assert len(sums) == 6
    assert not [op for op in sums if any(x.op in sums for x in op.inputs)]
