"""Shortest paths from many sources at once, one per vector lane.

Sources that lie close together reach the rest of the graph in nearly the same order. So one run of
Dijkstra's algorithm gives an order in which a few sweeps settle them all. Sweeps repeat until
nothing changes, which makes the result exact whatever the order.
"""

import numpy as np

from fastmanifold.geodesic.dijkstra import Edges, settle
from fastmanifold.geodesic.table import LANES, DistanceTable
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import parallel_for
from fastmanifold.runtime.vectors import lanes_below, load, minimum, prefetch, store

# Vertices ahead in the order whose edges and distances are fetched early.
_LOOKAHEAD = 8


def relax_from(edges: Edges, sources: np.ndarray) -> DistanceTable:
    """Distances from distinct sources, which the table lists in an order of its own."""
    n = len(edges.indptr) - 1
    table = DistanceTable.empty(_group(edges, sources.astype(np.int32)), n, edges.lengths.dtype)

    def fill(start: int, stop: int) -> None:
        tile, group = table.tiles[start // LANES], table.sources[start:stop]
        order, rank, is_stale = np.empty(n, np.int32), np.empty(n, np.uint32), np.zeros(n, np.bool_)
        _start(edges, group, tile, order, rank, is_stale)
        # Paths among the sources settle first, so that their corrections do not travel far.
        begin, end = 0, min(n, 3 * int(rank[group].max()) + 1)
        while begin < n:
            is_forward = True
            while begin < end:
                begin = _sweep(edges, tile, order, rank, is_stale, begin, end, is_forward)
                is_forward = not is_forward
            end = min(n, 2 * end)

    parallel_for(fill, len(sources), LANES)
    return table


@kernel
def _group(edges: Edges, sources: np.ndarray) -> np.ndarray:
    """Rearrange the sources so that each run of LANES is the nearest, in hops, to its first."""
    n = edges.indptr.size - 1
    is_waiting, visit = np.zeros(n, np.bool_), np.zeros(n, np.int32)
    for source in sources:
        is_waiting[source] = True
    queue, grouped = np.empty(n + 1, np.int32), np.empty(sources.size, np.int32)
    count, search = 0, 0
    for seed in sources:
        if not is_waiting[seed]:
            continue
        search += 1
        queue[0], visit[seed], head, tail = seed, search, 0, 1
        while head < tail and count < sources.size:
            vertex = queue[head]
            head += 1
            if is_waiting[vertex]:
                is_waiting[vertex], grouped[count] = False, vertex
                count += 1
                if count % LANES == 0:
                    break
            for entry in range(
                np.uint64(edges.indptr[vertex]), np.uint64(edges.indptr[vertex + 1])
            ):
                other = queue[tail] = np.uint32(edges.indices[entry])
                tail += visit[other] != search
                visit[other] = search
    return grouped


@kernel
def _start(
    edges: Edges, group: np.ndarray, tile: np.ndarray, order: np.ndarray, rank: np.ndarray,
    is_stale: np.ndarray,
) -> None:  # fmt: skip
    """Order the vertices by distance from the group's first source, and seed the tile."""
    distances = np.empty(order.size, tile.dtype)
    reached = settle(edges, group[0], distances, order)
    for vertex in range(order.size):
        if distances[vertex] == np.inf:
            order[reached] = vertex
            reached += 1
        for lane in range(LANES):
            tile[vertex, lane] = np.inf
    for position in range(order.size):
        rank[order[position]] = position
    for lane in range(LANES):
        source = group[lane] if lane < group.size else group[0]
        tile[source, lane], is_stale[rank[source]] = 0, True


@kernel
def _sweep(
    edges: Edges, tile: np.ndarray, order: np.ndarray, rank: np.ndarray, is_stale: np.ndarray,
    begin: int, end: int, is_forward: bool,
) -> int:  # fmt: skip
    """Pass on the distances of the stale in `order[begin:end]`; return the first still stale."""
    indptr, indices, lengths = edges
    lowest, step = np.uint32(end), 1 if is_forward else -1
    for turn in range(end - begin):
        position = begin + turn if is_forward else end - 1 - turn
        if not is_stale[position]:
            continue
        if turn + _LOOKAHEAD < end - begin:
            soon = indptr[order[position + step * _LOOKAHEAD]]
            prefetch(indices, soon)
            prefetch(lengths, soon)
        vertex, is_stale[position] = np.int64(order[position]), False
        own = load(tile, vertex * LANES, LANES)
        for entry in range(np.uint64(indptr[vertex]), np.uint64(indptr[vertex + 1])):
            other = np.uint32(indices[entry])
            offered, held = own + lengths[entry], load(tile, other * LANES, LANES)
            store(tile, other * LANES, minimum(offered, held))
            is_shorter, place = lanes_below(offered, held) != 0, rank[other]
            is_stale[place] |= is_shorter
            lowest = min(lowest, place if is_shorter else lowest)
    first = int(lowest)
    while first < end and not is_stale[first]:
        first += 1
    return first
