import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

from fastmanifold import Isomap, datasets, residual_variance


def unexplained(a, b):
    return 1 - np.corrcoef(a, b)[0, 1] ** 2


def test_it_matches_all_pairs_of_shortest_paths():
    X, _ = datasets.make_swiss_roll(300)
    paths = shortest_path(kneighbors_graph(X, 8, mode="distance"), directed=False)
    distances, others = cdist(X[:, :2], X[:, :2]), ~np.eye(300, dtype=bool)
    for found in (
        residual_variance(X, X[:, :2], n_neighbors=8),
        residual_variance(paths, X[:, :2], metric="precomputed"),
        residual_variance(cdist(X, X), X[:, :2], metric="precomputed", n_neighbors=8),
    ):
        assert found == pytest.approx(unexplained(paths[others], distances[others]), abs=1e-6)
        assert found.per_point[5] == pytest.approx(
            unexplained(paths[5, others[5]], distances[5, others[5]]), abs=1e-6
        )


def test_scale_does_not_count_and_a_collapse_explains_nothing():
    Y = np.random.default_rng(0).normal(size=(50, 2))
    assert residual_variance(cdist(Y, Y), 3e100 * Y, metric="precomputed") < 1e-12
    assert residual_variance(Y, 0 * Y) == 1


def test_pairs_count_within_components_and_outliers_are_left_out():
    X, _ = datasets.make_s_curve(600)
    X = np.vstack([X, 3 * X + 100, [[40, 40, 40]]])
    model = Isomap().fit(X)
    found = residual_variance(X, model.embedding_)
    assert found == pytest.approx(model.residual_variance_, abs=1e-6)
    assert np.flatnonzero(np.isnan(found.per_point)).tolist() == [1200]


def test_a_sample_knows_its_error():
    X, _ = datasets.make_s_curve(800)
    exact = residual_variance(X, X[:, 1:])
    samples = [residual_variance(X, X[:, 1:], sample_size=64, random_state=s) for s in range(30)]
    misses = [(sample - exact) / sample.standard_error for sample in samples]
    assert 0.6 < np.sqrt(np.mean(np.square(misses))) < 1.6


def test_the_published_figure_for_the_faces(shared_data):
    X = np.load(shared_data / "isomap_faces.npz")["X"]
    Y = Isomap(n_neighbors=6, n_components=3).fit_transform(X)
    assert residual_variance(X, Y, n_neighbors=6) == pytest.approx(0.0260, abs=2e-4)
