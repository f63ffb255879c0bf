import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import discriminant_analysis
from sklearn.datasets import load_digits, load_wine

from fastmanifold import LinearDiscriminantAnalysis as LDA
from tests.geometry import assert_close, assert_same_axes

Reference = discriminant_analysis.LinearDiscriminantAnalysis
X, y = load_wine(return_X_y=True)


def test_the_discriminant_of_a_shifted_class_is_the_known_one():
    first = np.array([[1, 1], [-1, -1], [2, 0], [-2, 0]])
    model = LDA().fit(np.r_[first, first + np.array([0, 1])], np.repeat([0, 1], 4))
    np.testing.assert_allclose(model.scalings_[:, 0] / model.scalings_[1, 0], [-0.2, 1])


@given(st.integers(2, 6), st.integers(1, 8), st.booleans(), st.integers(0, 99))
def test_agrees_with_scikit_learn(n_classes, n_features, has_priors, seed):
    rng = np.random.default_rng(seed)
    labels = np.r_[np.arange(n_classes), rng.integers(n_classes, size=60)]
    data = rng.normal(size=(len(labels), n_features)) + rng.normal(size=(6, n_features))[labels]
    priors = rng.dirichlet(np.full(n_classes, 5)) if has_priors else None
    ours, theirs = (kind(priors=priors).fit(data, labels) for kind in (LDA, Reference))
    for name in ("coef_", "intercept_", "means_", "xbar_", "explained_variance_ratio_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8)
    np.testing.assert_allclose(ours.predict_proba(data), theirs.predict_proba(data), atol=1e-8)
    assert_same_axes(ours.embedding_, theirs.transform(data), 1e-7)


def test_constant_pixels_need_no_shrinkage():
    digits, labels = load_digits(return_X_y=True)
    ours = LDA().fit(digits, labels)
    assert ours.shrinkage_ == 0
    assert_same_axes(ours.embedding_, Reference().fit_transform(digits, labels), 1e-7)


@pytest.mark.parametrize("n_rows", [178, 9])
def test_a_given_shrinkage_agrees_with_scikit_learn(n_rows):
    rows = np.linspace(0, 177, n_rows).astype(int)
    ours = LDA(shrinkage=0.3).fit(X[rows], y[rows])
    theirs = Reference("eigen", shrinkage=0.3).fit(X[rows], y[rows])
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)


def test_a_column_that_is_constant_within_classes_is_used_not_dropped():
    labels = np.arange(200) % 2
    data = np.c_[np.random.default_rng(0).normal(size=(200, 3)), 0.1 * labels]
    model = LDA().fit(data, labels)
    assert model.shrinkage_ > 0
    assert model.score(data, labels) == 1


def test_more_columns_than_rows_generalises():
    labels = np.arange(400) % 3
    rng = np.random.default_rng(0)
    data = rng.normal(size=(400, 500)) + 0.4 * rng.normal(size=(3, 500))[labels]
    assert LDA().fit(data[:40], labels[:40]).score(data[40:], labels[40:]) > 0.98


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X + 1e8,
        lambda X: X * 10.0 ** np.arange(-12, 14, 2),
        lambda X: np.c_[X, np.full(len(X), 1e9 + 0.1), X[:, 3]],
        sparse.csr_array,
    ],
)
def test_offsets_units_and_redundant_columns_change_nothing(change):
    model = LDA().fit(change(X), y)
    assert_same_axes(model.embedding_, LDA().fit_transform(X, y), 1e-6)
    assert model.score(change(X), y) == 1


def test_the_way_back_is_the_least_squares_one():
    model = LDA(store_covariance=True).fit(X, y)
    design = np.c_[model.embedding_, np.ones(len(X))]
    assert_close(model.inverse_transform(model.embedding_), design @ np.linalg.lstsq(design, X)[0])
    assert_close(model.covariance_, np.cov((X - model.means_[y]).T, ddof=0))


@pytest.mark.parametrize(
    ("parameters", "labels", "message"),
    [
        ({"n_components": 3}, y, "Use at most 2"),
        ({"priors": [1, 1]}, y, "each of the 3 classes"),
        ({"shrinkage": 2}, y, "from 0 to 1"),
        ({}, 0 * y, "at least two"),
    ],
)
def test_misuse_is_named(parameters, labels, message):
    with pytest.raises(ValueError, match=message):
        LDA(**parameters).fit(X, labels)
