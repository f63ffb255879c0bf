"""Blocks of the distances between all rows, for the methods that need more than the nearest."""

from typing import Any

import numpy as np
from scipy import sparse

from fastmanifold.linalg.row_blocks import map_rows
from fastmanifold.neighbors.index import Space
from fastmanifold.neighbors.metrics import squared_norm
from fastmanifold.neighbors.sparse_points import SparsePoints, SparseRows, squared_gap
from fastmanifold.runtime.blas import gemm
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import parallel_for

# Up to this many columns, or for fewer queries than this, plain differences beat a product.
_PRODUCT_COLUMNS, _PRODUCT_QUERIES = 8, 4
_TILE = 256
# An expanded square this small beside the rows' own has lost digits, and is measured directly.
_CANCELLED = 1e-4
# Rounding in the user's matrix may leave it this far from symmetric, relative to its entries.
_ASYMMETRY = 1e-4


def distances_between(queries: Space, space: Space) -> np.ndarray:
    """A new float64 array with one row for each query. Equal rows are exactly 0 apart.

    A distance that a precomputed sparse graph does not store is NaN.
    """
    if space.metric.name == "precomputed":
        return _given_entries(queries.table, queries.rows, space.rows)
    squared, power = np.empty((len(queries), len(space))), space.metric.power
    if isinstance(space, SparsePoints) and isinstance(queries, SparsePoints):
        _sparse_block(queries.arrays, queries.rows, space.arrays, space.rows, power, squared)
    else:
        _dense_block(queries.table, queries.rows, space.table, space.rows, power, squared)
    return space.metric.from_squared_norm(squared)


