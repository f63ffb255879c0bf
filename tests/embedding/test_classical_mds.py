import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import manifold

from fastmanifold import PCA, ClassicalMDS, datasets
from fastmanifold.embedding import pairwise_base
from tests.geometry import assert_close

X, _ = datasets.make_s_curve(600, noise=0.05)
NEW, _ = datasets.make_s_curve(40, noise=0.05, random_state=1)


def test_euclidean_distances_reproduce_pca():
    model, pca = ClassicalMDS(metric="precomputed").fit(cdist(X, X)), PCA(2).fit(X)
    assert_close(abs(model.transform(cdist(NEW, X))), abs(pca.transform(NEW)))
    assert_close(model.embedding_, ClassicalMDS().fit_transform(X))
    assert model.negative_share_ < 1e-12


@pytest.mark.parametrize("n_rows", [50, 600])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine", "correlation"])
def test_agrees_with_scikit_learn(metric, n_rows):
    ours, theirs = (
        kind(metric=metric).fit(X[:n_rows]) for kind in (ClassicalMDS, manifold.ClassicalMDS)
    )
    assert_close(abs(ours.embedding_), abs(theirs.embedding_))
    np.testing.assert_allclose(ours.eigenvalues_, theirs.eigenvalues_)
    assert_close(ours.dissimilarity_matrix_, theirs.dissimilarity_matrix_)


def test_impossible_distances_give_finite_output_and_report_the_negative_share():
    model = ClassicalMDS(3, metric="precomputed").fit([[0, 1, 3], [1, 0, 1], [3, 1, 0]])
    np.testing.assert_allclose(model.eigenvalues_, [4.5, 0, 0])
    assert not model.embedding_[:, 1:].any()
    assert model.negative_share_ == pytest.approx(5 / 32)


def test_five_landmarks_recover_every_distance_in_a_plane():
    distances = cdist(X[:, :2], X[:, :2])
    Y = ClassicalMDS(metric="precomputed", n_landmarks=5).fit_transform(distances)
    assert_close(cdist(Y, Y), distances)


def test_the_default_beyond_the_exact_limit_is_close_to_exact(monkeypatch):
    data, _ = datasets.make_s_curve(3000)
    exact = ClassicalMDS(3, metric="manhattan").fit_transform(data)
    monkeypatch.setattr(pairwise_base, "EXACT_ROWS", 1500)
    model = ClassicalMDS(3, metric="manhattan").fit(data)
    assert model.n_landmarks_ == 1024
    assert_close(model.embedding_[:, :1], exact[:, :1], 0.02)


def test_a_regular_polygon_keeps_both_of_its_equal_axes():
    angles = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    ring = np.c_[np.cos(angles), np.sin(angles)]
    Y = ClassicalMDS(metric="precomputed").fit_transform(cdist(ring, ring))
    np.testing.assert_allclose(np.hypot(*Y.T), 1)


def test_an_asymmetric_matrix_is_refused():
    with pytest.raises(ValueError, match="must be symmetric"):
        ClassicalMDS(metric="precomputed").fit([[0, 1, 2], [1, 0, 1], [3, 1, 0]])
