import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

from fastmanifold import Isomap
from fastmanifold.neighbors.farthest import find_farthest
from fastmanifold.neighbors.metrics import resolve_metric
from fastmanifold.neighbors.search import make_space
from fastmanifold.validation import as_table
from tests.geometry import assert_close

BLOBS = np.random.default_rng(0).random((120, 3)) + 30 * (np.arange(120)[:, None] >= 60)


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed"])
@given(
    seed=st.integers(0, 99), k=st.integers(1, 9), metric=st.sampled_from(["euclidean", "cityblock"])
)
def test_the_farthest_rows_are_exact_with_ties_going_to_the_lower_row(form, seed, k, metric):
    rng = np.random.default_rng(seed)
    X = np.c_[np.sort(rng.integers(0, 30, 150)), rng.integers(0, 5, (150, 2)), np.zeros((150, 20))]
    distances, order = cdist(X, X, metric), np.roll(np.arange(150), seed)
    table = {"dense": X, "sparse": sparse.csr_array(X), "precomputed": distances}[form]
    space = make_space(as_table(table), resolve_metric(form if table is distances else metric))
    found = find_farthest(space.subset(order), k)
    expected = np.argsort(-distances[order], axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(order[found.indices], expected.ravel())
    np.testing.assert_allclose(
        found.distances, np.take_along_axis(distances[order], expected, 1).ravel()
    )


@pytest.mark.parametrize("symmetrize", ["either", "mutual"])
def test_far_edges_keep_two_blobs_connected_and_apart(symmetrize):
    assert Isomap(n_neighbors=6).fit(BLOBS).n_connected_components_ == 2
    model = Isomap(n_neighbors=6, n_farthest=6, symmetrize=symmetrize).fit(BLOBS)
    assert model.n_connected_components_ == 1
    first, second = model.embedding_[:60, 0], model.embedding_[60:, 0]
    assert abs(first.mean() - second.mean()) == pytest.approx(30 * 3**0.5, rel=0.05)
    assert_close(model.transform(BLOBS + 1e-3)[:, 0], model.embedding_[:, 0], 0.05)


@pytest.mark.parametrize("n_farthest", [3, 117])
def test_paths_run_through_both_the_closest_and_the_farthest(n_farthest):
    distances = cdist(BLOBS, BLOBS)
    ranks = distances.argsort(axis=1).argsort(axis=1)
    edges = np.where((ranks <= 6) | (ranks >= 120 - n_farthest), distances, 0)
    model = Isomap(n_neighbors=6, n_farthest=n_farthest).fit(BLOBS)
    assert_close(model.dist_matrix_, shortest_path(edges, directed=False))


def test_far_edges_that_cannot_be_found_are_refused():
    with pytest.raises(ValueError, match="n_farthest=120 is too many"):
        Isomap(n_farthest=120).fit(BLOBS)
    with pytest.raises(ValueError, match="needs all distances"):
        Isomap(n_farthest=2, metric="precomputed").fit(kneighbors_graph(BLOBS, 12, mode="distance"))
