import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from keras_ssl.curation import Index
from keras_ssl.curation.internal import nearest_others


def cosines(a, b):
    a, b = (x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-30) for x in (a, b))
    return a @ b.T


def clustered(count, width=48, seed=0):
    centres, random = np.random.default_rng(9).normal(size=(30, width)), np.random.default_rng(seed)
    return centres[random.integers(0, 30, count)] + 0.7 * random.normal(size=(count, width))


@given(st.integers(1, 40), st.integers(1, 20), st.integers(1, 50), st.sampled_from([-9, 1.0]))
def test_an_exact_search_equals_a_sort_of_all_cosines(count, width, k, least):
    x, queries = np.split(np.random.default_rng(count).normal(size=(count + 3, width)), [count])
    x = np.where(x > least, x, 0)
    similarities, rows = Index(x).search(queries, k)
    true = cosines(queries, x)
    np.testing.assert_allclose(similarities, -np.sort(-true)[:, :k], atol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(true, rows, 1), similarities, atol=1e-5)
    assert all(len(set(each)) == min(k, count) for each in rows)


@pytest.mark.parametrize("least", [-9, 1.2], ids=["dense", "sparse"])
def test_an_approximate_search_finds_most_neighbours_in_few_cells(least):
    x, queries = (np.where(z > least, z, 0) for z in (clustered(4000), clustered(100, seed=1)))
    index = Index(x, exact=False)
    true = np.argsort(-cosines(queries, x))[:, :10]
    assert np.mean(list(map(np.isin, true, index.search(queries).rows))) > 0.95
    assert index.recall >= 0.98
    assert index._cells < index._all_cells / 3
    # More than its cells hold.
    assert len(set(index.search(queries[:1], 3000).rows[0]) - {-1}) == 3000


def test_sparse_codes_are_stored_sparse_however_they_come():
    codes = sparse.random_array((300, 1000), density=0.02, random_state=0, dtype="float32")
    a, b = Index(codes), Index(codes.toarray())
    assert a.nbytes == b.nbytes < 0.1 * codes.toarray().nbytes
    np.testing.assert_array_equal(a.search(codes, 1).rows[:, 0], np.arange(300))


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_scale_of_the_features_does_not_matter(scale):
    x = clustered(50).astype("float32")
    np.testing.assert_array_equal(Index(x * scale).search(x).rows, Index(x).search(x).rows)


def test_a_row_is_not_its_own_neighbour_even_among_equals():
    _, rows = nearest_others(np.ones((30, 4)), 5)
    assert rows.shape == (30, 5)
    assert not (rows == np.arange(30)[:, None]).any()


@pytest.mark.parametrize(
    ("queries", "message"),
    [(np.ones((1, 3)), "same model"), (np.ones(4), "a row for each"), ([[np.nan] * 4], "NaN")],
)
def test_wrong_queries_are_refused(queries, message):
    with pytest.raises(ValueError, match=message):
        Index(np.eye(4)).search(queries)
