"""Distances to a few centres, nearest-centre assignment and Lloyd's step, on blocked products.

A product gives ‖x‖² − 2x·c + ‖c‖² quickly but with cancellation, so wherever that could matter
the distance is measured again directly. Points are dense float32 or float64 rows, or CSR.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastmanifold.neighbors.metrics import squared_norm
from fastmanifold.runtime.blas import gemm
from fastmanifold.runtime.jit import inline, kernel, subroutine
from fastmanifold.runtime.threads import parallel_for, rows_per_chunk
from fastmanifold.runtime.vectors import (
    first_lane,
    lanes_at_most,
    load,
    maximum,
    minimum,
    prefetch,
    splat,
    store,
)

# Points in one product: they and their distances stay in the second-level cache.
_TILE, _LANES = 64, 16
# Centres that meet a sparse row at once.
_SPARSE_LANES = 8
# Rows of fewer columns than this fill no vector, so a tile stores them by column.
_NARROW = 16
# A squared distance below this share of the squared norms has lost two digits or more.
_CANCELLED = 0.01
# Norms whose rounding is this large may have overflowed float32.
_OVERFLOWING_ERROR = 1e30
# A few milliseconds of products, and much less once bounds spare most points.
_WORK_PER_CHUNK = 5e7


class _Centres(NamedTuple):
    """The centres in float64, and less their mean in the precision of the product."""

    exact: np.ndarray
    origin: np.ndarray
    shifted: np.ndarray
    norms: np.ndarray
    rounding: float


class Assignment(NamedTuple):
    """Each point's centre (−1 for none yet), and Hamerly's bounds on its distances.

    That centre is no farther than `upper`, and no other is nearer than `lower`.
    """

    labels: np.ndarray
    upper: np.ndarray
    lower: np.ndarray

    @classmethod
    def empty(cls, n_points: int) -> Assignment:
        return cls(np.full(n_points, -1, np.int32), np.empty(n_points), np.empty(n_points))


def _prepared(points: np.ndarray, centres: np.ndarray, dtype: Any) -> tuple[np.ndarray, _Centres]:
    points = points.view()
    points.flags.writeable = False  # one compiled form of each kernel serves all callers
    exact = np.ascontiguousarray(centres, np.float64)
    origin = (exact.sum(axis=0) / len(exact)).astype(points.dtype)
    with np.errstate(over="ignore"):
        shifted = (exact - origin).astype(dtype)
        norms = np.vecdot(shifted, shifted)
    rounding = (points.shape[1] / 2 + 8) * float(np.finfo(dtype).eps)
    return points, _Centres(exact, origin, shifted, norms, rounding)


def chunk_rows(points: Any, n_centres: int) -> int:
    """How many points to compare with the centres in one task."""
    width = 30 * points.nnz / points.shape[0] if sparse.issparse(points) else points.shape[1]
    return max(4 * _TILE, rows_per_chunk((width + 24) * (n_centres + 12), _WORK_PER_CHUNK))


def distances_to(points: Any, centres: np.ndarray) -> Callable[[int, int], np.ndarray]:
    """A function from a range of points to their squared distances, with a row for each centre."""
    if not sparse.issparse(points):
        dense, prepared = _prepared(points, centres, points.dtype)
        return lambda start, stop: _squared_distances(dense[start:stop], prepared)
    n_centres = len(centres)
    columns = np.zeros((centres.shape[1], -(-n_centres // _SPARSE_LANES) * _SPARSE_LANES))
    columns[:, :n_centres], norms = centres.T, np.vecdot(centres, centres)
    return lambda start, stop: _sparse_distances(
        points.indptr[start : stop + 1], points.indices, points.data, columns, norms
    )


@kernel
def _sparse_distances(
    starts: np.ndarray, indices: np.ndarray, values: np.ndarray, columns: np.ndarray,
    norms: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """A row's entries may come in any order and repeat; `columns` pads the transposed centres."""
    (width, padded), out = columns.shape, np.empty((len(norms), len(starts) - 1))
    row, products = np.zeros(width), np.empty(padded)
    for i in range(len(starts) - 1):
        entries, own = range(np.uint64(starts[i]), np.uint64(starts[i + 1])), 0.0
        for at in entries:
            column = np.uint64(indices[at])
            own += values[at] * (values[at] + 2 * row[column])
            row[column] += values[at]
        for lane in range(0, padded, _SPARSE_LANES):
            sums = splat(0.0, _SPARSE_LANES)
            for at in entries:
                sums = sums + load(columns, indices[at] * padded + lane, _SPARSE_LANES) * values[at]
            store(products, lane, sums)
        for centre in range(len(norms)):
            scale = own + norms[centre]
            squared = scale - 2 * products[centre]
            if squared < 1e-4 * _CANCELLED * scale:
                squared = 0.0
                for j in range(width):
                    squared += (row[j] - columns[j, centre]) ** 2
            out[centre, i] = squared
        for at in entries:
            row[np.uint64(indices[at])] = 0.0
    return out


