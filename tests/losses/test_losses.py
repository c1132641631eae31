import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import ops
from scipy.special import logsumexp

from keras_ssl import activations, losses
from keras_ssl.losses import _partition
from tests.gradients import value_and_gradients

LOSSES = [
    losses.NTXent(),
    losses.Spectral(),
    losses.BarlowTwins(),
    losses.VICReg(),
    losses.NegativeCosine(),
    losses.InfoNCE(),
    losses.SupCon(),
]
each_loss = pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: loss.name)


def pair(rows=8, width=6, seed=0):
    return np.random.default_rng(seed).normal(size=(2, rows, width)).astype("float32")


def call(loss, a, b):
    return loss(a, b, np.arange(a.shape[0]) % 3) if isinstance(loss, losses.SupCon) else loss(a, b)


@given(st.integers(2, 9), st.integers(1, 9), st.floats(0.02, 2), st.integers(0, 99))
def test_nt_xent_equals_a_row_by_row_reference(rows, width, temperature, seed):
    z = pair(rows, width, seed)
    unit = np.concatenate(z).astype("float64")
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    expected = np.mean(
        [
            logsumexp(np.delete(scores, i)) - scores[(i + rows) % (2 * rows)]
            for i, scores in enumerate(unit @ unit.T / temperature)
        ]
    )
    assert float(losses.NTXent(temperature)(*z)) == pytest.approx(expected, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("loss", [LOSSES[0], *LOSSES[4:]], ids=lambda loss: loss.name)
def test_rescaling_one_row_leaves_a_cosine_loss_unchanged(loss):
    a, b = pair()
    scaled = a * np.float32([50, 1, 1, 0.01, 1, 1, 1, 1])[:, None]
    assert float(call(loss, scaled, b)) == pytest.approx(float(call(loss, a, b)), abs=1e-5)


@each_loss
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_inputs_give_a_float32_loss_and_finite_gradients(loss, dtype):
    keras.config.set_dtype_policy(f"mixed_{dtype}")
    z = 300 * pair()
    z[:, :, 0] = 300
    z[0, 1] = 0
    value, gradients = value_and_gradients(
        lambda a, b: call(loss, ops.cast(a, dtype), ops.cast(b, dtype)) * 1e-6, *z
    )
    assert value.dtype == np.float32
    assert np.isfinite([value, *np.ravel(gradients)]).all()


@pytest.mark.parametrize(
    "loss", [x for x in LOSSES if x.name != "barlow_twins"], ids=lambda x: x.name
)
def test_an_all_zero_row_and_a_dead_column_get_moderate_gradients(loss):
    z = pair()
    z[0, 0] = z[:, :, 0] = -1
    _, gradients = value_and_gradients(lambda *x: call(loss, *map(activations.rep_relu, x)), *z)
    assert 0 < np.abs(gradients).max() < 20


@each_loss
@pytest.mark.parametrize("z", [np.zeros((2, 4, 3), "float32"), pair(rows=1)], ids=["zeros", "one"])
def test_degenerate_batches_stay_finite(loss, z):
    value, gradients = value_and_gradients(lambda a, b: call(loss, a, b), *z)
    assert np.isfinite([value, *np.ravel(gradients)]).all()


@each_loss
def test_mismatched_views_are_refused(loss):
    with pytest.raises(ValueError, match=r"\(8, 6\) and \(7, 6\)"):
        call(loss, pair()[0], pair(7)[0])


@each_loss
def test_config_round_trip(loss):
    changed = {k: v / 2 if isinstance(v, float) else v for k, v in loss.get_config().items()}
    original = type(loss)(**changed)
    copy = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(original))
    assert float(call(copy, *pair())) == float(call(original, *pair()))


@pytest.mark.parametrize(
    "labels", [np.arange(8), np.full(8, -1), np.array([0, 1, 2, 3, *[-1] * 4])]
)
def test_supcon_without_shared_classes_is_nt_xent(labels):
    assert float(losses.SupCon()(*pair(), labels)) == pytest.approx(float(losses.NTXent()(*pair())))


def test_supcon_with_one_class_and_identical_rows_is_at_chance():
    z = np.ones((4, 3), "float32")
    assert float(losses.SupCon()(z, z, np.zeros(4))) == pytest.approx(np.log(7), abs=1e-5)


@pytest.mark.parametrize("temperature", [0, -1, float("nan"), "0.2", None])
def test_a_bad_temperature_is_refused(temperature):
    with pytest.raises(ValueError, match="`temperature` must be a number above 0"):
        losses.NTXent(temperature)


@pytest.mark.parametrize("count", [8, 11])
def test_a_large_batch_in_blocks_has_the_same_value_and_gradient(count, monkeypatch):
    z1, z2 = np.random.default_rng(count).normal(size=(2, count, 5)).astype("float32")
    value, gradients = value_and_gradients(losses.NTXent(), z1, z2)
    monkeypatch.setattr(_partition, "_MOST_ROWS_AT_ONCE", 4)
    monkeypatch.setattr(_partition, "_BLOCK", 4)
    found = value_and_gradients(losses.NTXent(), z1, z2)
    assert found[0] == pytest.approx(value, rel=1e-5)
    np.testing.assert_allclose(found[1], gradients, atol=1e-6)
