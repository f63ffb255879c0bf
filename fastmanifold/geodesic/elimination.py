"""Shortest paths from scattered sources, by a sparse Floyd-Warshall elimination.

Removing a vertex and joining its neighbours by the routes through it keeps all other distances.
That is a Cholesky factorisation with min for plus and plus for times, and it has the same shape.
Afterwards every shortest path climbs the elimination order and then descends it, so one pass up
and one down settle a whole tile of sources.

Here a panel is stored by columns: `block[k, i]` is the edge from its k-th vertex to its i-th row.
"""

from functools import partial

import numpy as np

from fastmanifold.geodesic.dijkstra import Edges
from fastmanifold.geodesic.table import LANES, DistanceTable
from fastmanifold.linalg.schedule import stages
from fastmanifold.linalg.symbolic import Panels, panel_shape
from fastmanifold.runtime.jit import inline, kernel, subroutine
from fastmanifold.runtime.threads import parallel_for, parallel_map
from fastmanifold.runtime.vectors import load, minimum, splat, store

# A task is worth a thread's wake-up and ends well within a second, in flops.
_TASK_FLOPS = (5e7, 5e9)
# Panels that a pass takes between looks at Ctrl-C.
_PANELS_PER_CALL = 2**14


def eliminate_from(edges: Edges, panels: Panels, sources: np.ndarray) -> DistanceTable:
    """Distances from distinct sources on an undirected graph whose factor has these panels."""
    values = np.empty(panels.value_start[-1] + LANES, edges.lengths.dtype)  # loads may overrun
    values[-LANES:], flops = 0, panels.flops
    for tasks in stages(panels.parent, flops, _TASK_FLOPS):
        parallel_map(partial(_eliminate, edges, panels, values), tasks)
    # Sources that are close in the order share most of their way up.
    sources = sources[np.argsort(panels.position[sources])].astype(np.int32)
    table, n_panels = DistanceTable.empty(sources, len(panels.order), values.dtype), len(flops)
    tallest = int(np.max(np.diff(panels.column_start) + np.diff(panels.row_start)))

    def fill(start: int, stop: int) -> None:
        tile, group = table.tiles[start // LANES], np.resize(sources[start:stop], LANES)
        tile.fill(np.inf)
        tile[group, np.arange(LANES)] = 0
        is_above_source = np.zeros(n_panels + 1, np.bool_)  # the last entry takes the root's mark
        is_above_source[
            np.searchsorted(panels.column_start, panels.position[group], "right") - 1
        ] = True
        front = np.empty((tallest, LANES), values.dtype)
        _climb(panels, values, is_above_source, front, tile)
        for last in range(n_panels, 0, -_PANELS_PER_CALL):
            _descend(panels, values, max(0, last - _PANELS_PER_CALL), last, front, tile)

    parallel_for(fill, len(sources), LANES)
    return table


@subroutine
def _block(panels: Panels, values: np.ndarray, panel: int) -> np.ndarray:
    _, width, height = panel_shape(panels, panel)
    return values[panels.value_start[panel] : panels.value_start[panel + 1]].reshape(width, height)


@inline
def _position(panels: Panels, panel: int, row: int) -> int:
    first, width, _ = panel_shape(panels, panel)
    return first + row if row < width else panels.rows[panels.row_start[panel] + row - width]


@inline
def _routes(block: np.ndarray, depth: int, a: int, b: int, out: np.ndarray) -> None:
    """Shortest routes through the first `depth` vertices, from rows a and b to all from a on."""
    height = block.shape[1]
    for start in range(a, height, LANES):
        from_a = from_b = splat(out.dtype.type(np.inf), LANES)
        for k in range(depth):
            onward = load(block, k * height + start, LANES)
            from_a = minimum(onward + block[k, np.uint64(a)], from_a)
            from_b = minimum(onward + block[k, np.uint64(b)], from_b)
        store(out, start, from_a)
        store(out, out.shape[1] + start, from_b)


@inline
def _lower(line: np.ndarray, slots: np.ndarray, routes: np.ndarray) -> None:
    for i in range(slots.size):
        held = line[slots[i]]
        line[slots[i]] = routes[i] if routes[i] < held else held


@kernel
def _eliminate(edges: Edges, panels: Panels, values: np.ndarray, chosen: np.ndarray) -> None:
    """Compute the chosen panels, whose descendants are done."""
    n, tallest = panels.order.size, 0
    for panel in range(panels.parent.size):
        tallest = max(tallest, panel_shape(panels, panel)[2])
    slot, slots = np.empty(n, np.uint32), np.empty(tallest, np.uint32)
    routes = np.empty((2, tallest + LANES), values.dtype)
    for panel in chosen:
        block, (first, width, height) = _block(panels, values, panel), panel_shape(panels, panel)
        for i in range(height):
            slot[_position(panels, panel, i)] = i
        for k in range(width):
            line, vertex = block[k], panels.order[first + k]
            for i in range(height):
                line[i] = np.inf
            for entry in range(
                np.uint64(edges.indptr[vertex]), np.uint64(edges.indptr[vertex + 1])
            ):
                row = panels.position[np.uint32(edges.indices[entry])]
                if row > first + k:
                    line[slot[row]] = edges.lengths[entry]
        for update in range(panels.update_start[panel], panels.update_start[panel + 1]):
            source = _block(panels, values, panels.update_source[update])
            base = panels.row_start[panels.update_source[update]] - len(source)
            begin, end = panels.update_begin[update] - base, panels.update_end[update] - base
            for i in range(begin, source.shape[1]):
                slots[i] = slot[panels.rows[base + i]]
            for a in range(begin, end, 2):
                b = min(a + 1, end - 1)
                _routes(source, len(source), a, b, routes)
                _lower(block[slots[a]], slots[a : source.shape[1]], routes[0, a:])
                _lower(block[slots[b]], slots[b : source.shape[1]], routes[1, b:])
        for k in range(1, width):
            _routes(block, k, k, k, routes)
            line, found = block[k, k:], routes[0, k:]
            for i in range(line.size):
                line[i] = found[i] if found[i] < line[i] else line[i]


@inline
def _copy_front(
    panels: Panels, panel: int, tile: np.ndarray, front: np.ndarray, count: int, is_back: bool
) -> None:
    """Gather the distances of a panel's first `count` rows into `front`, or put them back."""
    for i in range(count):
        at = np.int64(panels.order[_position(panels, panel, i)]) * LANES
        if is_back:
            store(tile, at, load(front, i * LANES, LANES))
        else:
            store(front, i * LANES, load(tile, at, LANES))


@kernel
def _climb(
    panels: Panels, values: np.ndarray, is_reached: np.ndarray, front: np.ndarray, tile: np.ndarray
) -> None:
    for panel in range(panels.parent.size):
        if not is_reached[panel]:
            continue
        is_reached[panels.parent[panel]] = True
        block, (_, width, height) = _block(panels, values, panel), panel_shape(panels, panel)
        _copy_front(panels, panel, tile, front, height, False)
        for k in range(width):
            own, line = load(front, k * LANES, LANES), block[k]
            for i in range(np.uint64(k + 1), np.uint64(height)):
                at = np.int64(i) * LANES
                store(front, at, minimum(own + line[i], load(front, at, LANES)))
        _copy_front(panels, panel, tile, front, height, True)


@kernel
def _descend(
    panels: Panels, values: np.ndarray, first: int, last: int, front: np.ndarray, tile: np.ndarray
) -> None:
    for panel in range(last - 1, first - 1, -1):
        block, (_, width, height) = _block(panels, values, panel), panel_shape(panels, panel)
        _copy_front(panels, panel, tile, front, height, False)
        for b in range(width - 1, -1, -2):  # two vertices share each load
            a = max(b - 1, 0)
            to_a, to_b = load(front, a * LANES, LANES), load(front, b * LANES, LANES)
            line_a, line_b = block[a], block[b]
            for i in range(np.uint64(b + 1), np.uint64(height)):
                above = load(front, np.int64(i) * LANES, LANES)
                to_a, to_b = minimum(above + line_a[i], to_a), minimum(above + line_b[i], to_b)
            store(front, a * LANES, minimum(to_b + line_a[b], to_a))
            store(front, b * LANES, to_b)
        _copy_front(panels, panel, tile, front, width, True)
