"""All shortest paths by Floyd-Warshall, a tile of intermediate vertices at a time."""

from functools import partial

import numpy as np

from fastmanifold.geodesic.dijkstra import Edges
from fastmanifold.geodesic.table import LANES, DistanceTable
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import parallel_for, rows_per_chunk
from fastmanifold.runtime.vectors import load, minimum, store


def floyd_warshall(edges: Edges) -> DistanceTable:
    """Distances from every vertex, in order."""
    n = len(edges.indptr) - 1
    table = DistanceTable.empty(np.arange(n, dtype=np.int32), n, edges.lengths.dtype)
    tiles = table.tiles
    tiles.fill(np.inf)
    _enter_edges(edges, tiles)
    for pivot in range(len(tiles)):
        _close_pivot(tiles[pivot], pivot * LANES)
        _route_through(tiles, pivot, True, pivot, pivot + 1)
        chunk = rows_per_chunk(n * LANES * LANES / 4)
        parallel_for(partial(_route_through, tiles, pivot, False), len(tiles), chunk)
    tiles[-1, :, (n - 1) % LANES + 1 :] = 0
    return table


@kernel
def _enter_edges(edges: Edges, tiles: np.ndarray) -> None:
    for source in range(tiles.shape[1]):
        own = tiles[source // LANES, :, source % LANES]
        own[source] = 0
        for entry in range(edges.indptr[source], edges.indptr[source + 1]):
            own[edges.indices[entry]] = min(own[edges.indices[entry]], edges.lengths[entry])


@kernel
def _close_pivot(tile: np.ndarray, first: int) -> None:
    """The plain algorithm, among the tile's own sources."""
    last = min(first + LANES, len(tile))
    for via in range(first, last):
        for vertex in range(first, last):
            offered = load(tile, via * LANES, LANES) + tile[vertex, via - first]
            store(tile, vertex * LANES, minimum(offered, load(tile, vertex * LANES, LANES)))


@kernel
def _route_through(tiles: np.ndarray, pivot: int, is_own: bool, start: int, stop: int) -> None:
    """Let paths in these tiles pass through the pivot's sources. Its own tile must go first."""
    onward, first, n = tiles[pivot], pivot * LANES, tiles.shape[1]
    for t in range(start, stop):
        if t == pivot and not is_own:
            continue
        tile = tiles[t]
        for a in range(0, n, 2):  # two vertices share each load
            b = min(a + 1, n - 1)
            to_a, to_b = load(tile, a * LANES, LANES), load(tile, b * LANES, LANES)
            from_a, from_b = onward[a], onward[b]
            for via in range(min(LANES, n - first)):
                to_via = load(tile, (first + via) * LANES, LANES)
                to_a = minimum(to_via + from_a[via], to_a)
                to_b = minimum(to_via + from_b[via], to_b)
            store(tile, a * LANES, to_a)
            store(tile, b * LANES, to_b)
