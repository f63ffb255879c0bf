"""Rows of a sparse matrix, searched through their shared columns."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastmanifold.neighbors.dense import column_salts, refuse_directionless
from fastmanifold.neighbors.index import Index, Neighborhoods, Space
from fastmanifold.neighbors.metrics import Metric, squared_norm
from fastmanifold.neighbors.patches import grams_about_centre, squared_within_patches
from fastmanifold.neighbors.ranking import NOBODY, Ranking, offer
from fastmanifold.runtime.jit import inline, kernel
from fastmanifold.runtime.threads import parallel_for, rows_per_chunk
from fastmanifold.runtime.vectors import first_lane, lanes_below, load

# Distances expanded into sums are trusted to this share of the rows' own sizes.
_SLACK = 1e-11
# Merging one entry of a row takes about as long as this many plain operations.
_MERGE_COST = 4
_LANES = 32


class SparseRows(NamedTuple):
    """CSR arrays. Row i stands for its entries less `means[i]`, in all `n_columns` columns."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    means: np.ndarray
    n_columns: int
    longest: int

    @classmethod
    def of(cls, table: Any, means: np.ndarray) -> SparseRows:
        indptr, indices = table.indptr.astype(np.int64), table.indices.astype(np.int32, copy=False)
        return cls(indptr, indices, table.data, means, table.shape[1], int(np.diff(indptr).max()))


