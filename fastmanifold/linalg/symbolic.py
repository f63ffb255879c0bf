"""The shape and cost of a Cholesky factor, found before any of it is computed.

The factor is cut into panels of consecutive columns. A panel is dense and row-major: first the
square on the diagonal, then only those lower rows that are not zero.
"""

from typing import NamedTuple

import numpy as np

from fastmanifold.linalg.ordering import Ordering, dissect
from fastmanifold.runtime.jit import inline, kernel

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


def plan_factor(
    indptr: np.ndarray, indices: np.ndarray, max_entries: float, max_flops: float
) -> Panels | None:
    """Order a symmetric pattern and lay out its factor; None as soon as either limit is passed."""
    ordering = dissect(
        indptr, indices, min(np.sqrt(2 * max(max_entries, 0)), np.cbrt(3 * max_flops))
    )
    panels = ordering and analyse(indptr, indices, ordering, max_entries)
    return panels if panels and panels.flops.sum() <= max_flops else None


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

    pattern, capacity = (indptr, indices, order, panel_of[position]), 8 * n
    while True:
        parent, heights = np.full(n_panels, -1, np.int32), np.zeros(n_panels, np.int64)
        visits, visits_end = np.empty(capacity + n_panels, np.int32), np.empty(n, np.int64)
        entries = _trace_rows(
            pattern, widths, float(max_entries), parent, heights, visits, visits_end
        )
        if entries > max_entries:
            return None
        if entries >= 0:
            break
        capacity *= 8
    row_start = np.cumulative_sum(heights, include_initial=True)
    rows = np.empty(row_start[-1], np.int32)
    _list_rows(visits, visits_end, row_start.copy(), rows)

    targets = panel_of[rows]
    begins_update = np.ones(len(rows) + 1, np.bool_)
    begins_update[1:-1] = targets[1:] != targets[:-1]
    begins_update[row_start] = True
    bounds = np.flatnonzero(begins_update)
    by_target = np.sort(targets[bounds[:-1]].astype(np.int64) << 32 | np.arange(len(bounds) - 1))
    updates = by_target & 0xFFFFFFFF
    return Panels(
        order,
        position,
        column_start,
        row_start,
        rows,
        np.cumulative_sum(widths * (widths + heights), include_initial=True),
        parent,
        np.searchsorted(by_target >> 32, np.arange(n_panels + 1)),
        (np.searchsorted(row_start, bounds[:-1], "right") - 1)[updates],
        bounds[updates],
        bounds[updates + 1],
    )


@inline
def panel_shape(panels: Panels, panel: int) -> tuple[int, int, int]:
    """A panel's first column, its width, and its height with the diagonal square."""
    first = panels.column_start[panel]
    width = panels.column_start[panel + 1] - first
    return first, width, width + panels.row_start[panel + 1] - panels.row_start[panel]


@kernel
def _trace_rows(
    pattern: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray], widths: np.ndarray,
    max_entries: float, parent: np.ndarray, heights: np.ndarray, visits: np.ndarray,
    visits_end: np.ndarray,
) -> float:  # fmt: skip
    """List the panels in which each row is non-zero; return the entries, or -1 if out of room.

    Those are the panels of the row's earlier neighbours and all their ancestors. A panel's parent
    is the panel of its first row, so the tree grows as the rows go by.
    """
    indptr, indices, order, panel_of_vertex = pattern
    last_row, entries, count = np.zeros(parent.size, np.int32), 0.0, np.uint64(0)
    for row in range(order.size):
        if count + parent.size >= visits.size:
            return -1.0
        vertex, done = order[row], count
        own = panel_of_vertex[vertex]
        for entry in range(np.uint64(indptr[vertex]), np.uint64(indptr[vertex + 1])):
            panel = visits[count] = np.uint32(panel_of_vertex[np.uint32(indices[entry])])
            count += np.uint64((panel < own) & (last_row[panel] != row))
            last_row[panel] = row
        while done < count:
            panel = np.uint32(visits[done])
            done += np.uint64(1)
            entries += widths[panel]
            heights[panel] += 1
            above = visits[count] = parent[panel] = own if parent[panel] < 0 else parent[panel]
            count += np.uint64((above < own) & (last_row[above] != row))
            last_row[above] = row
        visits_end[row] = count
        entries += widths[own]
        if entries > max_entries:
            break
    return entries


@kernel
def _list_rows(
    visits: np.ndarray, visits_end: np.ndarray, filled: np.ndarray, rows: np.ndarray
) -> None:
    start = 0
    for row in range(visits_end.size):
        for panel in visits[start : visits_end[row]]:
            rows[filled[panel]] = row
            filled[panel] += 1
        start = visits_end[row]
