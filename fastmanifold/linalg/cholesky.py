"""Sparse Cholesky factorisation and solves, left-looking by panels, on all threads.

A finished panel holds the inverse of its diagonal square, because BLAS multiplies small triangles
several times faster than it solves with them.
"""

from functools import partial

import numpy as np

from fastmanifold.linalg.schedule import schedule
from fastmanifold.linalg.substitution import PADDING, backward, forward
from fastmanifold.linalg.symbolic import PANEL_WIDTH, Panels, panel_shape
from fastmanifold.linalg.symmetric import SymmetricMatrix
from fastmanifold.runtime.blas import gemm, invert_cholesky, multiply_by_transposed_triangle
from fastmanifold.runtime.jit import inline, kernel, subroutine
from fastmanifold.runtime.threads import parallel_map

# Rows of a panel that one task fills; the first block must hold the diagonal square.
_BLOCK_ROWS = 2 * PANEL_WIDTH
# A task is worth a thread's wake-up and ends well within a second: in flops, and in entries read.
_FACTOR_TASK = (5e7, 5e9)
_SOLVE_TASK = (1.5e6, 1e8)
# Which steps `_eliminate` takes.
_GATHER, _DIVIDE = 1, 2


class NotPositiveDefiniteError(ArithmeticError):
    """The shifted matrix is not positive definite to working precision."""


class Cholesky:
    """The factor of `matrix + shift · I`."""

    def __init__(self, matrix: SymmetricMatrix, panels: Panels, shift: float) -> None:
        self.panels, self.values = panels, np.empty(panels.value_start[-1] + PADDING)
        self.values[-PADDING:] = 0
        heights = np.diff(panels.column_start) + np.diff(panels.row_start)

        def eliminate(steps: int, task: tuple[np.ndarray, int, int]) -> None:
            if not _eliminate(matrix, shift, panels, self.values, *task, steps):
                raise NotPositiveDefiniteError

        plan = schedule(panels.parent, panels.flops, _FACTOR_TASK)
        whole_subtrees = [(subtree, 0, len(panels.order)) for subtree in plan.subtrees]
        parallel_map(partial(eliminate, _GATHER | _DIVIDE), whole_subtrees)
        for wave in plan.waves:
            blocks = [
                (wave[i : i + 1], start, start + _BLOCK_ROWS)
                for i in range(len(wave))
                for start in range(0, heights[wave[i]], _BLOCK_ROWS)
            ]
            parallel_map(partial(eliminate, _GATHER), blocks)
            parallel_map(partial(eliminate, _DIVIDE), blocks)

        entries = np.diff(panels.value_start)
        self._stages = schedule(panels.parent, entries, _SOLVE_TASK).stages(entries, _SOLVE_TASK[0])
        self._scratch = np.empty(len(panels.order)), np.empty(len(panels.rows))

    def solve(self, right_side: np.ndarray) -> np.ndarray:
        """The solution for one vector."""
        state = (self.panels, self.values, *self._scratch)
        vector = np.array(right_side, np.float64).ravel()
        for tasks in self._stages:
            parallel_map(partial(forward, *state, vector), tasks)
        for tasks in reversed(self._stages):
            parallel_map(partial(backward, *state, vector), tasks)
        return vector


@subroutine
def _block(panels: Panels, values: np.ndarray, panel: int) -> np.ndarray:
    _, width, height = panel_shape(panels, panel)
    return values[panels.value_start[panel] : panels.value_start[panel + 1]].reshape(height, width)


@inline
def _first_at_least(rows: np.ndarray, low: int, high: int, row: int) -> int:
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rows[middle] < row else (low, middle)
    return low


@kernel
def _eliminate(
    matrix: SymmetricMatrix, shift: float, panels: Panels, values: np.ndarray, chosen: np.ndarray,
    first_row: int, last_row: int, steps: int,
) -> bool:  # fmt: skip
    """Compute the given rows of the chosen panels; False at a pivot that is not positive."""
    slot = np.empty(panels.order.size, np.int32)
    scratch = np.empty(_BLOCK_ROWS * PANEL_WIDTH)
    for panel in chosen:
        block = _block(panels, values, panel)
        height, width = block.shape
        for start in range(first_row, min(last_row, height), _BLOCK_ROWS):
            stop = min(start + _BLOCK_ROWS, height)
            if steps & _GATHER:
                span = _load_rows(matrix, shift, panels, panel, block, start, stop, slot)
                for update in range(panels.update_start[panel], panels.update_start[panel + 1]):
                    source = _block(panels, values, panels.update_source[update])
                    _subtract_update(panels, update, source, panel, block, span, slot, scratch)
                if start == 0 and not invert_cholesky(block[:width]):
                    return False
            if steps & _DIVIDE and stop > width:
                multiply_by_transposed_triangle(block[max(start, width) : stop], block[:width])
    return True


@inline
def _load_rows(
    matrix: SymmetricMatrix, shift: float, panels: Panels, panel: int, block: np.ndarray,
    start: int, stop: int, slot: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    """Fill some of a panel's rows from the matrix, note their slots, and return their range."""
    first, width, _ = panel_shape(panels, panel)
    low = high = first
    for i in range(start, stop):
        high = first + i if i < width else panels.rows[panels.row_start[panel] + i - width]
        low = high if i == start else low
        slot[high] = i
    entries = block[start:stop].reshape(-1)
    for i in range(entries.size):
        entries[i] = 0.0
    for j in range(width):
        vertex = panels.order[first + j]
        for entry in range(np.uint64(matrix.indptr[vertex]), np.uint64(matrix.indptr[vertex + 1])):
            row = panels.position[np.uint32(matrix.indices[entry])]
            is_here = (low <= row) & (row <= high)  # others add zero, to spare a branch
            at = np.uint32(slot[np.uint32(row if is_here else low)])
            block[at, j] += matrix.values[entry] * is_here
        if start == 0:
            block[j, j] = matrix.diagonal[vertex] + shift
    return low, high + 1


@inline
def _subtract_update(
    panels: Panels, update: int, source: np.ndarray, panel: int, block: np.ndarray,
    span: tuple[int, int], slot: np.ndarray, scratch: np.ndarray,
) -> None:  # fmt: skip
    """Subtract what an earlier panel contributes to this one's rows in `span`."""
    rows, first = panels.rows, panels.column_start[panel]
    base = panels.row_start[panels.update_source[update]] - source.shape[1]
    begin, end, bottom = panels.update_begin[update], panels.update_end[update], base + len(source)
    top = begin if span[0] == first else _first_at_least(rows, begin, bottom, span[0])
    if rows[bottom - 1] >= span[1]:
        bottom = _first_at_least(rows, top, bottom, span[1])
    n_rows, n_columns = bottom - top, end - begin
    if n_rows == 0:
        return
    left, right = source[top - base : bottom - base], source[begin - base : end - base]
    at, column = slot[rows[top]], rows[begin] - first
    if rows[end - 1] - rows[begin] < n_columns and slot[rows[bottom - 1]] - at < n_rows:
        target = block[at : at + n_rows, column : column + n_columns]
        gemm(-1.0, left, False, right, True, 1.0, target)
        return
    product = scratch[: n_rows * n_columns].reshape(n_rows, n_columns)
    gemm(1.0, left, False, right, True, 0.0, product[:, :])
    columns = rows[begin:end]
    for i in range(n_rows):
        line, amounts = block[slot[rows[top + i]]], product[i]
        for j in range(min(n_columns, top + i - begin + 1)):  # the lower triangle is enough
            line[np.uint64(columns[j] - first)] -= amounts[j]
