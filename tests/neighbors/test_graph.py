import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from fastmanifold import nearest_neighbors
from fastmanifold.neighbors.duplicates import first_equal_rows
from fastmanifold.neighbors.graph import label_components, renumber, symmetrize
from fastmanifold.neighbors.index import Neighborhoods
from fastmanifold.neighbors.metrics import EUCLIDEAN, resolve_metric
from fastmanifold.neighbors.search import make_space

cases = given(st.integers(6, 80), st.integers(1, 5), st.integers(0, 99))


def random_lists(n, k, seed):
    X = np.random.default_rng(seed).random((n, 2))
    distances, indices = nearest_neighbors(X, k)
    return X, Neighborhoods.from_table(distances, indices.astype(np.int32), None)


def to_dense(indptr, indices, values):
    return sparse.csr_array((values, indices, indptr), (len(indptr) - 1,) * 2).toarray()


@cases
def test_either_and_mutual_graphs_match_the_dense_rule(n, k, seed):
    lists = random_lists(n, k, seed)[1]
    listed = to_dense(*lists)
    either, mutual = symmetrize(lists), symmetrize(lists, "mutual")
    np.testing.assert_array_equal(to_dense(*either[:3]), np.maximum(listed, listed.T))
    np.testing.assert_array_equal(to_dense(*mutual[:3]), np.minimum(listed, listed.T))
    np.testing.assert_array_equal(to_dense(*either[:2], either.is_mutual), listed * listed.T > 0)


@cases
def test_components_match_scipy(n, k, seed):
    lists = random_lists(n, k, seed)[1]
    expected = connected_components(to_dense(*lists), directed=False)[1]
    np.testing.assert_array_equal(label_components(lists.indptr, lists.indices), expected)


@cases
def test_renumbering_permutes_rows_and_columns(n, k, seed):
    lists, order = random_lists(n, k, seed)[1], np.random.default_rng(seed).permutation(n)
    renumbered = renumber(lists, order, np.argsort(order))
    np.testing.assert_array_equal(to_dense(*renumbered), to_dense(*lists)[np.ix_(order, order)])


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_equal_rows_are_found_whatever_the_sign_of_zero(form):
    X = np.zeros((200, 40))
    X[:, :4] = np.random.default_rng(0).choice([-1, -0.0, 0.0, 1], (200, 4))
    expected = (cdist(X, X) == 0).argmax(axis=1)
    np.testing.assert_array_equal(first_equal_rows(make_space(form(X), EUCLIDEAN)), expected)


@pytest.mark.parametrize("form", ["dense", "wide", "sparse", "precomputed"])
def test_gram_matrices_of_uneven_patches_match_numpy(form):
    X, lists = random_lists(50, 5, 0)
    lists = lists.where(np.random.default_rng(0).random(250) < 0.8)
    wide = np.c_[X, np.zeros((50, 20))]
    table = {"dense": X, "wide": wide, "sparse": sparse.csr_array(wide)}.get(form, cdist(X, X))
    space = make_space(table, resolve_metric("precomputed" if form == "precomputed" else "l2"))
    for row, gram in enumerate(space.patch_grams(space, lists)):
        offsets = np.zeros((5, 2))
        offsets[: lists.sizes[row]] = X[lists.part(row, row + 1).indices] - X[row]
        np.testing.assert_allclose(gram, offsets @ offsets.T, atol=1e-12)
