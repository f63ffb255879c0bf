"""A balanced kd-tree whose leaves are all full but the last.

Node i has children 2i + 1 and 2i + 2, which share its run of leaves equally.
"""

from typing import NamedTuple

import numpy as np

from fastmanifold.runtime.jit import inline, kernel
from fastmanifold.runtime.threads import parallel_for, parallel_map

# Deeper than any tree of 2³¹ rows, so a stack of this size never overflows.
MAX_DEPTH = 40
# The widest axis of this many rows is nearly always a good axis for all of a node's rows.
_AXIS_SAMPLE = 32
# Nodes up to this many rows are finished by one task, in a few milliseconds.
_TASK_ROWS = 2**15


class KdTree(NamedTuple):
    """Leaf l holds `order[l * leaf_size : (l + 1) * leaf_size]`."""

    order: np.ndarray
    leaf_size: int
    leaves: np.ndarray  # (nodes, 2): each node's first leaf and the one past its last
    axis: np.ndarray
    cut: np.ndarray
    low: np.ndarray  # (nodes, axes): the box around each node's rows
    high: np.ndarray


def build_tree(data: np.ndarray, rows: np.ndarray, leaf_size: int, n_axes: int) -> KdTree:
    """Split `data[rows]` along its first `n_axes` columns; `order` holds positions in `rows`."""
    n_leaves = -(-len(rows) // leaf_size)
    n_nodes = 2 << (n_leaves - 1).bit_length()
    tree = KdTree(
        np.arange(len(rows), dtype=np.int32),
        leaf_size,
        np.zeros((n_nodes, 2), np.int64),
        np.zeros(n_nodes, np.int64),
        np.zeros(n_nodes),
        np.empty((n_nodes, n_axes)),
        np.empty((n_nodes, n_axes)),
    )
    tree.leaves[0, 1] = n_leaves
    keys = np.empty(len(rows))
    level = range(1)
    while len(rows) > _TASK_ROWS * len(level):
        parallel_map(lambda node: _grow(tree, data, rows, keys, node, 1), level)
        level = range(2 * level.start + 1, 2 * level.stop + 1)
    parallel_map(lambda node: _grow(tree, data, rows, keys, node, MAX_DEPTH), level)
    _enclose_children(tree)
    return tree


def order_by_leaf(tree: KdTree, data: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Positions in `rows`, sorted by the leaf that each row falls in."""
    if len(rows) <= 1:
        return np.zeros(len(rows), np.int32)
    leaf = np.empty(len(rows), np.int64)
    parallel_for(lambda a, b: _find_leaves(tree, data, rows[a:b], leaf[a:b]), len(rows), 2**14)
    # One sort of packed keys is several times faster than an argsort.
    return np.sort(leaf << 32 | np.arange(len(rows))).astype(np.int32)


@inline
def is_leaf(tree: KdTree, node: int) -> bool:
    return tree.leaves[node, 1] - tree.leaves[node, 0] == 1


@inline
def push_children(tree: KdTree, node: int, coordinate: float, stack: np.ndarray, top: int) -> int:
    """Push a node's children so that the one on `coordinate`'s side pops first."""
    is_right = np.int64(coordinate >= tree.cut[node])
    stack[top], stack[top + 1] = 2 * node + 2 - is_right, 2 * node + 1 + is_right
    return top + 2


@kernel
def _grow(
    tree: KdTree, data: np.ndarray, rows: np.ndarray, keys: np.ndarray, root: int, levels: int
) -> None:
    """Split `root` and its descendants, `levels` deep, and box the leaves that result."""
    first, width = root, 1
    while levels > 0 and first < tree.cut.size:
        for node in range(first, min(first + width, tree.cut.size)):
            begin, end = tree.leaves[node, 0], tree.leaves[node, 1]
            if begin == end:
                continue
            start = begin * tree.leaf_size
            members = tree.order[start : end * tree.leaf_size]
            step = 1 if end - begin == 1 else max(1, members.size // _AXIS_SAMPLE)
            axis = _measure_box(data, rows, members, step, tree.low[node], tree.high[node])
            if end - begin == 1:
                continue
            own_keys = keys[start : start + members.size]
            for i in range(members.size):
                own_keys[i] = data[rows[members[i]], axis]
            middle = (begin + end) // 2
            _select(own_keys, members, (middle - begin) * tree.leaf_size)
            tree.axis[node], tree.cut[node] = axis, keys[middle * tree.leaf_size]
            tree.leaves[2 * node + 1, 0], tree.leaves[2 * node + 1, 1] = begin, middle
            tree.leaves[2 * node + 2, 0], tree.leaves[2 * node + 2, 1] = middle, end
        first, width, levels = 2 * first + 1, 2 * width, levels - 1


@inline
def _measure_box(
    data: np.ndarray, rows: np.ndarray, members: np.ndarray, step: int, low: np.ndarray,
    high: np.ndarray,
) -> int:  # fmt: skip
    """Box every `step`-th member and return the axis along which they vary most."""
    widest, widest_spread = 0, -1.0
    for axis in range(low.size):
        origin = np.float64(data[rows[members[0]], axis])
        least, most, summed, squared, count = origin, origin, 0.0, 0.0, 0
        for i in range(0, members.size, step):
            value = np.float64(data[rows[members[i]], axis])
            least = value if value < least else least
            most = value if value > most else most
            summed += value - origin
            squared += (value - origin) * (value - origin)
            count += 1
        low[axis], high[axis] = least, most
        if squared - summed * summed / count > widest_spread:
            widest, widest_spread = axis, squared - summed * summed / count
    return widest


@inline
def _select(keys: np.ndarray, members: np.ndarray, rank: int) -> None:
    """Quickselect: put the key of this rank in its sorted place, moving members alike."""
    start, stop, state = 0, keys.size, 1
    while stop - start > 1:
        state = (state * 48271) % 2147483647  # scattered pivots: ordered input stays linear
        a, b = keys[start + state % (stop - start)], keys[start + (state >> 7) % (stop - start)]
        c = keys[rank]
        pivot = max(min(a, b), min(max(a, b), c))
        split = _partition(keys, members, start, stop, pivot, False)
        if rank < split:
            stop = split
        elif split > start:
            start = split
        else:  # nothing is below the pivot, so skip the keys that equal it
            start = _partition(keys, members, start, stop, pivot, True)
            if rank < start:
                return


@inline
def _partition(
    keys: np.ndarray, members: np.ndarray, start: int, stop: int, pivot: float, or_equal: bool
) -> np.int64:
    """Move the keys below the pivot to the front, without a branch to mispredict."""
    split = np.uint64(start)
    for i in range(np.uint64(start), np.uint64(stop)):
        key, member = keys[i], members[i]
        keys[i], members[i] = keys[split], members[split]
        keys[split], members[split] = key, member
        split += np.uint64((key < pivot) | (or_equal & (key == pivot)))
    return np.int64(split)


@kernel
def _enclose_children(tree: KdTree) -> None:
    for node in range(tree.cut.size - 1, -1, -1):
        if tree.leaves[node, 1] - tree.leaves[node, 0] > 1:
            left, right = 2 * node + 1, 2 * node + 2
            for axis in range(tree.low.shape[1]):
                tree.low[node, axis] = min(tree.low[left, axis], tree.low[right, axis])
                tree.high[node, axis] = max(tree.high[left, axis], tree.high[right, axis])


@kernel
def _find_leaves(tree: KdTree, data: np.ndarray, rows: np.ndarray, leaf: np.ndarray) -> None:
    for i in range(rows.size):
        node = 0
        while not is_leaf(tree, node):
            node = 2 * node + 1 + (data[rows[i], tree.axis[node]] >= tree.cut[node])
        leaf[i] = tree.leaves[node, 0]
