"""Cholesky factorisation of a dense matrix, by blocks on all threads."""

from functools import partial

import numpy as np

from fastmanifold.runtime.blas import gemm, invert_cholesky, multiply_by_transposed_triangle
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import parallel_map

# Large enough for products to run at full speed, and small enough to share out.
_BLOCK = 96


def factorise(matrix: np.ndarray) -> bool:
    """Turn a C-ordered matrix's lower triangle into what `solve` takes; False unless definite.

    That is the factor, with each diagonal block inverted.
    """
    for start in range(0, len(matrix), _BLOCK):
        stop = min(start + _BLOCK, len(matrix))
        if not _invert_block(matrix, start, stop):
            return False
        below = range(stop, len(matrix), _BLOCK)[::-1]  # the longest rows first
        parallel_map(partial(_update, matrix, start, stop), below)
    return True


def solve(factor: np.ndarray, right_side: np.ndarray) -> np.ndarray:
    """The solution for one vector."""
    x = right_side.copy()
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(x), _BLOCK)]
    for rows in blocks:
        x[rows] = factor[rows, rows] @ (x[rows] - factor[rows, : rows.start] @ x[: rows.start])
    for rows in reversed(blocks):
        x[rows] = x[rows] @ factor[rows, rows]
        x[: rows.start] -= x[rows] @ factor[rows, : rows.start]
    return x


@kernel
def _invert_block(matrix: np.ndarray, start: int, stop: int) -> bool:
    if not invert_cholesky(matrix[start:stop, start:stop]):
        return False
    multiply_by_transposed_triangle(matrix[stop:, start:stop], matrix[start:stop, start:stop])
    return True


@kernel
def _update(matrix: np.ndarray, start: int, stop: int, row: int) -> None:
    end = row + _BLOCK
    own, others = matrix[row:end, start:stop], matrix[stop:end, start:stop]
    gemm(-1.0, own, False, others, True, 1.0, matrix[row:end, stop:end])
