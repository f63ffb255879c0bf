"""What the sparse factorisations share: left-looking updates of panels, on all threads."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastmanifold.linalg.schedule import schedule, stages
from fastmanifold.linalg.substitution import PADDING, backward, forward
from fastmanifold.linalg.symbolic import PANEL_WIDTH, Panels, panel_shape
from fastmanifold.linalg.symmetric import SymmetricMatrix
from fastmanifold.runtime.blas import gemm
from fastmanifold.runtime.jit import inline, subroutine
from fastmanifold.runtime.threads import parallel_map

# Rows of a panel that one task fills; the first block must hold the diagonal square.
BLOCK_ROWS = 2 * PANEL_WIDTH
# A wave that would have fewer tasks gets smaller blocks, so that many cores have work.
_WAVE_TASKS = 16
# A task is worth a thread's wake-up and ends well within a second: in flops, and in entries read.
_FACTOR_TASK = (5e7, 5e9)
_SOLVE_TASK = (1.5e6, 1e8)
# A block of rows first gathers its updates, and is then divided by the finished diagonal square.
GATHER, DIVIDE = 1, 2


class BreakdownError(ArithmeticError):
    """A factorisation met a pivot that it cannot use."""


class PanelFactor:
    """Runs a factorisation's kernel over the panels, and substitutes with the result."""

    def __init__(self, panels: Panels) -> None:
        self.panels = panels
        self._stages = stages(panels.parent, np.diff(panels.value_start), _SOLVE_TASK)
        self._scratch = np.empty(len(panels.order)), np.empty(len(panels.rows))

    def _empty_triangle(self) -> np.ndarray:
        values = np.empty(self.panels.value_start[-1] + PADDING)
        values[-PADDING:] = 0
        return values

    def _factorise(self, eliminate: Callable[[np.ndarray, int, int, int], bool]) -> None:
        """`eliminate(panels, first_row, last_row, steps)` returns False at a bad pivot."""
        panels = self.panels
        heights = np.diff(panels.column_start) + np.diff(panels.row_start)

        def run(steps: int, task: tuple[np.ndarray, int, int]) -> None:
            if not eliminate(*task, steps):
                raise BreakdownError

        plan = schedule(panels.parent, panels.flops, _FACTOR_TASK)
        whole_subtrees = [(subtree, 0, len(panels.order)) for subtree in plan.subtrees]
        parallel_map(partial(run, GATHER | DIVIDE), whole_subtrees)
        for wave in plan.waves:
            rows = BLOCK_ROWS if heights[wave].sum() > _WAVE_TASKS * BLOCK_ROWS else PANEL_WIDTH
            blocks = [
                (wave[i : i + 1], start, start + rows)
                for i in range(len(wave))
                for start in range(0, heights[wave[i]], rows)
            ]
            parallel_map(partial(run, GATHER), blocks)
            parallel_map(partial(run, DIVIDE), blocks)

    def _substitute(
        self, first: np.ndarray, second: np.ndarray, right_side: np.ndarray
    ) -> np.ndarray:
        """Solve with one triangle and then with the transpose of another."""
        vector = np.array(right_side, np.float64).ravel()
        for tasks in self._stages:
            parallel_map(partial(forward, self.panels, first, *self._scratch, vector), tasks)
        for tasks in reversed(self._stages):
            parallel_map(partial(backward, self.panels, second, *self._scratch, vector), tasks)
        return vector


@subroutine
def panel_block(panels: Panels, values: np.ndarray, panel: int) -> np.ndarray:
    _, width, height = panel_shape(panels, panel)
    return values[panels.value_start[panel] : panels.value_start[panel + 1]].reshape(height, width)


@inline
def _first_at_least(rows: np.ndarray, low: int, high: int, row: int) -> int:
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rows[middle] < row else (low, middle)
    return low


@inline
def load_rows(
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
def subtract_update(
    panels: Panels, update: int, sources: tuple[np.ndarray, np.ndarray], panel: int,
    block: np.ndarray, span: tuple[int, int], slot: np.ndarray, scratch: np.ndarray,
) -> None:  # fmt: skip
    """Subtract what an earlier panel contributes to this one's rows in `span`.

    `sources` holds that panel of this factor and of the other one, which Cholesky's is itself.
    """
    rows, first, source = panels.rows, panels.column_start[panel], sources[0]
    base = panels.row_start[panels.update_source[update]] - source.shape[1]
    begin, end, bottom = panels.update_begin[update], panels.update_end[update], base + len(source)
    top = begin if span[0] == first else _first_at_least(rows, begin, bottom, span[0])
    if rows[bottom - 1] >= span[1]:
        bottom = _first_at_least(rows, top, bottom, span[1])
    n_rows, n_columns = bottom - top, end - begin
    if n_rows == 0:
        return
    left, right = source[top - base : bottom - base], sources[1][begin - base : end - base]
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
