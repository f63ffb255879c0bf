import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

from fastmanifold import KMeans
from fastmanifold.neighbors import centroids

CONTAINERS = [np.float64, np.float32, sparse.csr_array]


@pytest.fixture
def blobs():
    rng = np.random.default_rng(0)
    return rng.normal(size=(900, 3)) + 3 * rng.normal(size=(6, 3))[rng.integers(6, size=900)]


@pytest.mark.parametrize("container", CONTAINERS)
@given(n_features=st.sampled_from([1, 3, 40]), k=st.integers(1, 12), n_steps=st.integers(1, 15))
def test_bounded_steps_equal_plain_lloyd_steps(container, n_features, k, n_steps):
    rng = np.random.default_rng([n_features, k])
    X = rng.normal(size=(300, n_features)).astype(np.float32).astype(float)
    weights, centres = rng.uniform(0.1, 2, 300), X[:k]
    model = KMeans(k, init=centres, max_iter=n_steps, tol=0).fit(container(X), None, weights)
    for _ in range(n_steps):
        members = weights * (cdist(X, centres).argmin(axis=1) == np.arange(k)[:, None])
        centres = members @ X / members.sum(axis=1)[:, None]
    distances = cdist(X, centres)
    assert_allclose(model.cluster_centers_, centres, atol=1e-12)
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert_allclose(model.transform(container(X)), distances, rtol=1e-4, atol=1e-12)
    assert model.inertia_ == pytest.approx(weights @ distances.min(axis=1) ** 2)
    assert model.score(container(X), None, weights) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ties_go_to_the_first_centre_and_close_calls_are_exact(dtype):
    grid = np.indices((30, 30)).reshape(2, -1).T.astype(dtype)
    centres = np.vstack([grid[::62], [[1e6, 1e6]]])
    expected = cdist(grid, centres, "sqeuclidean").argmin(axis=1)
    assert_array_equal(centroids.nearest_centres(grid, centres), expected)


def test_seeding_finds_small_far_clusters():
    X = np.random.default_rng(0).normal(size=(2000, 2))
    X[:10] += 1000 * np.arange(1, 6).repeat(2)[:, None]
    for seed in range(5):
        assert sorted(np.bincount(KMeans(6, random_state=seed).fit(X).labels_)) == [2] * 5 + [1990]


def test_inertia_on_digits_is_as_low_as_scikit_learns():
    X = load_digits().data
    ours, theirs = (
        np.mean([kind(10, random_state=seed).fit(X).inertia_ for seed in range(12)])
        for kind in (KMeans, cluster.KMeans)
    )
    assert ours < 1.01 * theirs


@pytest.mark.parametrize(
    "spoil",
    [
        lambda X: X + 1e8,
        lambda X: sparse.csr_array(X + 1e8),
        lambda X: np.column_stack([X, np.full(len(X), 1e9)]),
        lambda X: (X * 1e12).astype(np.float32),
        lambda X: (X * 1e-12).astype(np.float32),
        lambda X: (X * 1e30).astype(np.float32),
        lambda X: X * 3e18,
        lambda X: X * 1e-100,
        lambda X: (X * 1e-30).astype(np.float32),
    ],
    ids=["offset", "sparse offset", "constant", "1e12", "1e-12", "1e30", "3e18", "1e-100", "1e-30"],
)
def test_offsets_and_scales_change_no_label(blobs, spoil):
    model = KMeans(6).fit(spoil(blobs))
    assert_array_equal(model.labels_, KMeans(6).fit(blobs).labels_)
    assert_array_equal(model.predict(spoil(blobs)), model.labels_)


def test_row_order_chunks_and_threads_change_no_label(blobs, monkeypatch):
    expected = KMeans(6).fit_predict(blobs)
    monkeypatch.setattr(centroids, "_WORK_PER_CHUNK", 1)
    assert_array_equal(KMeans(6, n_jobs=3).fit_predict(blobs[::-1])[::-1], expected)


def test_a_far_outlier_does_not_end_the_iteration_early(blobs):
    clean = KMeans(6, init=blobs[:6], tol=0).fit(blobs)
    far = np.vstack([[1e9, 0, 0], blobs])
    assert KMeans(7, init=far[:7]).fit(far).inertia_ == pytest.approx(clean.inertia_, rel=1e-3)


def test_restarts_keep_the_best_run(blobs):
    runs = [KMeans(12, init="random", n_init=n).fit(blobs).inertia_ for n in (1, 3, "auto")]
    assert runs[0] >= runs[1] >= runs[2]
    assert runs[0] > runs[2]


@pytest.mark.parametrize("container", CONTAINERS)
def test_empty_clusters_get_new_centres(container):
    X = container([[0.0], [1], [10], [11], [30]])
    model = KMeans(3, init=[[5], [500], [500]]).fit(X)
    assert sorted(model.cluster_centers_[:, 0]) == pytest.approx([0.5, 10.5, 30])


def test_too_few_distinct_rows_are_reported():
    with pytest.warns(ConvergenceWarning, match="Only 2 of n_clusters=3"):
        model = KMeans(3).fit([[0.1], [0.7]] * 5)
    assert model.inertia_ == 0


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (KMeans(3), [[0], [1]], "Lower n_clusters"),
        (KMeans(2, init=[[0, 1]]), [[0], [1]], "init must have shape"),
        (KMeans(2, init="best"), [[0], [1]], "must be one of"),
        (KMeans(2), [[0], [1e200]], "Rescale X"),
    ],
)
def test_bad_input_is_named(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)
