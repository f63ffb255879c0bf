"""Inputs that give silently wrong embeddings elsewhere, for every method on a neighbour graph."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

from fastmanifold import datasets
from tests.embedders import graph_embedder as embedder  # noqa: F401
from tests.geometry import affine_r2, assert_close, assert_same_up_to_scale, distance_from_roll

ROLL, TRUTH = datasets.make_swiss_roll(1500)
N = len(ROLL)
SMALL = datasets.make_s_curve(400)[0]
_clean = {}


def clean(embedder):
    if str(embedder) not in _clean:
        _clean[str(embedder)] = embedder.fit(ROLL)
    return _clean[str(embedder)]


def assert_recovers(embedder, embedding, truth=TRUTH, slack=0.01):
    found, expected = affine_r2(embedding, truth), affine_r2(clean(embedder).embedding_, TRUTH)
    assert np.isfinite(embedding).all()
    assert (found >= expected - slack)[: embedder.recovers].all(), (found, expected)


def are_apart(first, second):
    return (
        (first.max(axis=0) < second.min(axis=0)) | (second.max(axis=0) < first.min(axis=0))
    ).any()


def test_the_clean_roll_is_unrolled_with_nothing_set_aside(embedder):
    model = clean(embedder)
    assert (affine_r2(model.embedding_, TRUTH)[: embedder.recovers] > 0.95).all()
    assert model.n_connected_components_ == 1
    assert not model.outlier_mask_.any()
    assert not model.component_labels_.any()


def test_a_point_that_is_nobodys_neighbour_lands_by_its_neighbours(embedder):
    anchor = np.linalg.norm(TRUTH - [50, 21], axis=1).argmin()
    model = embedder.fit(np.vstack([ROLL, ROLL[anchor] + [0, 4.5, 0]]))
    assert_recovers(embedder, model.embedding_[:N])
    spread = model.embedding_[:N].std(axis=0)
    assert (np.abs(model.embedding_[N] - model.embedding_[anchor]) < 1.5 * spread).all()


@pytest.mark.parametrize(
    "extra",
    [
        [[0, 60, 0], [80, -40, 3], [-5, 10, 200]],
        [[0, 45, 0], [0.1, 45, 0], [0, 45, 0.1]],
        [[0, 1e15, 0], [-9999, -9999, -9999]],
        np.tile([0, 60, 0], (40, 1)),
    ],
    ids=["scattered", "island", "sentinel values", "repeated"],
)
def test_far_outliers_are_set_aside_and_placed(embedder, extra):
    X = np.vstack([ROLL, extra])
    model = embedder.fit(X)
    assert_close(model.embedding_[:N], clean(embedder).embedding_, 1e-4)
    np.testing.assert_array_equal(model.outlier_mask_, np.arange(len(X)) >= N)
    np.testing.assert_array_equal(model.component_labels_, -1 * model.outlier_mask_)
    assert np.isfinite(model.embedding_).all()
    np.testing.assert_allclose(model.transform(X[N:]), model.embedding_[N:], rtol=1e-9)


def test_a_cloud_of_far_junk_does_not_distort_the_roll(embedder):
    junk = np.random.default_rng(0).normal(size=(60, 3))
    junk *= 150 / np.linalg.norm(junk, axis=1, keepdims=True)
    assert_recovers(embedder, embedder.fit(np.vstack([ROLL, junk])).embedding_[:N])


def test_outliers_can_be_kept(embedder):
    model = embedder.fit(np.vstack([SMALL, [0, 9, 0]]), outliers="keep")
    assert not model.outlier_mask_.any()
    assert model.n_connected_components_ == 1


def test_a_thinly_sampled_region_is_data(embedder):
    rng = np.random.default_rng(0)
    dense, thin = rng.random((900, 2)), rng.random((60, 2)) * [3, 1] + [1, 0]
    model = embedder.fit(np.vstack([dense, thin]))
    assert not model.outlier_mask_.any()
    assert model.n_connected_components_ == 1


@pytest.mark.parametrize("copied", [np.arange(0, N, 3), np.full(100, 7)], ids=["a third", "one"])
def test_duplicate_rows_land_on_the_same_point(embedder, copied):
    model = embedder.fit(np.vstack([ROLL, ROLL[copied]]))
    assert_close(model.embedding_[:N], clean(embedder).embedding_, 1e-4)
    np.testing.assert_array_equal(model.embedding_[N:], model.embedding_[copied])
    assert not model.outlier_mask_.any()


def test_a_clump_of_near_copies_counts_as_one_point(embedder):
    X = np.vstack([ROLL, ROLL[7] + np.random.default_rng(0).normal(0, 1e-5, (100, 3))])
    model = embedder.fit(X)
    assert_close(model.embedding_[:N], clean(embedder).embedding_, 1e-4)
    assert_close(model.transform(X), model.embedding_, 1e-9)


@pytest.mark.parametrize("gap", [100, 1e7])
def test_two_rolls_each_recover_and_do_not_overlap(embedder, gap):
    model = embedder.fit(np.vstack([ROLL, ROLL + [gap, 0, 0]]))
    first, second = model.embedding_[:N], model.embedding_[N:]
    assert model.n_connected_components_ == 2
    np.testing.assert_array_equal(model.component_labels_, np.repeat([0, 1], N))
    assert_recovers(embedder, first)
    assert_recovers(embedder, second)
    assert are_apart(first, second)
    nudged = np.vstack([ROLL[:5], ROLL[:5] + [gap, 0, 0]]) + 0.01
    assert_close(model.transform(nudged), np.vstack([first[:5], second[:5]]), 0.05)


def test_many_components_keep_their_order_without_overlap(embedder):
    count, size = 12, 40
    blobs = np.random.default_rng(0).random((count, size, 3)) + 50 * np.arange(count)[:, None, None]
    model = embedder.fit(blobs.reshape(-1, 3))
    parts = model.embedding_.reshape(count, size, -1)
    assert model.n_connected_components_ == count
    assert all(are_apart(parts[i], parts[j]) for i in range(count) for j in range(i))
    assert abs(np.sign(np.diff(parts.mean(axis=1)[:, 0])).sum()) == count - 1
    assert (parts.std(axis=1) > 0).all()


def test_an_island_of_a_radius_graph_is_placed_or_kept(embedder):
    X = np.vstack([SMALL, [[0, 9, 0], [0, 9.1, 0]]])
    placed, kept = (embedder.fit(X, radius=0.8, outliers=rule) for rule in ("place", "keep"))
    assert placed.outlier_mask_.nonzero()[0].tolist() == [400, 401]
    assert (placed.n_connected_components_, kept.n_connected_components_) == (1, 2)
    assert np.isfinite(placed.embedding_).all()
    assert are_apart(kept.embedding_[:400], kept.embedding_[400:])


@pytest.mark.parametrize(
    "X",
    [ROLL + 1e8, np.c_[ROLL, np.full((N, 2), 1e9)], np.c_[ROLL, np.full((N, 40), 1e9)]],
    ids=["offset", "constant columns", "many constant columns"],
)
def test_large_offsets_change_nothing(embedder, X):
    assert_close(embedder.fit(X).embedding_, clean(embedder).embedding_, 1e-3)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("scale", [1e12, 1e-12])
def test_units_change_only_the_scale(embedder, scale, dtype):
    embedding = embedder.fit((ROLL * scale).astype(dtype)).embedding_
    assert_same_up_to_scale(embedding, clean(embedder).embedding_, 1e-2)


def test_a_grid_of_ties_gives_one_answer_whatever_the_search(embedder):
    grid = np.indices((30, 17)).reshape(2, -1).T
    expected = embedder.fit(grid, n_jobs=1).embedding_
    wide = np.c_[grid, np.zeros((len(grid), 30), int)]
    for X in (grid.astype(float), wide, sparse.csr_array(wide)):
        assert_close(embedder.fit(X, n_jobs=2).embedding_, expected, 1e-3)


@pytest.mark.parametrize("n", [100, 1000])
def test_a_circle_comes_out_as_a_circle(embedder, n):
    angles = np.arange(n) * 2 * np.pi / n
    circle = np.c_[np.cos(angles), np.sin(angles)]
    assert (affine_r2(embedder.fit(circle).embedding_, circle) > 0.99).all()


def test_a_square_grid_keeps_both_its_axes(embedder):
    grid = np.indices((25, 25)).reshape(2, -1).T.astype(float)
    assert (affine_r2(embedder.fit(grid, radius=2.1).embedding_, grid) > 0.95).all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "manhattan", "chebyshev"])
def test_sparse_input_equals_its_dense_form(embedder, metric):
    X = np.c_[SMALL + 4, np.ones(len(SMALL)), np.zeros((len(SMALL), 26))]
    dense, from_sparse = (embedder.fit(t, metric=metric) for t in (X, sparse.coo_matrix(X)))
    assert_close(from_sparse.embedding_, dense.embedding_, 1e-3)
    new = X[:20] * [1.01, *[1] * 29]
    assert_close(from_sparse.transform(sparse.csr_array(new)), dense.transform(new), 1e-3)
    assert_close(from_sparse.inverse_transform(from_sparse.embedding_[:3]), X[:3], 1e-6)


def test_a_distance_matrix_equals_its_points(embedder):
    X, new = np.vstack([SMALL, SMALL[:9], [0, 30, 0]]), SMALL[:20] + 0.02
    given, points = embedder.fit(cdist(X, X), metric="precomputed"), embedder.fit(X)
    assert_close(given.embedding_, points.embedding_, 1e-3)
    assert_close(given.transform(cdist(new, X)), points.transform(new), 1e-3)
    with pytest.raises(ValueError, match="no features"):
        given.inverse_transform(given.embedding_)


@pytest.mark.parametrize("has_diagonal", [False, True])
def test_a_graph_of_exactly_k_neighbours_is_accepted(embedder, has_diagonal):
    graph = kneighbors_graph(ROLL, 12 + has_diagonal, mode="distance", include_self=has_diagonal)
    model = embedder.fit(graph, metric="precomputed", n_neighbors=12)
    assert_recovers(embedder, model.embedding_)
    np.testing.assert_array_equal(model.transform(graph[100:200]), model.embedding_[100:200])
    with pytest.raises(ValueError, match="stores at most 12"):
        embedder.fit(graph, metric="precomputed", n_neighbors=13)


def test_distances_that_are_not_euclidean_give_finite_coordinates(embedder):
    model = embedder.fit(cdist(SMALL, SMALL, "cityblock") ** 1.5, metric="precomputed")
    assert np.isfinite(model.embedding_).all()
    assert (model.embedding_.std(axis=0) > 0).all()


def test_new_points_land_where_they_belong(embedder):
    new, truth = datasets.make_swiss_roll(500, random_state=1)
    both = np.vstack([clean(embedder).embedding_, clean(embedder).transform(new)])
    assert_recovers(embedder, both, np.vstack([TRUTH, truth]))


def test_interpolated_points_stay_on_the_roll(embedder):
    ends = (np.linalg.norm(TRUTH - end, axis=1).argmin() for end in ([20, 8], [95, 13]))
    path = clean(embedder).interpolate(*ends, 40)
    assert path.shape == (40, 3)
    assert embedder.recovers < 2 or distance_from_roll(path).max() < 0.3


@pytest.mark.parametrize(
    ("X", "parameters", "message"),
    [
        (SMALL[:20], {"n_neighbors": 20}, "n_neighbors=20 is too many for 20 rows. Use at most 19"),
        (np.tile(SMALL[:9], (9, 1)), {"n_neighbors": 12}, "too many for 9 distinct rows"),
        (np.ones((50, 3)), {}, "All 50 rows of X are the same point"),
        (SMALL[:8], {"n_components": 9}, "Lower n_components"),
        (SMALL, {"radius": 1e-3}, "Raise radius"),
        (SMALL, {"radius": 1, "n_neighbors": 9}, "either n_neighbors or radius"),
        (SMALL, {"n_neighbors": 2.5}, "n_neighbors must be an integer"),
        (SMALL, {"metric": "hamming"}, "metric must be one of"),
        (SMALL, {"metric": "precomputed"}, "Negative values|square matrix"),
        (np.ones((20, 20)), {"metric": "precomputed"}, "not similarities"),
        (np.vstack([SMALL, [0, 0, 0]]), {"metric": "cosine"}, "Row 400 .* is all zeros"),
        (SMALL * 1e200, {}, "overflow"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_the_cause(embedder, X, parameters, message):
    with pytest.raises(ValueError, match=message):
        embedder.fit(X, **parameters)
