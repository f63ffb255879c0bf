"""The charts of all pieces as one embedding, and the placing of new rows on it."""

from typing import Any

import numpy as np

from fastmanifold.embedding.charts import Chart
from fastmanifold.embedding.layout import pack, rough_centres
from fastmanifold.embedding.local_map import SAME_POINT, check_placeable, in_batches
from fastmanifold.embedding.signs import axis_signs
from fastmanifold.neighbors.index import Neighborhoods, Space, offsets
from fastmanifold.neighbors.search import find_nearest, find_within
from fastmanifold.neighbors.survey import Survey
from fastmanifold.runtime.jit import kernel


class Atlas:
    """Chart c's coordinates appear in the embedding times `scales[c]` plus `shifts[c]`.

    Charts that are not in the data's units are resized to an area in proportion to their rows.
    """

    def __init__(self, space: Space, survey: Survey, charts: list[Chart], has_units: bool) -> None:
        self.charts, self.index, self.vertex_of_id = charts, survey.index, survey.vertex_of_id
        self.n_neighbors, self.radius = survey.n_neighbors, survey.pieces[0].rule.radius
        members = [piece.space.rows for piece in survey.pieces]
        sizes = np.array([len(rows) for rows in members])
        self.rows, self.bounds = np.concatenate(members), offsets(sizes)
        self.chart_of_vertex = np.repeat(np.arange(len(charts), dtype=np.int32), sizes)
        pairs = zip(charts, members, strict=True)
        self.scales = np.array([axis_signs(chart.coordinates, rows) for chart, rows in pairs])
        self.shifts = np.zeros_like(self.scales)
        self.coordinates = np.concatenate([chart.coordinates for chart in charts])
        if len(charts) > 1 and not has_units:
            spreads = (
                np.add.reduceat((self.coordinates**2).sum(axis=1), self.bounds[:-1]) / sizes**2
            )
            self.scales *= np.sqrt(spreads[0] / np.where(spreads > 0, spreads, spreads[0]))[:, None]
        self.coordinates *= np.repeat(self.scales, sizes, axis=0)
        if len(charts) > 1:
            low, high = (
                end.reduceat(self.coordinates, self.bounds[:-1]) for end in (np.minimum, np.maximum)
            )
            self.shifts = pack(low, high, rough_centres(space, members, low.shape[1]))
            self.coordinates += np.repeat(self.shifts, sizes, axis=0)

    def place(self, table: Any) -> np.ndarray:
        """Embed the rows of a table from `validation.as_table`."""
        as_queries = self.index.space.as_queries
        return in_batches(
            lambda batch: self.place_queries(as_queries(batch)), table, self.shifts.shape[1]
        )

    def place_queries(self, queries: Space) -> np.ndarray:
        """Embed each query by the rule of the chart that holds its nearest vertex."""
        patches = self._neighborhoods(queries)
        placed, nearest = (
            np.empty((len(queries), self.shifts.shape[1])),
            np.empty(len(queries), np.int32),
        )
        n_new = _copy_fitted(patches, self.vertex_of_id, self.coordinates, nearest, placed)
        if n_new < 0:
            check_placeable(patches)
        new = nearest.argsort()[len(queries) - n_new :]  # by chart, and with neighbours in cache
        local = Neighborhoods(
            np.empty(n_new + 1, np.int64),
            np.empty_like(patches.indices),
            np.empty_like(patches.distances),
        )
        runs = _localise(patches, new, self.vertex_of_id, self.chart_of_vertex, self.bounds, local)
        end = local.indptr[n_new]
        local = Neighborhoods(local.indptr, local.indices[:end], local.distances[:end])
        for chart, start, stop in runs.tolist():
            chosen = new[start:stop]
            extended = self.charts[chart].extend(queries.subset(chosen), local.part(start, stop))
            _shift_into(extended, self.scales, self.shifts, chart, chosen, placed)
        return placed

    def _neighborhoods(self, queries: Space) -> Neighborhoods:
        k = min(self.n_neighbors, len(self.index.space))
        if not self.radius:
            return find_nearest(self.index, queries, k)
        # A query with nothing in reach takes its k nearest instead.
        within = find_within(self.index, queries, self.radius)
        lonely = np.flatnonzero(within.sizes == 0)
        if len(lonely) == 0:
            return within
        nearest, sizes = find_nearest(self.index, queries.subset(lonely), k), within.sizes
        sizes[lonely], at = nearest.sizes, within.indptr[lonely][nearest.owners]
        indices = np.insert(within.indices, at, nearest.indices)
        return Neighborhoods(
            offsets(sizes), indices, np.insert(within.distances, at, nearest.distances)
        )


@kernel
def _copy_fitted(
    patches: Neighborhoods, vertex_of_id: np.ndarray, coordinates: np.ndarray, nearest: np.ndarray,
    placed: np.ndarray,
) -> int:  # fmt: skip
    """Place the queries that are vertices. Count the others, or return -1 if one has no neighbour.

    `nearest` receives the nearest vertex of each of the others, and -1 for the placed.
    """
    n_new = 0
    for query in range(nearest.size):
        first, end = patches.indptr[query], patches.indptr[query + 1]
        if first == end:
            return -1
        vertex = vertex_of_id[patches.indices[first]]
        is_new = patches.distances[first] > SAME_POINT * patches.distances[end - 1]
        nearest[query], n_new = vertex if is_new else -1, n_new + is_new
        for axis in range(placed.shape[1]):
            placed[query, axis] = coordinates[vertex, axis]
    return n_new


@kernel
def _localise(
    patches: Neighborhoods, queries: np.ndarray, vertex_of_id: np.ndarray,
    chart_of_vertex: np.ndarray, bounds: np.ndarray, local: Neighborhoods,
) -> np.ndarray:  # fmt: skip
    """List each query's neighbours in its nearest chart, as that chart numbers them.

    Returns (chart, start, stop) for each run of queries in the same chart.
    """
    runs, n_runs, at = np.empty((queries.size, 3), np.int64), 0, 0
    local.indptr[0] = 0
    for i in range(queries.size):
        first, end = patches.indptr[queries[i]], patches.indptr[queries[i] + 1]
        chart = chart_of_vertex[vertex_of_id[patches.indices[first]]]
        for entry in range(first, end):
            vertex = vertex_of_id[patches.indices[entry]]
            local.indices[at], local.distances[at] = (
                vertex - bounds[chart],
                patches.distances[entry],
            )
            at += chart_of_vertex[vertex] == chart
        if n_runs == 0 or runs[n_runs - 1, 0] != chart:
            runs[n_runs, 0], runs[n_runs, 1], n_runs = chart, i, n_runs + 1
        local.indptr[i + 1], runs[n_runs - 1, 2] = at, i + 1
    return runs[:n_runs]


@kernel
def _shift_into(
    points: np.ndarray, scales: np.ndarray, shifts: np.ndarray, chart: int, rows: np.ndarray,
    placed: np.ndarray,
) -> None:  # fmt: skip
    for i in range(rows.size):
        for axis in range(placed.shape[1]):
            placed[rows[i], axis] = points[i, axis] * scales[chart, axis] + shifts[chart, axis]
