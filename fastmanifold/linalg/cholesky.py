"""Sparse Cholesky factorisation and solves, left-looking by panels, on all threads."""

from functools import partial

import numpy as np

from fastmanifold.linalg.schedule import schedule
from fastmanifold.linalg.symbolic import PANEL_WIDTH, Panels
from fastmanifold.linalg.symmetric import SymmetricMatrix
from fastmanifold.runtime.blas import cholesky_in_place, divide_by_transposed_factor, gemm, gemv
from fastmanifold.runtime.jit import inline, kernel
from fastmanifold.runtime.threads import parallel_map

# Rows of a panel that one task fills; the first block must hold the diagonal square.
_BLOCK_ROWS = 2 * PANEL_WIDTH
# A task is worth a thread's wake-up and ends well within a second: in flops, and in entries read.
_FACTOR_TASK = (5e7, 5e9)
_SOLVE_TASK = (1e6, 1e8)
# Which steps `_eliminate` takes.
_GATHER, _DIVIDE = 1, 2


class NotPositiveDefiniteError(ArithmeticError):
    """The shifted matrix is not positive definite to working precision."""


class Cholesky:
    """The factor of `matrix + shift · I`."""

    def __init__(self, matrix: SymmetricMatrix, panels: Panels, shift: float) -> None:
        self.panels, self.values = panels, np.empty(panels.value_start[-1])
        self._solve_plan = schedule(panels.parent, np.diff(panels.value_start), _SOLVE_TASK)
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

    def solve(self, right_side: np.ndarray) -> np.ndarray:
        """The solution for one vector."""
        panels, (subtrees, waves) = self.panels, self._solve_plan
        x, passed_up = right_side.ravel()[panels.order], np.empty(len(panels.rows))
        stages = [subtrees, *(self._tasks(wave) for wave in waves)]
        for tasks in stages:
            parallel_map(partial(_forward, panels, self.values, x, passed_up), tasks)
        for tasks in reversed(stages):
            parallel_map(partial(_backward, panels, self.values, x, passed_up), tasks)
        return x[panels.position]

    def _tasks(self, wave: np.ndarray) -> list[np.ndarray]:
        entries = (self.panels.value_start[wave + 1] - self.panels.value_start[wave]).sum()
        return [wave] if entries < _SOLVE_TASK[0] else list(wave[:, None])


@inline
def _shape(panels: Panels, panel: int) -> tuple[int, int, int]:
    """A panel's first column, its width, and its height with the diagonal square."""
    first = panels.column_start[panel]
    width = panels.column_start[panel + 1] - first
    return first, width, width + panels.row_start[panel + 1] - panels.row_start[panel]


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
        _, width, height = _shape(panels, panel)
        block = values[panels.value_start[panel] : panels.value_start[panel + 1]].reshape(
            height, width
        )
        for start in range(first_row, min(last_row, height), _BLOCK_ROWS):
            stop = min(start + _BLOCK_ROWS, height)
            if steps & _GATHER:
                low, high = _load_rows(matrix, shift, panels, panel, block, start, stop, slot)
                for update in range(panels.update_start[panel], panels.update_start[panel + 1]):
                    source = panels.update_source[update]
                    _, source_width, source_height = _shape(panels, source)
                    entries = values[panels.value_start[source] : panels.value_start[source + 1]]
                    below = entries.reshape(source_height, source_width)[source_width:]
                    _subtract_update(
                        panels, update, below, panel, block, (low, high), slot, scratch
                    )
                if start == 0 and not cholesky_in_place(block[:width]):
                    return False
            if steps & _DIVIDE and stop > width:
                divide_by_transposed_factor(block[max(start, width) : stop], block[:width])
    return True


