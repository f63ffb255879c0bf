"""Ranks without sorting: a row's rank is one more than the count of rows that are nearer."""

import threading
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from fastmanifold.neighbors.dense import DensePoints
from fastmanifold.neighbors.metrics import squared_norm
from fastmanifold.neighbors.precomputed import GivenDistances
from fastmanifold.neighbors.sparse_points import ColumnIndex, SparsePoints
from fastmanifold.runtime.blas import gemm
from fastmanifold.runtime.jit import inline, kernel
from fastmanifold.runtime.threads import parallel_for, rows_per_chunk
from fastmanifold.runtime.vectors import count_lanes, first_lane, lanes_below, load

# Squared distances this close, relatively, are tied: a turned grid keeps its ties.
TIE = 1e-10
_LANES = 32
# A tile of products, of this many queries and candidates, stays in the second-level cache.
_TILE_QUERIES, _TILE_CANDIDATES = 128, 512
# One cache line of each of its rows.
_TURNED_COLUMNS = 16
# Multiply-adds in a task, which is then well under a second.
_TASK_WORK = 4e9
_MIN_TASKS = 32
# Queries that meet each tile of candidates once it is prepared; a multiple of that tile.
_SPAN_QUERIES = 1024
# From this many columns on, turning a tile over costs less than multiplying again.
_MIRRORED_COLUMNS = 64
# The centre and scale need only be roughly right.
_PROBED_ROWS = 256


