"""Approximate search: k-means cells, of which a query meets only those with the nearest centres.

Inside those cells the search is exact. How many to meet is measured, not assumed: the true
neighbours of a sample show the smallest count that reaches the promised recall.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from fastmanifold.neighbors.centroids import move_centres, nearest_centres
from fastmanifold.neighbors.index import offsets
from fastmanifold.neighbors.ranking import NOBODY, Ranking
from fastmanifold.neighbors.sketch import Sketcher
from fastmanifold.neighbors.tiles import (
    TILE_ROWS,
    Queries,
    TiledIndex,
    Tiles,
    make_queries,
    make_tiles,
    scan_tile,
)
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import parallel_for

RECALL = 0.98
_RECALL_SAMPLE = 1024
# The sample's recall must clear the promise by this many standard errors.
_STANDARD_ERRORS = 4
# Cells need only be compact, which a few steps on a sample achieve.
_LLOYD_STEPS = 5
_ROWS_PER_CENTRE = 48
# Multiply-adds in a task, about a tenth of a second.
_TASK_WORK = 5e9
_TASKS, _MAX_TASK_QUERIES = 32, 2048


class CellIndex(TiledIndex):
    """Cell c is made of tiles `first_tile[c]` to `first_tile[c + 1]`."""

    def __init__(
        self, space: Any, sketcher: Sketcher, sketches: np.ndarray, rng: np.random.Generator
    ) -> None:
        n_rows = len(space)
        n_cells = max(1, min(n_rows // (2 * TILE_ROWS), int(2 * np.sqrt(n_rows))))
        sample = sketches[rng.permutation(n_rows)[: _ROWS_PER_CENTRE * n_cells]]
        centres = sample[:n_cells]
        for _ in range(_LLOYD_STEPS):
            centres = move_centres(sample, centres)
        self.space, self.sketcher, self.centres = space, sketcher, centres
        self.cell_of, self.own_sketches = nearest_centres(sketches, centres), sketches
        self.seed, self.n_probes = int(rng.integers(2**31)), 1
        self.arrange(sketches)

    def arrange(self, sketches: np.ndarray) -> None:
        """Lay the rows out in tiles, cell by cell."""
        n_rows, n_cells = len(sketches), len(self.centres)
        bounds = offsets(np.bincount(self.cell_of, minlength=n_cells))
        starts = [np.arange(start, stop, TILE_ROWS) for start, stop in pairwise(bounds.tolist())]
        self.first_tile = offsets(np.array([len(cell) for cell in starts]))
        ids = np.argsort(self.cell_of, kind="stable").astype(np.int32)
        self.tiles = make_tiles(self.space, sketches, ids, np.concatenate([*starts, [n_rows]]))

    @property
    def order(self) -> np.ndarray:
        return self.tiles.ids

    def calibrate(self, queries: Any, k: int) -> None:
        sample = np.random.default_rng(self.seed).permutation(len(queries))[:_RECALL_SAMPLE]
        sketched = make_queries(queries.subset(sample), self.sketcher)
        truth = Ranking.empty(sample if queries is self.space else np.full(len(sample), -1), k)
        members, n_cells = np.arange(len(sample), dtype=np.int32), len(self.centres)
        self._probe(sketched, members, n_cells, truth)
        turn_of_cell = np.argsort(self._nearest_cells(sketched.sketches, n_cells), axis=1)
        cells = self.cell_of[np.where(truth.ids == NOBODY, 0, truth.ids)]
        turns = np.take_along_axis(turn_of_cell, cells, axis=1)

        def is_enough(n_probes: int) -> bool:
            recalls = (turns < n_probes).mean(axis=1)
            return recalls.mean() - _STANDARD_ERRORS * recalls.std() / len(sample) ** 0.5 >= RECALL

        self.n_probes = _first(is_enough, self.n_probes, n_cells)

    def rank(self, queries: Any, ranking: Ranking) -> None:
        sketched = self._sketched(queries)
        if queries is self.space:
            order = self.order
        else:
            order = np.argsort(nearest_centres(sketched.sketches, self.centres)).astype(np.int32)
        self._probe(sketched, order, self.n_probes, ranking)
        # Queries whose cells hold too few rows start again and meet every cell.
        short = np.flatnonzero(np.isinf(ranking.values[:, -1])).astype(np.int32)
        ranking.values[short], ranking.ids[short] = np.inf, NOBODY
        self._probe(sketched, short, len(self.centres), ranking)

    def _nearest_cells(self, sketches: np.ndarray, count: int) -> np.ndarray:
        centres = self.centres.astype(np.float64)  # so that no batch rounds to other cells
        remoteness = np.vecdot(centres, centres) / 2 - sketches @ centres.T
        nearest = np.argpartition(remoteness, count - 1, axis=1)[:, :count]
        turns = np.take_along_axis(remoteness, nearest, axis=1).argsort(axis=1)
        return np.take_along_axis(nearest, turns, axis=1)

    def _probe(self, queries: Queries, order: np.ndarray, n_probes: int, ranking: Ranking) -> None:
        def search(start: int, stop: int) -> None:
            members = order[start:stop]
            cells = self._nearest_cells(queries.sketches[members], n_probes)
            # Nearest cells first: they tighten the limits that prune the rest.
            for turn in (cells[:, :1], cells[:, 1:4], cells[:, 4:]):
                visits = np.sort((turn << 32 | members[:, None]).ravel())
                _visit(
                    self.tiles,
                    self.first_tile,
                    queries,
                    visits >> 32,
                    visits.astype(np.int32),
                    ranking,
                )

        work = self.tiles.columns.size * n_probes / len(self.centres)
        # The more queries a task has, the more of them use each row that it fetches.
        shared = np.clip(len(order) / _TASKS, TILE_ROWS, _MAX_TASK_QUERIES)
        parallel_for(search, len(order), max(16, int(min(_TASK_WORK / work, shared))))


def _first(holds: Callable[[int], bool], low: int, high: int) -> int:
    """The first count from `low` on, in steps of about 5%, for which `holds`; at most `high`."""
    while low < high and not holds(low):
        low += 1 + low // 20
    return min(low, high)


@kernel
def _visit(
    tiles: Tiles, first_tile: np.ndarray, queries: Queries, cells: np.ndarray,
    visitors: np.ndarray, ranking: Ranking,
) -> None:  # fmt: skip
    """Offer the rows of `cells[i]`, which is sorted, to query `visitors[i]`."""
    start = 0
    for stop in range(1, cells.size + 1):
        if stop == cells.size or cells[stop] != cells[start]:
            for tile in range(first_tile[cells[start]], first_tile[cells[start] + 1]):
                scan_tile(tiles, tile, queries, visitors[start:stop], ranking)
            start = stop
