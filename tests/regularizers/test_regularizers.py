import keras
import numpy as np
import pytest

from keras_ssl import diagnostics, regularizers
from tests import parts
from tests.gradients import value_and_gradients

ALL = [
    *parts.regularizers(),
    *parts.regularizers("dino"),
    regularizers.InformationBottleneck(0.1, alpha=1),
    regularizers.LDReg(0.1, estimator="mle", variant="l2", start_epoch=3),
    regularizers.LDReg(0.1, k=5, tap="projection", variant="target", target=4.0),
]
CLOUD = np.random.default_rng(0).normal(size=(24, 6)).astype("float32")
AWKWARD = {
    "zeros": np.zeros_like(CLOUD),
    "constant": np.ones_like(CLOUD),
    "repeats": np.repeat(CLOUD[:3], 8, axis=0),
    "sparse": np.maximum(CLOUD - 1, 0),
    "levels": np.sign(CLOUD),
    "two rows": CLOUD[:2],
}


@pytest.mark.parametrize("regularizer", ALL, ids=lambda each: each.name)
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_features_give_finite_values_and_moderate_gradients(regularizer, kind):
    value, gradients = value_and_gradients(
        lambda h, z: regularizer([{"backbone": h, "projection": z}]), AWKWARD[kind], AWKWARD[kind]
    )
    assert np.isfinite(value)
    assert np.abs(gradients).max() < 10


@pytest.mark.parametrize("regularizer", ALL, ids=lambda each: each.name)
def test_config_round_trip(regularizer):
    copy = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(regularizer))
    assert vars(copy) == vars(regularizer)


def test_the_target_variant_is_the_mean_log_distance():
    expected = 0.5 * np.abs(np.log(diagnostics.lid(CLOUD, 5) / 4)).mean()
    regularizer = regularizers.LDReg(0.5, 5, variant="target", target=4)
    assert float(regularizer([{"backbone": CLOUD}])) == pytest.approx(expected, rel=1e-5)


def test_the_default_k_is_a_32nd_of_the_batch():
    views = [{"backbone": h} for h in np.random.default_rng(0).normal(size=(2, 256, 4))]
    assert float(regularizers.LDReg()(views)) == float(regularizers.LDReg(k=8)(views))


def test_variance_covariance_is_averaged_over_views():
    def expected(h):
        covariance = np.cov(h.T)
        variances = np.diag(covariance)
        hinge = np.maximum(0, 1 - np.sqrt(variances + 1e-4)).mean()
        return hinge + (np.sum(covariance**2) - np.sum(variances**2)) / h.shape[1]

    value = regularizers.VarianceCovariance(2.0)([{"backbone": CLOUD}, {"backbone": CLOUD / 3}])
    assert float(value) == pytest.approx(expected(CLOUD) + expected(CLOUD / 3), rel=1e-5)


def test_l1_cannot_be_dodged_by_shrinking():
    values = [float(regularizers.L1(1.0)([{"projection": CLOUD * s}])) for s in (1, 1e-3)]
    expected = (np.abs(CLOUD).sum(axis=1) / np.linalg.norm(CLOUD, axis=1)).mean()
    assert values == pytest.approx([expected] * 2, rel=1e-5)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: regularizers.LDReg(k=1), "at least 2"),
        (lambda: regularizers.LDReg(estimator="mon"), "Did you mean 'mom'"),
        (lambda: regularizers.LDReg(variant="target"), "together with"),
        (lambda: regularizers.InformationBottleneck(taps="backbone"), "two taps"),
        (lambda: regularizers.L1()([{"backbone": CLOUD}]), "Unknown tap 'projection'"),
        (lambda: regularizers.L1()("projection"), "a tensor with a row for each image"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
