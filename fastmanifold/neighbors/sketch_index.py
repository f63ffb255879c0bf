"""Exact search in many dimensions: a kd-tree over sketches decides which tiles a query meets."""

from typing import Any

import numpy as np

from fastmanifold.neighbors.kdtree import (
    MAX_DEPTH,
    KdTree,
    build_tree,
    is_leaf,
    order_by_leaf,
    push_children,
)
from fastmanifold.neighbors.ranking import Ranking
from fastmanifold.neighbors.sketch import Sketcher
from fastmanifold.neighbors.tiles import (
    TILE_ROWS,
    Queries,
    TiledIndex,
    Tiles,
    make_queries,
    make_tiles,
    scan_tile,
    sketch_limit,
)
from fastmanifold.runtime.jit import inline, kernel
from fastmanifold.runtime.threads import parallel_for, parallel_map

# Later principal axes are too narrow for a box to rule anything out.
_BOX_AXES = 32
_MAX_PACKET = 2 * TILE_ROWS
# Multiply-adds in a task if nothing is pruned: about half a second.
_TASK_WORK = 2e10
# A column of a true distance, in multiply-adds of a blocked product.
_TRUE_DISTANCE_COST = 10


class SketchIndex(TiledIndex):
    """Tiles are the tree's leaves."""

    def __init__(self, space: Any, sketcher: Sketcher, sketches: np.ndarray) -> None:
        n_rows, width = sketches.shape
        self.space, self.sketcher, self.own_sketches = space, sketcher, sketches
        self.tree = build_tree(sketches, np.arange(n_rows), TILE_ROWS, min(width, _BOX_AXES))
        starts = np.r_[0:n_rows:TILE_ROWS, n_rows]
        self.tiles = make_tiles(space, sketches, self.tree.order, starts)

    @property
    def order(self) -> np.ndarray:
        return self.tree.order

    def rank(self, queries: Any, ranking: Ranking) -> None:
        sketched = self._sketched(queries)
        if queries is self.space:
            order = self.order
        else:
            order = order_by_leaf(self.tree, sketched.sketches, np.arange(len(queries)))
        parallel_for(
            lambda start, stop: _search(
                self.tree, self.tiles, sketched, order[start:stop], ranking
            ),
            len(order),
            self._packet_size(),
        )

    def work_per_query(self, k: int, n_packets: int = 16) -> float:
        """Multiply-adds per row of a search of the space itself, counted on spread-out packets."""
        size = min(32, self._packet_size())
        firsts = np.linspace(0, len(self.space) - size, n_packets).astype(int)

        def count(first: int) -> float:
            own = self.order[first : first + size]
            queries = make_queries(self.space.subset(own), self.sketcher)
            members = np.arange(size, dtype=np.int32)
            return _search(self.tree, self.tiles, queries, members, Ranking.empty(own, k))

        return sum(parallel_map(count, firsts.tolist())) / (n_packets * size)

    def _packet_size(self) -> int:
        per_pair = self.tiles.centres.shape[1]
        if self.space.metric.power != 2:  # a Euclidean bound may rule out nothing
            per_pair += _TRUE_DISTANCE_COST * self.space.table.shape[1]
        return min(_MAX_PACKET, 1 << int(_TASK_WORK / (len(self.space) * per_pair)).bit_length())


@kernel
def _search(
    tree: KdTree, tiles: Tiles, queries: Queries, members: np.ndarray, ranking: Ranking
) -> float:
    """Rank all rows for a packet of queries, and return the multiply-adds that took."""
    n_axes, size = tree.low.shape[1], members.size
    packet, gaps = np.empty((n_axes, size), np.float32), np.empty((1, size), np.float32)[0]
    lengths, limits = np.empty(size), np.empty(size)
    for i in range(size):
        sketch, squared = queries.sketches[members[i]], 0.0
        for j in range(sketch.size):
            squared += sketch[j] * sketch[j]
        for axis in range(n_axes):
            packet[axis, i] = sketch[axis]
        lengths[i] = np.sqrt(squared)
        limits[i] = sketch_limit(queries, ranking, members[i], lengths[i])
    needy, chosen = np.empty(size + 1, np.int32), np.empty(size + 1, np.int32)
    stack = np.empty(MAX_DEPTH, np.int64)
    stack[0], top, work = 0, 1, 0.0
    while top:
        top -= 1
        node = stack[top]
        _box_gaps(packet, tree.low[node], tree.high[node], gaps)
        count = 0
        for i in range(size):
            needy[count], chosen[count] = i, members[i]
            count += gaps[i] <= limits[i]
        if count == 0:
            continue
        if not is_leaf(tree, node):
            top = push_children(tree, node, packet[tree.axis[node], needy[count // 2]], stack, top)
            continue
        measured = scan_tile(tiles, tree.leaves[node, 0], queries, chosen[:count], ranking)
        work += count * TILE_ROWS * tiles.centres.shape[1]
        work += measured * _TRUE_DISTANCE_COST * tiles.data.shape[1]
        for i in range(count):
            limits[needy[i]] = sketch_limit(queries, ranking, chosen[i], lengths[needy[i]])
    return work


@inline
def _box_gaps(packet: np.ndarray, low: np.ndarray, high: np.ndarray, gaps: np.ndarray) -> None:
    zero = np.float32(0)
    for i in range(gaps.size):
        gaps[i] = zero
    for axis in range(low.size):
        values, least, most = packet[axis], np.float32(low[axis]), np.float32(high[axis])
        for i in range(gaps.size):
            below, above = least - values[i], values[i] - most
            gap = below if below > above else above
            gap = gap if gap > zero else zero
            gaps[i] += gap * gap
