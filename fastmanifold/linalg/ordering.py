"""Nested dissection: an elimination order that keeps a Cholesky factor sparse.

Each part is rearranged as (one side, the other side, their separator), recursively. Breadth-first
sweeps cut low-dimensional graphs well and cheaply. Where they leave a separator large enough to
pay for more effort, the part is swept along its smoothest functions instead.
"""

from typing import NamedTuple

import numpy as np

from fastmanifold.linalg.separators import (
    FAR,
    NEAR,
    REMOVED,
    SEPARATOR,
    Cutting,
    best_step,
    cut_and_refine,
    sweep,
)
from fastmanifold.runtime.jit import inline, kernel
from fastmanifold.runtime.threads import parallel_for, parallel_map, rows_per_chunk
from fastmanifold.runtime.vectors import load, splat, store

# Parts this small are eliminated as one dense block.
_LEAF_SIZE = 32
# Below this size a part gets one sweep and no search for a better separator.
_QUICK_SIZE = 256
# Parts with fewer edges are finished by the task that cut them, within milliseconds.
_TASK_EDGES = 200_000
# Smoothing pays when the separator's cube, a measure of its elimination, is this times the edges.
_HARD_RATIO = 300
# A few steps of it cannot cross a part whose separator is below this share of it.
_HARD_SHARE = 0.03
# Functions smoothed at once, one per vector lane; the steps; and the best ones swept.
_FUNCTIONS = 16
_SMOOTHING_STEPS = 4
_SWEPT_FUNCTIONS = 2
# A sheet with 12 neighbours a point has about 10.
_VERTICES_PER_SQUARED_HOP = 50

type Part = tuple[int, int]


class Ordering(NamedTuple):
    """Vertices in elimination order, and whether each position begins a separator or leaf."""

    order: np.ndarray
    begins_block: np.ndarray


def dissect(indptr: np.ndarray, indices: np.ndarray, max_block: float = np.inf) -> Ordering | None:
    """Order a symmetric pattern; give up as soon as a block exceeds `max_block` vertices."""
    n = len(indptr) - 1
    cutting = _start_cutting(indptr, indices)
    ordering = Ordering(np.arange(n, dtype=np.int32), np.zeros(n + 1, np.bool_))
    functions = np.zeros((n, _FUNCTIONS), np.float32)  # takes no memory until a part is hard

    def cut(part: Part) -> list[Part]:
        left_over = _cut_breadth_first(cutting, ordering, *part).tolist()
        if left_over == [list(part)]:
            return _cut_smoothly(cutting, ordering, functions, *part)
        return [(start, stop) for start, stop in left_over]

    parts = [(0, n)]
    while parts:
        parts.sort(key=lambda part: part[0] - part[1])
        parts = [child for children in parallel_map(cut, parts) for child in children]
        if n > max_block and _largest_finished_block(ordering, parts) > max_block:
            return None
    return ordering


def is_shallow(indptr: np.ndarray, indices: np.ndarray) -> bool:
    """Whether a connected graph has too many vertices for its diameter to be a sheet.

    Such a graph has large separators, but iterations cross it in few steps.
    """
    vertices = np.arange(len(indptr) - 1, dtype=np.int32)
    hops = _count_hops(_start_cutting(indptr, indices), vertices)
    return len(vertices) > _VERTICES_PER_SQUARED_HOP * hops**2


def _start_cutting(indptr: np.ndarray, indices: np.ndarray) -> Cutting:
    n = len(indptr) - 1
    return Cutting(indptr, indices, np.zeros(n, np.uint8), *np.empty((3, n), np.int32))


def _largest_finished_block(ordering: Ordering, unfinished: list[Part]) -> int:
    begins = ordering.begins_block.copy()
    for start, stop in unfinished:
        begins[start:stop] = True
    return np.diff(np.flatnonzero(begins), append=len(begins)).max()


def _cut_smoothly(
    cutting: Cutting, ordering: Ordering, functions: np.ndarray, start: int, stop: int
) -> list[Part]:
    """Cut a connected part along the best of its present order and its smoothest functions."""
    members = ordering.order[start:stop]
    values = functions[members]  # what smoothing the enclosing part left is a head start
    is_first = not values.any()
    noise = np.random.default_rng(start).standard_normal(values.shape, np.float32)
    values += noise * np.float32(0.05 * values.std() or 1)
    chunk = rows_per_chunk(len(cutting.indices) / len(functions))
    for _ in range(3 if is_first else 1):
        axes, variances = _principal_axes(values)
        values = values @ (axes / np.sqrt(variances + 1e-6 * variances[0]))
        for _ in range(_SMOOTHING_STEPS):
            functions[members] = values
            parallel_for(
                lambda a, b, out=values: _smooth(cutting, functions, members[a:b], out[a:b]),  # type: ignore[misc]
                len(members),
                chunk,
            )
    smoothest = values @ _principal_axes(values)[0][:, :_SWEPT_FUNCTIONS]
    orders = members[np.argsort(smoothest.T, axis=1, kind="stable")]
    candidates = np.vstack([members, orders, orders[:, ::-1]])
    near_end, far_end = _cut_best(cutting, ordering, start, candidates)
    functions[ordering.order[far_end:stop]] = 0
    return [part for part in ((start, near_end), (near_end, far_end)) if part[0] < part[1]]


