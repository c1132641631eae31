import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from keras_ssl import diagnostics, evaluation, losses
from keras_ssl._maths import arrays


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize("estimator", ["mom", "mle"])
@pytest.mark.parametrize("dimensions", [2, 5])
def test_the_lid_inside_a_ball_is_its_dimension(dimensions, estimator):
    # Dropping two coordinates of a sphere leaves a uniform ball.
    ball = arrays.unit_rows(normal(5000, dimensions + 2))[:, :dimensions]
    lids = diagnostics.lid(ball @ np.linalg.qr(normal(20, dimensions))[0].T, 50, estimator)
    inner = lids[np.linalg.norm(ball, axis=1) < 0.6]
    assert diagnostics.geometric_mean(inner) == pytest.approx(dimensions, rel=0.08)


@pytest.mark.parametrize("spectrum", ["singular", "covariance"])
def test_a_rank_r_matrix_has_that_effective_rank(spectrum):
    x = normal(4000, 6) @ np.linalg.qr(normal(40, 6))[0].T
    assert diagnostics.effective_rank(x, spectrum) == pytest.approx(6, abs=0.05)


@given(st.lists(st.floats(0.1, 100), min_size=1, max_size=9), st.floats(0.1, 100))
def test_the_geometric_mean_is_the_frechet_mean(lids, other):
    def scatter(centre):
        return np.mean(diagnostics.fisher_rao_distance(centre, lids) ** 2)

    least = diagnostics.frechet_variance(lids)
    assert scatter(diagnostics.geometric_mean(lids)) == pytest.approx(least, abs=1e-9)
    assert scatter(other) >= least - 1e-9


def test_mig_finds_known_factors_and_matches_a_reference():
    factors = np.random.default_rng(0).integers(0, 5, (5000, 3))
    assert diagnostics.mig(np.hstack([factors, normal(5000, 2)]), factors) > 0.98
    assert diagnostics.mig(np.hstack([factors, factors]), factors) == pytest.approx(0)
    mixed, factor = factors @ normal(3, 2), factors[:, 0]
    cells = [np.digitize(x, np.histogram_bin_edges(x, 20)[1:-1]) for x in mixed.T.astype("float64")]
    a, b = (metrics.mutual_info_score(each, factor) for each in cells)
    expected = abs(a - b) / metrics.mutual_info_score(factor, factor)
    assert diagnostics.mig(mixed, factor) == pytest.approx(expected)


@given(st.integers(0, 99), st.integers(1, 6))
def test_sepin_is_the_rise_of_the_loss_without_a_column(seed, k):
    z1, z2 = np.maximum(normal(12, 5, seed=seed) + 0.5 * normal(2, 12, 5), 0).astype("float32")

    def loss(columns):
        halves = (slice(6), slice(6, 12))
        return np.mean([losses.NTXent(0.2)(z1[h, columns], z2[h, columns]) for h in halves])

    rises = sorted(loss(np.arange(5) != j) - loss(slice(None)) for j in range(5))
    found = diagnostics.sepin(z1, z2, k, batch_size=6)
    assert found == pytest.approx(np.mean(rises[-k:]), abs=1e-4)


def test_repeated_features_add_nothing_to_sepin():
    z = normal(256, 4)
    assert diagnostics.sepin(z, z, 4) > 20 * abs(diagnostics.sepin(*[np.tile(z, 16)] * 2, 4))


def test_a_head_that_keeps_less_has_higher_estimates():
    h1, h2 = normal(64, 16) + 0.1 * normal(2, 64, 16, seed=1)
    whole, narrow = (
        diagnostics.bottleneck_estimates(h1, h2, h1[:, :n], h2[:, :n], losses.NTXent())
        for n in (16, 2)
    )
    assert narrow["information"] < whole["information"]
    assert narrow["upper"] > whole["upper"]
    assert whole["lower"] + whole["information"] == pytest.approx(-float(losses.NTXent()(h1, h2)))


@given(st.integers(0, 99), st.integers(1, 30))
def test_retrieval_matches_a_plain_loop_in_any_chunks(seed, k):
    z, labels = normal(20, 6, seed=seed), np.random.default_rng(seed).integers(0, 4, 20)
    kept, precisions, averages = arrays.unit_rows(z)[:, [4, 1, 2]], [], []
    for query in range(20):
        found = np.argsort(np.linalg.norm(kept - kept[query], axis=1))[1 : k + 1]
        hits, relevant = labels[found] == labels[query], np.sum(labels == labels[query]) - 1
        precisions.append(hits.mean())
        total = sum(hits[: rank + 1].mean() for rank in np.flatnonzero(hits))
        averages.append(total / max(min(k, relevant), 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrays, "_CHUNK_ENTRIES", 70)
        scores = evaluation.retrieval(z, labels, k, columns=[4, 1, 2])
    assert list(scores.values()) == pytest.approx([np.mean(precisions), np.mean(averages)])
