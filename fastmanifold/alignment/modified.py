"""Modified LLE's constraints (Zhang and Wang 2007): several weight vectors rebuild each point.

The paper builds s weight vectors from the s weakest axes V of a patch. Their outer products sum to
the projection off {the point, the other axes, 1}, plus u uᵀ for u = p + √s (-1, (1 - a) w). Here w
holds LLE's weights, p is the unit vector along V Vᵀ 1, and a = ‖Vᵀ 1‖ / √s. So V is never needed.
"""

import numpy as np

from fastmanifold.alignment.assembly import Constraints
from fastmanifold.alignment.axes import orthonormalise, principal_axes
from fastmanifold.alignment.weights import for_each_patch, solve_weights
from fastmanifold.neighbors.index import Neighborhoods, PatchRows, Space
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import parallel_for


def modified_constraints(
    space: Space, patches: Neighborhoods, dimension: int, reg: float
) -> Constraints:
    """Each patch keeps enough axes to be as flat as the median patch is with `dimension`."""
    n, n_axes = len(space), int(min(patches.sizes.max() - 1, space.table.shape[1]))
    constraints = Constraints.empty(patches, 1, n_free=n_axes + 2)
    beyond = np.zeros((n, max(n_axes, dimension) + 1))
    form = constraints.n_free, constraints.stiffness

    def solve(grams: np.ndarray, start: int, stop: int, rows: PatchRows, left: PatchRows) -> None:
        _find_axes(grams, start, float(reg), Constraints.to_fill(rows, *form), left.values)

    results = constraints.rows, PatchRows(np.arange(n + 1), beyond)
    for_each_patch(space, space, patches, solve, *results)
    is_too_thick = beyond[:, dimension:] > np.median(beyond[:, dimension])
    n_kept = np.minimum(dimension + is_too_thick.sum(axis=1), np.minimum(patches.sizes - 1, n_axes))
    parallel_for(lambda start, stop: _keep_axes(n_kept, start, stop, constraints), n, 2**11)
    return constraints


@kernel
def _find_axes(
    grams: np.ndarray, first: int, reg: float, constraints: Constraints, beyond: np.ndarray
) -> None:
    """Store the axes from column 1 on and the weights last.

    `beyond[patch, j]` becomes the share of the variance that the first j axes leave out.
    """
    indptr, _, coefficients, n_free, _ = constraints
    most = grams.shape[1]
    axes, scratch = np.empty((most, most)), np.empty(most)
    for patch in range(len(grams)):
        start = indptr[first + patch] + 1
        k = indptr[first + patch + 1] - start
        rank, left = principal_axes(grams[patch], k, axes, scratch), 0.0
        for axis in range(rank - 1, -1, -1):
            left += scratch[axis]
            if axis < beyond.shape[1]:
                beyond[first + patch, axis] = left
        solve_weights(grams[patch], reg, scratch[:k])
        for j in range(k):
            coefficients[start + j, n_free] = scratch[j]
            for axis in range(min(rank, n_free - 2)):
                coefficients[start + j, 1 + axis] = axes[axis, j]


@kernel
def _keep_axes(n_kept: np.ndarray, first: int, last: int, constraints: Constraints) -> None:
    """Turn the columns into the point itself, the kept axes, p, and u."""
    indptr, _, coefficients, n_free, _ = constraints
    for patch in range(first, last):
        rows, kept = coefficients[indptr[patch] : indptr[patch + 1]], n_kept[patch]
        size, basis = len(rows), rows.T
        rows[0, 0] = 1.0
        if size == 1:
            continue
        for j in range(1, size):
            for column in range(kept + 1, n_free):
                rows[j, column] = 1.0 if column == kept + 1 else 0.0
        orthonormalise(basis, kept + 1, size)
        root, length = np.sqrt(size - 1 - kept), 0.0
        for j in range(size):
            length += rows[j, kept + 1]
        rows[0, n_free] = -root
        for j in range(1, size):
            rows[j, n_free] = rows[j, kept + 1] + (root - length) * rows[j, n_free]
