import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from fastmanifold import LinearRegression
from fastmanifold.learning import samples

pytestmark = pytest.mark.filterwarnings("error")

SOLVERS = ["normal", "gd", "cg", "bfgs", "lbfgs"]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4)) @ rng.normal(size=(4, 4)) + 1
    return X, X @ [1, -2, 3, 0.5] + 4 + rng.normal(size=300)


def naive_ridge(X, Y, weights, alpha, has_intercept):
    x_mean, y_mean = (has_intercept * np.average(a, axis=0, weights=weights) for a in (X, Y))
    roots, d = np.sqrt(weights)[:, None], X.shape[1]
    design = np.vstack([roots * (X - x_mean), np.sqrt(alpha) * np.eye(d)])
    wanted = np.vstack([roots * (Y - y_mean), np.zeros((d, Y.shape[1]))])
    coefficients = np.linalg.lstsq(design, wanted, rcond=1e-12)[0]
    return coefficients.T, y_mean - x_mean @ coefficients


def test_three_points_give_the_line_worked_by_hand():
    model = LinearRegression().fit([[0], [1], [2]], [1, 3, 4])
    assert_allclose([model.intercept_, *model.coef_, model.loss_], [7 / 6, 3 / 2, 1 / 36])


@pytest.mark.parametrize("alpha", [0, 2.5])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@given(n_rows=st.integers(1, 40), n_features=st.integers(1, 12), has_intercept=st.booleans())
def test_direct_solution_is_the_shortest_minimiser(
    alpha, container, n_rows, n_features, has_intercept
):
    rng = np.random.default_rng([n_rows, n_features])
    X = rng.normal(size=(n_rows, n_features)) * rng.uniform(0.2, 9, n_features)
    X *= rng.random(X.shape) < 0.7
    Y, weights = rng.normal(size=(n_rows, 2)), rng.uniform(0.1, 3, n_rows)
    model = LinearRegression(alpha=alpha, fit_intercept=has_intercept).fit(container(X), Y, weights)
    coefficients, intercepts = naive_ridge(X, Y, weights, alpha, has_intercept)
    assert_allclose(model.coef_, coefficients, atol=1e-8)
    assert_allclose(model.intercept_, intercepts, atol=1e-8)
    assert model.loss_ == pytest.approx(model.cost(X, Y, sample_weight=weights), abs=1e-9)


@pytest.mark.parametrize("solver", [*SOLVERS[1:], "adam"])
@pytest.mark.parametrize("scaling", ["auto", "std", "mean", "max", None])
@pytest.mark.parametrize("has_intercept", [True, False])
def test_every_solver_and_scaling_reaches_the_same_optimum(data, solver, scaling, has_intercept):
    X, Y = data[0], np.column_stack([data[1], data[0][:, 0] ** 2])
    weights = np.linspace(0.5, 2, len(X))
    model = LinearRegression(alpha=30, solver=solver, scaling=scaling, fit_intercept=has_intercept)
    model.set_params(max_iter=20_000, batch_size=300).fit(X, Y, weights)
    expected = np.column_stack(naive_ridge(X, Y, weights, 30, has_intercept)[::-1])
    assert_allclose(model.parameters_, expected.ravel(), atol=1e-2 if solver == "adam" else 1e-5)
    assert model.loss_ == pytest.approx(model.cost(X, Y, sample_weight=weights), rel=1e-7)


@pytest.mark.parametrize("n_features", [3, 1200], ids=["compressed", "summed over rows"])
def test_fixed_rate_without_scaling_is_the_textbook_iteration(n_features):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50, n_features)), rng.normal(size=50)
    design, theta, costs = np.column_stack([np.ones(50), X]), np.zeros(n_features + 1), []
    for _ in range(30):
        theta -= 0.01 / 50 * design.T @ (design @ theta - y)
        costs.append(np.mean((design @ theta - y) ** 2) / 2)
    model = LinearRegression(solver="gd", scaling=None, tol=0, learning_rate=0.01, max_iter=30)
    assert_allclose(model.fit(X, y).parameters_, theta, atol=1e-13)
    assert_allclose(model.loss_curve_, costs, rtol=1e-10)


@pytest.mark.parametrize("size", [1e-9, 1, 1e9])
def test_automatic_rate_never_raises_the_cost(data, size):
    model = LinearRegression(solver="gd", scaling=None, tol=0, fit_intercept=False, max_iter=3000)
    model.fit(data[0] * size, data[1])
    assert (np.diff(model.loss_curve_) <= 0).all()
    assert model.loss_ == pytest.approx(LinearRegression(fit_intercept=False).fit(*data).loss_)


@pytest.mark.parametrize("rate", [0.5, 1e9, 1e300])
def test_diverging_rate_is_an_error_that_names_the_best_rate_on_the_ladder(data, rate):
    model = LinearRegression(solver="gd", scaling=None, learning_rate=rate, tol=0)
    with pytest.raises(ValueError, match="too large") as error:
        model.fit(*data)
    named = float(re.search(r"learning_rate=(\S+) works", str(error.value))[1])
    design = np.column_stack([np.ones(300), data[0]])
    limit = 2 / np.linalg.eigvalsh(design.T @ design / 300)[-1]
    assert limit / 3.4 < named < limit
    assert (np.diff(model.set_params(learning_rate=named).fit(*data).loss_curve_) < 1e-12).all()