def squared_gaps(space: Any, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Squared distances between pairs of rows of a whole table, in the space's own metric."""
    if isinstance(space, GivenDistances):
        return space.table[left, right].astype(np.float64) ** 2
    power = space.metric.power
    if power == 2:
        return space.squared_distances(left, right)

    def measure(start: int, stop: int) -> np.ndarray:
        gaps = abs(space.table[left[start:stop]].astype(float) - space.table[right[start:stop]])
        if power != np.inf:
            return (gaps**power).sum(axis=1) ** (2 / power)
        return (gaps.max(axis=1).toarray() if sparse.issparse(gaps) else gaps.max(axis=1)) ** 2

    chunk = rows_per_chunk(space.table.size / len(space))
    return np.concatenate([np.empty(0), *parallel_for(measure, len(left), chunk)])


def ranks_of(space: Any, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The rank, from 1, of `others[i, j]` by distance from `rows[i]`. Ties share the best."""
    if isinstance(space, DensePoints) and space.metric.power == 2:
        return _ranks_by_products(space, rows, others)
    if isinstance(space, SparsePoints):
        limits = _limits(space, rows, others)
        return np.maximum(ColumnIndex(space).count_nearer(space.subset(rows), limits), 1)

    def count(start: int, stop: int) -> np.ndarray:
        squared, own = _squared_to_all(space, rows[start:stop]), np.arange(stop - start)
        limits = np.take_along_axis(squared, others[start:stop], axis=1) * (1 - TIE)
        squared[own, rows[start:stop]] = np.inf
        return np.column_stack([(squared < limit[:, None]).sum(axis=1) for limit in limits.T])

    return 1 + np.concatenate(parallel_for(count, len(rows), rows_per_chunk(4 * len(space))))


def _limits(space: Any, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The squared distances below which a row is nearer than each of `others`."""
    limits = squared_gaps(space, np.repeat(rows, others.shape[1]), others.ravel())
    if np.isinf(limits).any():
        raise ValueError("Distances between rows overflow float64. Divide X by a large constant.")
    return limits.reshape(others.shape) * (1 - TIE)


def _squared_to_all(space: Any, rows: np.ndarray) -> np.ndarray:
    table, power = space.table, space.metric.power
    if isinstance(space, GivenDistances):
        return table[rows].astype(np.float64) ** 2
    step = rows_per_chunk(table.shape[1])
    blocks = (table[start : start + step] for start in range(0, len(space), step))
    return np.hstack([cdist(table[rows], block, "minkowski", p=power) for block in blocks]) ** 2


class _Rough(NamedTuple):
    """Some rows, centred and scaled in float32, with bounds on their squared lengths.

    The bounds take in all rounding: `low[a] + low[b] - 2 a·b` is at most the scaled squared
    distance, and with `high` it is at least that. Both are padded with infinity to whole vectors.
    """

    rows: np.ndarray
    values: np.ndarray
    low: np.ndarray
    high: np.ndarray


class _Tally(NamedTuple):
    """`counts[q, j]` rows are nearer to query q than `limits[q, j]`, which falls as j rises."""

    limits: np.ndarray
    counts: np.ndarray


class _Counter:
    """Float32 products settle nearly every comparison, and exact distances the close calls."""

    def __init__(self, table: np.ndarray, limits: np.ndarray) -> None:
        probe = table[:: -(-len(table) // _PROBED_ROWS)].astype(np.float64)
        self.table, self.centre = table, probe.mean(axis=0)
        self.scale = 1 / (np.abs(probe - self.centre).max() or 1.0)
        self.limits, self.counts = limits, np.zeros(limits.shape, np.int32)

    def count(self, rows: np.ndarray, first: int, is_mirrored: bool) -> None:
        """Count for a span of the queries. Mirrored, it also counts toward all later rows."""
        span, (n, n_columns) = slice(first, first + _SPAN_QUERIES), self.table.shape
        queries, lock = self._roughen(rows[span]), threading.Lock()
        skipped = first if is_mirrored else 0

        def scan(start: int, stop: int) -> None:
            own = _Tally(self.limits[span], np.zeros_like(self.counts[span]))
            for at in range(skipped + start, skipped + stop, _TILE_CANDIDATES):
                candidates = self._roughen(np.arange(at, min(at + _TILE_CANDIDATES, n)))
                back = slice(at, None) if is_mirrored and at >= span.stop else slice(0)
                theirs = _Tally(self.limits[back], self.counts[back])
                _count_nearer(self.table, self.scale**2, queries, own, candidates, theirs)
            with lock:
                self.counts[span] += own.counts

        work = len(queries.rows) * (n_columns + 8 * self.limits.shape[1]) * _TILE_CANDIDATES
        n_tiles = int(np.clip(_TASK_WORK / work, 1, 1 + n / (_MIN_TASKS * _TILE_CANDIDATES)))
        parallel_for(scan, n - skipped, n_tiles * _TILE_CANDIDATES)

    def _roughen(self, rows: np.ndarray) -> _Rough:
        low, high = np.full((2, -(-len(rows) // _LANES) * _LANES), np.inf, np.float32)
        rough = _Rough(rows, np.empty((len(rows), len(self.centre)), np.float32), low, high)
        _fill_rough(self.table, self.centre, self.scale, rough)
        return rough


def _ranks_by_products(space: DensePoints, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    limits = _limits(space, rows, others)
    by_size = np.argsort(-limits, axis=1)
    counter = _Counter(space.table, np.take_along_axis(limits, by_size, axis=1))
    is_mirrored = len(rows) == len(space) and space.table.shape[1] >= _MIRRORED_COLUMNS
    for first in range(0, len(rows), _SPAN_QUERIES):
        counter.count(rows, first, is_mirrored)
    ranks = np.empty(others.shape, np.int64)
    # The count takes in the query itself, which stands for the 1, unless nothing can be nearer.
    np.put_along_axis(ranks, by_size, np.maximum(counter.counts, 1), axis=1)
    return ranks


@kernel
def _fill_rough(table: np.ndarray, centre: np.ndarray, scale: float, rough: _Rough) -> None:
    # Rounding errors in a long sum grow as its square root; this is many times their spread.
    slack = 2.0**-23 * (8 + 2 * np.sqrt(centre.size))
    for i in range(rough.rows.size):
        row, values, squared = table[rough.rows[i]], rough.values[i], 0.0
        for j in range(centre.size):
            value = (row[j] - centre[j]) * scale
            values[j] = value
            squared += value * value
        rough.low[i], rough.high[i] = squared * (1 - slack) - 1e-30, squared * (1 + slack) + 1e-30
        if squared > 1e30:  # its products would overflow, so all its distances are measured
            rough.low[i], rough.high[i] = -np.inf, np.inf
            for j in range(centre.size):
                values[j] = 0


@kernel
def _count_nearer(
    table: np.ndarray, unit: float, queries: _Rough, own: _Tally, candidates: _Rough, theirs: _Tally
) -> None:
    """Count the candidates toward the queries' tally, and the reverse unless `theirs` is empty."""
    width = candidates.rows.size
    products = np.zeros((_TILE_QUERIES, candidates.low.size), np.float32)
    turned = np.zeros((_TURNED_COLUMNS, _TILE_QUERIES), np.float32)
    for first in range(0, queries.rows.size, _TILE_QUERIES):
        block = queries.values[first : first + _TILE_QUERIES]
        gemm(-2.0, block, False, candidates.values, True, 0.0, products[: len(block), :width])
        for q in range(len(block)):
            _count_row(table, unit, queries, own, first + q, products[q], candidates, 0)
        for left in range(0, width if len(theirs.limits) else 0, _TURNED_COLUMNS):
            for q in range(_TILE_QUERIES):  # queries that have later rows fill their tiles
                for c in range(_TURNED_COLUMNS):
                    turned[c, q] = products[q, np.uint64(left + c)]
            for c in range(min(_TURNED_COLUMNS, width - left)):
                _count_row(table, unit, candidates, theirs, left + c, turned[c], queries, first)


@inline
def _count_row(
    table: np.ndarray, unit: float, queries: _Rough, tally: _Tally, query: int,
    products: np.ndarray, candidates: _Rough, first: int,
) -> None:  # fmt: skip
    """`products` holds -2 a·b for one query and the candidates from `first` on."""
    row, low, high = queries.rows[query], queries.low[query], queries.high[query]
    limits, counts = tally.limits[query], tally.counts[query]
    for at in range(0, products.size, _LANES):
        crossed = load(products, at, _LANES)
        least = crossed + load(candidates.low, first + at, _LANES) + low
        most = crossed + load(candidates.high, first + at, _LANES) + high
        for j in range(limits.size):
            limit = np.float32(min(limits[j] * unit, 1e38))
            possible = lanes_below(least, limit)
            if not possible:
                break
            certain = lanes_below(most, limit)
            counts[j] += count_lanes(certain)
            doubtful = possible & ~certain
            while doubtful:
                other = candidates.rows[first + at + first_lane(doubtful)]
                doubtful &= doubtful - 1
                counts[j] += squared_norm(table[row], table[other], 2.0) < limits[j]
