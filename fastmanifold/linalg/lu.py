"""Sparse block LU factorisation, pivoting only within each panel's diagonal square D.

The lower triangle's panel holds D⁻¹ above the columns that are left to eliminate. The upper one is
stored transposed, as the identity above the rows that are left, already divided by D.
"""

from functools import partial

import numpy as np
from scipy import sparse

from fastmanifold.linalg.panel_factor import (
    BLOCK_ROWS,
    DIVIDE,
    GATHER,
    PanelFactor,
    load_rows,
    panel_block,
    subtract_update,
)
from fastmanifold.linalg.symbolic import PANEL_WIDTH, Panels
from fastmanifold.linalg.symmetric import SymmetricMatrix
from fastmanifold.runtime.blas import gemm, invert
from fastmanifold.runtime.jit import inline, kernel

type Pair = tuple[np.ndarray, np.ndarray]


class LU(PanelFactor):
    """The factors of `matrix + shift · I`, whose pattern and its transpose fit `panels`.

    Such pivoting is not always stable, so callers check a residual.
    """

    def __init__(self, matrix: sparse.csr_array, panels: Panels, shift: float) -> None:
        super().__init__(panels)
        diagonal = matrix.diagonal()
        columns, rows = (
            SymmetricMatrix(
                diagonal,
                way.indptr.astype(np.int64),
                way.indices.astype(np.int32, copy=False),
                way.data,
            )
            for way in (matrix.tocsc(), matrix)
        )
        self.lower, self.upper = triangles = self._empty_triangle(), self._empty_triangle()
        self._factorise(partial(_eliminate, (columns, rows), shift, panels, triangles))

    def solve(self, right_side: np.ndarray) -> np.ndarray:
        """The solution for one vector."""
        return self._substitute(self.lower, self.upper, right_side)

    def solve_transposed(self, right_side: np.ndarray) -> np.ndarray:
        """The solution with the transposed matrix."""
        return self._substitute(self.upper, self.lower, right_side)


@kernel
def _eliminate(
    ways: tuple[SymmetricMatrix, SymmetricMatrix], shift: float, panels: Panels, triangles: Pair,
    chosen: np.ndarray, first_row: int, last_row: int, steps: int,
) -> bool:  # fmt: skip
    """Compute the given rows of the chosen panels of both triangles; False at a singular square."""
    slot, pivots = np.empty(panels.order.size, np.int32), np.empty(PANEL_WIDTH, np.int32)
    scratch = np.empty(BLOCK_ROWS * PANEL_WIDTH)
    for panel in chosen:
        blocks = panel_block(panels, triangles[0], panel), panel_block(panels, triangles[1], panel)
        height, width = blocks[0].shape
        for start in range(first_row, min(last_row, height), BLOCK_ROWS):
            stop = min(start + BLOCK_ROWS, last_row, height)
            for side in range(2 if steps & GATHER else 0):
                block = blocks[side]
                span = load_rows(ways[side], shift, panels, panel, block, start, stop, slot)
                for update in range(panels.update_start[panel], panels.update_start[panel + 1]):
                    source = panels.update_source[update]
                    own = panel_block(panels, triangles[side], source)
                    other = panel_block(panels, triangles[1 - side], source)
                    subtract_update(panels, update, (own, other), panel, block, span, slot, scratch)
            if steps & GATHER and start == 0:
                _join_squares(blocks[0], blocks[1])
                if not invert(blocks[0][:width], pivots, scratch):
                    return False
            if steps & DIVIDE and stop > width:
                rows = blocks[1][max(start, width) : stop]
                entries = rows.reshape(-1)
                for i in range(entries.size):
                    scratch[i] = entries[i]
                gemm(
                    1.0,
                    scratch[: rows.size].reshape(rows.shape),
                    False,
                    blocks[0][:width],
                    True,
                    0.0,
                    rows,
                )
    return True


@inline
def _join_squares(lower: np.ndarray, upper: np.ndarray) -> None:
    """Each panel has gathered one triangle of D. Complete it in one, and leave I in the other."""
    for i in range(lower.shape[1]):
        for j in range(i):
            lower[j, i] = upper[i, j]
        line = upper[i]
        for j in range(line.size):
            line[j] = i == j