def _principal_axes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centre `values` in place; return their axes and variances, largest first."""
    values -= values.mean(axis=0)
    variances, axes = np.linalg.eigh(values.T @ values)
    return axes[:, ::-1], variances[::-1]


@kernel
def _cut_breadth_first(cutting: Cutting, ordering: Ordering, first: int, last: int) -> np.ndarray:
    """Dissect a part. Return the parts left for other tasks, or itself if it needs smoothing."""
    touched, ends = np.empty(last - first + 1, np.int32), np.empty(last - first, np.int32)
    # Sides shrink by at least a sixteenth, and a left-over part is never a leaf.
    stack = np.empty((1024, 2), np.int64)
    left_over = np.empty((2 + (last - first) // _LEAF_SIZE, 2), np.int64)
    stack[0, 0], stack[0, 1], top, n_left = first, last, 1, 0
    degree = cutting.indices.size / cutting.side.size
    while top:
        top -= 1
        start, stop = stack[top, 0], stack[top, 1]
        members, size = ordering.order[start:stop], stop - start
        ordering.begins_block[start] = True
        if size <= _LEAF_SIZE:
            continue
        is_deferred = size < last - first and size * degree > _TASK_EDGES // 2
        if not is_deferred:
            for _ in range(1 + (size > _QUICK_SIZE)):  # the last vertex reached is a remote one
                first_component = sweep(cutting, members, members[-1], touched, ends)
                for i in range(size):
                    members[i] = touched[i]
            step, cost = best_step(ends, size)
            separator = ends[step] - step if cost < np.inf else size
            is_costly = separator**3.0 > _HARD_RATIO * size * degree
            is_deferred = is_costly and size > _QUICK_SIZE and separator > _HARD_SHARE * size
            if is_deferred and first_component < size:  # smoothing would only find the components
                step, cost, is_deferred = _component_boundary(ends, size), 0.0, False
        if is_deferred:
            left_over[n_left, 0], left_over[n_left, 1] = start, stop
            n_left += 1
        elif cost < np.inf:
            patience = min(separator, 200) if size > _QUICK_SIZE else 0
            cut_and_refine(cutting, members[:step], touched[: ends[step]], size, patience)
            near_end, far_end = _rearrange(cutting, ordering, start, touched[:size])
            stack[top, 0], stack[top, 1] = start, near_end
            stack[top + 1, 0], stack[top + 1, 1] = near_end, far_end
            top += 2
    return left_over[:n_left]


@inline
def _component_boundary(ends: np.ndarray, size: int) -> int:
    """The step nearest the middle of a sweep at which a component ended."""
    best = 0
    for step in range(1, size):
        if ends[step] == step and abs(2 * step - size) < abs(2 * best - size):
            best = step
    return best


@kernel
def _cut_best(
    cutting: Cutting, ordering: Ordering, start: int, candidates: np.ndarray
) -> tuple[int, int]:
    """Cut along the best of several orders; return where the two sides end."""
    size = candidates.shape[1]
    touched, ends = np.empty(size + 1, np.int32), np.empty(size, np.int32)
    best, least = -1, np.inf
    for candidate in range(len(candidates)):
        sweep(cutting, candidates[candidate], np.int32(-1), touched, ends)
        cost = best_step(ends, size)[1]
        if cost < least:
            best, least = candidate, cost
    if best < 0:
        return start, start
    members = candidates[best]
    sweep(cutting, members, np.int32(-1), touched, ends)
    step = best_step(ends, size)[0]
    cut_and_refine(cutting, members[:step], touched[: ends[step]], size, ends[step] - step)
    return _rearrange(cutting, ordering, start, members)


@inline
def _rearrange(
    cutting: Cutting, ordering: Ordering, start: int, members: np.ndarray
) -> tuple[int, int]:
    """Write the members from `start` on by side, remove the separator, return where sides end."""
    near_end, far_end = start, start
    for vertex in members:
        near_end += cutting.side[vertex] == NEAR
        far_end += cutting.side[vertex] != SEPARATOR
    near, far, removed = start, near_end, far_end
    for vertex in members:
        if cutting.side[vertex] == NEAR:
            ordering.order[near] = vertex
            near += 1
        elif cutting.side[vertex] == FAR:
            ordering.order[far] = vertex
            far += 1
        else:
            ordering.order[removed], cutting.side[vertex] = vertex, REMOVED
            removed += 1
    ordering.begins_block[near_end] = ordering.begins_block[far_end] = True
    return near_end, far_end


@kernel
def _smooth(cutting: Cutting, functions: np.ndarray, members: np.ndarray, out: np.ndarray) -> None:
    """Average the functions over each member's remaining neighbours and itself."""
    for i in range(members.size):
        vertex, count = members[i], 0
        summed = splat(np.float32(0), _FUNCTIONS)
        for entry in range(
            np.uint64(cutting.indptr[vertex]), np.uint64(cutting.indptr[vertex + 1])
        ):
            other = np.uint32(cutting.indices[entry])
            summed = summed + load(functions, other * _FUNCTIONS, _FUNCTIONS)  # zero if removed
            count += cutting.side[other] != REMOVED
        own = load(functions, vertex * _FUNCTIONS, _FUNCTIONS)
        store(out, i * _FUNCTIONS, (summed + own) * (1 / (count + 1)))


@kernel
def _count_hops(cutting: Cutting, members: np.ndarray) -> int:
    touched, ends = np.empty(members.size + 1, np.int32), np.empty(members.size, np.int32)
    sweep(cutting, members, members[0], touched, ends)
    hops, step = 0, 1
    while step < members.size:
        hops, step = hops + 1, max(ends[step], step + 1)
    return hops
