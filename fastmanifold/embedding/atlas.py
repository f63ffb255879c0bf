"""The charts of all pieces as one embedding, and the placing of new rows on it."""

from itertools import pairwise
from typing import Any

import numpy as np

from fastmanifold.embedding.charts import Chart
from fastmanifold.embedding.layout import pack, rough_centres
from fastmanifold.embedding.local_map import (
    check_placeable,
    in_batches,
    is_fitted_point,
    within_nearest_group,
)
from fastmanifold.embedding.signs import axis_signs
from fastmanifold.neighbors.graph import renumber
from fastmanifold.neighbors.index import Neighborhoods, Space, offsets
from fastmanifold.neighbors.search import find_nearest, find_within
from fastmanifold.neighbors.survey import Survey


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
        check_placeable(patches)
        nearest = self.vertex_of_id[patches.indices[patches.indptr[:-1]]]
        placed, new = self.coordinates[nearest], np.flatnonzero(~is_fitted_point(patches))
        if len(new) == 0:
            return placed
        new = new[nearest[new].argsort()]  # groups them by chart, and keeps neighbours in cache
        patches = renumber(patches, new, self.vertex_of_id)
        runs = [0, len(new)]
        if len(self.charts) > 1:
            patches = within_nearest_group(patches, self.chart_of_vertex[patches.indices])
            runs[1:1] = np.flatnonzero(np.diff(self.chart_of_vertex[nearest[new]])) + 1
        for start, stop in pairwise(runs):
            chosen, own = new[start:stop], patches.part(start, stop)
            chart = self.chart_of_vertex[nearest[chosen[0]]]
            own.indices[:] -= self.bounds[chart]
            extended = self.charts[chart].extend(queries.subset(chosen), own)
            placed[chosen] = extended * self.scales[chart] + self.shifts[chart]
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
