"""The largest eigenpairs of an operator whose products are bound by memory, not arithmetic.

Multiplying a large dense matrix by a dozen vectors costs little more than by one, so block Lanczos
needs far fewer passes than `lanczos.py`. A block also holds every copy of a repeated eigenvalue.
"""

import numpy as np
from scipy.linalg import eigh, qr

from fastmanifold.linalg.lanczos import ConvergenceError, Eigenpairs, Operator

# Vectors beyond those wanted, which widen the gap that sets the rate of convergence.
_SPARE = 10
# The basis restarts from its best vectors once it holds this many blocks.
_MOST_BLOCKS, _KEPT_BLOCKS = 12, 4
_MAX_STEPS = 500
# Residuals relative to each eigenvalue; and, for rounding in the products, to the largest.
_TOLERANCE: dict[type, tuple[float, float]] = {np.float32: (1e-5, 2e-6), np.float64: (1e-8, 1e-13)}


def is_worthwhile(size: int, count: int) -> bool:
    """Whether iteration beats LAPACK on a dense matrix of this size."""
    return size > 2 * _MOST_BLOCKS * (count + _SPARE)


def largest_eigenpairs(
    multiply: Operator, size: int, count: int, dtype: type, noise: float = 0.0
) -> Eigenpairs:
    """The algebraically largest pairs, largest first. `multiply` works in `dtype`, on columns.

    `noise` is the error of a product with a unit vector, where the product cancels large terms.
    """
    width, (relative, rounding) = count + _SPARE, _TOLERANCE[dtype]
    basis, images = np.empty((2, _MOST_BLOCKS * width, size))
    fresh, used = np.random.default_rng(0).standard_normal((width, size)), 0
    reduced = np.zeros((len(basis), len(basis)))
    for _ in range(_MAX_STEPS):
        for _ in range(2):  # the second round repairs what normalising a tiny remainder amplifies
            fresh -= fresh @ basis[:used].T @ basis[:used]
            fresh = qr(fresh.T, mode="economic", overwrite_a=True, check_finite=False)[0].T
        new, used = slice(used, used + width), used + width
        basis[new] = fresh
        images[new] = multiply(np.ascontiguousarray(fresh.T, dtype)).T
        reduced[new, :used] = images[new] @ basis[:used].T
        values, mixes = np.linalg.eigh(reduced[:used, :used])
        values, mixes = values[::-1], np.ascontiguousarray(mixes.T[::-1])
        vectors = mixes[:width] @ basis[:used]
        fresh = mixes[:width] @ images[:used] - values[:width, None] * vectors
        allowed = relative * np.abs(values[:count]) + rounding * np.abs(values).max() + noise
        if (np.linalg.norm(fresh[:count], axis=1) <= allowed).all():
            return Eigenpairs(values[:count], vectors[:count].T)
        if used == len(basis):
            used = _KEPT_BLOCKS * width
            basis[:used], images[:used] = mixes[:used] @ basis, mixes[:used] @ images
            reduced[:used, :used] = np.diag(values[:used])
    raise ConvergenceError(f"Block Lanczos did not converge in {_MAX_STEPS} steps.")


def largest_of_matrix(matrix: np.ndarray, count: int) -> Eigenpairs:
    """The largest pairs of a symmetric float64 matrix, largest first, by the quicker way."""
    size = len(matrix)
    if is_worthwhile(size, count):
        return largest_eigenpairs(matrix.dot, size, count, np.float64)
    if size > 64 and 5 * count < size:
        values, vectors = eigh(matrix, subset_by_index=(size - count, size - 1), check_finite=False)
        if len(values) == count:  # LAPACK can come up short inside a cluster
            return Eigenpairs(values[::-1], vectors[:, ::-1])
    values, vectors = np.linalg.eigh(matrix)
    return Eigenpairs(values[::-1][:count], vectors[:, ::-1][:, :count])
