import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from fastmanifold.linalg import lowest
from fastmanifold.linalg.lanczos import ConvergenceError, Lanczos
from fastmanifold.linalg.laplacian import laplacian_eigenpairs
from fastmanifold.linalg.lowest import DegenerateError, lowest_eigenpairs
from fastmanifold.linalg.scaling import negative_share, scale_matrix
from tests.linalg.test_cholesky import laplacian, neighbor_laplacian


@pytest.mark.parametrize("solver", ["auto", "cholesky", "dense"])
@pytest.mark.parametrize("dimensions", [2, 20])
def test_every_route_finds_the_lowest_pairs(dimensions, solver):
    matrix = neighbor_laplacian(1200, dimensions)
    values, vectors = np.linalg.eigh(matrix.to_dense())
    found = lowest_eigenpairs(matrix, np.ones(1200), 4, solver=solver)
    np.testing.assert_allclose(found.values, values[1:5], rtol=1e-8)
    np.testing.assert_allclose(np.abs(found.vectors.T @ vectors[:, 1:5]), np.eye(4), atol=1e-4)


def test_copies_of_a_repeated_eigenvalue_are_not_dropped():
    spectrum = np.r_[10, 10, 10, 10, 7, np.linspace(0, 2, 500)]
    lanczos = Lanczos(lambda v: spectrum * v, np.empty((0, 505)), tolerance=1e-6, spare_vectors=6)
    pairs, following = lanczos.largest(4)
    np.testing.assert_allclose(pairs.values, 10)
    assert following == pytest.approx(7, rel=0.01)


def test_a_path_has_the_known_spectrum():
    n = 400
    path = laplacian(sparse.eye_array(n, k=1))
    values, vectors = laplacian_eigenpairs(
        path._replace(diagonal=np.zeros(n), values=-path.values), 2
    )
    np.testing.assert_allclose(values, 1 - np.cos(np.pi * np.array([1, 2]) / (n - 1)), rtol=1e-8)
    np.testing.assert_allclose(
        vectors[:, 0] / vectors[0, 0], np.cos(np.linspace(0, np.pi, n)), atol=1e-6
    )


def test_eigenvalues_below_the_rounding_of_the_matrix_are_still_resolved():
    n = 100_000  # second differences: the lowest eigenvalues are near 1e-18
    bends = sparse.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(n - 2, n)).tocsr()
    product = (bends.T @ bends).tocsr()
    matrix = laplacian(-sparse.triu(product, 1))
    multiply = lambda v: bends.T @ np.diff(v, 2)  # noqa: E731
    vector = lowest_eigenpairs(matrix, np.ones(n), 1, exact_multiply=multiply).vectors[:, 0]
    assert abs(np.corrcoef(vector, np.arange(n))[0, 1]) > 1 - 1e-8


@pytest.mark.parametrize("size", [10, 100])
def test_too_many_null_vectors_are_an_error_not_an_answer(size):
    matrix = laplacian(sparse.block_diag([sparse.eye_array(size, k=1)] * 9))
    with pytest.raises(DegenerateError, match="Raise n_neighbors"):
        lowest_eigenpairs(matrix, np.ones(9 * size), 2)


def test_a_factor_past_the_limit_is_refused_unless_iteration_converges(monkeypatch):
    monkeypatch.setattr(lowest, "MAX_FLOPS", 1e3)
    ball, path = neighbor_laplacian(1000, 20), laplacian(sparse.eye_array(5000, k=1))
    found = lowest_eigenpairs(ball, np.ones(1000), 2, exact_multiply=ball.multiply)
    np.testing.assert_allclose(found.values, np.linalg.eigvalsh(ball.to_dense())[1:3])
    with pytest.raises(ConvergenceError, match="Fit on a sample"):
        lowest_eigenpairs(path, np.ones(5000), 2)
    assert lowest_eigenpairs(path, np.ones(5000), 2, solver="cholesky").values[0] < 1e-6


@pytest.mark.parametrize("n", [4, 40, 400])
def test_scaling_recovers_distances_and_gives_zeros_for_axes_that_do_not_exist(n):
    points = np.random.default_rng(0).random((n, 2))
    squared = squareform(pdist(points, "sqeuclidean"))
    scaling = scale_matrix(squared, 5)
    np.testing.assert_allclose(pdist(scaling.coordinates), pdist(points), atol=1e-7)
    np.testing.assert_allclose(
        squared @ scaling.axes + scaling.origin, scaling.coordinates, atol=1e-7
    )
    assert not scaling.coordinates[:, 2:].any()
    assert negative_share(squared) < 1e-12 < 0.01 < negative_share(squared**2)
