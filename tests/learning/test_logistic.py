import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning

from fastmanifold import LogisticRegression
from fastmanifold.learning import whitening

pytestmark = pytest.mark.filterwarnings("error")

SOLVERS = ["lbfgs", "bfgs", "cg", "gd"]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 400, p=[0.5, 0.3, 0.2])
    return rng.normal(size=(400, 3)) + np.eye(3)[y] * [2, 1, 1.5], y


def exact(**options):
    return linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12, **options)


def test_two_groups_give_the_log_odds_worked_by_hand():
    model = LogisticRegression(C=np.inf).fit([[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1])
    assert_allclose(model.parameters_, [-np.log(3), 2 * np.log(3)], rtol=1e-5)


@pytest.mark.parametrize("solver", [*SOLVERS, "adam"])
@pytest.mark.parametrize("scaling", ["auto", "std", "mean", "max", None])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_every_solver_and_scaling_reaches_newtons_optimum(data, solver, scaling, container):
    X, y = data
    weights, slack = np.linspace(0.2, 3, len(y)), 5e-3 if solver == "adam" else 1e-6
    model = LogisticRegression(C=0.1, solver=solver, scaling=scaling, tol=1e-9, max_iter=5000)
    expected = exact(alpha=10).fit(X, y, weights)
    assert_allclose(model.fit(container(X), y, weights).coef_, expected.coef_, atol=5 * slack)
    assert_allclose(model.predict_proba(container(X)), expected.predict_proba(X), atol=slack)
    assert solver == "adam" or (np.diff(model.loss_curve_) <= 0).all()


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_defaults_converge_on_real_unscaled_data(load, dtype):
    X, y = load(return_X_y=True)
    model = LogisticRegression().fit(X.astype(dtype), y)
    assert_allclose(model.predict_proba(X), exact().fit(X, y).predict_proba(X), atol=2e-4)
    assert model.n_iter_ < 100


@pytest.mark.parametrize(
    "options", [{"fit_intercept": False}, {"class_weight": "balanced"}, {"class_weight": {2: 5}}]
)
def test_options_mean_what_they_do_in_scikit_learn(data, options):
    model, expected = LogisticRegression(**options).fit(*data), exact(**options).fit(*data)
    assert_allclose(model.predict_proba(data[0]), expected.predict_proba(data[0]), atol=1e-5)


def test_one_vs_all_equals_separate_binary_fits(data):
    X, y = data
    together = LogisticRegression(multi_class="ovr").fit(X, y)
    apart = [LogisticRegression().fit(X, y == label).parameters_ for label in range(3)]
    assert_allclose(together.parameters_, np.ravel(apart), atol=1e-4)
    assert_allclose(together.predict_proba(X).sum(axis=1), 1)


def test_one_vs_all_takes_the_largest_score_where_each_model_errs():
    angles = (np.arange(60) + 0.5) * np.pi / 30
    X = np.vstack([r * np.column_stack([np.cos(angles), np.sin(angles)]) for r in (0.1, 0.5, 1)])
    y = np.tile(np.repeat(["a", "b", "c"], 20), 3)
    model = LogisticRegression(multi_class="ovr").fit(X, y)
    assert ((model.decision_function(X) >= 0) != (y[:, None] == model.classes_)).any(axis=0).all()
    assert_array_equal(model.predict(X), y)


def test_a_score_of_zero_predicts_the_second_class():
    assert LogisticRegression().fit([[1], [1]], ["no", "yes"]).predict([[1]]) == ["yes"]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("spoil", "C"),
    [
        (lambda X: X + 1e8, 1),
        (lambda X: sparse.csr_array(X + 1e8), 1),
        (lambda X: (X + 1e4).astype(np.float32), 1),
        (lambda X: np.column_stack([X, np.full(len(X), 1e9)]), 1),
        (lambda X: (X * [1e12, 1, 1e-12]).astype(np.float32), np.inf),
        (lambda X: np.column_stack([X, X[:, 0]]), np.inf),
        (lambda X: np.column_stack([X, 3 * X[:, 0]]) + 1e8, np.inf),
    ],
    ids=["offset", "sparse offset", "float32 offset", "constant", "extremes", "equal", "twin"],
)
def test_offsets_and_scales_change_no_probability(data, solver, spoil, C):
    X, y = data
    model = LogisticRegression(C=C, solver=solver).fit(spoil(X), y)
    expected = LogisticRegression(C=C).fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(spoil(X)), expected, atol=1e-3)


@pytest.mark.parametrize("solver", SOLVERS)
def test_separable_data_without_a_penalty_ends_finite_and_right(solver):
    X, y = np.arange(10.0)[:, None], np.arange(10) > 4
    model = LogisticRegression(C=np.inf, solver=solver).fit(X, y)
    assert np.isfinite(model.parameters_).all()
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("distance", [1e5, 1e9])
def test_a_far_row_on_the_right_side_changes_nothing(data, distance):
    X, y = data[0], data[1] == 0
    model = LogisticRegression().fit(np.vstack([X, [distance, 0, 0]]), [*y, True])
    assert_allclose(model.parameters_, LogisticRegression().fit(X, y).parameters_, atol=1e-3)


def test_whitening_from_a_sample_saves_most_steps_and_keeps_the_optimum(monkeypatch):
    monkeypatch.setattr(whitening, "_COVARIANCE_WORK", 1)
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(3000, 30))
    X = (hidden * np.geomspace(1, 0.03, 30)) @ np.linalg.qr(rng.normal(size=(30, 30)))[0]
    X[:, 0] = np.arange(3000) == 1  # a feature that the sample misses
    y = hidden.sum(axis=1) + 5 * rng.normal(size=3000) > 0
    whitened, scaled = (LogisticRegression(scaling=name).fit(X, y) for name in ("auto", "std"))
    assert whitened.loss_ == pytest.approx(scaled.loss_, rel=1e-7)
    assert whitened.n_iter_ < scaled.n_iter_ / 2


def test_running_out_of_steps_warns_and_a_warm_start_carries_on(data):
    model = LogisticRegression(max_iter=2, warm_start=True)
    with pytest.warns(ConvergenceWarning, match="raise max_iter") as caught:
        first = model.fit(*data).loss_
    assert caught[0].filename == __file__
    assert model.set_params(max_iter=100).fit(*data).loss_curve_[0] < first


def test_diverging_rate_is_an_error(data):
    with pytest.raises(ValueError, match=r"learning_rate=\S+ works"):
        LogisticRegression(solver="gd", learning_rate=100).fit(*data)


def test_one_class_and_unknown_classes_are_named(data):
    with pytest.raises(ValueError, match="only one class"):
        LogisticRegression().fit([[0], [1]], [4, 4])
    with pytest.raises(ValueError, match=r"y holds \[7\]"):
        LogisticRegression().fit(*data).cost(data[0][:2], [0, 7])


def test_bfgs_refuses_a_hessian_too_large_for_memory():
    with pytest.raises(MemoryError, match="lbfgs"):
        LogisticRegression(solver="bfgs").fit(sparse.eye_array(2, 10**6), [0, 1])
