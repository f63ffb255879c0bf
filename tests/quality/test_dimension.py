import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from fastmanifold import datasets, intrinsic_dimension

METHODS = ("mle", "twonn", "local_pca", "elbow")


def manifold(kind, d, n=2000):
    rng = np.random.default_rng(d)
    X = rng.random((n, d)) if kind == "cube" else rng.normal(size=(n, d + 1))
    if kind == "sphere":
        X /= np.linalg.norm(X, axis=1, keepdims=True)
    return X @ np.linalg.qr(rng.normal(size=(14, X.shape[1])))[0].T


@pytest.mark.parametrize("d", range(1, 11))
def test_cubes_and_spheres_of_known_dimension(d):
    cube, sphere = manifold("cube", d), manifold("sphere", d)
    assert intrinsic_dimension(cube, "local_pca") == intrinsic_dimension(sphere, "local_pca") == d
    assert intrinsic_dimension(cube, "elbow") == d
    for method in ("mle", "twonn"):  # which read low near a boundary, and most of a cube is
        assert intrinsic_dimension(sphere, method) == pytest.approx(d, rel=0.1)
        assert intrinsic_dimension(cube, method) == pytest.approx(d, rel=0.2)


def test_likelihoods_match_their_formulas():
    X = manifold("sphere", 3, 300)
    nearest = np.sort(cdist(X, X), axis=1)[:, 1:11]
    sums = np.log(nearest[:, -1:] / nearest).sum(axis=1)
    found = intrinsic_dimension(X)
    assert found == pytest.approx(9 / sums.mean())
    assert_allclose(found.per_point, 8 / sums)
    two = intrinsic_dimension(X, "twonn")
    assert two == pytest.approx(1 / np.log(nearest[:, 1] / nearest[:, 0]).mean())
    assert two.per_point is None


@pytest.mark.parametrize("method", METHODS)
def test_repeated_rows_and_units_change_nothing(method):
    X, _ = datasets.make_swiss_roll(1500)
    clean, spoiled = (intrinsic_dimension(Z, method) for Z in (X, 1e-9 * np.vstack([X, X[:500]])))
    assert round(clean) == 2
    assert spoiled == pytest.approx(clean)
    if spoiled.per_point is not None:
        assert_array_equal(spoiled.per_point[1500:], spoiled.per_point[:500])


@pytest.mark.parametrize("method", ["mle", "local_pca"])
def test_each_row_gets_the_dimension_of_its_own_part(method):
    found = intrinsic_dimension(np.vstack([manifold("cube", 1), manifold("cube", 3) + 9]), method)
    assert_allclose(found.per_point.reshape(2, -1).mean(axis=1), [1, 3], rtol=0.1)


@pytest.mark.parametrize("method", ["mle", "local_pca"])
def test_sparse_precomputed_and_angular_input_agree_with_dense(method):
    X = manifold("sphere", 2, 400)
    expected = pytest.approx(intrinsic_dimension(X, method))
    assert intrinsic_dimension(sparse.csr_array(np.pad(X, ((0, 0), (0, 30)))), method) == expected
    assert intrinsic_dimension(cdist(X, X), method, metric="precomputed") == expected
    assert intrinsic_dimension(np.vstack([X, 3 * X[:50]]), method, metric="cosine") == expected


def test_a_sample_knows_its_error():
    X = manifold("sphere", 3)
    exact = intrinsic_dimension(X)
    samples = [intrinsic_dimension(X, sample_size=300, random_state=seed) for seed in range(30)]
    misses = [(sample - exact) / sample.standard_error for sample in samples]
    assert 0.6 < np.sqrt(np.mean(np.square(misses))) < 1.6


def test_the_elbow_comes_with_its_curve_and_is_nan_where_there_is_none():
    curve = intrinsic_dimension(datasets.make_swiss_roll(1500)[0], "elbow").curve
    assert curve[0] > 10 * curve[1]
    assert np.isnan(intrinsic_dimension(np.random.default_rng(0).random((1000, 60)), "elbow"))


def test_a_grid_is_left_to_the_methods_that_can_read_it():
    grid = np.indices((30, 30)).reshape(2, -1).T.astype(float)
    with pytest.raises(ValueError, match="as on a grid"):
        intrinsic_dimension(grid, "twonn")
    assert intrinsic_dimension(grid, "local_pca") == 2


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.ones((20, 2)), {}, "1 distinct rows"),
        (np.eye(9), {"method": "pca"}, "method must be one of"),
        (np.eye(9), {"method": "twonn", "n_neighbors": 5}, "TwoNN takes 2"),
    ],
)
def test_bad_input_is_named(X, options, message):
    with pytest.raises(ValueError, match=message):
        intrinsic_dimension(X, **options)