class SparsePoints(Space):
    """Under an angular metric the rows are scaled; centring stays implicit in their means."""

    def __init__(self, table: sparse.csr_array, metric: Metric) -> None:
        means = np.zeros(table.shape[0])
        if metric.is_angular:
            table, means = _normalised(table, metric)
        super().__init__(table, metric)
        self.arrays = SparseRows.of(table, means)

    def as_queries(self, table: Any) -> SparsePoints:
        return SparsePoints(sparse.csr_array(table, dtype=np.float64), self.metric)

    def build_index(self, algorithm: str, k: int, rng: np.random.Generator) -> Index:
        return ColumnIndex(self)

    def row_hashes(self) -> np.ndarray:
        return hash_sparse_rows(self.table)[self.rows]

    def squared_distances(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        arrays, left, right = self.arrays, self.rows[left], self.rows[right]
        parts = parallel_for(
            lambda a, b: _measure_pairs(arrays, left[a:b], arrays, right[a:b]),
            len(left),
            rows_per_chunk(2 * _MERGE_COST * arrays.longest),
        )
        return np.concatenate([np.empty(0), *parts])

    def patch_grams(self, queries: SparsePoints, patches: Neighborhoods) -> np.ndarray:
        centres, members = queries.rows[patches.owners], self.rows[patches.indices]
        to_centre = _measure_pairs(queries.arrays, centres, self.arrays, members)
        return grams_about_centre(squared_within_patches(self, patches, to_centre))


class _Indexed(NamedTuple):
    """Rows `rows` of a table, the same by column, and the sum of each one's powers."""

    table: SparseRows
    rows: np.ndarray
    columns: SparseRows
    sizes: np.ndarray


class ColumnIndex(Index):
    """Exact search. Shared columns give every distance roughly; close calls are then measured."""

    def __init__(self, space: SparsePoints) -> None:
        self.space = space
        table = space.table[space.rows]
        self.columns = SparseRows.of(table.T.tocsr(), space.arrays.means[space.rows])
        powers = np.abs(table.data) if space.metric.power == 1 else np.square(table.data)
        self.sizes = np.bincount(table.tocoo(copy=False).row, powers, len(space)).astype(float)

    def rank(self, queries: Any, ranking: Ranking) -> None:
        self._run(_search, queries, ranking.ids.shape[1], ranking)

    def count_nearer(self, queries: Any, limits: np.ndarray) -> np.ndarray:
        """How many rows have a squared norm from query q below `limits[q, j]`."""
        counts = np.zeros(limits.shape, np.int64)
        self._run(_count_nearer, queries, limits.shape[1], limits, counts)
        return counts

    def _run(self, task: Any, queries: Any, k: int, *results: Any) -> None:
        space = self.space
        indexed = _Indexed(space.arrays, space.rows, self.columns, self.sizes)
        # A difference has no more non-zero columns than its two rows together.
        longest = space.arrays.longest + queries.arrays.longest
        norm = space.metric.power, space.metric.euclidean_reach(longest)
        parallel_for(
            lambda a, b: task(indexed, queries.arrays, queries.rows, a, b, norm, *results),
            len(queries),
            rows_per_chunk(len(space) + _MERGE_COST * k * longest),
        )


def hash_sparse_rows(table: sparse.csr_array) -> np.ndarray:
    """One hash per row, blind to stored zeros."""
    bits = (table.data + 0.0).view(np.uint64)
    mixed = (bits ^ (bits >> np.uint64(33))) * column_salts(table.shape[1])[table.indices]
    return np.diff(np.cumulative_sum(mixed, include_initial=True)[table.indptr])


def _normalised(table: sparse.csr_array, metric: Metric) -> tuple[sparse.csr_array, np.ndarray]:
    n_rows, n_columns = table.shape
    means = table.sum(axis=1) / n_columns if metric.name == "correlation" else np.zeros(n_rows)
    uncentred = table.power(2).sum(axis=1)
    squared = uncentred - n_columns * means**2
    if (is_flat := squared <= 1e-14 * uncentred).any():
        refuse_directionless(int(is_flat.argmax()), metric)
    lengths = np.sqrt(squared)
    values = table.data / np.repeat(lengths, np.diff(table.indptr))
    return sparse.csr_array((values, table.indices, table.indptr), table.shape), means / lengths


@inline
def squared_gap(
    a: SparseRows, i: int, b: SparseRows, j: int, power: float, aligned: np.ndarray
) -> float:
    """The squared norm of row i of a less row j of b; `aligned` receives their merged entries."""
    p, p_end = np.uint64(a.indptr[i]), np.uint64(a.indptr[i + 1])
    q, q_end = np.uint64(b.indptr[j]), np.uint64(b.indptr[j + 1])
    a_mean, b_mean, count, one = a.means[i], b.means[j], np.uint64(0), np.uint64(1)
    while p < p_end and q < q_end:  # without a branch to mispredict
        in_a, in_b = a.indices[p] <= b.indices[q], b.indices[q] <= a.indices[p]
        aligned[0, count] = a.values[p] * in_a - a_mean
        aligned[1, count] = b.values[q] * in_b - b_mean
        p, q, count = p + np.uint64(in_a), q + np.uint64(in_b), count + one
    for rest in range(p, p_end):
        aligned[0, count], aligned[1, count] = a.values[rest] - a_mean, -b_mean
        count += one
    for rest in range(q, q_end):
        aligned[0, count], aligned[1, count] = -a_mean, b.values[rest] - b_mean
        count += one
    shift = a_mean - b_mean
    merged = squared_norm(aligned[0][:count], aligned[1][:count], power)
    return merged + (a.n_columns - np.int64(count)) * shift * shift


@kernel
def _measure_pairs(a: SparseRows, left: np.ndarray, b: SparseRows, right: np.ndarray) -> np.ndarray:
    squared, aligned = np.empty(left.size), np.empty((2, a.longest + b.longest))
    for i in range(left.size):
        squared[i] = squared_gap(a, left[i], b, right[i], 2.0, aligned)
    return squared


@inline
def _bound_gaps(
    indexed: _Indexed, queries: SparseRows, row: int, power: float, bounds: np.ndarray
) -> float:
    """Bound the gaps to all rows from below, and return the query's own size.

    Bounds sum absolute gaps under the Manhattan metric, and squared ones otherwise.
    """
    columns, own_size = indexed.columns, 0.0
    for candidate in range(bounds.size):
        bounds[candidate] = 0.0
    for entry in range(queries.indptr[row], queries.indptr[row + 1]):
        value, column = queries.values[entry], queries.indices[entry]
        own_size += abs(value) if power == 1 else value * value
        for at in range(np.uint64(columns.indptr[column]), np.uint64(columns.indptr[column + 1])):
            other = columns.values[at]
            saved = (
                abs(value) + abs(other) - abs(value - other) if power == 1 else 2 * value * other
            )
            bounds[np.uint32(columns.indices[at])] += saved
    own_mean = queries.means[row]
    for candidate in range(bounds.size):
        shift = own_mean - columns.means[candidate]
        total = (own_size + indexed.sizes[candidate]) * (1 - _SLACK)
        bounds[candidate] = total - queries.n_columns * shift * shift - bounds[candidate]
    return own_size


@kernel
def _count_nearer(
    indexed: _Indexed, queries: SparseRows, query_rows: np.ndarray, start: int, stop: int,
    norm: tuple[float, float], limits: np.ndarray, counts: np.ndarray,
) -> None:  # fmt: skip
    (table, rows, _, sizes), (power, reach) = indexed, norm
    bounds, aligned = np.empty(rows.size), np.empty((2, table.longest + queries.longest))
    for query in range(start, stop):
        row, own_limits = query_rows[query], limits[query]
        own_size, widest = _bound_gaps(indexed, queries, row, power, bounds), 0.0
        for limit in own_limits:
            widest = max(widest, np.sqrt(limit) if power == 1 else limit * reach)
        for candidate in range(rows.size):
            if bounds[candidate] >= widest:
                continue
            low = max(bounds[candidate], 0.0)
            high = low + 2 * _SLACK * (own_size + sizes[candidate])
            low, high = (low * low, high * high) if power == 1 else (low, high)
            is_clear = (power == 1) | (power == 2)
            for limit in own_limits:
                is_clear &= (high < limit) | (low >= limit)
            if not is_clear:
                high = squared_gap(queries, row, table, rows[candidate], power, aligned)
            for j in range(own_limits.size):
                counts[query, j] += high < own_limits[j]


@kernel
def _search(
    indexed: _Indexed, queries: SparseRows, query_rows: np.ndarray, start: int, stop: int,
    norm: tuple[float, float], ranking: Ranking,
) -> None:  # fmt: skip
    table, rows, (power, reach) = indexed.table, indexed.rows, norm
    padded, aligned = np.empty(rows.size + _LANES), np.empty((2, table.longest + queries.longest))
    for place in range(rows.size, padded.size):
        padded[place] = np.inf
    # One more for the query itself, and one whose bound can rule out all the rest.
    bounds, k = padded[: rows.size], ranking.ids.shape[1] + 2
    likeliest = Ranking(np.empty((1, k)), np.empty((1, k), np.int32), np.full(1, -1, np.int32))
    for query in range(start, stop):
        row = query_rows[query]
        _bound_gaps(indexed, queries, row, power, bounds)
        for place in range(k):
            likeliest.values[0, place], likeliest.ids[0, place] = np.inf, NOBODY
        for base in range(0, rows.size, _LANES):
            hits = lanes_below(load(padded, base, _LANES), likeliest.values[0, -1])
            while hits:
                candidate, hits = base + first_lane(hits), hits & (hits - 1)
                offer(likeliest, 0, bounds[candidate], candidate)
        limit = np.inf
        for turn in range(k + rows.size):  # measuring the likeliest first rules out most others
            if turn == k and limit < likeliest.values[0, -1]:
                break
            candidate = likeliest.ids[0, turn] if turn < k else turn - k
            if candidate != NOBODY and bounds[candidate] <= limit:
                value = squared_gap(queries, row, table, rows[candidate], power, aligned)
                offer(ranking, query, value, candidate)
                worst, bounds[candidate] = ranking.values[query, -1], np.nan
                limit = np.sqrt(worst) if power == 1 else worst * reach
