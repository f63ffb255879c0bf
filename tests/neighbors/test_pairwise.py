import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from fastmanifold.neighbors.metrics import resolve_metric
from fastmanifold.neighbors.pairwise import all_distances, distances_between
from fastmanifold.neighbors.search import make_space
from fastmanifold.validation import as_table

METRICS = ["euclidean", "cityblock", "chebyshev", "cosine", "correlation"]


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@given(st.sampled_from(METRICS), st.sampled_from([3, 8, 30]), st.sampled_from([1, 5, 70]))
def test_blocks_agree_with_scipy(kind, metric, n_columns, n_queries):
    X = sparse.random_array((300, n_columns), density=0.3, rng=0).toarray()
    X[:, 0] += 1
    space = make_space(as_table(kind(X)), resolve_metric(metric))
    found = distances_between(space.as_queries(as_table(kind(X[-n_queries:]))), space)
    np.testing.assert_allclose(found, cdist(X[-n_queries:], X, metric), atol=1e-12)
    assert not found[:, -n_queries:].diagonal().any()


def test_near_rows_far_from_the_others_keep_their_digits():
    X = np.random.default_rng(0).normal(size=(40, 20))
    X[20:] += 1e8
    found = all_distances(make_space(as_table(X), resolve_metric("euclidean")))
    np.testing.assert_allclose(found, cdist(X, X), rtol=1e-10)
