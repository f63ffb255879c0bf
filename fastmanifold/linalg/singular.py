"""The lowest eigenpairs of AᵀA from the factors of a square A whose rows sum to zero.

A joins only neighbours, where AᵀA also joins neighbours of neighbours. Its separators are half as
thick, so its two triangles cost a quarter of the one of AᵀA, and nothing is squared. But its
factorisation can fail, so this is a short cut that says when it does not apply.
"""

from contextlib import suppress

import numpy as np
from scipy import sparse

from fastmanifold.linalg.lanczos import ConvergenceError, Eigenpairs, Lanczos, Operator, project_out
from fastmanifold.linalg.lowest import ACCURACY, MAX_FLOPS, refine
from fastmanifold.linalg.lu import LU
from fastmanifold.linalg.panel_factor import BreakdownError
from fastmanifold.linalg.symbolic import plan_factor
from fastmanifold.runtime import memory
from fastmanifold.runtime.progress import stage

# A factor that costs more than this share of a dense one belongs to a graph that iteration suits.
_DENSE_SHARE = 0.02
_SHIFT = 1e-14
# The largest backward error of a factorisation that counts as stable.
_STABLE = 1e-10
# A singular value this close to the shift is a second null vector, which needs the other route.
_MIN_SINGULAR_VALUE = 1e-11


def lowest_singular_pairs(
    matrix: sparse.csr_array, pattern: tuple[np.ndarray, np.ndarray], count: int, multiply: Operator
) -> Eigenpairs | None:
    """As `lowest_eigenpairs` for `multiply`, which applies AᵀA; None if that must be used.

    `pattern` holds the CSR arrays of the undirected graph of A.
    """
    n = matrix.shape[0]
    with stage("ordering"):
        max_entries = np.inf if memory.fits(8 * n * n) else memory.available_bytes() / 17 - 20 * n
        panels = plan_factor(*pattern, max_entries, min(MAX_FLOPS / 2, _DENSE_SHARE * n**3 / 3))
    with suppress(BreakdownError, ConvergenceError):
        if panels is not None:
            with stage("factorisation"):
                factor = LU(matrix, panels, _SHIFT)
            with stage("eigenvectors"):
                return _invert_and_iterate(matrix, factor, count, multiply)
    return None


def _invert_and_iterate(
    matrix: sparse.csr_array, factor: LU, count: int, multiply: Operator
) -> Eigenpairs | None:
    constant = np.full((1, matrix.shape[0]), matrix.shape[0] ** -0.5)
    left_null = factor.solve_transposed(constant)[None]
    left_null /= np.linalg.norm(left_null)
    if not np.linalg.norm(left_null[0] @ matrix) <= _STABLE:
        return None

    def pseudo_inverse(vector: np.ndarray) -> np.ndarray:
        return factor.solve(project_out(factor.solve_transposed(vector), left_null))

    lanczos = Lanczos(
        pseudo_inverse,
        constant,
        tolerance=ACCURACY / 10,
        spare_vectors=4,
        max_steps=60 + 30 * count,
    )
    inverted, following = lanczos.largest(count)
    if not 0 < inverted.values[0] < _MIN_SINGULAR_VALUE**-2:
        return None
    return refine(pseudo_inverse, multiply, constant, inverted.vectors, count, 1 / following)
