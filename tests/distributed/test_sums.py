import dask.array as da
import numpy as np
import pytest
from sklearn.base import clone

from fastmanifold import PCA, LinearRegression, LogisticRegression, MLPClassifier, MLPRegressor
from tests.distributed.arrays import uneven
from tests.geometry import assert_close


@pytest.fixture(scope="module")
def problem():
    """Features far from zero, two targets, and three classes by which the rows are sorted."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((900, 4)) * [1, 2, 3, 4]
    targets = X @ rng.standard_normal((4, 2)) + rng.standard_normal((900, 2))
    order = np.argsort(targets[:, 0] + rng.standard_normal(900))
    return X[order] + 10, targets[order], np.repeat(["a", "b", "c"], [500, 300, 100])


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        LinearRegression(alpha=2.0, degree=2),
        MLPRegressor(4, "tanh", solver="lbfgs", max_iter=6, tol=0),
    ],
    ids=str,
)
def test_regressions_on_dask_equal_those_in_memory(client, problem, model):
    X, y, _ = problem
    weights = np.r_[np.zeros(90), np.linspace(1, 2, 810)]  # whole blocks weigh nothing
    expected = clone(model).fit(X, y, weights)
    actual = clone(model).fit(uneven(X), da.from_array(y, chunks=(200, 1)), da.from_array(weights))
    assert_close(actual.parameters_, expected.parameters_)
    assert actual.cost(uneven(X), y) == pytest.approx(expected.cost(X, y))


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_logistic_regression_finds_classes_that_most_blocks_lack(client, problem, class_weight):
    X, _, labels = problem
    model = LogisticRegression(class_weight=class_weight, max_iter=8, tol=0)
    expected, actual = clone(model).fit(X, labels), clone(model).fit(uneven(X), uneven(labels))
    np.testing.assert_array_equal(actual.classes_, ["a", "b", "c"])
    assert_close(actual.parameters_, expected.parameters_)


def test_adam_learns_as_well_from_blocks_that_are_sorted_by_class(client, problem):
    X, _, labels = problem
    model = MLPClassifier(8, max_iter=12, tol=0, batch_size=10)
    expected, actual = clone(model).fit(X, labels), clone(model).fit(uneven(X), labels)
    assert actual.cost(X, labels) < 1.15 * expected.cost(X, labels) < 0.5 * np.log(3)
    assert actual.loss_ == pytest.approx(actual.cost(X, labels), rel=0.05)


def test_sums_need_no_cluster(problem):
    X, y, _ = problem
    actual = LinearRegression().fit(uneven(X), y[:, 0])
    assert_close(actual.coef_, LinearRegression().fit(X, y[:, 0]).coef_)


def test_bad_targets_and_weights_are_named(problem):
    X, y, _ = problem
    with pytest.raises(ValueError, match="X has 900 rows but y has 899"):
        LinearRegression().fit(uneven(X), uneven(y[1:]))
    bad = np.where(np.arange(900) == 777, np.nan, 1)
    with pytest.raises(ValueError, match="y contains NaN at row 777"):
        LinearRegression().fit(uneven(X), uneven(bad))
    with pytest.raises(ValueError, match="row 777 has nan"):
        LinearRegression().fit(uneven(X), y, uneven(bad))
    with pytest.raises(ValueError, match="one number for each of the 900 rows"):
        LinearRegression().fit(uneven(X), y, bad[1:])
    with pytest.raises(ValueError, match="Every sample weight is zero"):
        LinearRegression().fit(uneven(X), y, np.zeros(900))


@pytest.mark.parametrize(("shape", "n_components"), [((700, 12), None), ((700, 12), 0.9)])
def test_pca_on_dask_equals_pca_in_memory(client, shape, n_components):
    X = np.random.default_rng(0).standard_normal(shape) * np.geomspace(1, 1e-6, shape[1]) + 1
    expected, actual = PCA(n_components).fit(X), PCA(n_components).fit(uneven(X))
    np.testing.assert_allclose(actual.explained_variance_, expected.explained_variance_, 1e-6)
    assert_close(actual.components_, expected.components_)
    assert isinstance(actual.embedding_, da.Array)
    assert_close(actual.embedding_.compute(), expected.embedding_)
    assert_close(actual.transform(uneven(X)).compute(), expected.embedding_)
    assert_close(actual.interpolate(1, 2), expected.interpolate(1, 2))


def test_pca_refuses_to_collect_a_table_with_more_columns_than_rows():
    with pytest.raises(ValueError, match="more columns than rows does, cannot run on a Dask array"):
        PCA(2).fit(uneven(np.eye(30, 50)))
