"""Forward and backward substitution with a Cholesky factor's panels.

Most panels are too narrow for BLAS to pay. Their rows are read in whole vectors instead: what lies
past a row's end is some other entry of the factor, and meets a zero or lands in unused padding.
"""

import numpy as np

from fastmanifold.linalg.symbolic import PANEL_WIDTH, Panels, panel_shape
from fastmanifold.runtime.jit import inline, kernel
from fastmanifold.runtime.vectors import load, prefetch, splat, store, total

# The factor must end with this many zeros.
PADDING = _LANES = 8
# The factor streams from memory, and is fetched this many entries ahead.
_AHEAD = 768


@kernel
def forward(
    panels: Panels, values: np.ndarray, x: np.ndarray, passed_up: np.ndarray, vector: np.ndarray,
    chosen: np.ndarray,
) -> None:  # fmt: skip
    """x = L⁻¹ vector. A panel leaves its effect on later rows in `passed_up`, for them to take."""
    own = np.empty(PANEL_WIDTH + _LANES)
    for panel in chosen:
        (first, width, _), start = panel_shape(panels, panel), panels.value_start[panel]
        vertices, solved = panels.order[first : first + width], x[first : first + width]
        store(own, width, splat(0.0, _LANES))
        for i in range(width):
            own[i] = vector[np.uint32(vertices[i])]
        for update in range(panels.update_start[panel], panels.update_start[panel + 1]):
            begin, end = panels.update_begin[update], panels.update_end[update]
            for at in range(np.uint64(begin), np.uint64(end)):
                own[np.uint64(panels.rows[at] - first)] -= passed_up[at]
        _multiply(values, start, width, own, solved)
        for i in range(width):
            own[i] = solved[i]
        below = passed_up[panels.row_start[panel] : panels.row_start[panel + 1]]
        _multiply(values, start + width * width, width, own, below)


@kernel
def backward(
    panels: Panels, values: np.ndarray, x: np.ndarray, gathered: np.ndarray, vector: np.ndarray,
    chosen: np.ndarray,
) -> None:  # fmt: skip
    """vector = L⁻ᵀ x, taking the chosen panels last to first."""
    sums = np.empty(PANEL_WIDTH + _LANES)
    for turn in range(chosen.size):
        panel = chosen[chosen.size - 1 - turn]
        (first, width, _), start = panel_shape(panels, panel), panels.value_start[panel]
        begin, end = panels.row_start[panel], panels.row_start[panel + 1]
        for at in range(np.uint64(begin), np.uint64(end)):
            gathered[at] = x[np.uint32(panels.rows[at])]
        own, vertices = x[first : first + width], panels.order[first : first + width]
        _multiply_transposed(values, start + width * width, width, gathered[begin:end], sums)
        for i in range(width):
            own[i] -= sums[i]
        _multiply_transposed(values, start, width, own, sums)
        for i in range(width):
            own[i] = vector[np.uint32(vertices[i])] = sums[i]


@inline
def _multiply(values: np.ndarray, start: int, width: int, x: np.ndarray, out: np.ndarray) -> None:
    """out = A x, for the `out.size` rows of A that begin at `start`, two at a time."""
    for a in range(0, out.size, 2):
        b = min(a + 1, out.size - 1)
        sum_a = sum_b = splat(0.0, _LANES)
        for j in range(0, width, _LANES):
            factors, ahead = load(x, j, _LANES), start + a * width + 2 * j + _AHEAD
            prefetch(values, ahead)
            prefetch(values, ahead + _LANES)
            sum_a = sum_a + load(values, start + a * width + j, _LANES) * factors
            sum_b = sum_b + load(values, start + b * width + j, _LANES) * factors
        out[np.uint64(a)], out[np.uint64(b)] = total(sum_a), total(sum_b)


@inline
def _multiply_transposed(
    values: np.ndarray, start: int, width: int, x: np.ndarray, out: np.ndarray
) -> None:
    """out = Aᵀ x, for the `x.size` rows of A that begin at `start`, last to first."""
    for j in range(0, width, _LANES):
        store(out, j, splat(0.0, _LANES))
    for a in range(x.size - 1, -1, -2):
        b = max(a - 1, 0)
        factor_a, factor_b = x[np.uint64(a)], x[np.uint64(b)] * (a > 0)
        for j in range(0, width, _LANES):
            ahead = start + a * width - 2 * j - _AHEAD
            prefetch(values, ahead)
            prefetch(values, ahead - _LANES)
            terms = load(values, start + a * width + j, _LANES) * factor_a
            terms = terms + load(values, start + b * width + j, _LANES) * factor_b
            store(out, j, load(out, j, _LANES) + terms)
