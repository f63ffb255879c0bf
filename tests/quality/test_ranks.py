import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import manifold

from fastmanifold import continuity, datasets, neighbor_preservation, trustworthiness

SCORES = (trustworthiness, continuity, neighbor_preservation)


def naive_ranks(near, ranked, k):
    """For each row, the ranks by `ranked` of its k nearest by `near`."""
    near, ranked = (d + np.diag(np.full(len(d), np.inf)) for d in (near, ranked))
    limits = np.take_along_axis(ranked, np.argsort(near, axis=1, kind="stable")[:, :k], axis=1)
    return 1 + (ranked[:, None] < limits[:, :, None] * (1 - 5e-11)).sum(axis=2)


def naive_scores(in_data, in_embedding, k):
    def penalised(ranks):
        return 1 - 2 * np.maximum(ranks - k, 0).sum(axis=1) / (k * (2 * len(ranks) - 3 * k - 1))

    forward, back = naive_ranks(in_embedding, in_data, k), naive_ranks(in_data, in_embedding, k)
    return penalised(forward), penalised(back), (forward <= k).mean(axis=1)


def assert_all_match(X, Y, in_data, k, **options):
    for score, expected in zip(SCORES, naive_scores(in_data, cdist(Y, Y), k), strict=True):
        found = score(X, Y, n_neighbors=k, **options)
        assert_allclose(found.per_point, expected, err_msg=score.__name__)
        assert found == pytest.approx(expected.mean())
        assert found.standard_error == 0


@given(st.integers(0, 99), st.integers(7, 700), st.integers(1, 3), st.booleans())
def test_scores_match_a_naive_count_with_and_without_ties(seed, n, k, has_ties):
    rng = np.random.default_rng(seed)
    X, Y = rng.normal(size=(n, 4)), rng.normal(size=(n, 2))
    X, Y = (X.round(), (2 * Y).round()) if has_ties else (X, Y)
    assert_all_match(X, Y, cdist(X, X), k)


def test_trustworthiness_matches_scikit_learn():
    X, _ = datasets.make_swiss_roll(1200)
    expected = manifold.trustworthiness(X, X[:, :2], n_neighbors=12)
    assert trustworthiness(X, X[:, :2], n_neighbors=12) == pytest.approx(expected, abs=1e-12)


def test_wide_rows_that_use_each_product_both_ways_match_a_naive_count():
    X = np.random.default_rng(0).integers(0, 4, (2100, 70)).astype(float)
    assert_all_match(X, X[:, :8] @ np.random.default_rng(1).normal(size=(8, 2)), cdist(X, X), 3)


def test_a_worked_example():
    X, Y = [[0], [1], [3], [7], [15]], [0, 3, 7, 15, 1]
    assert [score(X, Y, n_neighbors=1) for score in SCORES] == pytest.approx([2 / 5, 2 / 3, 0.4])
    assert neighbor_preservation(X, Y, n_neighbors=1, adjusted=True) == pytest.approx(0.15)


@pytest.mark.parametrize("score", SCORES)
def test_a_turned_grid_with_repeated_rows_is_perfect(score):
    grid = np.indices((20, 20)).reshape(2, -1).T[np.r_[:400, [7] * 9]].astype(float)
    assert score(grid, grid, n_neighbors=6) == 1
    assert score(grid, grid @ [[0.6, 0.8], [-0.8, 0.6]], n_neighbors=6) == 1


def test_a_collapsed_embedding_is_not_trusted():
    X, _ = datasets.make_swiss_roll(500)
    assert trustworthiness(X, np.zeros((500, 2))) < 0.6
    assert neighbor_preservation(X, np.zeros((500, 2))) < 0.05


@pytest.mark.parametrize(
    "spoil",
    [
        lambda X: X + 1e8,
        lambda X: X * 1e-30,
        lambda X: X * 1e30,
        lambda X: X + 1e7 * (np.arange(len(X)) % 2)[:, None],
        lambda X: X * np.where(np.arange(len(X)) == 1, 1e25, 1)[:, None],
    ],
    ids=["offset", "tiny", "huge", "far clusters", "far outlier"],
)
def test_single_precision_products_never_change_a_rank(spoil):
    X = np.random.default_rng(0).normal(size=(600, 5))
    assert_all_match(spoil(X), X[:, :2], cdist(spoil(X), spoil(X)), 5)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev", "cosine"])
def test_other_metrics_and_sparse_rows(metric, is_sparse):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 30)) * (rng.random((80, 30)) < 0.3)
    given = sparse.csr_array(X) if is_sparse else X
    assert_all_match(given, X @ rng.normal(size=(30, 2)), cdist(X, X, metric), 4, metric=metric)


def test_precomputed_distances():
    X, _ = datasets.make_swiss_roll(100)
    assert_all_match(cdist(X, X), X[:, :2], cdist(X, X), 4, metric="precomputed")


@pytest.mark.parametrize("score", SCORES)
def test_a_sample_scores_its_rows_exactly_and_knows_its_error(score):
    X, _ = datasets.make_swiss_roll(2000)
    X[:30] = X[0]
    Y = X[:, :2] * (1, 0.1)
    exact = score(X, Y)
    samples = [score(X, Y, sample_size=300, random_state=seed) for seed in range(30)]
    is_scored = np.isfinite(samples[0].per_point)
    assert is_scored.sum() == 300
    assert_array_equal(samples[0].per_point[is_scored], exact.per_point[is_scored])
    misses = [(sample - exact) / sample.standard_error for sample in samples]
    assert 0.6 < np.sqrt(np.mean(np.square(misses))) < 1.6


def test_large_data_is_sampled_in_linear_memory():
    X, truth = datasets.make_swiss_roll(100_000)
    trustworthiness(X[:100], truth[:100])
    tracemalloc.start()
    score = trustworthiness(X, truth)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0.9999
    assert np.isfinite(score.per_point).sum() == 2000
    assert peak < 10 * X.nbytes


def test_threads_do_not_change_a_score_and_pickling_keeps_it_whole():
    X, _ = datasets.make_swiss_roll(5000)
    one, three = (trustworthiness(X, X[:, :2], n_jobs=n) for n in (1, 3))
    assert_array_equal(one.per_point, pickle.loads(pickle.dumps(three)).per_point)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Y": np.eye(9)}, "X has 10 rows and Y has 9"),
        ({"Y": np.full((10, 2), np.nan)}, "Y contains NaN"),
        ({"n_neighbors": 5}, "Use at most 4"),
        ({"sample_size": 1}, "sample_size must be"),
        ({"X": sparse.eye_array(10), "metric": "precomputed"}, "stores only some"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        trustworthiness(**{"X": np.eye(10), "Y": np.eye(10), "n_neighbors": 2} | change)