@inline
def _load_rows(
    matrix: SymmetricMatrix, shift: float, panels: Panels, panel: int, block: np.ndarray,
    start: int, stop: int, slot: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    """Fill some of a panel's rows from the matrix, note their slots, and return their range."""
    first, width, _ = _shape(panels, panel)
    low = high = first
    for i in range(start, stop):
        high = first + i if i < width else panels.rows[panels.row_start[panel] + i - width]
        low = high if i == start else low
        slot[high] = i
        line = block[i]
        for j in range(width):
            line[j] = 0.0
    for j in range(width):
        vertex = panels.order[first + j]
        if start == 0:
            block[j, j] = matrix.diagonal[vertex] + shift
        for entry in range(np.uint64(matrix.indptr[vertex]), np.uint64(matrix.indptr[vertex + 1])):
            row = np.uint32(panels.position[np.uint32(matrix.indices[entry])])
            if low <= row <= high:
                block[np.uint32(slot[row]), j] = matrix.values[entry]
    return low, high + 1


@inline
def _subtract_update(
    panels: Panels, update: int, source: np.ndarray, panel: int, block: np.ndarray,
    span: tuple[int, int], slot: np.ndarray, scratch: np.ndarray,
) -> None:  # fmt: skip
    """Subtract what an earlier panel, given below its square, contributes to the rows in span."""
    rows, first = panels.rows, panels.column_start[panel]
    base, limit = panels.row_start[panels.update_source[update]], source.shape[0]
    begin, end = panels.update_begin[update], panels.update_end[update]
    top = begin if span[0] == first else _first_at_least(rows, begin, base + limit, span[0])
    bottom = base + limit
    if rows[bottom - 1] >= span[1]:
        bottom = _first_at_least(rows, top, bottom, span[1])
    n_rows, n_columns = bottom - top, end - begin
    if n_rows == 0:
        return
    left, right = source[top - base : bottom - base], source[begin - base : end - base]
    at, column = slot[rows[top]], rows[begin] - first
    if rows[end - 1] - rows[begin] < n_columns and slot[rows[bottom - 1]] - at < n_rows:
        gemm(
            -1.0,
            left,
            False,
            right,
            True,
            1.0,
            block[at : at + n_rows, column : column + n_columns],
        )
        return
    product = scratch[: n_rows * n_columns].reshape(n_rows, n_columns)
    gemm(1.0, left, False, right, True, 0.0, product[:, :])
    columns = rows[begin:end]
    for i in range(n_rows):
        line, amounts = block[slot[rows[top + i]]], product[i]
        for j in range(n_columns):
            line[np.uint64(columns[j] - first)] -= amounts[j]


@kernel
def _forward(
    panels: Panels, values: np.ndarray, x: np.ndarray, passed_up: np.ndarray, chosen: np.ndarray
) -> None:
    """Solve with L. A panel leaves its effect on later rows in `passed_up`, for them to collect."""
    for panel in chosen:
        first, width, height = _shape(panels, panel)
        block = values[panels.value_start[panel] : panels.value_start[panel + 1]].reshape(
            height, width
        )
        for update in range(panels.update_start[panel], panels.update_start[panel + 1]):
            for at in range(
                np.uint64(panels.update_begin[update]), np.uint64(panels.update_end[update])
            ):
                x[np.uint32(panels.rows[at])] -= passed_up[at]
        own = x[first : first + width]
        for i in range(width):
            line, summed = block[i], 0.0
            for j in range(i):
                summed += line[j] * own[j]
            own[i] = (own[i] - summed) / line[i]
        gemv(1.0, block[width:], False, own, 0.0, passed_up[panels.row_start[panel] :])


@kernel
def _backward(
    panels: Panels, values: np.ndarray, x: np.ndarray, gathered: np.ndarray, chosen: np.ndarray
) -> None:
    """Solve with Lᵀ, taking the chosen panels last to first."""
    for turn in range(chosen.size):
        panel = chosen[chosen.size - 1 - turn]
        first, width, height = _shape(panels, panel)
        block = values[panels.value_start[panel] : panels.value_start[panel + 1]].reshape(
            height, width
        )
        for at in range(np.uint64(panels.row_start[panel]), np.uint64(panels.row_start[panel + 1])):
            gathered[at] = x[np.uint32(panels.rows[at])]
        own = x[first : first + width]
        gemv(-1.0, block[width:], True, gathered[panels.row_start[panel] :], 1.0, own)
        for i in range(width - 1, -1, -1):
            line = block[i]
            solved = own[i] = own[i] / line[i]
            for j in range(i):
                own[j] -= line[j] * solved
