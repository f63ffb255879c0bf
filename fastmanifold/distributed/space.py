"""The rows of a Dask array as a `Space`, so that every graph stage runs on them unchanged."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastmanifold.distributed.cells import Cells, Job, by_group
from fastmanifold.distributed.partition import Points
from fastmanifold.distributed.search import RemoteIndex
from fastmanifold.distributed.table import RemoteTable
from fastmanifold.neighbors.dense import DensePoints
from fastmanifold.neighbors.index import Index, Neighborhoods, PatchRows, Space, offsets
from fastmanifold.neighbors.metrics import EUCLIDEAN, Metric
from fastmanifold.neighbors.ranking import NOBODY
from fastmanifold.runtime.progress import stage


class RemoteSpace(Space):
    """Queries are subsets of this space, or new rows in the client's memory."""

    def __init__(self, table: RemoteTable, metric: Metric) -> None:
        if metric.name == "precomputed":
            raise ValueError(
                "metric='precomputed' cannot take a Dask array. Pass the features, or a SciPy "
                "sparse graph of the distances to each row's nearest neighbours."
            )
        if table.shape[0] >= NOBODY:
            raise ValueError(
                f"X has {table.shape[0]:,} rows; the limit is {NOBODY - 1:,}. Fit on a sample, and "
                "transform the rest."
            )
        super().__init__(table, metric)
        with stage("cells"):
            self.cells = Cells(table, metric)

    def as_queries(self, table: Any) -> Space:
        return DensePoints(table.toarray() if sparse.issparse(table) else table, self.metric)

    def build_index(self, algorithm: str, k: int, rng: np.random.Generator) -> Index:
        return RemoteIndex(self)

    def row_hashes(self) -> np.ndarray:
        return self.cells.hashes[self.rows]

    def squared_distances(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        pairs = Neighborhoods(np.arange(len(left) + 1), right, np.zeros(len(left)))
        squared = PatchRows(pairs.indptr, np.empty(len(left)))
        self.solve_patches(_measure, self.subset(left), pairs, squared)
        return squared.values

    def patch_grams(self, queries: Any, patches: Neighborhoods) -> np.ndarray:
        k = patches.largest
        grams = PatchRows(np.arange(len(queries) + 1), np.empty((len(queries), k, k)))
        self.solve_patches(_fill_grams, queries, patches, grams)
        return grams.values

    def solve_patches(
        self, solve: Callable[..., None], queries: Space, patches: Neighborhoods,
        *results: PatchRows,
    ) -> None:  # fmt: skip
        for chosen, parts in self.cells.run(self._jobs(solve, queries, patches, results)):
            for result, part in zip(results, parts, strict=True):
                result.values[_entries(result.indptr, chosen)] = part

    def _jobs(
        self, solve: Callable[..., None], queries: Space, patches: Neighborhoods,
        results: tuple[PatchRows, ...],
    ) -> Iterator[Job]:  # fmt: skip
        """A job for each cell's queries, halved until it needs few rows from other cells."""
        cells, is_new = self.cells, queries.table is not self.table
        anchors = self.rows[patches.indices[patches.indptr[:-1]]] if is_new else queries.rows
        pending = list(by_group(cells.cell_of[anchors], np.arange(len(queries))))[::-1]
        while pending:
            home, chosen = pending.pop()
            members = self.rows[patches.indices[_entries(patches.indptr, chosen)]].astype(np.int32)
            needed = np.unique(np.r_[members, anchors[chosen].astype(np.int32)])
            if len(chosen) > 1 and (cells.cell_of[needed] != home).sum() > cells.cell_rows // 2:
                in_turn = chosen[np.argsort(cells.turn[anchors[chosen]])]
                pending += [(home, half) for half in np.array_split(in_turn, 2)]
                continue
            centres = queries.table[queries.rows[chosen]] if is_new else anchors[chosen]
            layouts = [(_packed(r.indptr, chosen), r.values.shape[1:]) for r in results]
            lists = _packed(patches.indptr, chosen), members
            yield Job(partial(_solve, solve, centres, lists, layouts), needed, chosen)


def _packed(indptr: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Where the chosen runs start once the others are left out."""
    return offsets(indptr[chosen + 1] - indptr[chosen])


def _entries(indptr: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The positions in the chosen runs."""
    packed = _packed(indptr, chosen)
    return np.repeat(indptr[chosen] - packed[:-1], np.diff(packed)) + np.arange(packed[-1])


def _solve(
    solve: Callable[..., None], centres: np.ndarray, lists: tuple[np.ndarray, np.ndarray],
    layouts: list[tuple[np.ndarray, tuple[int, ...]]], points: Points, shared: None,
) -> list[np.ndarray]:  # fmt: skip
    """`centres` holds row numbers, or new rows themselves."""
    space, (indptr, members) = DensePoints(points.table, EUCLIDEAN), lists
    queries = space.as_queries(centres) if centres.ndim == 2 else space.subset(points.find(centres))
    patches = Neighborhoods(indptr, points.find(members).astype(np.int32), np.zeros(len(members)))
    results = [PatchRows(starts, np.zeros((starts[-1], *shape))) for starts, shape in layouts]
    solve(space, queries, patches, *results)
    return [result.values for result in results]


def _measure(space: Space, queries: Space, pairs: Neighborhoods, squared: PatchRows) -> None:
    squared.values[:] = space.squared_distances(queries.rows, pairs.indices)


def _fill_grams(space: Space, queries: Space, patches: Neighborhoods, grams: PatchRows) -> None:
    k = patches.largest
    grams.values[:, :k, :k] = space.patch_grams(queries, patches)
