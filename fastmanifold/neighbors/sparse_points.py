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

# Distances expanded into sums are trusted to this share of the rows' own sizes.
_SLACK = 1e-11


class SparseRows(NamedTuple):
    """CSR arrays. Row i stands for its entries less `means[i]`, in all `n_columns` columns."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    means: np.ndarray
    n_columns: int
    longest: int

    @classmethod
    def of(cls, table: Any, means: np.ndarray) -> "SparseRows":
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

    def as_queries(self, table: Any) -> "SparsePoints":
        return SparsePoints(sparse.csr_array(table, dtype=np.float64), self.metric)

    def build_index(self, algorithm: str, k: int, rng: np.random.Generator) -> Index:
        return ColumnIndex(self)

    def row_hashes(self) -> np.ndarray:
        return hash_sparse_rows(self.table)[self.rows]

    def squared_distances(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return _measure_pairs(self.arrays, self.rows[left], self.arrays, self.rows[right])

    def patch_grams(self, queries: "SparsePoints", patches: Neighborhoods) -> np.ndarray:
        centres, members = queries.rows[patches.owners], self.rows[patches.indices]
        to_centre = _measure_pairs(queries.arrays, centres, self.arrays, members)
        return grams_about_centre(squared_within_patches(self, patches, to_centre))


class ColumnIndex(Index):
    """Exact search. Shared columns give every distance roughly; close calls are then measured."""

    def __init__(self, space: SparsePoints) -> None:
        self.space = space
        table = space.table[space.rows]
        self.columns = SparseRows.of(table.T.tocsr(), space.arrays.means[space.rows])
        self.sizes = (abs(table) if space.metric.power == 1 else table.power(2)).sum(axis=1)

    def rank(self, queries: Any, ranking: Ranking) -> None:
        space, power = self.space, self.space.metric.power
        # A difference has no more non-zero columns than its two rows together.
        reach = space.metric.euclidean_reach(space.arrays.longest + queries.arrays.longest)

        def search(start: int, stop: int) -> None:
            indexed = (space.arrays, space.rows, self.columns, self.sizes)
            _search(indexed, queries.arrays, queries.rows, start, stop, (power, reach), ranking)

        parallel_for(search, len(queries), rows_per_chunk(len(space)))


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
    p, p_end, q, q_end, count = a.indptr[i], a.indptr[i + 1], b.indptr[j], b.indptr[j + 1], 0
    while p < p_end or q < q_end:
        in_a = p < p_end and (q == q_end or a.indices[p] <= b.indices[q])
        in_b = q < q_end and (p == p_end or b.indices[q] <= a.indices[p])
        aligned[0, count] = a.values[p] - a.means[i] if in_a else -a.means[i]
        aligned[1, count] = b.values[q] - b.means[j] if in_b else -b.means[j]
        p, q, count = p + in_a, q + in_b, count + 1
    shift = a.means[i] - b.means[j]
    merged = squared_norm(aligned[0][:count], aligned[1][:count], power)
    return merged + (a.n_columns - count) * shift * shift


@kernel
def _measure_pairs(a: SparseRows, left: np.ndarray, b: SparseRows, right: np.ndarray) -> np.ndarray:
    squared, aligned = np.empty(left.size), np.empty((2, a.longest + b.longest))
    for i in range(left.size):
        squared[i] = squared_gap(a, left[i], b, right[i], 2.0, aligned)
    return squared


@kernel
def _search(
    indexed: tuple[SparseRows, np.ndarray, SparseRows, np.ndarray], queries: SparseRows,
    query_rows: np.ndarray, start: int, stop: int, norm: tuple[float, float], ranking: Ranking,
) -> None:  # fmt: skip
    """Bounds sum absolute gaps under the Manhattan metric, and squared ones otherwise."""
    table, rows, columns, sizes = indexed
    power, reach = norm
    shared, aligned = np.zeros(rows.size), np.empty((2, table.longest + queries.longest))
    bounds, k = np.empty(rows.size), ranking.ids.shape[1] + 1
    likeliest = Ranking(np.empty((1, k)), np.empty((1, k), np.int32), np.full(1, -1, np.int32))
    for query in range(start, stop):
        row, own_size = query_rows[query], 0.0
        for entry in range(queries.indptr[row], queries.indptr[row + 1]):
            value, column = queries.values[entry], queries.indices[entry]
            own_size += abs(value) if power == 1 else value * value
            for at in range(
                np.uint64(columns.indptr[column]), np.uint64(columns.indptr[column + 1])
            ):
                other = columns.values[at]
                saved = (
                    abs(value) + abs(other) - abs(value - other)
                    if power == 1
                    else 2 * value * other
                )
                shared[np.uint32(columns.indices[at])] += saved
        for place in range(k):
            likeliest.values[0, place], likeliest.ids[0, place] = np.inf, NOBODY
        for candidate in range(rows.size):
            shift = queries.means[row] - columns.means[candidate]
            total = (own_size + sizes[candidate]) * (1 - _SLACK) - table.n_columns * shift * shift
            bounds[candidate], shared[candidate] = total - shared[candidate], 0.0
        for candidate in range(rows.size):
            if bounds[candidate] < likeliest.values[0, -1]:
                offer(likeliest, 0, bounds[candidate], candidate)
        limit = np.inf
        for turn in range(k + rows.size):  # measuring the likeliest first rules out most others
            candidate = likeliest.ids[0, turn] if turn < k else turn - k
            if candidate != NOBODY and bounds[candidate] <= limit:
                value = squared_gap(queries, row, table, rows[candidate], power, aligned)
                offer(ranking, query, value, candidate)
                worst, bounds[candidate] = ranking.values[query, -1], np.nan
                limit = np.sqrt(worst) if power == 1 else worst * reach
