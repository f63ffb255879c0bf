"""Exact search in few dimensions: packets of nearby queries walk a kd-tree together."""

from typing import Any

import numpy as np

from fastmanifold.neighbors.index import Index
from fastmanifold.neighbors.kdtree import (
    MAX_DEPTH,
    KdTree,
    build_tree,
    is_leaf,
    order_by_leaf,
    push_children,
)
from fastmanifold.neighbors.metrics import squared_norm
from fastmanifold.neighbors.ranking import Ranking, offer
from fastmanifold.runtime.jit import inline, kernel
from fastmanifold.runtime.threads import parallel_for
from fastmanifold.runtime.vectors import (
    first_lane,
    lanes_at_most,
    load,
    maximum,
    splat,
    store,
    widen,
)

# Rows in a leaf and queries in a packet, one per vector lane.
_LANES = 32
# Even where the tree prunes nothing, a task stays under a second up to millions of rows.
_QUERIES_PER_TASK = 16 * _LANES


class TreeIndex(Index):
    """Holds the rows again, leaf by leaf and axis by axis."""

    def __init__(self, space: Any) -> None:
        data = space.table
        self.space = space
        self.tree = build_tree(data, space.rows, _LANES, data.shape[1])
        shape = (-(-len(space) // _LANES), data.shape[1], _LANES)
        self.columns = np.empty(shape, np.result_type(data.dtype, np.float32))
        # NaN fails every comparison, so the last leaf's padding is never a candidate.
        self.columns[-1] = np.nan
        parallel_for(
            lambda a, b: _fill_columns(data, space.rows, self.order, a, b, self.columns),
            len(space),
            2**15,
        )

    @property
    def order(self) -> np.ndarray:
        return self.tree.order

    def rank(self, queries: Any, ranking: Ranking) -> None:
        data, rows, metric = queries.table, queries.rows, self.space.metric
        order = self.order if queries is self.space else order_by_leaf(self.tree, data, rows)
        norm = (metric.power, metric.euclidean_reach(data.shape[1]))

        def search(start: int, stop: int) -> None:
            _search(self.tree, self.columns, data, rows, order[start:stop], norm, ranking)

        parallel_for(search, len(order), _QUERIES_PER_TASK)


@kernel
def _fill_columns(
    data: np.ndarray, rows: np.ndarray, order: np.ndarray, start: int, stop: int,
    columns: np.ndarray,
) -> None:  # fmt: skip
    for i in range(start, stop):
        for axis in range(data.shape[1]):
            columns[i // _LANES, axis, i % _LANES] = data[rows[order[i]], axis]


@kernel
def _search(
    tree: KdTree, columns: np.ndarray, data: np.ndarray, rows: np.ndarray, queries: np.ndarray,
    norm: tuple[float, float], ranking: Ranking,
) -> None:  # fmt: skip
    """Rank the tree's rows for `data[rows[queries]]`; a node is opened if any query needs it."""
    power, reach = norm
    packet = np.zeros((data.shape[1], _LANES))
    limits, squared = np.empty(_LANES), np.empty(_LANES)
    stack = np.empty(MAX_DEPTH, np.int64)
    for first in range(0, queries.size, _LANES):
        members = queries[first : first + _LANES]
        for lane in range(_LANES):
            limits[lane] = -1.0
        for lane in range(members.size):
            limits[lane] = ranking.values[members[lane], -1] * reach
            for axis in range(data.shape[1]):
                packet[axis, lane] = data[rows[members[lane]], axis]
        stack[0], top = 0, 1
        while top:
            top -= 1
            node = stack[top]
            needy = _lanes_near_box(packet, tree.low[node], tree.high[node], limits)
            if needy and not is_leaf(tree, node):
                leader = packet[tree.axis[node], first_lane(needy)]
                top = push_children(tree, node, leader, stack, top)
                continue
            leaf = tree.leaves[node, 0]
            while needy:
                lane = first_lane(needy)
                needy &= needy - 1
                query = members[lane]
                hits = _measure_leaf(columns[leaf], packet[:, lane], limits[lane], squared)
                while hits:
                    slot = first_lane(hits)
                    hits &= hits - 1
                    value = squared[slot]
                    if power != 2:
                        value = squared_norm(columns[leaf, :, slot], packet[:, lane], power)
                    offer(ranking, query, value, tree.order[leaf * _LANES + slot])
                limits[lane] = ranking.values[query, -1] * reach


@inline
def _lanes_near_box(
    packet: np.ndarray, low: np.ndarray, high: np.ndarray, limits: np.ndarray
) -> int:
    squared = splat(0.0, _LANES)
    for axis in range(low.size):
        values = load(packet, axis * _LANES, _LANES)
        gap = maximum(maximum(values - high[axis], splat(low[axis], _LANES) - values), 0.0)
        squared = squared + gap * gap
    return lanes_at_most(squared, load(limits, 0, _LANES))


@inline
def _measure_leaf(leaf: np.ndarray, point: np.ndarray, limit: float, out: np.ndarray) -> int:
    """Write the point's squared distances to a leaf's rows; return the mask of those in limit."""
    squared = splat(0.0, _LANES)
    for axis in range(point.size):
        gap = widen(load(leaf, axis * _LANES, _LANES)) - point[axis]
        squared = squared + gap * gap
    store(out, 0, squared)
    return lanes_at_most(squared, limit)