def all_distances(space: Space) -> np.ndarray:
    """The whole square matrix."""

    def rows_of(positions: np.ndarray) -> np.ndarray:
        return distances_between(space.subset(positions), space)

    return map_rows(rows_of, _TILE // 4, np.arange(len(space)), len(space))


def _given_entries(table: Any, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Some rows and columns of a matrix as float64; a sparse matrix's zeros become NaN."""
    down, across = _as_slice(rows), _as_slice(columns)
    is_scattered = not isinstance(down, slice) and not isinstance(across, slice)
    block = table[np.ix_(rows, columns)] if is_scattered else table[down, across]
    if not sparse.issparse(block):
        return np.array(block, np.float64, order="C")
    block = block.toarray()
    block[block == 0] = np.nan
    return block


def check_not_negative(table: Any, what: str) -> None:
    """Refuse a negative entry, even beside NaN."""
    values = table.data if sparse.issparse(table) else table
    if values.size and (least := np.fmin.reduce(values, axis=None)) < 0:
        raise ValueError(f"Negative values in data: a {what} is {least:g}. None may be below 0.")


def check_symmetric(table: Any, what: str, *, zeros_are_unknown: bool = False) -> None:
    """Refuse a precomputed matrix that is not square, or differs from its transpose.

    An unknown entry, which is NaN or optionally a sparse matrix's zero, agrees with any other.
    """
    if table.shape[0] != table.shape[1]:
        raise ValueError(
            f"The precomputed {what} must be a square matrix; got shape {table.shape}."
        )

    def check(start: int, stop: int) -> None:
        lower, upper = table[start:stop, :stop], table[:stop, start:stop].T
        if sparse.issparse(table):
            lower, upper = lower.toarray(), upper.toarray()
            if zeros_are_unknown:
                lower[(lower == 0) | (upper == 0)] = np.nan
        gaps = np.abs(np.subtract(lower, upper, dtype=np.float64))
        if (is_off := gaps > _ASYMMETRY * np.fmax.reduce(np.abs(lower), axis=None)).any():
            row, column = np.unravel_index(is_off.argmax(), is_off.shape)
            raise ValueError(
                f"The precomputed {what} must be symmetric, but row {start + row}, column {column} "
                f"holds {lower[row, column]:g} and its mirror {upper[row, column]:g}. Average the "
                "matrix with its transpose."
            )

    parallel_for(check, table.shape[0], _TILE // 4)


def _as_slice(positions: np.ndarray) -> np.ndarray | slice:
    is_run = (np.diff(positions) == 1).all()
    return slice(positions[0], positions[-1] + 1) if is_run else positions


@kernel
def _dense_block(
    a: np.ndarray, a_rows: np.ndarray, b: np.ndarray, b_rows: np.ndarray, power: float,
    out: np.ndarray,
) -> None:  # fmt: skip
    """Squared norms of the differences between two sets of rows."""
    n_queries, n_columns = a_rows.size, a.shape[1]
    if power != 2 or n_queries < _PRODUCT_QUERIES:
        for j in range(b_rows.size):
            for i in range(n_queries):
                out[i, j] = squared_norm(a[a_rows[i]], b[b_rows[j]], power)
        return
    if n_columns <= _PRODUCT_COLUMNS:
        by_column = np.empty((n_columns, b_rows.size))
        for j in range(b_rows.size):
            for c in range(n_columns):
                by_column[c, j] = b[b_rows[j], c]
        for i in range(n_queries):
            sums = out[i]
            for c in range(n_columns):
                own, others = np.float64(a[a_rows[i], c]), by_column[c]
                for j in range(sums.size):
                    sums[j] = (others[j] - own) ** 2 + (sums[j] if c else 0.0)
        return
    origin, offsets = a[a_rows[0]], np.empty((n_queries + _TILE, n_columns))
    sizes = np.empty(len(offsets))
    for first in range(0, b_rows.size, _TILE):
        count = min(_TILE, b_rows.size - first)
        for at in range(n_queries if first else 0, n_queries + count):
            offset, size = offsets[at], 0.0
            for c in range(n_columns):
                value = (
                    np.float64(a[a_rows[at], c])
                    if at < n_queries
                    else np.float64(b[b_rows[first + at - n_queries], c])
                )
                offset[c] = value - np.float64(origin[c])
                size += offset[c] * offset[c]
            sizes[at] = size
        tile = out[:, first : first + count]
        gemm(
            -2.0,
            offsets[:n_queries],
            False,
            offsets[n_queries : n_queries + count],
            True,
            0.0,
            tile,
        )
        for i in range(n_queries):
            for j in range(count):
                both = sizes[i] + sizes[n_queries + j]
                tile[i, j] += both
                if tile[i, j] <= _CANCELLED * both:
                    tile[i, j] = squared_norm(a[a_rows[i]], b[b_rows[first + j]], 2.0)


@kernel
def _sparse_block(
    a: SparseRows, a_rows: np.ndarray, b: SparseRows, b_rows: np.ndarray, power: float,
    out: np.ndarray,
) -> None:  # fmt: skip
    """As `_dense_block`. Each query is spread out, so that a product needs no merging."""
    spread, aligned = np.zeros(a.n_columns), np.empty((2, a.longest + b.longest))
    for i in range(a_rows.size):
        row, own = a_rows[i], 0.0
        for entry in range(a.indptr[row], a.indptr[row + 1]):
            spread[a.indices[entry]] = a.values[entry]
            own += a.values[entry] ** 2
        for j in range(b_rows.size):
            other, both, shared = b_rows[j], own, 0.0
            if power == 2:
                for entry in range(b.indptr[other], b.indptr[other + 1]):
                    both += b.values[entry] ** 2
                    shared += b.values[entry] * spread[np.uint32(b.indices[entry])]
            value = both - 2 * shared - a.n_columns * (a.means[row] - b.means[other]) ** 2
            if power != 2 or value <= _CANCELLED * both:
                value = squared_gap(a, row, b, other, power, aligned)
            out[i, j] = value
        for entry in range(a.indptr[row], a.indptr[row + 1]):
            spread[a.indices[entry]] = 0.0
