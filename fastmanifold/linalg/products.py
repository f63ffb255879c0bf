"""Matrix products whose result is dense, whatever the operands are."""

from typing import Any

import numpy as np
from scipy import sparse

from fastmanifold.runtime.jit import kernel

# CSR row starts, columns and values.
type Compressed = tuple[np.ndarray, np.ndarray, np.ndarray]


def dense_product(left: Any, right: Any) -> np.ndarray:
    """`left @ right` as an array; float64 if both are sparse."""
    if not (sparse.issparse(left) and sparse.issparse(right)):
        return left @ right
    product = np.zeros((left.shape[0], right.shape[1]))
    _add_product(_compressed(left), _compressed(right), product)
    return product


def _compressed(matrix: Any) -> Compressed:
    rows = matrix.tocsr()
    starts, columns = rows.indptr.astype(np.int64), rows.indices.astype(np.int32, copy=False)
    return starts, columns, rows.data.astype(np.float64, copy=False)


@kernel
def _add_product(left: Compressed, right: Compressed, out: np.ndarray) -> None:
    """SciPy would first count the entries of a sparse result, and then build it."""
    (left_starts, inner, factors), (starts, columns, values) = left, right
    for i in range(len(out)):
        for entry in range(left_starts[i], left_starts[i + 1]):
            factor, j = factors[entry], inner[entry]
            for at in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                out[i, np.uint32(columns[at])] += factor * values[at]
