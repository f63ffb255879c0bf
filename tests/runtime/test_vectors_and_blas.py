import numpy as np
import pytest

from fastmanifold.runtime import blas, vectors
from fastmanifold.runtime.jit import kernel


@kernel
def combine(a, b, out):
    x, y = vectors.load(a, 1, 16), vectors.load(b, 0, 16)
    vectors.prefetch(a, 10**9)
    vectors.store(out, 0, vectors.minimum(x * 2.0 + y, vectors.maximum(x - y, 0.25)))
    mask = vectors.lanes_below(x, y)
    summed = vectors.total(vectors.widen(x) + vectors.splat(1.0, 16))
    return mask, vectors.first_lane(mask), vectors.count_lanes(mask), summed


@kernel
def multiply(a, flip_a, b, flip_b, c, x, y):
    blas.gemm(2.0, a, flip_a, b, flip_b, 1.0, c)
    blas.gemv(1.0, c, True, x, 0.0, y)


@kernel
def factor_and_divide(a, b):
    is_definite = blas.invert_cholesky(a)
    blas.multiply_by_transposed_triangle(b, a)
    return is_definite


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vector_operations_match_numpy(dtype):
    a, b = np.random.default_rng(0).normal(size=(2, 17)).astype(dtype)
    out = np.empty(16, dtype)
    mask, first, count, summed = combine(a, b, out)
    x, y = a[1:], b[:16]
    np.testing.assert_allclose(out, np.minimum(2 * x + y, np.maximum(x - y, 0.25)), rtol=1e-6)
    assert mask == ((x < y) << np.arange(16)).sum()
    assert (first, count) == (np.argmax(x < y), (x < y).sum())
    assert summed == pytest.approx(x.sum(dtype=float) + 16)


@pytest.mark.parametrize("flip_a", [False, True])
@pytest.mark.parametrize("flip_b", [False, True])
def test_products_of_slices_match_numpy(flip_a, flip_b):
    rng = np.random.default_rng(0)
    a = rng.normal(size=(9, 9))[:5, :3] if flip_a else rng.normal(size=(9, 9))[:3, :5]
    b = rng.normal(size=(9, 9))[:4, :5] if flip_b else rng.normal(size=(9, 9))[:5, :4]
    c, x, y = rng.normal(size=(3, 4)), rng.normal(size=3), np.empty(4)
    expected = 2 * (a.T if flip_a else a) @ (b.T if flip_b else b) + c
    multiply(a, flip_a, b, flip_b, c, x, y)
    np.testing.assert_allclose(c, expected)
    np.testing.assert_allclose(y, expected.T @ x)


def test_cholesky_and_division_match_numpy():
    rng = np.random.default_rng(0)
    root, b = rng.normal(size=(6, 9)), rng.normal(size=(4, 6))
    a = root @ root.T
    lower = np.linalg.cholesky(a)
    expected = b @ np.linalg.inv(lower).T
    assert factor_and_divide(a, b)
    np.testing.assert_allclose(a, np.linalg.inv(lower), atol=1e-12)
    np.testing.assert_allclose(b, expected)
    assert not factor_and_divide(-np.eye(6), b)
