import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import manifold
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import kneighbors_graph

from fastmanifold import MDS, datasets
from fastmanifold.embedding import stress_descent
from fastmanifold.neighbors.metrics import resolve_metric
from fastmanifold.neighbors.search import make_space
from fastmanifold.validation import as_table
from tests.geometry import assert_close

POWERS = {"ee": 0, "sammon": 1, "ff": 2}
X, _ = datasets.make_s_curve(200, noise=0.05)
PLANE = np.random.default_rng(0).random((150, 2))


def pairs_of(distances, power, weights=None):
    space = make_space(as_table(distances, allow_nan=True), resolve_metric("precomputed"))
    return stress_descent.Pairs(space, weights, power)


@given(st.integers(2, 150), st.integers(1, 4), st.integers(0, 2), st.booleans())
def test_stress_and_gradient_match_the_formula(n, width, power, has_weights):
    rng = np.random.default_rng(n)
    Y = rng.normal(size=(n, width))
    Y[-1] = Y[0]
    delta = squareform(rng.choice([0, np.nan, 0.5, 1, 3], n * (n - 1) // 2))
    delta[0, 1] = delta[1, 0] = 2
    own = squareform(rng.random(n * (n - 1) // 2)) if has_weights else None
    with np.errstate(divide="ignore", invalid="ignore"):
        w = np.where(np.isnan(delta), 0, 1 if own is None else own) / delta**power
        w, known, e = np.nan_to_num(w, posinf=0), np.nan_to_num(delta), cdist(Y, Y)
        pulls = np.where(e > 0, w * (1 - known / e), 0)
    stress, halves = pairs_of(delta, power, own).stress(Y.T.copy())
    assert stress == pytest.approx((w * (e - known) ** 2).sum() / 2)
    np.testing.assert_allclose(halves.T, (pulls[..., None] * (Y[:, None] - Y)).sum(1), atol=1e-8)


@pytest.mark.parametrize(
    ("stress", "value", "least"),
    [("ee", 3 / 11, 1 / 33), ("ff", 19 / 9, 1 / 11), ("sammon", 7 / 15, 1 / 25)],
)
def test_three_points_have_the_known_values_and_minima(stress, value, least):
    delta = squareform([1.0, 3, 1])
    pairs = pairs_of(delta, POWERS[stress])
    divisor = 1 if stress == "ff" else pairs.size
    assert pairs.stress(np.array([[0.0, 2, 4]]))[0] / divisor == pytest.approx(value)
    assert MDS(stress=stress, metric="precomputed").fit(delta).stress_ == pytest.approx(least)


@pytest.mark.parametrize("data", [X, load_iris().data, load_digits().data[:300]], ids=len)
def test_stress_is_no_higher_than_scikit_learns(data):
    ours, theirs = MDS().fit(data), manifold.MDS(init="classical_mds").fit(data)
    assert ours.raw_stress_ == pytest.approx(np.sum((pdist(ours.embedding_) - pdist(data)) ** 2))
    assert ours.raw_stress_ <= theirs.stress_


@pytest.mark.parametrize("stress", POWERS)
def test_planar_distances_are_met_exactly(stress):
    assert MDS(stress=stress, metric="precomputed").fit(cdist(PLANE, PLANE)).stress_ < 1e-15


@pytest.mark.parametrize("stress", POWERS)
def test_missing_distances_are_recovered(stress):
    distances = pdist(PLANE)
    known = squareform(
        np.where(np.random.default_rng(1).random(len(distances)) < 0.7, np.nan, distances)
    )
    model = MDS(stress=stress, metric="precomputed").fit(known)
    assert_close(pdist(model.embedding_), distances, 2e-3)
    np.testing.assert_array_equal(model.transform(known), model.embedding_)
    new = cdist([[0.5, 0.5]], PLANE)
    placed = model.transform(np.where(np.arange(150) % 3, np.nan, new))
    assert_close(cdist(placed, model.embedding_), new, 2e-3)


def test_a_sparse_graph_gives_only_the_distances_that_it_stores():
    graph = kneighbors_graph(PLANE, 15, mode="distance")
    assert_close(pdist(MDS(metric="precomputed").fit_transform(graph)), pdist(PLANE), 5e-3)


def test_a_pair_of_weight_zero_has_no_say():
    spoiled, weights = cdist(PLANE, PLANE), np.ones((150, 150))
    spoiled[:20, 100:] = spoiled[100:, :20] = 50
    weights[spoiled == 50] = 0
    Y = MDS(metric="precomputed").fit_transform(spoiled, weights=weights)
    assert_close(pdist(Y), pdist(PLANE), 2e-3)


@pytest.mark.parametrize("stress", POWERS)
def test_equal_rows_land_together_and_near_copies_do_not_stall_the_descent(stress):
    near = X[:60] + 1e-7 * np.random.default_rng(0).normal(size=(2, 60, 3))
    copies = MDS(stress=stress).fit(np.r_[X, X[:60], X[:60]])
    np.testing.assert_array_equal(copies.embedding_[:60], copies.embedding_[-60:])
    assert MDS(stress=stress).fit(np.vstack([X, *near])).stress_ < 1.05 * copies.stress_


@pytest.mark.parametrize("stress", ["sammon", "ff"])
def test_a_far_outlier_leaves_the_other_rows_as_well_placed(stress):
    clean = MDS(stress=stress).fit(X)
    assert MDS(stress=stress).fit(np.r_[X, [[1e7, 0, 1]]]).raw_stress_ < 1.1 * clean.raw_stress_


def test_rows_that_classical_scaling_stacks_come_apart():
    box = np.indices((5, 4, 2)).reshape(3, -1).T
    assert pdist(MDS().fit_transform(box)).min() > 0.05


@pytest.mark.parametrize("stress", POWERS)
def test_a_new_row_sits_at_a_minimum_of_its_own_stress(stress):
    model, (new, _) = MDS(stress=stress).fit(X), datasets.make_s_curve(8, random_state=1)
    for delta, placed in zip(cdist(new, X), model.transform(new), strict=True):

        def own_stress(point, delta=delta):
            return np.sum((cdist([point], model.embedding_) - delta) ** 2 / delta ** POWERS[stress])

        assert optimize.minimize(own_stress, placed).fun == pytest.approx(own_stress(placed))


def test_a_point_held_on_the_wrong_side_is_set_free():
    line = np.c_[np.linspace(0, 1, 60), 0.01 * np.sin(np.arange(60))]
    truth = np.r_[line, [[0.5, 0.3], [0.4, 0.31], [0.6, 0.29]]]
    start = truth.copy()
    start[-1, 1] *= -1
    assert stress_descent.descend(pairs_of(cdist(truth, truth), 0), start, 1e-6, 100).stress > 1e-4
    assert MDS().fit(truth, init=start).stress_ < 1e-12


def test_recomputing_the_dissimilarities_changes_nothing(monkeypatch):
    expected = MDS().fit_transform(X)
    monkeypatch.setattr(stress_descent, "KEPT_BYTES", 1)
    np.testing.assert_array_equal(MDS().fit_transform(X), expected)


def test_more_starts_never_raise_the_stress_and_a_given_one_is_used():
    model = MDS(init="random").fit(X)
    assert MDS(init="random", n_init=4).fit(X).stress_ <= model.stress_
    assert_close(MDS().fit_transform(X, init=-model.embedding_), -model.embedding_, 1e-2)


def test_misuse_is_named():
    with pytest.raises(ValueError, match="No chain of known distances"):
        MDS(metric="precomputed").fit(sparse.block_diag([sparse.coo_array(1 - np.eye(3))] * 2))
    with pytest.raises(ValueError, match="Negative values"):
        MDS(metric="precomputed").fit(squareform([np.nan, -1, 1]))
    with pytest.raises(ValueError, match="All rows are equal"):
        MDS().fit(np.ones((5, 2)))
    with pytest.raises(ValueError, match="one value per pair"):
        MDS().fit(X, weights=np.ones((3, 3)))
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        MDS(max_iter=2).fit(X)
