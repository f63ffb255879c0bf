import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import eigh
from scipy.spatial.distance import cdist
from sklearn import manifold
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from fastmanifold import Isomap, LocallyLinearEmbedding, SpectralEmbedding, datasets
from fastmanifold.embedding import local_map
from tests.geometry import affine_r2, assert_close, assert_same_axes

ROLL, TRUTH = datasets.make_swiss_roll(1000)
NEW = datasets.make_swiss_roll(50, random_state=1)[0]


@pytest.mark.parametrize("k", [8, 12])
def test_lle_agrees_with_scikit_learn(k):
    ours = LocallyLinearEmbedding(n_neighbors=k).fit(ROLL)
    theirs = manifold.LocallyLinearEmbedding(n_neighbors=k, eigen_solver="dense").fit(ROLL)
    assert_same_axes(ours.embedding_, theirs.embedding_)
    assert_same_axes(ours.transform(NEW), theirs.transform(NEW))
    assert ours.reconstruction_error_ == pytest.approx(theirs.reconstruction_error_, rel=1e-4)


def test_laplacian_eigenmaps_agree_with_scikit_learn():
    ours = SpectralEmbedding(3, n_neighbors=12).fit(ROLL)
    theirs = manifold.SpectralEmbedding(3, n_neighbors=13, random_state=0).fit(ROLL)
    assert_same_axes(ours.embedding_, theirs.embedding_)
    np.testing.assert_array_equal(
        ours.affinity_matrix_.toarray(), theirs.affinity_matrix_.toarray() - np.eye(1000)
    )


def test_both_agree_with_scikit_learn_on_real_faces(shared_data):
    X = (
        np.load(shared_data / "frey_faces.npz")["X"]
        + np.random.default_rng(0).random((1965, 560)) / 100
    )
    lle = manifold.LocallyLinearEmbedding(n_neighbors=12, random_state=0)
    assert_same_axes(LocallyLinearEmbedding().fit_transform(X), lle.fit_transform(X))
    spectral = manifold.SpectralEmbedding(n_neighbors=13, random_state=0)
    assert_same_axes(SpectralEmbedding().fit_transform(X), spectral.fit_transform(X))


@pytest.mark.parametrize("affinity", ["binary", "heat"])
def test_radius_graphs_solve_the_generalised_problem_and_extend_by_nystrom(affinity):
    def weigh(distances):
        return (distances <= 4.5) * (1 if affinity == "binary" else np.exp(-0.1 * distances**2))

    model = SpectralEmbedding(radius=4.5, affinity=affinity, gamma=0.1).fit(ROLL)
    weights = weigh(cdist(ROLL, ROLL)) - np.eye(1000)
    degrees = np.diag(weights.sum(axis=1))
    values, vectors = eigh(degrees - weights, degrees, subset_by_index=(1, 2))
    assert_same_axes(model.embedding_, vectors)
    np.testing.assert_allclose(model.eigenvalues_, values)
    reach = weigh(cdist(NEW, ROLL))
    assert_close(
        model.transform(NEW), reach @ model.embedding_ / np.outer(reach.sum(axis=1), 1 - values)
    )


def test_automatic_neighbours_grow_until_the_embedding_is_determined():
    # Runs of points that list only each other, with a lone point between one run and the next.
    line = np.cumsum(np.tile(np.r_[np.ones(14), 14, 14], 40))[:, None]
    with pytest.raises(RuntimeError, match="Raise n_neighbors"):
        LocallyLinearEmbedding(n_components=1, n_neighbors=12).fit(line)
    model = LocallyLinearEmbedding(n_components=1).fit(line)
    assert model.n_neighbors_ == 24
    assert affine_r2(model.embedding_, line) > 0.98


@pytest.mark.parametrize("method", [Isomap, LocallyLinearEmbedding, SpectralEmbedding])
def test_a_small_far_cluster_is_a_component_with_its_own_shape(method):
    island = np.random.default_rng(0).random((8, 2))
    model = method().fit(np.vstack([ROLL, np.c_[island, np.full(8, 60)]]))
    assert model.component_labels_[1000:].tolist() == [1] * 8
    assert (affine_r2(model.embedding_[1000:], island) > 0.999).all()


def test_a_thousand_components_are_all_kept_apart():
    rng = np.random.default_rng(0)
    X = np.repeat(np.indices((10, 10, 10)).reshape(3, -1).T * 30.0, 16, axis=0) + rng.random(
        (16_000, 3)
    )
    model = SpectralEmbedding().fit(X)
    parts = model.embedding_.reshape(1000, 16, 2)
    low, high = parts.min(axis=1), parts.max(axis=1)
    assert model.n_connected_components_ == 1000
    assert ((low[:, None] <= high) & (low <= high[:, None])).all(axis=2).sum() == 1000


def test_batches_and_the_round_trip_on_a_plane(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.random((900, 2)) @ rng.normal(size=(2, 5))
    model = LocallyLinearEmbedding(reg=1e-9).fit(X[:800])
    whole = model.transform(X[800:])
    monkeypatch.setattr(local_map, "_BATCH_ROWS", 7)
    assert_close(model.transform(X[800:]), whole, 1e-12)
    assert_close(model.inverse_transform(whole), X[800:], 1e-3)


def test_a_pipeline_is_tuned_in_parallel():
    X, y = make_blobs(240, 5, centers=3, cluster_std=2, random_state=0)
    pipeline = make_pipeline(Isomap(), KNeighborsClassifier())
    search = GridSearchCV(
        pipeline, {"isomap__n_neighbors": [8, 15]}, cv=2, n_jobs=2, error_score="raise"
    )
    assert search.fit(X, y).best_score_ > 0.9


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_weights_between_all_pairs_agree_with_scikit_learn(form):
    X = ROLL[:300]
    expected = manifold.SpectralEmbedding(affinity="rbf", gamma=0.05, random_state=0).fit_transform(
        X
    )
    computed = SpectralEmbedding(affinity="rbf", gamma=0.05).fit(X)
    weights, new = (form(np.exp(-0.05 * cdist(rows, X, "sqeuclidean"))) for rows in (X, NEW))
    given = SpectralEmbedding(affinity="precomputed").fit(weights)
    assert_same_axes(computed.embedding_, expected)
    assert_close(given.embedding_, computed.embedding_)
    assert_close(given.transform(new), computed.transform(NEW))
    np.testing.assert_array_equal(given.transform(weights), given.embedding_)
    with pytest.raises(ValueError, match="no features"):
        given.inverse_transform(given.embedding_)
    with pytest.raises(ValueError, match="affinity at row 0, column 0 is -1"):
        given.fit(-weights)


def test_the_default_rbf_width_follows_the_data():
    small, large = (
        SpectralEmbedding(affinity="rbf").fit_transform(ROLL[:200] * s) for s in (1e-9, 1e9)
    )
    assert_close(small, large)


@pytest.mark.parametrize(("n_clumps", "is_direct"), [(0, True), (2, False)])
def test_factorising_the_weights_agrees_with_cholesky_or_gives_way_to_it(
    n_clumps, is_direct, capsys
):
    X = datasets.make_swiss_roll(4000)[0]
    jitter = np.random.default_rng(0).normal(0, 0.05, (20 * n_clumps, 3))
    X = np.vstack([X, np.repeat(X[:n_clumps], 20, axis=0) + jitter])  # each lists only itself
    found = LocallyLinearEmbedding(verbose=True).fit_transform(X)
    assert ("assembly" not in capsys.readouterr().err) == is_direct
    assert_close(found, LocallyLinearEmbedding(eigen_solver="cholesky").fit_transform(X), 1e-5)
