"""The published values for the four course data sets."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastmanifold import LinearRegression, LogisticRegression

SOLVERS = ["lbfgs", "bfgs", "cg", "gd"]


@pytest.fixture
def read(shared_data):
    def load(name):
        table = np.loadtxt(shared_data / f"{name}.txt", delimiter=",")
        return table[:, :-1], table[:, -1]

    return load


def assert_six_decimals(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=6e-7)


def test_profit_costs_and_textbook_descent(read):
    X, y = read("ex1data1")
    model = LinearRegression(solver="gd", scaling=None, tol=0, learning_rate=0.01, max_iter=1500)
    assert_six_decimals(model.cost(X, y, [0, 0]), 32.072734)
    assert_six_decimals(model.cost(X, y, [-1, 2]), 54.242455)
    assert_six_decimals(model.fit(X, y).parameters_, [-3.630291, 1.166362])
    assert model.n_iter_ == 1500


@pytest.mark.parametrize("solver", ["normal", *SOLVERS])
def test_least_squares_on_profits_and_house_prices(read, solver):
    model = LinearRegression(solver=solver)
    assert_six_decimals(model.fit(*read("ex1data1")).parameters_, [-3.895781, 1.193034])
    model.fit(*read("ex1data2"))
    assert_six_decimals(model.parameters_, [89597.909543, 139.210674, -8738.019112])
    assert model.predict([[1650, 3]]) == pytest.approx(293081.46, abs=0.005)


@pytest.mark.parametrize("solver", SOLVERS)
def test_admissions(read, solver):
    X, y = read("ex2data1")
    model = LogisticRegression(C=np.inf, solver=solver, tol=1e-11)
    assert_six_decimals(model.cost(X, y, np.zeros(3)), 0.693147)
    model.fit(X, y)
    assert_six_decimals([model.loss_, model.cost(X, y)], 0.203498)
    assert_six_decimals(model.parameters_, [-25.161334, 0.206232, 0.201472])
    assert_six_decimals(model.predict_proba([[45, 85]])[0, 1], 0.776291)
    assert model.score(X, y) == 0.89


def test_admissions_with_the_default_tolerance(read):
    model = LogisticRegression(C=np.inf).fit(*read("ex2data1"))
    assert_allclose(model.parameters_, [-25.161334, 0.206232, 0.201472], rtol=0, atol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_microchips(read, solver):
    X, y = read("ex2data2")
    model = LogisticRegression(C=1, degree=6, solver=solver).fit(X, y)
    assert len(model.parameters_) == 28
    assert_six_decimals(model.loss_, 0.529003)
    assert np.sum(model.predict(X) == y) == 98
    assert_six_decimals(LogisticRegression(C=0.1, degree=6).cost(X, y, np.ones(28)), 3.164509)
