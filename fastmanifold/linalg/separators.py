"""Find a small set of vertices whose removal splits one part of a graph in two.

A sweep takes the vertices in some order. After any number of them, those taken form one side,
their untaken neighbours a separator and the rest the other side. The best such cut is then refined.
"""

from typing import NamedTuple

import numpy as np

from fastmanifold.runtime.jit import inline, subroutine

# Setting the lowest bit turns NEAR into FAR and leaves REMOVED alone, which is how a sweep marks.
NEAR, FAR, SEPARATOR, REMOVED = 0, 1, 2, 3
# Separator vertices wait in buckets by how many vertices moving them would drag in.
_BUCKETS = 128
# A side below this share of its part would make the recursion deep.
_MIN_SHARE = 1 / 16
_MAX_PASSES = 12


class Cutting(NamedTuple):
    """A graph and per-vertex state. Parts touch only REMOVED vertices, so threads can share it."""

    indptr: np.ndarray
    indices: np.ndarray
    side: np.ndarray
    drags: np.ndarray
    after: np.ndarray  # links within a bucket
    before: np.ndarray


@inline
def cut_cost(near: int, separator: int, far: int) -> float:
    """The separator's size, scaled up as the sides grow unequal."""
    if min(near, far) < max(1.0, _MIN_SHARE * (near + separator + far)):
        return np.inf
    return (separator + 0.1) * (near + separator + far) ** 2 / (4.0 * near * far)


@inline
def sweep(
    cutting: Cutting, members: np.ndarray, root: int, touched: np.ndarray, ends: np.ndarray
) -> int:
    """Sweep breadth-first from `root`, or in the order of `members` if it is negative.

    After t steps the vertices `touched[: ends[t]]` have been taken or are their neighbours.
    Returns the step at which the first component ended.
    """
    indptr, indices, side = cutting.indptr, cutting.indices, cutting.side
    for vertex in members:
        side[vertex] = NEAR
    tail, unreached, first_component = np.uint64(0), 0, members.size
    for step in range(members.size):
        ends[step] = tail
        if root < 0:
            vertex = members[step]
        elif step < np.int64(tail):
            vertex = touched[step]
        elif step == 0:
            vertex = root
        else:
            first_component = min(first_component, step)
            while side[members[unreached]] != NEAR:
                unreached += 1
            vertex = members[unreached]
        if side[vertex] == NEAR:
            side[vertex], touched[tail] = FAR, vertex
            tail += np.uint64(1)
        for entry in range(np.uint64(indptr[vertex]), np.uint64(indptr[vertex + 1])):
            other = np.uint32(indices[entry])
            state, touched[tail] = side[other], other
            side[other] = state | 1
            tail += np.uint64(state == NEAR)
    return first_component


@inline
def best_step(ends: np.ndarray, size: int) -> tuple[int, float]:
    """The step of a sweep with the cheapest cut, and that cost."""
    best, least = 0, np.inf
    for step in range(size):
        cost = cut_cost(step, ends[step] - step, size - ends[step])
        if cost < least:
            best, least = step, cost
    return best, least


@subroutine
def cut_and_refine(
    cutting: Cutting, taken: np.ndarray, touched: np.ndarray, size: int, patience: int
) -> None:
    """After a sweep, set `side` to the cut between `taken` and the untouched, then shrink it."""
    side = cutting.side
    for vertex in touched:
        side[vertex] = SEPARATOR
    for vertex in taken:
        side[vertex] = NEAR
    border, count = np.empty(size, np.int32), 0
    for vertex in touched:
        border[count] = vertex
        count += side[vertex] == SEPARATOR
    moves, heads = np.empty(size, np.int32), np.empty(_BUCKETS, np.int32)
    sizes = np.empty(3, np.int64)
    sizes[NEAR], sizes[SEPARATOR], sizes[FAR] = taken.size, count, size - touched.size
    idle = 0
    for attempt in range(_MAX_PASSES if patience else 1):
        has_gained = _advance(cutting, (attempt + 1) % 2, sizes, border, moves, heads, patience)
        idle = 0 if has_gained else idle + 1
        if idle == 2:
            break


@inline
def _advance(
    cutting: Cutting, growing: int, sizes: np.ndarray, border: np.ndarray, moves: np.ndarray,
    heads: np.ndarray, patience: int,
) -> bool:  # fmt: skip
    """One Fiduccia-Mattheyses pass: push the separator into the other side, keep the best state.

    `border` lists the separator on entry and exit, and in between also those dragged into it.
    """
    indptr, indices, side = cutting.indptr, cutting.indices, cutting.side
    shrinking = 1 - growing
    for bucket in range(_BUCKETS):
        heads[bucket] = -1
    n_border, n_queued, n_moves, lowest = sizes[SEPARATOR], 0, 0, 0
    first_size, grown, other_size = sizes[SEPARATOR], sizes[growing], sizes[shrinking]
    least = starting_cost = cut_cost(grown, first_size, other_size)
    kept_moves, kept_border = 0, n_border
    while True:
        for position in range(n_queued, n_border):
            vertex, drags = border[position], 0
            for entry in range(np.uint64(indptr[vertex]), np.uint64(indptr[vertex + 1])):
                other = np.uint32(indices[entry])
                drags += side[other] == shrinking
                if position >= first_size and side[other] == SEPARATOR:
                    lowest = min(lowest, _requeue(cutting, heads, other, cutting.drags[other] - 1))
            side[vertex], cutting.drags[vertex] = SEPARATOR, -1
            lowest = min(lowest, _requeue(cutting, heads, vertex, drags))
        n_queued = n_border
        while lowest < _BUCKETS and heads[lowest] < 0:
            lowest += 1
        if lowest == _BUCKETS or (lowest > 0 and n_moves - kept_moves >= patience):
            break
        vertex = heads[lowest]
        _requeue(cutting, heads, vertex, -1)
        side[vertex], moves[n_moves] = growing, vertex
        n_moves += 1
        if lowest > 0:
            for entry in range(np.uint64(indptr[vertex]), np.uint64(indptr[vertex + 1])):
                if side[np.uint32(indices[entry])] == shrinking:
                    border[n_border] = indices[entry]
                    n_border += 1
        cost = cut_cost(grown + n_moves, n_border - n_moves, other_size + first_size - n_border)
        if cost < least:
            least, kept_moves, kept_border = cost, n_moves, n_border
    for position in range(kept_moves, n_moves):
        side[moves[position]] = SEPARATOR
    for position in range(kept_border, n_border):
        side[border[position]] = shrinking
    count = 0
    for position in range(kept_border):
        border[count] = border[position]
        count += side[border[position]] == SEPARATOR
    sizes[growing] += kept_moves
    sizes[shrinking] -= kept_border - first_size
    sizes[SEPARATOR] = count
    return least < starting_cost


@inline
def _requeue(cutting: Cutting, heads: np.ndarray, vertex: int, drags: int) -> int:
    """Move a vertex to the bucket for `drags`, where -1 is no bucket; return that bucket."""
    after, before = cutting.after, cutting.before
    old, new = min(cutting.drags[vertex], _BUCKETS - 1), min(drags, _BUCKETS - 1)
    cutting.drags[vertex] = drags
    if old == new:
        return new
    if old >= 0:
        if before[vertex] >= 0:
            after[before[vertex]] = after[vertex]
        else:
            heads[old] = after[vertex]
        if after[vertex] >= 0:
            before[after[vertex]] = before[vertex]
    if new >= 0:
        before[vertex], after[vertex] = -1, heads[new]
        if heads[new] >= 0:
            before[heads[new]] = vertex
        heads[new] = vertex
    return new
