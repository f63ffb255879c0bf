"""Sparse Cholesky factorisation.

A finished panel holds the inverse of its diagonal square, because BLAS multiplies small triangles
several times faster than it solves with them.
"""

from functools import partial

import numpy as np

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
from fastmanifold.runtime.blas import invert_cholesky, multiply_by_transposed_triangle
from fastmanifold.runtime.jit import kernel


class Cholesky(PanelFactor):
    """The factor of `matrix + shift · I`; a BreakdownError if that is not positive definite."""

    def __init__(self, matrix: SymmetricMatrix, panels: Panels, shift: float) -> None:
        super().__init__(panels)
        self.values = self._empty_triangle()
        self._factorise(partial(_eliminate, matrix, shift, panels, self.values))

    def solve(self, right_side: np.ndarray) -> np.ndarray:
        """The solution for one vector."""
        return self._substitute(self.values, self.values, right_side)


@kernel
def _eliminate(
    matrix: SymmetricMatrix, shift: float, panels: Panels, values: np.ndarray, chosen: np.ndarray,
    first_row: int, last_row: int, steps: int,
) -> bool:  # fmt: skip
    """Compute the given rows of the chosen panels; False at a pivot that is not positive."""
    slot = np.empty(panels.order.size, np.int32)
    scratch = np.empty(BLOCK_ROWS * PANEL_WIDTH)
    for panel in chosen:
        block = panel_block(panels, values, panel)
        height, width = block.shape
        for start in range(first_row, min(last_row, height), BLOCK_ROWS):
            stop = min(start + BLOCK_ROWS, last_row, height)
            if steps & GATHER:
                span = load_rows(matrix, shift, panels, panel, block, start, stop, slot)
                for update in range(panels.update_start[panel], panels.update_start[panel + 1]):
                    source = panel_block(panels, values, panels.update_source[update])
                    subtract_update(
                        panels, update, (source, source), panel, block, span, slot, scratch
                    )
                if start == 0 and not invert_cholesky(block[:width]):
                    return False
            if steps & DIVIDE and stop > width:
                multiply_by_transposed_triangle(block[max(start, width) : stop], block[:width])
    return True
