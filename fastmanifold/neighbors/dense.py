"""Rows of a dense array, in whatever dtype they came."""

from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from fastmanifold.neighbors.cell_index import CellIndex
from fastmanifold.neighbors.index import Index, Neighborhoods, Space
from fastmanifold.neighbors.metrics import Metric, squared_norm
from fastmanifold.neighbors.sketch import fit_sketcher
from fastmanifold.neighbors.sketch_index import SketchIndex
from fastmanifold.neighbors.tree_index import TreeIndex
from fastmanifold.runtime import memory
from fastmanifold.runtime.blas import gemm
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import parallel_for, rows_per_chunk

# Above this many columns, blocked products beat a tree on the raw columns.
_TREE_COLUMNS = 10
# "auto" stays exact up to this many rows, and beyond while a row takes no more multiply-adds.
_ALWAYS_EXACT_ROWS = 100_000
_CHEAP_WORK_PER_ROW = 3e6
# Below this many columns, a call to BLAS costs more than a patch's Gram matrix does.
_BLAS_COLUMNS = 8


class DensePoints(Space):
    """Under an angular metric the table is a normalised copy; otherwise it is the caller's."""

    def __init__(self, table: np.ndarray, metric: Metric) -> None:
        table = _normalised(table, metric) if metric.is_angular else table.view()
        table.flags.writeable = False  # one compiled form of each kernel serves all callers
        super().__init__(table, metric)

    def as_queries(self, table: Any) -> DensePoints:
        return DensePoints(table.toarray() if sparse.issparse(table) else table, self.metric)

    def build_index(self, algorithm: str, k: int, rng: np.random.Generator) -> Index:
        if self.table.shape[1] <= _TREE_COLUMNS:
            return TreeIndex(self)
        sketcher = fit_sketcher(self.table, self.rows, rng)
        sketches = sketcher.sketch(self.table, self.rows)
        if algorithm != "approximate":
            exact = SketchIndex(self, sketcher, sketches)
            must_be_exact = algorithm == "exact" or len(self) <= _ALWAYS_EXACT_ROWS
            if must_be_exact or exact.work_per_query(k) <= _CHEAP_WORK_PER_ROW:
                return exact
            del exact
        approximate = CellIndex(self, sketcher, sketches, rng)
        approximate.calibrate(self, k)
        return approximate

    def row_hashes(self) -> np.ndarray:
        hashes, salts = np.empty(len(self), np.uint64), column_salts(self.table.shape[1])
        parallel_for(
            lambda a, b: _hash_rows(self.table, self.rows[a:b], salts, hashes[a:b]),
            len(self),
            rows_per_chunk(len(salts)),
        )
        return hashes

    def squared_distances(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        squared, left, right = np.empty(len(left)), self.rows[left], self.rows[right]
        parallel_for(
            lambda a, b: _measure_pairs(self.table, left[a:b], right[a:b], squared[a:b]),
            len(left),
            rows_per_chunk(self.table.shape[1]),
        )
        return squared

    def patch_grams(self, queries: DensePoints, patches: Neighborhoods) -> np.ndarray:
        k = patches.largest
        grams = np.zeros((len(queries), k, k))
        _fill_grams(self.table, self.rows, queries.table, queries.rows, patches, grams)
        return grams


def column_salts(n_columns: int) -> np.ndarray:
    """Fixed odd multipliers, one per column, for hashing rows."""
    return np.random.default_rng(0).integers(2**64, size=n_columns, dtype=np.uint64) | np.uint64(1)


def refuse_directionless(row: int, metric: Metric) -> NoReturn:
    kind = "all zeros" if metric.name == "cosine" else "constant"
    raise ValueError(
        f"Row {row} (counting from 0) is {kind}, so its {metric.name} distance to other rows is "
        "undefined. Drop such rows, or use metric='euclidean'."
    )


def _normalised(table: np.ndarray, metric: Metric) -> np.ndarray:
    dtype = np.dtype(np.float64 if table.dtype == np.float64 else np.float32)
    purpose = f"A normalised copy of X for the {metric.name} metric"
    memory.require(table.size * dtype.itemsize, purpose, "Normalise X and use metric='euclidean'.")
    unit = np.empty(table.shape, dtype)

    def fill(start: int, stop: int) -> None:
        block = table[start:stop].astype(np.float64)
        if metric.name == "correlation":
            block -= block[:, :1].copy()  # makes a constant row exactly zero
            block -= block.mean(axis=1, keepdims=True)
        lengths = np.sqrt(np.vecdot(block, block))
        if not lengths.all():
            refuse_directionless(start + int(lengths.argmin()), metric)
        unit[start:stop] = block / lengths[:, None]

    parallel_for(fill, len(table), rows_per_chunk(16 * table.shape[1]))
    return unit


@kernel
def _hash_rows(data: np.ndarray, rows: np.ndarray, salts: np.ndarray, hashes: np.ndarray) -> None:
    for i in range(rows.size):
        row, mixed = data[rows[i]], np.uint64(0)
        for j in range(row.size):
            bits = np.float64(row[j]).view(np.uint64) if row[j] != 0 else np.uint64(0)  # -0.0 too
            mixed += (bits ^ (bits >> np.uint64(33))) * salts[j]
        hashes[i] = mixed


@kernel
def _measure_pairs(data: np.ndarray, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    for i in range(left.size):
        out[i] = squared_norm(data[left[i]], data[right[i]], 2.0)


@kernel
def _fill_grams(
    data: np.ndarray, rows: np.ndarray, query_data: np.ndarray, query_rows: np.ndarray,
    patches: Neighborhoods, grams: np.ndarray,
) -> None:  # fmt: skip
    n_columns = data.shape[1]
    offsets = np.empty((grams.shape[1], n_columns))
    for q in range(query_rows.size):
        members, gram = patches.indices[patches.indptr[q] : patches.indptr[q + 1]], grams[q]
        centre, k = query_data[query_rows[q]], members.size
        for a in range(k):
            row, offset = data[rows[members[a]]], offsets[a]
            for j in range(n_columns):
                offset[j] = np.float64(row[j]) - np.float64(centre[j])
        if n_columns >= _BLAS_COLUMNS:
            gemm(1.0, offsets[:k], False, offsets[:k], True, 0.0, gram[:k, :k])
            continue
        for j in range(n_columns):
            for a in range(k):
                for b in range(k):
                    gram[a, b] += offsets[a, j] * offsets[b, j]
