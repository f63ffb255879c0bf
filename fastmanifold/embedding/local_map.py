"""Maps by local linear reconstruction (Saul and Roweis 2003), to an embedding or from one."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fastmanifold.alignment.weights import DEFAULT_REG, reconstruction_weights
from fastmanifold.neighbors.duplicates import first_equal_rows
from fastmanifold.neighbors.index import Index, Neighborhoods, Space
from fastmanifold.neighbors.search import build_index, find_nearest
from fastmanifold.neighbors.survey import DEFAULT_NEIGHBORS
from fastmanifold.runtime import memory
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import parallel_for, rows_per_chunk
from fastmanifold.validation import is_remote

# New rows are mapped this many at a time, which bounds the memory beyond the result.
_BATCH_ROWS = 2**15
# A query this near a fitted point, relative to its farthest neighbour, is that point.
SAME_POINT = 1e-6


class LocalMap:
    """Sends each row of `source` to the same row of `targets`, and other points in between.

    With `groups`, one per row, only the rows in the group of a query's nearest row count.
    """

    def __init__(self, source: Space, targets: Any, groups: np.ndarray | None = None) -> None:
        self.source, self.targets, self.groups = source, targets, groups
        self.index: Index | None = None  # built on first use, since many fits never need it

    def __call__(self, table: Any) -> np.ndarray:
        index = self.index = self.index or self._build_index()
        return in_batches(lambda batch: self._map(index, batch), table, self.targets.shape[1])

    def _build_index(self) -> Index:
        distinct = self.source.subset(first_equal_rows(self.source) == np.arange(len(self.source)))
        return build_index(distinct, "auto", DEFAULT_NEIGHBORS, np.random.default_rng(0))

    def _map(self, index: Index, table: Any) -> np.ndarray:
        space, queries = index.space, index.space.as_queries(table)
        k = min(
            len(space),
            max(DEFAULT_NEIGHBORS, min(2 * space.table.shape[1], 2 * self.targets.shape[1])),
        )
        patches = find_nearest(index, queries, k)
        check_placeable(patches)
        if self.groups is not None:
            patches = within_nearest_group(patches, self.groups[space.rows[patches.indices]])
        is_known = is_fitted_point(patches)
        weights = reconstruction_weights(space, queries, patches, DEFAULT_REG)
        weights[np.repeat(is_known, patches.sizes)] = 0
        weights[patches.indptr[:-1][is_known]] = 1
        rows = space.rows[patches.indices].astype(np.int32)
        return blend(patches._replace(indices=rows), weights, self.targets)


def in_batches(apply: Callable[[Any], np.ndarray], table: Any, width: int) -> np.ndarray:
    """Map a table's rows a batch at a time, to `width` columns."""
    n_rows = table.shape[0]
    memory.require(8 * n_rows * width, f"The result for {n_rows:,} rows", "Pass fewer at a time.")
    if n_rows <= _BATCH_ROWS:
        return apply(table)
    result = np.empty((n_rows, width))
    for start in range(0, n_rows, _BATCH_ROWS):
        result[start : start + _BATCH_ROWS] = apply(table[start : start + _BATCH_ROWS])
    return result


def check_placeable(patches: Neighborhoods) -> None:
    """Refuse queries for which a precomputed graph holds no usable distance."""
    if not patches.sizes.all():
        raise ValueError(
            f"{(patches.sizes == 0).sum()} rows of the precomputed graph store no distance to any "
            "fitted row, so they cannot be placed. Store each row's nearest training rows."
        )


def is_fitted_point(patches: Neighborhoods) -> np.ndarray:
    """Whether each query is its own nearest neighbour. No rule would reproduce that exactly."""
    nearest, farthest = (
        patches.distances[patches.indptr[:-1]],
        patches.distances[patches.indptr[1:] - 1],
    )
    return nearest <= SAME_POINT * farthest


def within_nearest_group(patches: Neighborhoods, groups: np.ndarray) -> Neighborhoods:
    """Drop the entries whose group differs from that of their query's first."""
    return patches.where(groups == np.repeat(groups[patches.indptr[:-1]], patches.sizes))


def blend(patches: Neighborhoods, weights: np.ndarray, targets: Any) -> np.ndarray:
    """For each query, the weighted sum of its neighbours' rows of `targets`."""
    shape = (len(patches.indptr) - 1, targets.shape[1])
    if is_remote(targets):
        return targets.blend(patches, weights)
    if sparse.issparse(targets):
        entries = (weights, patches.indices, patches.indptr)
        return (sparse.csr_array(entries, (shape[0], targets.shape[0])) @ targets).toarray()
    sums = np.zeros(shape)
    parallel_for(
        lambda start, stop: _blend(patches, weights, targets, start, stop, sums),
        shape[0],
        rows_per_chunk(DEFAULT_NEIGHBORS * (8 + shape[1])),
    )
    return sums


@kernel
def _blend(
    patches: Neighborhoods, weights: np.ndarray, targets: np.ndarray, start: int, stop: int,
    sums: np.ndarray,
) -> None:  # fmt: skip
    for query in range(start, stop):
        summed = sums[query]
        for entry in range(patches.indptr[query], patches.indptr[query + 1]):
            target, weight = targets[patches.indices[entry]], weights[entry]
            for j in range(summed.size):
                summed[j] += weight * target[j]
