"""The shape and cost of a Cholesky factor, found before any of it is computed.

The factor is cut into panels of consecutive columns. A panel is dense and row-major: first the
square on the diagonal, then only those lower rows that are not zero.
"""

from typing import NamedTuple

import numpy as np

from fastmanifold.linalg.ordering import Ordering
from fastmanifold.runtime.jit import kernel

# Wide enough for full-speed products, narrow enough to waste little on the diagonal square.
PANEL_WIDTH = 256


class Panels(NamedTuple):
    """Everything is in elimination positions, and each `*_start` has an entry past the last panel.

    Panel p receives the updates from `update_start[p]` on. Update u comes from the panel
    `update_source[u]`, whose `rows[update_begin[u] : update_end[u]]` are columns of p.
    """

    order: np.ndarray
    position: np.ndarray
    column_start: np.ndarray
    row_start: np.ndarray
    rows: np.ndarray  # below the diagonal square, rising
    value_start: np.ndarray
    parent: np.ndarray
    update_start: np.ndarray
    update_source: np.ndarray
    update_begin: np.ndarray
    update_end: np.ndarray

    @property
    def flops(self) -> np.ndarray:
        """Floating-point operations in eliminating each panel."""
        widths, heights = np.diff(self.column_start).astype(float), np.diff(self.row_start)
        return widths * (widths**2 / 3 + widths * heights + heights.astype(float) ** 2)


def analyse(
    indptr: np.ndarray, indices: np.ndarray, ordering: Ordering, max_entries: float = np.inf
) -> Panels | None:
    """Lay out the factor of a symmetric pattern; give up once it passes `max_entries` numbers."""
    order, n = ordering.order, len(ordering.order)
    everyone = np.arange(n, dtype=np.int32)
    position = np.empty(n, np.int32)
    position[order] = everyone
    block_start = np.maximum.accumulate(np.where(ordering.begins_block[:n], everyone, 0))
    begins_panel = (everyone - block_start) % PANEL_WIDTH == 0
    column_start = np.append(np.flatnonzero(begins_panel), n)
    panel_of = np.cumsum(begins_panel, dtype=np.int32) - np.int32(1)
    widths, n_panels = np.diff(column_start), len(column_start) - 1

    pattern = (indptr, indices, order, panel_of[position])
    parent, heights = np.full(n_panels, -1, np.int32), np.zeros(n_panels, np.int64)
    if not _trace_rows(pattern, widths, float(max_entries), parent, heights, everyone[:0]):
        return None
    row_start = np.cumulative_sum(heights, include_initial=True)
    rows = np.empty(row_start[-1], np.int32)
    _trace_rows(pattern, widths, np.inf, parent, row_start[:-1].copy(), rows)

    targets = panel_of[rows]
    begins_update = np.ones(len(rows) + 1, np.bool_)
    begins_update[1:-1] = targets[1:] != targets[:-1]
    begins_update[row_start] = True
    bounds = np.flatnonzero(begins_update)
    by_target = np.sort(targets[bounds[:-1]].astype(np.int64) << 32 | np.arange(len(bounds) - 1))
    begin, end = bounds[by_target & 0xFFFFFFFF], bounds[(by_target & 0xFFFFFFFF) + 1]
    return Panels(
        order,
        position,
        column_start,
        row_start,
        rows,
        np.cumulative_sum(widths * (widths + heights), include_initial=True),
        parent,
        np.searchsorted(by_target >> 32, np.arange(n_panels + 1)),
        np.repeat(np.arange(n_panels), heights)[begin],
        begin,
        end,
    )


@kernel
def _trace_rows(
    pattern: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray], widths: np.ndarray,
    max_entries: float, parent: np.ndarray, filled: np.ndarray, rows: np.ndarray,
) -> bool:  # fmt: skip
    """Count each panel's rows into `filled`, and list them too unless `rows` is empty.

    A row is non-zero in the panels of its earlier neighbours and in all their ancestors. A panel's
    parent is the panel of its first row, so the tree grows as the rows go by.
    """
    indptr, indices, order, panel_of_vertex = pattern
    last_row, entries = np.empty(parent.size, np.int32), 0.0
    for panel in range(parent.size):
        last_row[panel] = -1
    for row in range(order.size):
        vertex = order[row]
        own = panel_of_vertex[vertex]
        for entry in range(np.uint64(indptr[vertex]), np.uint64(indptr[vertex + 1])):
            panel = panel_of_vertex[np.uint32(indices[entry])]
            while panel < own and last_row[panel] != row:
                last_row[panel] = row
                if rows.size:
                    rows[filled[panel]] = row
                filled[panel] += 1
                entries += widths[panel]
                if parent[panel] < 0:
                    parent[panel] = own
                panel = parent[panel]
        entries += widths[own]
        if entries > max_entries:
            return False
    return True
