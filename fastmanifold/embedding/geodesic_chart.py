"""Isomap's chart: classical scaling of path lengths from landmarks, or from every vertex."""

import numpy as np

from fastmanifold.embedding.charts import Chart
from fastmanifold.geodesic.dijkstra import Edges
from fastmanifold.geodesic.paths import distance_table
from fastmanifold.geodesic.shortcuts import DETOUR_RADII
from fastmanifold.geodesic.table import DistanceTable
from fastmanifold.linalg.scaling import (
    DENSE_ROWS,
    Scaling,
    negative_share,
    scale_matrix,
    scale_operator,
)
from fastmanifold.neighbors.graph import Graph
from fastmanifold.neighbors.index import Neighborhoods, Space
from fastmanifold.neighbors.survey import Piece
from fastmanifold.runtime.progress import stage

# The share of negative eigenvalues is taken among this many sources at most.
_SPECTRUM_SAMPLE = 500
# Up to this many further axes count, if they reach this share of the last wanted eigenvalue.
_RUNNERS_UP, _CLOSE = 6, 0.4


class GeodesicChart(Chart):
    """Path lengths are held in float32, in multiples of `unit`, the longest edge."""

    def __init__(self, graph: Graph, sources: np.ndarray, method: str, n_components: int) -> None:
        n = len(graph.indptr) - 1
        self.unit = float(graph.lengths.max())
        with stage("geodesics"):
            edges = Edges(graph.indptr, graph.indices, self._in_units(graph.lengths))
            self.table = distance_table(edges, sources, method)
        with stage("scaling"):
            if len(self.table.sources) == n:
                scaling = _scale(self.table, n_components)
                scaling.coordinates[self.table.sources] = scaling.coordinates.copy()
            else:
                scaling = _scale_landmarks(self.table, n_components)
        self.coordinates, self.origin = scaling.coordinates * self.unit, scaling.origin * self.unit
        self.eigenvalues = scaling.eigenvalues * self.unit**2
        self.axes = self.table.pad_axes(scaling.axes * self.unit)

    def extend(self, queries: Space, patches: Neighborhoods) -> np.ndarray:
        return self.place(patches)

    def place(self, access: Neighborhoods) -> np.ndarray:
        """Coordinates of points that are joined to the graph by the given edges."""
        access = Neighborhoods(access.indptr, access.indices, self._in_units(access.distances))
        return self.table.project_squares(access, self.axes) + self.origin

    def moments(self) -> np.ndarray:
        """Sums of the products of (1, path length, embedded distance) over source-vertex pairs."""
        points = self.coordinates / self.unit

        def add_up(lengths: np.ndarray, span: slice) -> np.ndarray:
            sums, terms = np.zeros((3, 3)), np.ones((3, len(points)))
            for path, source in zip(lengths.T, self.table.sources[span], strict=True):
                offsets = points - points[source]
                terms[1], terms[2] = path, np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
                sums += terms @ terms.T
                sums[0, 0] -= 1  # a source and itself are not a pair
            return sums

        units = np.array([1, self.unit, self.unit])
        return sum(self.table.for_each_tile(add_up)) * np.outer(units, units)

    def unexplained(self) -> float:
        """‖K - Y Yᵀ‖² for the implied inner products K; scaled up from the landmarks' columns."""
        table, points = self.table, self.coordinates / self.unit
        n, count = len(points), len(table.sources)
        row_sums = table.for_each_tile(lambda lengths, _: np.square(lengths, dtype=float).sum(1))
        row_means = np.sum(row_sums, axis=0) / count
        centred = points[table.sources] - points[table.sources].mean(axis=0)

        def add_up(lengths: np.ndarray, span: slice) -> float:
            products = (row_means[:, None] - np.square(lengths, dtype=float)) / 2
            return float(((products - products.mean(axis=0) - points @ centred[span].T) ** 2).sum())

        return sum(table.for_each_tile(add_up)) * self.unit**4 * n / count

    def negative_share(self) -> float:
        """How far the path lengths are from being Euclidean, between 0 and 1."""
        count = len(self.table.sources)
        sample = np.random.default_rng(0).permutation(count)[:_SPECTRUM_SAMPLE]
        return negative_share(self.table.between(sample) ** 2)

    def _in_units(self, lengths: np.ndarray) -> np.ndarray:
        return np.multiply(
            lengths, 1 / self.unit, np.empty(len(lengths), np.float32), casting="unsafe"
        )


class PrunedChart(GeodesicChart):
    """The chart of a graph that had shortcuts, which a new point must not bring back."""

    def extend(self, queries: Space, patches: Neighborhoods) -> np.ndarray:
        owners, points = patches.owners, self.coordinates[patches.indices]
        apart = np.linalg.norm(points - points[patches.indptr[owners]], axis=1)
        return self.place(patches.where(apart <= DETOUR_RADII * patches.radii[owners]))


class IndirectChart(Chart):
    """The chart of a graph whose edges are not plain distances, so that new points need more."""

    paths: GeodesicChart


def draw_vertices(piece: Piece, count: int | None, rng: np.random.Generator) -> np.ndarray:
    """Random vertices, or all. They go by row number, so the search has no say in the choice."""
    if count is None or count >= len(piece):
        return np.arange(len(piece))
    by_row = np.sort(piece.space.rows << 32 | np.arange(len(piece))).astype(np.int32)
    return np.sort(by_row[rng.choice(len(piece), count, replace=False)])


def _scale_landmarks(table: DistanceTable, n_components: int) -> Scaling:
    """Scale the landmarks, place every vertex, and turn to the principal axes of them all.

    A sample may rank axes of similar length wrongly, so the close runners-up take part in the turn.
    """
    wide = _scale(table, n_components + _RUNNERS_UP)
    values = wide.eigenvalues
    axes = wide.axes[:, (values > 0) & (values >= _CLOSE * values[n_components - 1])]
    points = table.project_vertices(table.pad_axes(axes))
    middle = np.full(len(points), 1 / len(points)) @ points
    points -= middle
    variances, turn = np.linalg.eigh(points.T @ points)
    kept = np.eye(len(turn), n_components)[::-1]  # largest first, then zeros if too few
    turn = turn @ kept
    return Scaling(points @ turn, variances @ kept, axes @ turn, -middle @ turn)


def _scale(table: DistanceTable, n_components: int) -> Scaling:
    count, n = len(table.sources), table.tiles.shape[1]
    if count < n / 4 or count <= max(DENSE_ROWS, 6 * n_components):
        return scale_matrix(table.between(np.arange(count)) ** 2, n_components)
    weights = np.zeros(n)

    def multiply(vector: np.ndarray) -> np.ndarray:
        weights[table.sources] = vector
        return table.sum_squares(weights)

    return scale_operator(multiply, count, n_components)
