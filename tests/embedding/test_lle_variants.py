import numpy as np
import pytest
from sklearn import manifold
from sklearn.neighbors import kneighbors_graph

from fastmanifold import LocallyLinearEmbedding, datasets
from tests.geometry import affine_r2, assert_same_axes

pytestmark = pytest.mark.parametrize("method", ["modified", "hessian", "ltsa"])


def test_the_roll_with_a_hole_unrolls(method):
    X, truth = datasets.make_swiss_roll(1500, hole=True)
    assert affine_r2(LocallyLinearEmbedding(method=method).fit_transform(X), truth).min() > 0.999


def test_the_helix_straightens(method):
    X, arc = datasets.make_helix(1500)
    embedding = LocallyLinearEmbedding(method=method, n_components=1).fit_transform(X)
    assert affine_r2(embedding, arc).min() > 0.99999


def test_a_flat_sheet_comes_out_whitened_with_its_long_side_first(method):
    sheet = np.random.default_rng(0).random((600, 2)) * [3, 1]
    embedding = LocallyLinearEmbedding(method=method).fit_transform(sheet @ [[3, 0, 4], [0, 5, 0]])
    np.testing.assert_allclose(embedding.T @ embedding, np.eye(2), atol=1e-8)
    assert affine_r2(embedding, sheet).min() > 0.9999
    assert method == "modified" or affine_r2(embedding[:, :1], sheet)[0] > 0.98


def test_the_result_spans_what_scikit_learn_finds(method):
    X = datasets.make_s_curve(500, noise=0.01)[0]
    theirs = manifold.LocallyLinearEmbedding(n_neighbors=12, method=method, eigen_solver="dense")
    expected = theirs.fit_transform(X)
    embedding = LocallyLinearEmbedding(method=method).fit_transform(X)
    assert affine_r2(embedding, expected).min() > 0.995
    if method == "modified":  # the only one whose definition is the same
        assert_same_axes(embedding, expected, 5e-3)


def test_a_sparse_graph_gives_both_coordinates_though_it_lacks_pairs_within_patches(method):
    X, truth = datasets.make_swiss_roll(1500, random_state=3)
    graph = kneighbors_graph(X, 12, mode="distance")
    model = LocallyLinearEmbedding(method=method, metric="precomputed")
    assert affine_r2(model.fit_transform(graph), truth).min() > 0.995


def test_too_few_neighbours_for_the_local_fit_are_refused(method):
    least = 9 if method == "hessian" else 4
    model = LocallyLinearEmbedding(method=method, n_components=3, n_neighbors=least - 1)
    with pytest.raises(ValueError, match=f"Use at least {least}"):
        model.fit(datasets.make_s_curve(100)[0])