def reassign(
    points: Any, centres: np.ndarray, assignment: Assignment, moves: np.ndarray | None = None
) -> None:
    """Give each point its nearest centre, the first of equals, after each centre has moved so far.

    Points whose bounds still prove their centre the nearest are not looked at.
    """
    if sparse.issparse(points):
        measure = distances_to(points, centres)

        def task(start: int, stop: int) -> None:
            assignment.labels[start:stop] = measure(start, stop).argmin(axis=0)

    else:
        # Close calls are measured again, so float32 changes no label and halves the time.
        dense, prepared = _prepared(points, centres, np.float32)
        moved = np.zeros(len(centres)) if moves is None else moves

        def task(start: int, stop: int) -> None:
            _reassign(dense, prepared, moved, assignment, start, stop)

    parallel_for(task, points.shape[0], chunk_rows(points, len(centres)))


def nearest_centres(points: Any, centres: np.ndarray) -> np.ndarray:
    """The position of each point's nearest centre."""
    assignment = Assignment.empty(points.shape[0])
    reassign(points, centres, assignment)
    return assignment.labels


def own_distances(points: Any, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The squared distance from each point to the centre it is labelled with."""
    if sparse.issparse(points):
        measure, chunk = distances_to(points, centres), chunk_rows(points, len(centres))

        def task(start: int, stop: int) -> np.ndarray:
            return measure(start, stop)[labels[start:stop], np.arange(stop - start)]

    else:
        (dense, prepared), chunk = _prepared(points, centres, points.dtype), chunk_rows(points, 1)

        def task(start: int, stop: int) -> np.ndarray:
            return _own_distances(dense[start:stop], prepared.exact, labels[start:stop])

    return np.concatenate(parallel_for(task, len(labels), chunk))


def move_centres(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """One step of Lloyd's algorithm. A centre that no point chooses stays where it is."""
    labels, n_points = nearest_centres(points, centres), len(points)
    entries = (np.ones(n_points, points.dtype), labels, np.arange(n_points + 1))
    sums = sparse.csc_array(entries, shape=(len(centres), n_points)) @ points
    counts = np.bincount(labels, minlength=len(centres)).astype(points.dtype)[:, None]
    return np.where(counts > 0, sums / np.maximum(counts, 1), centres)


class _Tile(NamedTuple):
    shifted: np.ndarray
    norms: np.ndarray
    squared: np.ndarray


@subroutine
def _make_tile(centres: _Centres) -> _Tile:
    (n_centres, width), real = centres.shifted.shape, centres.shifted.dtype
    shape = (width, _TILE) if width < _NARROW else (_TILE, width)
    return _Tile(np.empty(shape, real), np.empty(_TILE, real), np.empty((n_centres, _TILE), real))


@inline
def _measure_tile(points: np.ndarray, rows: np.ndarray, centres: _Centres, tile: _Tile) -> None:
    """Fill the tile with squared distances. A short one repeats its last point."""
    width, last = points.shape[1], len(rows) - 1
    shifted, norms, squared = tile
    for i in range(_TILE):
        row, norm = points[np.uint64(rows[min(i, last)])], norms.dtype.type(0)
        if width < _NARROW:
            for j in range(width):
                shifted[j, i] = row[j] - centres.origin[j]
                norm += shifted[j, i] * shifted[j, i]
        else:
            prefetch(points, rows[min(i + 4, last)] * width)
            for j in range(width):
                shifted[i, j] = row[j] - centres.origin[j]
                norm += shifted[i, j] * shifted[i, j]
        norms[i] = norm
    for centre in range(len(squared)):
        norm = centres.norms[centre]
        for i in range(len(norms)):
            squared[centre, i] = norms[i] + norm
    gemm(-2.0, centres.shifted, False, shifted, width >= _NARROW, 1.0, squared)


@kernel
def _squared_distances(points: np.ndarray, centres: _Centres) -> np.ndarray:
    rows = np.arange(len(points))
    tile, out = _make_tile(centres), np.empty((len(centres.norms), len(rows)))
    floor = np.finfo(tile.norms.dtype).tiny ** 0.75
    for first in range(0, len(rows), _TILE):
        group = rows[first : first + _TILE]
        _measure_tile(points, group, centres, tile)
        for centre in range(len(out)):
            results, norm, n_doubtful = out[centre, first:], centres.norms[centre], 0
            for i in range(len(group)):
                is_sound = tile.squared[centre, i] > _CANCELLED * (tile.norms[i] + norm) + floor
                results[i] = tile.squared[centre, i] if is_sound else -1.0
                n_doubtful += not is_sound
            for i in range(len(group) if n_doubtful else 0):
                if results[i] < 0:
                    results[i] = squared_norm(points[group[i]], centres.exact[centre], 2.0)
    return out


@kernel
def _own_distances(points: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
    out = np.empty(len(labels))
    for i in range(len(labels)):
        out[i] = squared_norm(points[i], centres[labels[i]], 2.0)
    return out


@inline
def _loosen_bounds(
    moves: np.ndarray, assignment: Assignment, start: int, stop: int, doubtful: np.ndarray
) -> int:
    """Allow for the centres' moves; list the points now in doubt and return their number."""
    farthest, largest, runner_up, count = 0, 0.0, 0.0, 0
    for centre in range(len(moves)):
        runner_up = max(runner_up, min(largest, moves[centre]))
        if moves[centre] > largest:
            farthest, largest = centre, moves[centre]
    labels, upper, lower = assignment
    for i in range(np.uint64(start), np.uint64(stop)):
        is_settled = False
        if labels[i] >= 0:
            upper[i] += moves[np.uint64(labels[i])]
            lower[i] -= runner_up if labels[i] == farthest else largest
            is_settled = upper[i] < lower[i]
        doubtful[count] = i
        count += not is_settled
    return count


@inline
def _two_least(
    squared: np.ndarray, lane: int, least: np.ndarray, second: np.ndarray, nearest: np.ndarray
) -> None:
    """For a vector of points: the two least distances, and the centre that has the least."""
    real = squared.dtype.type
    best = rival = splat(real(np.inf), _LANES)
    for centre in range(len(squared)):
        values = load(squared, centre * _TILE + lane, _LANES)
        rival, best = minimum(maximum(values, best), rival), minimum(values, best)
    store(least, lane, best)
    store(second, lane, rival)
    for centre in range(len(squared) - 1, -1, -1):
        hits = lanes_at_most(load(squared, centre * _TILE + lane, _LANES), best)
        while hits:
            nearest[lane + first_lane(hits)] = centre
            hits &= hits - 1


@kernel
def _reassign(
    points: np.ndarray, centres: _Centres, moves: np.ndarray, assignment: Assignment, start: int,
    stop: int,
) -> None:  # fmt: skip
    tile, doubtful = _make_tile(centres), np.empty(stop - start, np.int64)
    doubtful = doubtful[: _loosen_bounds(moves, assignment, start, stop, doubtful)]
    least, second = np.empty_like(tile.norms), np.empty_like(tile.norms)
    nearest, floor = np.zeros(_TILE, np.int32), np.finfo(tile.norms.dtype).tiny ** 0.75
    for norm in centres.norms:
        floor = max(floor, centres.rounding * norm)
    for first in range(0, len(doubtful), _TILE):
        group = doubtful[first : first + _TILE]
        _measure_tile(points, group, centres, tile)
        for lane in range(0, _TILE, _LANES):
            _two_least(tile.squared, lane, least, second, nearest)
        for i in range(len(group)):
            error, row = centres.rounding * tile.norms[i] + floor, np.uint64(group[i])
            error = error if error < _OVERFLOWING_ERROR else np.inf
            label, near, far = nearest[i], least[i] + error, second[i] - error
            if not near < far:
                limit, near, far = near + error, np.inf, 0.0
                for centre in range(len(tile.squared)):
                    if not tile.squared[centre, i] > limit:
                        exact = squared_norm(points[row], centres.exact[centre], 2.0)
                        if exact < near:
                            label, near = centre, exact
            assignment.labels[row] = label
            assignment.upper[row], assignment.lower[row] = np.sqrt(abs(near)), np.sqrt(abs(far))
