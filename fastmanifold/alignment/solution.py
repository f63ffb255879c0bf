"""The coordinates that violate a piece's local constraints least."""

import numpy as np
from scipy import sparse

from fastmanifold.alignment.assembly import Constraints
from fastmanifold.linalg.lanczos import Eigenpairs
from fastmanifold.linalg.lowest import lowest_eigenpairs
from fastmanifold.linalg.singular import lowest_singular_pairs
from fastmanifold.neighbors.graph import symmetrize
from fastmanifold.neighbors.index import Neighborhoods
from fastmanifold.runtime.progress import stage

# Factorising the constraints themselves pays above this many rows, and rows per coordinate.
_MIN_ROWS, _MIN_ROWS_PER_AXIS = 1000, 20


def freest_coordinates(
    constraints: Constraints,
    count: int,
    solver: str | None = "auto",
    patches: Neighborhoods | None = None,
) -> Eigenpairs:
    """The alignment matrix's lowest eigenpairs, less the constant.

    Give the `patches` of standard LLE, whose constraints form a square matrix to factorise.
    """
    n, (indptr, members, coefficients) = len(constraints.indptr) - 1, constraints[:3]
    is_large = n > max(_MIN_ROWS, _MIN_ROWS_PER_AXIS * count)
    if patches is not None and is_large and solver not in ("cholesky", "dense"):
        starts = indptr.astype(sparse.get_index_dtype(maxval=len(members)))  # or SciPy widens both
        rows = sparse.csr_array((coefficients[:, 0], members, starts), (n, n))
        if found := lowest_singular_pairs(
            rows, symmetrize(patches)[:2], count, constraints.multiply
        ):
            return found
    with stage("assembly"):
        matrix = constraints.assemble()
    return lowest_eigenpairs(
        matrix, np.ones(n), count, solver=solver, exact_multiply=constraints.multiply
    )
