"""The smoothest functions on a weighted graph."""

import numpy as np

from fastmanifold.linalg.lanczos import Eigenpairs
from fastmanifold.linalg.lowest import lowest_eigenpairs
from fastmanifold.linalg.symmetric import SymmetricMatrix
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import parallel_for


def laplacian_eigenpairs(
    weights: SymmetricMatrix, count: int, solver: str | None = "auto"
) -> Eigenpairs:
    """The lowest non-constant f with (D - W) f = λ D f on a connected graph; fᵀ D f = 1."""
    n = len(weights.diagonal)
    degrees = weights.multiply(np.ones(n))
    scales, values = 1 / np.sqrt(degrees), np.empty(len(weights.values))
    parallel_for(lambda start, stop: _normalise(weights, scales, start, stop, values), n, 2**15)
    normalised = weights._replace(diagonal=1 - weights.diagonal / degrees, values=values)
    eigenvalues, vectors = lowest_eigenpairs(normalised, 1 / scales, count, solver=solver)
    return Eigenpairs(eigenvalues, np.ascontiguousarray(vectors * scales[:, None]))


@kernel
def _normalise(
    weights: SymmetricMatrix, scales: np.ndarray, start: int, stop: int, values: np.ndarray
) -> None:
    for row in range(start, stop):
        for entry in range(np.uint64(weights.indptr[row]), np.uint64(weights.indptr[row + 1])):
            values[entry] = (
                -weights.values[entry] * scales[row] * scales[np.uint32(weights.indices[entry])]
            )
