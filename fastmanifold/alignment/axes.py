"""Principal axes of one neighbourhood, and orthonormal bases on it. Vectors are rows."""

import numpy as np

from fastmanifold.runtime.jit import inline

# Variance below this share of a patch's total is the Gram matrix's rounding.
_NO_VARIANCE = 1e-14
# Axes count as orthogonal below this cosine. Jacobi's method takes under ten sweeps to get there.
_ORTHOGONAL, _MAX_SWEEPS = 1e-14, 30
# A vector that keeps less than this share of its squared length adds no new direction.
_DEPENDENT = 1e-16


@inline
def principal_axes(gram: np.ndarray, size: int, axes: np.ndarray, shares: np.ndarray) -> int:
    """Eigenvectors of `gram[:size, :size]` into `axes`, largest first; return how many.

    `shares` receives the eigenvalues over their sum. A pivoted Cholesky factor has only as many
    rows as the data have dimensions, and rotating those apart gives the eigenvectors.
    """
    rank = _factor(gram, size, axes, shares)
    for _ in range(_MAX_SWEEPS):
        if not _rotate_pairs(axes, rank, size):
            break
    for a in range(rank):
        shares[a] = dot(axes[a], axes[a], size)
    for a in range(rank):
        largest = a
        for b in range(a + 1, rank):
            largest = b if shares[b] > shares[largest] else largest
        shares[a], shares[largest] = shares[largest], shares[a]
        scale = 1 / np.sqrt(shares[a])
        for j in range(size):
            axes[largest, j], axes[a, j] = axes[a, j], axes[largest, j] * scale
    return rank


@inline
def orthonormalise(basis: np.ndarray, row: int, size: int) -> None:
    """Make a row a unit vector orthogonal to those before it, or zero if they span it."""
    vector = basis[row]
    before = dot(vector, vector, size)
    for _ in range(2):  # the second pass removes what rounding left
        for earlier in range(row):
            overlap = dot(vector, basis[earlier], size)
            for j in range(size):
                vector[j] -= overlap * basis[earlier, j]
    after = dot(vector, vector, size)
    scale = 1 / np.sqrt(after) if after > _DEPENDENT * before else 0.0
    for j in range(size):
        vector[j] *= scale


@inline
def dot(a: np.ndarray, b: np.ndarray, size: int) -> float:
    summed = 0.0
    for j in range(size):
        summed += a[j] * b[j]
    return summed


@inline
def _factor(gram: np.ndarray, size: int, rows: np.ndarray, left: np.ndarray) -> int:
    """Rows whose outer products sum to the Gram matrix over its trace; return how many."""
    trace = 0.0
    for j in range(size):
        trace += gram[j, j]
    if trace <= 0:
        return 0
    inverse = 1 / trace
    for j in range(size):
        left[j] = gram[j, j] * inverse
    most = min(size, len(rows))
    for rank in range(most):
        pivot = 0
        for j in range(size):
            pivot = j if left[j] > left[pivot] else pivot
        if left[pivot] <= _NO_VARIANCE:
            return rank
        row, scale = rows[rank], 1 / np.sqrt(left[pivot])
        for j in range(size):
            row[j] = gram[pivot, j] * inverse
        for earlier in range(rank):
            factor = rows[earlier, pivot]
            for j in range(size):
                row[j] -= factor * rows[earlier, j]
        for j in range(size):
            row[j] *= scale
            left[j] -= row[j] * row[j]
    return most


@inline
def _rotate_pairs(rows: np.ndarray, rank: int, size: int) -> bool:
    """One sweep of one-sided Jacobi; whether any pair still needed turning."""
    turned = False
    for a in range(rank):
        for b in range(a + 1, rank):
            first, second = rows[a], rows[b]
            own, other, overlap = 0.0, 0.0, 0.0
            for j in range(size):
                own += first[j] * first[j]
                other += second[j] * second[j]
                overlap += first[j] * second[j]
            if overlap * overlap <= _ORTHOGONAL**2 * own * other:
                continue
            turned, half = True, (other - own) / 2
            tangent = overlap / (half + np.copysign(np.sqrt(half**2 + overlap**2), half))
            cosine = 1 / np.sqrt(1 + tangent * tangent)
            sine = cosine * tangent
            for j in range(size):
                x, y = first[j], second[j]
                first[j], second[j] = cosine * x - sine * y, sine * x + cosine * y
    return turned
