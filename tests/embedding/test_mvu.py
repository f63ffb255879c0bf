import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.exceptions import ConvergenceWarning

from fastmanifold import MaximumVarianceUnfolding as MVU
from fastmanifold import datasets
from fastmanifold.linalg.lanczos import ConvergenceError
from tests.geometry import affine_r2, assert_close, assert_same_up_to_scale

STEPS = np.arange(10)
ARC = np.c_[np.cos(0.4 * STEPS), np.sin(0.4 * STEPS)]
SHEET = datasets.make_s_curve(120)[0]


def test_an_arc_of_rigid_triangles_becomes_a_zigzag():
    model = MVU(n_neighbors=2, constraints="equality", tol=1e-8).fit(ARC)
    zigzag = np.c_[STEPS * np.sin(0.4), STEPS % 2 * (1 - np.cos(0.4))]
    assert model.trace_ == pytest.approx(12.526427, abs=1e-6)
    assert model.trace_ / (1 - model.duality_gap_) == pytest.approx(12.526427, abs=1e-6)
    assert_close(pdist(model.embedding_), pdist(zigzag), 1e-4)


@pytest.mark.parametrize(
    ("edges", "constraints", "optimum"),
    [
        ("clique", "equality", 72534.95),
        ("clique", "inequality", 76348.93),
        ("neighbor", "equality", 126565.00),
        ("neighbor", "inequality", 133974.02),
    ],
)
def test_the_teapots_reach_their_known_optima(shared_data, edges, constraints, optimum):
    X = np.load(shared_data / "teapots.npz")["X"]
    model = MVU(n_neighbors=3, edges=edges, constraints=constraints, tol=1e-8).fit(X)
    assert model.trace_ == pytest.approx(optimum, abs=0.01)
    assert max(model.duality_gap_, model.constraint_violation_) <= 1e-8
    assert model.eigenvalues_[:2].sum() > 0.997 * model.trace_


def test_the_exact_program_flattens_a_curled_sheet():
    t, height = np.indices((40, 5)).reshape(2, -1) + np.random.default_rng(0).random((2, 200)) / 2
    X = np.c_[7 * np.cos(t / 7), height, 7 * np.sin(t / 7)]
    X = X[t < 37]
    model = MVU(n_neighbors=8).fit(X)
    assert affine_r2(model.embedding_, np.c_[t, height][t < 37]).min() > 0.99
    assert 0 <= model.duality_gap_ <= 1e-4


@pytest.mark.parametrize("hole", [False, True])
def test_the_reduced_form_unrolls_the_roll_at_its_true_size(hole):
    X, truth = datasets.make_swiss_roll(3000, hole=hole)
    model = MVU().fit(X)
    assert affine_r2(model.embedding_, truth).min() > 0.995
    np.testing.assert_allclose(model.embedding_.std(axis=0), truth.std(axis=0), rtol=0.1)
    assert np.isnan(model.duality_gap_)


def test_the_reduced_form_comes_near_the_exact_optimum():
    X = datasets.make_s_curve(250)[0]
    exact, reduced = (MVU(n_neighbors=8, solver=s, tol=1e-3).fit(X) for s in ("exact", "reduced"))
    assert reduced.trace_ == pytest.approx(exact.trace_, rel=0.1)
    assert affine_r2(reduced.embedding_, exact.embedding_)[0] > 0.995


def test_equalities_keep_overlapping_cliques_rigid():
    X = np.random.default_rng(0).random((60, 3))
    model = MVU(n_neighbors=8, n_components=3, constraints="equality").fit(X)
    assert_close(pdist(model.embedding_), pdist(X), 1e-2)


@pytest.mark.parametrize(
    "changed", [SHEET * 1e12, SHEET * 1e-12, SHEET + 1e6, np.vstack([SHEET, SHEET[:9], [0, 90, 0]])]
)
def test_the_exact_program_ignores_units_copies_and_outliers(changed):
    embedding = MVU(n_neighbors=6).fit_transform(changed)[: len(SHEET)]
    assert_same_up_to_scale(embedding, MVU(n_neighbors=6).fit_transform(SHEET), 1e-3)


def test_nearly_coincident_rows_do_not_stop_the_solver():
    assert MVU(n_neighbors=6).fit(np.vstack([SHEET, SHEET[:5] + 1e-9])).duality_gap_ <= 1e-4


def test_a_tolerance_that_rounding_cannot_reach_is_reported():
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        assert MVU(n_neighbors=2, tol=1e-300).fit(ARC).duality_gap_ < 1e-7


def test_equalities_that_no_points_satisfy_are_refused():
    model = MVU(n_neighbors=4, constraints="equality", metric="precomputed")
    with pytest.raises(ConvergenceError, match="constraints='inequality'"):
        model.fit(cdist(ARC, ARC) ** 3)
