"""The sparse symmetric matrix that the solvers take."""

from typing import NamedTuple

import numpy as np

from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import parallel_for, rows_per_chunk


class SymmetricMatrix(NamedTuple):
    """The diagonal, and both triangles in CSR form with unsorted rows and no repeats."""

    diagonal: np.ndarray
    indptr: np.ndarray  # int64
    indices: np.ndarray  # int32
    values: np.ndarray

    def multiply(self, vector: np.ndarray) -> np.ndarray:
        """The product with one vector."""
        vector, product = np.ascontiguousarray(vector).ravel(), np.empty(len(self.diagonal))
        parallel_for(
            lambda start, stop: _multiply(self, vector, start, stop, product),
            len(product),
            rows_per_chunk(8 * len(self.indices) / len(product)),
        )
        return product

    def to_dense(self) -> np.ndarray:
        dense = np.diag(self.diagonal)
        dense[np.repeat(np.arange(len(dense)), np.diff(self.indptr)), self.indices] = self.values
        return dense


@kernel
def _multiply(
    matrix: SymmetricMatrix, vector: np.ndarray, start: int, stop: int, product: np.ndarray
) -> None:
    for row in range(start, stop):
        summed = matrix.diagonal[row] * vector[row]
        for entry in range(np.uint64(matrix.indptr[row]), np.uint64(matrix.indptr[row + 1])):
            summed += matrix.values[entry] * vector[np.uint32(matrix.indices[entry])]
        product[row] = summed
