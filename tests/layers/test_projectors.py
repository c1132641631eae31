import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import ops

from keras_ssl import activations, layers, models
from tests import parts
from tests.gradients import value_and_gradients

FEATURES = np.random.default_rng(0).normal(size=(32, 12)).astype("float32")


@pytest.mark.parametrize(
    ("heads", "widths"),
    [
        (lambda: layers.Projector(()), {"projection": 12}),
        (lambda: layers.Projector((9, 7, 5)), {"head_1": 9, "head_2": 7, "projection": 5}),
        (
            lambda: layers.TopKProjector(2, 20, units=[6]),
            {"head_1": 6, "code": 20, "projection": 6},
        ),
        (parts.PROJECTORS["stack"], {"code": 32, "head_1": 12, "projection": 12}),
        (
            lambda: [keras.layers.Dense(3), layers.TopKProjector(1, 4), layers.TopKProjector(1, 5)],
            {"head_1": 3, "code": 4, "head_2": 3, "code_2": 5, "projection": 3},
        ),
    ],
)
def test_every_stage_is_a_tap_in_order(heads, widths):
    taps = models.SimCLR(parts.backbone(), heads()).encoder(parts.images(2))
    assert {name: x.shape[1] for name, x in taps.items()} == {"backbone": 12, **widths}
    # On PyTorch, Keras sorts the keys.
    assert list(taps) == ["backbone", *widths] or keras.backend.backend() == "torch"


def test_constraints_hold_at_inference():
    def taps(projector):
        model = models.SimCLR(parts.backbone(), parts.PROJECTORS[projector]())
        return model.encoder.predict_on_batch(parts.images())

    assert taps("nonneg")["projection"].min() == 0
    stacked = taps("stack")
    assert np.count_nonzero(stacked["code"], axis=1).max() == 4
    np.testing.assert_allclose(
        15 * stacked["projection"], np.round(15 * stacked["projection"]), atol=1e-5
    )


@given(st.integers(1, 12), st.integers(0, 99))
def test_top_k_keeps_exactly_the_largest_even_with_ties(k, seed):
    x = np.random.default_rng(seed).integers(-2, 3, (5, 10)).astype("float32")
    kept = ops.convert_to_numpy(activations.top_k(x, k))
    expected = -np.sort(-np.maximum(x, 0), axis=1)
    expected[:, k:] = 0
    np.testing.assert_array_equal(-np.sort(-kept, axis=1), expected)
    assert ((kept == x) | (kept == 0)).all()


@given(st.integers(3, 40))
def test_quantize_uses_all_its_levels_in_order(levels):
    y = ops.convert_to_numpy(activations.quantize(np.linspace(-9, 9, 4001, dtype="f"), levels))
    assert len(np.unique(y)) == levels
    assert y[0] == -1
    assert (np.diff(y) >= 0).all()


def test_a_silent_unit_is_exactly_zero_but_takes_gradient():
    value, (gradient,) = value_and_gradients(activations.rep_relu, np.float32([-0.3]))
    assert value[0] == 0
    assert gradient[0] == pytest.approx(0.2677, abs=1e-4)


def test_reweighting_does_not_underflow_in_float16():
    keras.config.set_dtype_policy("mixed_float16")
    z = ops.convert_to_numpy(layers.ReweightingProjector(1.5)(np.ones((1, 64), "float16")))
    np.testing.assert_allclose(z[0], 1.5 ** -np.arange(64), rtol=1e-6)


def test_a_head_is_an_ordinary_layer():
    model = keras.Sequential(
        [keras.Input((12,)), layers.NonNegProjector((8, 4)), keras.layers.Dense(1)]
    )
    assert model(FEATURES).shape == (32, 1)


def test_two_levels_warn():
    with pytest.warns(UserWarning, match="almost every output is 0"):
        layers.QuantizedProjector(levels=2)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: layers.TopKProjector(k=9, code_units=8), "from 1 to 8"),
        (lambda: layers.Projector((8, 0)), "`units` must be an integer"),
        (lambda: layers.QuantizedProjector(levels=1), "at least 2"),
        (lambda: layers.NonNegProjector(activation="reprelu"), "Did you mean 'rep_relu'"),
        (lambda: layers.ReweightingProjector(0.5), "at least 1"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_a_threshold_is_in_standard_deviations_of_each_feature():
    scaled = FEATURES * np.arange(1, 13) - 50
    found = layers.NonNegProjector((), threshold=0.5)(scaled, training=True)
    expected = np.maximum((FEATURES - FEATURES.mean(axis=0)) / FEATURES.std(axis=0) - 0.5, 0)
    np.testing.assert_allclose(ops.convert_to_numpy(found), expected, atol=2e-3)


@pytest.mark.parametrize(("standardize", "used"), [(False, 2), (True, 8)])
def test_standardizing_gives_every_entry_of_a_code_its_turn(standardize, used):
    head = layers.TopKProjector(2, 8, standardize=standardize)
    head = layers.TopKProjector.from_config(head.get_config())
    head.build(FEATURES.shape)
    head.encoder.bias.assign([20.0, 20, 0, 0, 0, 0, 0, 0])
    code = ops.convert_to_numpy(head(FEATURES, training=True, return_taps=True)["code"])
    assert code.any(axis=0).sum() == used
