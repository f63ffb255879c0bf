"""Exact search across cells, in two rounds.

Each query first searches its own cell. It then visits only the cells whose boxes come nearer than
the last neighbour found there. The client merges the lists.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastmanifold.distributed.cells import Cells, Job, by_group
from fastmanifold.distributed.partition import Points
from fastmanifold.neighbors.dense import DensePoints
from fastmanifold.neighbors.index import Index
from fastmanifold.neighbors.metrics import EUCLIDEAN, Metric
from fastmanifold.neighbors.ranking import NOBODY, Ranking, offer
from fastmanifold.neighbors.sketch_index import SketchIndex
from fastmanifold.neighbors.tiles import Queries, make_queries, sketch_limit
from fastmanifold.neighbors.tree_index import TreeIndex
from fastmanifold.runtime.jit import kernel

# Up to this many columns, a cell is searched by a tree on the rows themselves.
_TREE_COLUMNS = 10


class _Setting(NamedTuple):
    """What all jobs of a search share. `boxes` is (cells, 2, axes), and empty cells have none."""

    metric: Metric
    scale: float
    k: int
    boxes: np.ndarray


class _Asking(NamedTuple):
    """Queries: rows of the array or new `Points`, the row each must skip, and its limit."""

    points: np.ndarray | Points
    own_rows: np.ndarray
    limits: np.ndarray


class _Found(NamedTuple):
    """Candidates, as positions among the queries asked and the rows searched."""

    queries: np.ndarray
    members: np.ndarray
    values: np.ndarray
    visits: dict[int, np.ndarray]


class _Sketched(NamedTuple):
    """Answers for a `Sketcher` from sketches that were made already."""

    scale: float
    sketches: np.ndarray

    def sketch(self, data: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.sketches[rows]


class RemoteIndex(Index):
    """Holds nothing: indexing a cell takes far less time than searching it, so each job does."""

    def __init__(self, space: Any) -> None:
        self.space = space

    @property
    def order(self) -> np.ndarray:
        return np.argsort(self.space.cells.turn[self.space.rows]).astype(np.int32)

    def rank(self, queries: Any, ranking: Ranking) -> None:
        cells: Cells = self.space.cells
        rows = self.space.rows.astype(np.int32)
        members = dict(by_group(cells.cell_of[rows], np.arange(len(rows), dtype=np.int32)))
        if queries.table is cells.table:
            new, homes = None, cells.cell_of[queries.rows]
        else:
            new = cells.partition.sketch(queries.table[queries.rows])
            homes = cells.partition.cell_of(new)
        boxes, is_used = cells.boxes.copy(), np.isin(np.arange(len(cells.boxes)), list(members))
        boxes[~is_used, 0] = np.inf
        homes = np.where(is_used[homes], homes, is_used.argmax())
        scale, k = cells.partition.sketcher.scale, ranking.ids.shape[1]
        setting = _Setting(local_metric(cells.metric), scale, k, boxes)

        def job(cell: int, asked: np.ndarray, is_home: bool) -> Job:
            searched, own = rows[members[cell]], ranking.own[asked]
            points = new.take(asked) if new else queries.rows[asked].astype(np.int32)
            asking = _Asking(points, np.where(own < 0, -1, rows[own]), ranking.values[asked, -1])
            function = partial(_search_home, cell) if is_home else _search_away
            needed = searched if new else np.union1d(searched, points)
            return Job(
                partial(function, searched, asking), needed, (cell, asked), len(asked) if new else 0
            )

        def merge(jobs: Iterator[Job]) -> dict[int, list[np.ndarray]]:
            visitors: dict[int, list[np.ndarray]] = {}
            for (cell, asked), found in cells.run(jobs, setting):
                ids = members[cell][found.members]
                _offer_all(ranking, asked[found.queries], np.array(found.values), ids)
                for other, going in found.visits.items():
                    visitors.setdefault(other, []).append(asked[going])
            return visitors

        at_home = by_group(homes, np.arange(len(queries), dtype=np.int32))
        visitors = merge(job(cell, asked, True) for cell, asked in at_home)
        merge(
            job(cell, asked, False)
            for cell, parties in visitors.items()
            for asked in _parties(parties, cells.cell_rows // 2)
        )


def local_metric(metric: Metric) -> Metric:
    """Cells hold normalised rows under an angular metric, which are then compared plainly."""
    return EUCLIDEAN if metric.is_angular else metric


def _parties(parties: list[np.ndarray], limit: int) -> Iterator[np.ndarray]:
    """Small parties travel together. A large one goes alone, as its job may read a whole cell."""
    yield from (party for party in parties if 4 * len(party) > limit)
    if small := [party for party in parties if 4 * len(party) <= limit]:
        everyone = np.concatenate(small)
        yield from np.array_split(everyone, -(-len(everyone) // limit))


def _search_home(
    cell: int, searched: np.ndarray, asking: _Asking, points: Points, setting: _Setting
) -> _Found:
    ranking, queries, sketcher = _rank(searched, asking, points, setting)
    sketched, visits = make_queries(queries, sketcher), {}
    limits = _limits(sketched, ranking)
    coordinates = sketched.sketches[:, : setting.boxes.shape[2]].astype(np.float64)
    reach = np.sqrt(limits)[:, None]
    low, high = (coordinates - reach).min(axis=0), (coordinates + reach).max(axis=0)
    starts, ends = setting.boxes[:, 0], setting.boxes[:, 1]
    for other in np.flatnonzero(((starts <= high) & (ends >= low)).all(axis=1)).tolist():
        gaps = coordinates - np.clip(coordinates, starts[other], ends[other])
        is_near = np.vecdot(gaps, gaps) <= limits
        if other != cell and np.isfinite(starts[other, 0]) and is_near.any():
            visits[other] = np.flatnonzero(is_near).astype(np.int32)
    return _candidates(ranking, visits)


def _search_away(
    searched: np.ndarray, asking: _Asking, points: Points, setting: _Setting
) -> _Found:
    return _candidates(_rank(searched, asking, points, setting)[0], {})


def _rank(
    searched: np.ndarray, asking: _Asking, points: Points, setting: _Setting
) -> tuple[Ranking, DensePoints, Any]:
    """Ids are positions in `searched`, which is in the order that settles ties."""
    everything = DensePoints(points.table, setting.metric)
    space = everything.subset(points.find(searched))
    sketcher: Any = _Sketched(setting.scale, points.sketches)
    sketches, own = points.sketches[space.rows], np.full(len(asking.limits), -1)
    if isinstance(asking.points, Points):
        queries = DensePoints(asking.points.table, setting.metric)
        sketcher = _Sketched(setting.scale, asking.points.sketches)
    else:
        queries = everything.subset(points.find(asking.points))
        ids, has_own = np.full(len(everything), -1), asking.own_rows >= 0
        ids[space.rows] = np.arange(len(space))
        own[has_own] = ids[points.find(asking.own_rows[has_own])]
    ranking = Ranking.empty(own, setting.k)
    ranking.values[:] = asking.limits[:, None]
    is_narrow = points.table.shape[1] <= _TREE_COLUMNS
    index = TreeIndex(space) if is_narrow else SketchIndex(space, sketcher, sketches)
    is_itself = queries.table is space.table and np.array_equal(queries.rows, space.rows)
    index.rank(space if is_itself else queries, ranking)
    return ranking, queries, sketcher


def _candidates(ranking: Ranking, visits: dict[int, np.ndarray]) -> _Found:
    is_taken = ranking.ids != NOBODY
    queries = np.nonzero(is_taken)[0].astype(np.int32)
    return _Found(queries, ranking.ids[is_taken], ranking.values[is_taken], visits)


@kernel
def _limits(queries: Queries, ranking: Ranking) -> np.ndarray:
    """Each query's `sketch_limit`."""
    limits = np.empty(queries.rows.size)
    for query in range(limits.size):
        squared = 0.0
        for value in queries.sketches[query]:
            squared += np.float64(value) ** 2
        limits[query] = sketch_limit(queries, ranking, query, np.sqrt(squared))
    return limits


@kernel
def _offer_all(ranking: Ranking, queries: np.ndarray, values: np.ndarray, ids: np.ndarray) -> None:
    for i in range(queries.size):
        offer(ranking, queries[i], values[i], ids[i])
