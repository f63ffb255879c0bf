import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from fastmanifold import nearest_neighbors
from fastmanifold.neighbors import dense
from fastmanifold.neighbors.cell_index import CellIndex
from fastmanifold.neighbors.metrics import EUCLIDEAN, resolve_metric
from fastmanifold.neighbors.search import build_index, find_nearest, find_within, make_space
from fastmanifold.neighbors.sketch_index import SketchIndex
from fastmanifold.neighbors.sparse_points import ColumnIndex

METRICS = ["euclidean", "cityblock", "chebyshev", "minkowski", "cosine", "correlation"]


def oracle(X, k, queries=None, metric="euclidean", **options):
    distances = cdist(X if queries is None else queries, X, metric, **options)
    if queries is None:
        np.fill_diagonal(distances, np.inf)
    indices = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, indices, axis=1), indices


def assert_found(found, expected):
    np.testing.assert_array_equal(found[1], expected[1])
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-9, atol=1e-14)


def decaying(rng, n, width):
    """Rows with a falling spectrum, in axes that are not the columns."""
    axes = np.linalg.qr(rng.normal(size=(width, width)))[0]
    return (rng.normal(size=(n, width)) * 0.8 ** np.arange(width)) @ axes


def recall(found, expected):
    return (found[:, :, None] == expected[:, None]).any(axis=2).mean()


@given(
    st.integers(2, 400), st.sampled_from([1, 2, 5, 11, 40]), st.integers(1, 40), st.integers(0, 99)
)
def test_ties_break_by_row_in_every_search(n, width, k, seed):
    X, k = np.random.default_rng(seed).integers(0, 3, (n, width)).astype(float), min(k, n - 1)
    expected = oracle(X, k)
    assert_found(nearest_neighbors(X, k), expected)
    assert_found(nearest_neighbors(cdist(X, X), k, metric="precomputed"), expected)
    padded = sparse.hstack([sparse.csr_array(X), sparse.csr_array((n, 50))])
    assert_found(nearest_neighbors(padded, k), expected)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("width", "form"), [(4, np.array), (30, np.array), (30, sparse.csr_array)])
def test_every_metric_matches_the_oracle(metric, width, form):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(560, width)) * (rng.random((560, width)) < (1 if width < 10 else 0.5))
    X, queries, options = rows[:500], rows[500:], {"p": 3} if metric == "minkowski" else {}
    for asked in (None, queries):
        given_queries = None if asked is None else form(asked)
        found = nearest_neighbors(form(X), 7, queries=given_queries, metric=metric, **options)
        assert_found(found, oracle(X, 7, asked, metric, **options))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda X: X,
        lambda X: X * 1e-30,
        lambda X: X + 1e6 * (np.arange(len(X)) % 2)[:, None],
        lambda X: np.vstack([X[:-1], np.full(X.shape[1], 1e40)]),
    ],
    ids=["plain", "tiny", "far clusters", "wild row"],
)
def test_projected_search_is_exact_despite_rounding(spoil):
    X = spoil(decaying(np.random.default_rng(0), 5000, 80))
    index = build_index(make_space(X, EUCLIDEAN), "exact", 5, np.random.default_rng(0))
    assert index.sketcher.axes is not None
    found = find_nearest(index, index.space, 5).indices.reshape(-1, 5)
    np.testing.assert_array_equal(found[:300], oracle(X, 6, X[:300])[1][:, 1:])


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_narrow_and_memory_mapped_input_is_not_copied_to_float64(dtype, tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "X.npy", (rng.random((30_000, 3)) @ rng.random((3, 400)) * 80).astype(dtype))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    nearest_neighbors(X[:100], 3)
    tracemalloc.start()
    found = nearest_neighbors(X, 3, n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * X.size
    np.testing.assert_allclose(found[0][:20], oracle(X, 4, X[:20])[0][:, 1:], rtol=1e-12)


@pytest.mark.parametrize("kind", ["clusters", "noise"])
def test_approximate_search_reaches_its_recall_for_old_and_new_rows(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 24))
    if kind == "clusters":
        X += 1.5 * rng.normal(size=(30, 24))[rng.integers(30, size=len(X))]
    for queries in (None, 2 * rng.normal(size=(2000, 24))):
        rough, exact = (
            nearest_neighbors(X, 10, queries=queries, neighbors_algorithm=algorithm)[1]
            for algorithm in ("approximate", "exact")
        )
        assert 0.98 <= recall(rough, exact) < 1


def test_approximate_search_answers_a_batch_as_it_does_single_rows():
    rng = np.random.default_rng(0)
    index = build_index(make_space(decaying(rng, 5000, 20), EUCLIDEAN), "approximate", 8, rng)
    queries = index.space.as_queries(decaying(rng, 30, 20))
    alone = [find_nearest(index, queries.subset(slice(i, i + 1)), 8).indices for i in range(30)]
    np.testing.assert_array_equal(np.concatenate(alone), find_nearest(index, queries, 8).indices)


def test_auto_search_turns_approximate_only_where_exact_is_costly(monkeypatch):
    monkeypatch.setattr(dense, "_ALWAYS_EXACT_ROWS", 1000)
    monkeypatch.setattr(dense, "_CHEAP_WORK_PER_ROW", 1e5)
    rng = np.random.default_rng(0)
    flat, full = rng.random((6000, 2)) @ rng.random((2, 40)), rng.normal(size=(6000, 40))
    kinds = [type(build_index(make_space(X, EUCLIDEAN), "auto", 5, rng)) for X in (flat, full)]
    assert kinds == [SketchIndex, CellIndex]


@given(st.integers(2, 300), st.sampled_from([2, 12]), st.integers(1, 6), st.integers(0, 99))
def test_radius_search_includes_the_boundary(n, width, radius, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 4, (n, width)).astype(float)
    index = build_index(make_space(X, EUCLIDEAN), "exact", 5, rng)
    lists = find_within(index, index.space, radius)
    found = np.zeros((n, n), bool)
    found[lists.owners, lists.indices] = True
    np.testing.assert_array_equal(found, (cdist(X, X) <= radius) & ~np.eye(n, dtype=bool))
    np.testing.assert_allclose(lists.distances, cdist(X, X)[lists.owners, lists.indices])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_neighbors": 5}, "Use at most 4"),
        ({"n_neighbors": 1, "queries": np.ones((1, 3))}, "queries has 3 columns and X has 5"),
        ({"n_neighbors": 1, "p": 0.5}, "p must be"),
        ({"n_neighbors": 1, "metric": "cosine", "p": 3}, "Pass metric='minkowski'"),
        ({"n_neighbors": 1, "neighbors_algorithm": "fast"}, "neighbors_algorithm must be"),
        ({"n_neighbors": 1, "n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        nearest_neighbors(np.eye(5), **arguments)


@pytest.mark.parametrize("metric", METRICS)
def test_sparse_rows_are_counted_below_each_limit(metric):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 4, (80, 30)) * (rng.random((80, 30)) < 0.3)
    power = 3 if metric == "minkowski" else 2
    space = make_space(sparse.csr_array(X, dtype=float), resolve_metric(metric, power))
    distances = cdist(X[:9], X, metric, **({"p": 3} if power == 3 else {}))
    squared = 2 * distances if space.metric.is_angular else distances**2
    limits = squared[:, 20:26] * (1 + np.array([-1e-12, 1e-12] * 3))  # either side of the ties
    counts = ColumnIndex(space).count_nearer(space.subset(slice(9)), limits)
    np.testing.assert_array_equal(counts, (squared[:, None] < limits[:, :, None]).sum(axis=2))
