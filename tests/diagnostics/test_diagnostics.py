import numpy as np
import pytest

from keras_ssl import diagnostics
from keras_ssl._maths import arrays

GENERATOR = np.random.default_rng(0)
SPARSE = np.maximum(GENERATOR.normal(size=(60, 10)) - 1, 0)


@pytest.mark.parametrize("estimator", ["mom", "mle"])
@pytest.mark.parametrize("dimensions", [2, 5])
def test_lid_finds_the_dimension_of_a_sphere_far_from_the_origin(estimator, dimensions):
    points = arrays.unit_rows(GENERATOR.normal(size=(2000, dimensions + 1)))
    embedded = points @ np.linalg.qr(GENERATOR.normal(size=(20, 20)))[0][: dimensions + 1] + 300
    estimates = diagnostics.lid(embedded.astype("float32"), 32, estimator)
    assert np.exp(np.log(estimates).mean()) == pytest.approx(dimensions, rel=0.1)


def test_collapsed_features_score_nothing():
    assert diagnostics.lid(np.ones((8, 3))).max() < 1e-3
    assert diagnostics.effective_rank(np.ones((8, 3)), "covariance") == 0
    assert diagnostics.matrix_entropy(np.zeros((8, 3))) == pytest.approx(0)


@pytest.mark.parametrize(
    "measure",
    [
        diagnostics.lid,
        diagnostics.effective_rank,
        diagnostics.sparsity,
        diagnostics.dimension_correlation,
        lambda z: diagnostics.class_consistency(z, np.arange(60) % 3),
        lambda z: diagnostics.matrix_mutual_information(z, z[:, :3]),
    ],
)
def test_chunks_do_not_change_the_result(measure, monkeypatch):
    whole = measure(SPARSE)
    monkeypatch.setattr(arrays, "_CHUNK_ENTRIES", 70)
    np.testing.assert_allclose(measure(SPARSE), whole, rtol=1e-5)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: diagnostics.lid(SPARSE[:3]), "at least 4 rows"),
        (lambda: diagnostics.sparsity([[np.nan]]), "NaN"),
        (lambda: diagnostics.class_consistency(SPARSE, [0]), "each of 60 rows"),
        (lambda: diagnostics.matrix_mutual_information(*np.ones((2, 5001, 1)), 1), "5,000 rows"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