@pytest.mark.parametrize("solver", SOLVERS[1:])
def test_tiny_unscaled_features_are_solved_or_reported_never_passed_off(data, solver):
    with pytest.warns(ConvergenceWarning, match='scaling="auto"'):
        LinearRegression(solver=solver, scaling=None, max_iter=5).fit(data[0] * 1e-12, data[1])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    "spoil",
    [
        lambda X: X * [1, 1e7, 1, 1],
        lambda X: X * [1e-12, 1e12, 1, 1e-200],
        lambda X: np.column_stack([X, X[:, 1]]),
        lambda X: np.column_stack([X * [1e7, 1, 1e-7, 1], X[:, 1], X[:, 0] + X[:, 2]]),
        lambda X: X + 1e8,
        lambda X: np.column_stack([X, X[:, 0] * 3]) + 1e8,
        lambda X: np.column_stack([X, np.full(300, 1e9), np.resize([0.3, 0.1 + 0.2], 300)]),
        lambda X: (X * 1e12).astype(np.float32),
        lambda X: (X * 1e-12).astype(np.float32),
    ],
    ids=[
        "large",
        "extremes",
        "equal",
        "both",
        "offset",
        "offset twin",
        "constant",
        "1e12",
        "1e-12",
    ],
)
def test_badly_scaled_and_collinear_columns_predict_as_the_clean_ones(data, solver, spoil):
    X, y = data
    model = LinearRegression(solver=solver).fit(spoil(X), y)
    assert_allclose(model.predict(spoil(X)), LinearRegression().fit(X, y).predict(X), atol=1e-3)


def test_equal_columns_share_their_coefficient(data):
    X, y = data
    model = LinearRegression().fit(np.column_stack([X, X[:, 1]]), y)
    assert_allclose(model.coef_[[1, 4]], LinearRegression().fit(X, y).coef_[1] / 2)


def test_direct_solver_resolves_columns_whose_gram_matrix_is_singular():
    x = np.linspace(1, 3, 400)
    y = np.sin(3 * x)
    design = x[:, None] ** np.arange(12)
    assert np.linalg.cond(design / design.std(axis=0).clip(1)) > 1e10
    expected = np.polynomial.Chebyshev.fit(x, y, 11)(x)
    fitted = LinearRegression(degree=11).fit(x[:, None], y).predict(x[:, None])
    assert_allclose(fitted, expected, atol=1e-8)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_polynomial_coefficients_are_in_the_users_units(container):
    X = np.random.default_rng(0).integers(0, 200, (50, 2)).astype(np.uint8)
    a, b = X.T.astype(float)
    model = LinearRegression(degree=2).fit(container(X), 7 - a + 0.5 * a * b)
    assert model.powers_.tolist() == [[1, 0], [0, 1], [2, 0], [1, 1], [0, 2]]
    assert_allclose(model.parameters_, [7, -1, 0, 0, 0.5, 0], atol=1e-8)
    assert_allclose(model.predict(container(X)), 7 - a + 0.5 * a * b, atol=1e-8)


def test_very_wide_sparse_data_is_fitted_without_densifying():
    X = sparse.random_array((3000, 200_000), density=1e-4, format="csr", rng=0)
    y = np.random.default_rng(0).normal(size=3000)
    model = LinearRegression(alpha=1).fit(X, y)
    assert np.abs(model.cost_and_gradient(X, y)[1]).max() < 1e-8


@pytest.mark.parametrize("solver", ["normal", "lbfgs"])
def test_blocks_and_threads_do_not_change_the_result(data, solver, monkeypatch):
    whole = LinearRegression(solver=solver).fit(*data).parameters_
    monkeypatch.setattr(samples, "_WORK_PER_BLOCK", 3000)
    monkeypatch.setattr(samples, "_WORK_PER_RESULT", 1)
    one, three = (LinearRegression(solver=solver, n_jobs=n).fit(*data).parameters_ for n in (1, 3))
    assert_array_equal(one, three)
    assert_allclose(one, whole, rtol=1e-9)


@pytest.mark.parametrize("solver", [*SOLVERS, "adam"])
def test_constant_data_gives_the_mean(solver):
    model = LinearRegression(solver=solver)
    assert_allclose(model.fit(np.ones((4, 2)), [1, 2, 3, 6]).predict([[5, 5]]), 3, atol=1e-2)
    assert_allclose(model.fit(np.eye(3), [2, 2, 2]).predict(np.eye(3)), 2, atol=1e-2)


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({"solver": "newton"}, {}, "solver must be one of"),
        ({"scaling": "unit"}, {}, "scaling must be one of"),
        ({"alpha": -1}, {}, "alpha must be"),
        ({"degree": 0}, {}, "degree must be"),
        ({"learning_rate": "fast"}, {}, "learning_rate"),
        ({}, {"X": [[0.0], [np.nan]]}, "X contains NaN at row 1"),
        ({}, {"y": np.array([np.inf, 0])}, "y contains infinity at row 0"),
        ({}, {"y": np.ma.masked_equal([0, 1], 1)}, "masked"),
        ({}, {"y": [0, 1e-200]}, "Rescale y"),
        ({}, {"y": [1, 2, 3]}, "X has 2 rows but y has 3"),
        ({}, {"sample_weight": [1, -1]}, "row 1 has -1"),
        ({"degree": 2}, {"X": [[1e8], [1e8 + 1]]}, "Column 0 of X lies too far from zero"),
        ({"degree": 2}, {"X": [[0], [1e200]]}, "degree 2 contains infinity"),
    ],
)
def test_bad_input_is_named(options, change, message):
    with pytest.raises(ValueError, match=message):
        LinearRegression(**options).fit(**{"X": [[0], [1]], "y": [0, 1]} | change)


def test_a_failed_fit_leaves_the_last_one(data):
    model = LinearRegression().fit(*data)
    before = model.predict(data[0])
    with pytest.raises(ValueError, match="rows"):
        model.fit(np.ones((3, 9)), [1, 2])
    assert_array_equal(model.predict(data[0]), before)


def test_an_expansion_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match="Lower the degree"):
        LinearRegression(degree=8).fit(np.ones((10, 500)), np.ones(10))
