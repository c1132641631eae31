import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_ssl as kssl
from keras_ssl import theory

# The weak third feature would get the largest weight, but its views agree least, so it is dropped.
DATA = {"strengths": [1.0, 1.5, 0.25, 0.8], "disruption": [0.0, 0.3, 0.1, 0.25], "noise": 0.5}


@pytest.mark.parametrize("depth", [2, 3])
@pytest.mark.slow
def test_gradient_descent_finds_the_weights(depth):
    _, views = theory.synthetic_views(**DATA, count=500 * 256)
    # Orthonormal layers of one scale are balanced.
    start = keras.initializers.Orthogonal(0.6)
    layers = [keras.layers.Dense(3, use_bias=False, kernel_initializer=start) for _ in range(depth)]
    as_image = [keras.Input((1, 1, 4)), keras.layers.Rescaling(1.0), keras.layers.Flatten()]
    model = kssl.models.SimCLR(
        keras.Sequential([*as_image, layers[0]]), layers[1:], augmenter=keras.layers.Identity()
    )
    rate = keras.optimizers.schedules.CosineDecay(0.02, 3000)
    model.compile(keras.optimizers.SGD(rate), kssl.losses.Spectral(plain=True))
    model.fit(views[:, :, None, None], batch_size=256, epochs=6, verbose=0)
    responses, found = np.eye(4), []
    for layer in layers:
        responses = responses @ layer.kernel.numpy()
        found.append(np.linalg.norm(responses, axis=1))
    expected = theory.feature_weights(**DATA, width=3, depth=depth)
    assert not expected[:, 2].any()
    np.testing.assert_allclose(found, expected, atol=0.04)


def test_the_views_have_the_moments_that_the_theory_assumes():
    inputs, views = theory.synthetic_views(**DATA, count=200_000)
    strength, kept = np.array(DATA["strengths"]), 1 - np.array(DATA["disruption"])
    np.testing.assert_allclose(np.abs(inputs).std(axis=0), 0, atol=1e-2)
    np.testing.assert_allclose(views.var(axis=(0, 1)), strength**2 + 0.25, atol=0.02)
    np.testing.assert_allclose(views.prod(axis=1).mean(axis=0), (kept * strength) ** 2, atol=0.02)


@given(st.lists(st.floats(0.1, 5), min_size=2, max_size=6, unique=True), st.integers(2, 5))
def test_depth_helps_the_heaviest_feature_and_hurts_the_lightest(strengths, depth):
    weights = theory.feature_weights(strengths, 0.1, 0.5, width=9, depth=depth)
    heaviest, lightest = (
        theory.sample_complexity(weights, 1.0, int(pick(weights[-1])))
        for pick in (np.argmax, np.argmin)
    )
    assert np.diff(heaviest).max() <= 1e-9
    assert np.diff(lightest).min() >= -1e-9


def test_a_dropped_feature_cannot_be_learned_and_bad_arguments_are_named():
    weights = theory.feature_weights(**DATA, width=3)
    assert np.isinf(theory.sample_complexity(weights, [1, 1, 1, 1], 2)).all()
    with pytest.raises(ValueError, match="one for each of 2 features"):
        theory.feature_weights([1, 2], [0, 0, 0], 0, 2)
    with pytest.raises(ValueError, match=r"`disruption` must be a number from 0 to 1"):
        theory.feature_weights([1, 2], [0, 2], 0, 2)
