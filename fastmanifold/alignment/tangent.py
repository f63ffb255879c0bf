"""The constraints of LTSA (Zhang and Zha 2004) and Hessian LLE (Donoho and Grimes 2003)."""

import numpy as np

from fastmanifold.alignment.assembly import Constraints
from fastmanifold.alignment.axes import orthonormalise, principal_axes
from fastmanifold.alignment.weights import for_each_patch
from fastmanifold.neighbors.index import Neighborhoods, PatchRows, Space
from fastmanifold.runtime.jit import inline, kernel

# What Hessian LLE charges for bending that is not quadratic. The paper charges nothing, and then
# leaves curves undetermined, because their patches have one constraint each and often coincide.
HESSIAN_STIFFNESS = 0.01


def ltsa_constraints(space: Space, patches: Neighborhoods, dimension: int) -> Constraints:
    """On each patch, coordinates should be an affine function of the tangent coordinates."""
    constraints = Constraints.empty(patches, 0, n_free=1 + dimension)
    return _fill(space, patches, constraints)


def hessian_constraints(space: Space, patches: Neighborhoods, dimension: int) -> Constraints:
    """On each patch, a quadratic fitted to the coordinates should have no second-order terms."""
    n_quadratic = dimension * (dimension + 1) // 2
    constraints = Constraints.empty(patches, n_quadratic, 1 + dimension, HESSIAN_STIFFNESS)
    return _fill(space, patches, constraints)


def _fill(space: Space, patches: Neighborhoods, constraints: Constraints) -> Constraints:
    form = constraints.n_free, constraints.stiffness

    def solve(grams: np.ndarray, start: int, stop: int, rows: PatchRows) -> None:
        _fit_polynomials(grams, start, Constraints.to_fill(rows, *form))

    for_each_patch(space, space, patches, solve, constraints.rows)
    return constraints


@kernel
def _fit_polynomials(grams: np.ndarray, first: int, constraints: Constraints) -> None:
    """Orthonormalise 1, the tangent coordinates and, if there are columns left, their products."""
    indptr, _, coefficients, n_free, stiffness = constraints
    most, width = grams.shape[1] + 1, coefficients.shape[1]
    centred, axes = np.empty((most, most)), np.empty((most, most))
    basis, scratch = np.empty((width, most)), np.empty(most)
    for patch in range(len(grams)):
        start = indptr[first + patch]
        size = indptr[first + patch + 1] - start
        _centre(grams[patch], size, scratch, centred)
        rank = principal_axes(centred, size, axes, scratch)
        for row in range(n_free):
            for j in range(size):
                basis[row, j] = 1.0 if row == 0 else axes[row - 1, j] if row <= rank else 0.0
        row = n_free
        for a in range(1, n_free if width > n_free else 0):
            for b in range(a, n_free):
                for j in range(size):
                    basis[row, j] = basis[a, j] * basis[b, j]
                row += 1
        for row in range(width):
            orthonormalise(basis, row, size)
            scale = 1.0 if row < n_free else np.sqrt(1 - stiffness)
            for j in range(size):
                coefficients[start + j, row] = scale * basis[row, j]


@inline
def _centre(gram: np.ndarray, size: int, means: np.ndarray, centred: np.ndarray) -> None:
    """From inner products about the patch's own point, to those of all members about their mean."""
    means[0], overall = 0.0, 0.0
    for a in range(size - 1):
        summed = 0.0
        for b in range(size - 1):
            summed += gram[a, b]
        means[a + 1] = summed / size
        overall += summed
    overall /= size * size
    for a in range(size):
        row, shift = centred[a], overall - means[a]
        row[0] = shift
        for b in range(size - 1):
            row[b + 1] = (gram[a - 1, b] if a else 0.0) + shift - means[b + 1]
