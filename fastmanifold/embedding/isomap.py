"""Isomap (Tenenbaum, de Silva and Langford 2000), exact or from landmarks."""

from typing import Any

import numpy as np

from fastmanifold.embedding.charts import Chart
from fastmanifold.embedding.geodesic_chart import (
    GeodesicChart,
    IndirectChart,
    PrunedChart,
    draw_vertices,
)
from fastmanifold.embedding.graph_base import GraphEmbedder
from fastmanifold.geodesic.paths import PATH_METHODS, write_rows
from fastmanifold.geodesic.shortcuts import may_have_shortcuts, without_shortcuts
from fastmanifold.geodesic.table import LANES
from fastmanifold.neighbors.bridges import bridged
from fastmanifold.neighbors.farthest import find_farthest
from fastmanifold.neighbors.index import Space
from fastmanifold.neighbors.joining import as_one_piece, with_entries
from fastmanifold.neighbors.survey import GraphRule, Piece, Survey
from fastmanifold.runtime import memory
from fastmanifold.runtime.progress import stage
from fastmanifold.runtime.threads import running
from fastmanifold.validation import Seed, check_choice, check_integer

# Up to here all path lengths take at most 1.6 GB.
EXACT_ROWS = 20_000
AUTO_LANDMARKS = 256
_LANDMARKS_PER_COMPONENT = 16


class Isomap(GraphEmbedder):
    """Coordinates whose distances match the lengths of shortest paths through the neighbour graph.

    Parameters
    ----------
    n_landmarks : int, "auto" or None
        Measure paths only from this many random points, which approximates the embedding in
        linear memory. None is exact. "auto" is exact up to 20,000 rows, and takes 256 beyond.
    path_method : {"auto", "D", "FW"}
        See `shortest_paths`.
    prune_shortcuts : bool
        Remove edges by which noise joins distant parts of the manifold. This acts only where it
        turns a poor embedding into a nearly perfect one, and so leaves other data alone.
    n_farthest : int
        Also join each point to this many points farthest from it. That keeps separate clusters
        connected and apart, for a picture; but those edges are chords, so nothing unrolls.
    {symmetrize}
    {graph parameters}

    Attributes
    ----------
    {graph attributes}
    n_landmarks_ : int or None
        The number of landmarks in each component larger than that; None if the fit is exact.
    n_pruned_edges_ : int
        How many shortcuts were removed.

    Examples
    --------
    >>> from fastmanifold import datasets
    >>> X, _ = datasets.make_swiss_roll(1500)
    >>> Isomap().fit(X).residual_variance_ < 0.001
    True
    """

    _has_units = True

    def __init__(
        self,
        *,
        n_neighbors: int | str | None = "auto",
        radius: float | None = None,
        n_components: int = 2,
        n_landmarks: int | str | None = "auto",
        path_method: str = "auto",
        prune_shortcuts: bool = True,
        n_farthest: int = 0,
        symmetrize: str = "either",
        metric: str = "minkowski",
        p: float = 2,
        outliers: str = "place",
        neighbors_algorithm: str = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.n_components = n_components
        self.n_landmarks = n_landmarks
        self.path_method = path_method
        self.prune_shortcuts = prune_shortcuts
        self.n_farthest = n_farthest
        self.symmetrize = symmetrize
        self.metric = metric
        self.p = p
        self.outliers = outliers
        self.neighbors_algorithm = neighbors_algorithm
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _embed(self, piece: Piece, rng: np.random.Generator) -> Chart:
        return self._scale_paths(piece, rng)

    def _scale_paths(self, piece: Piece, rng: np.random.Generator) -> GeodesicChart:
        sources = draw_vertices(piece, self.n_landmarks_, rng)
        chart = GeodesicChart(piece.graph, sources, self.path_method, self.n_components)
        may_prune = self.prune_shortcuts and not self.n_farthest
        if may_prune and may_have_shortcuts(chart.table, chart.coordinates):
            with stage("shortcuts"):
                probes, radii = draw_vertices(piece, LANES, rng), piece.neighborhoods.radii
                pruned = without_shortcuts(piece.graph, radii, probes, self.n_components)
            if pruned is not None:
                del chart  # two tables may not fit
                chart = PrunedChart(pruned, sources, self.path_method, self.n_components)
                self.n_pruned_edges_ += (len(piece.graph.indices) - len(pruned.indices)) // 2
        return chart

    def _needs(self) -> tuple[int, int]:
        return 1, self.n_components + 1

    def _check_parameters(self) -> None:
        check_choice("path_method", self.path_method, PATH_METHODS)
        check_choice("prune_shortcuts", self.prune_shortcuts, (True, False))
        check_integer("n_farthest", self.n_farthest, 0)
        if self.n_landmarks not in ("auto", None):
            check_integer("n_landmarks", self.n_landmarks, self.n_components + 1)

    def _survey(self, space: Space, y: Any, rule: GraphRule, rng: np.random.Generator) -> Survey:
        found = super()._survey(space, y, rule, rng)
        if self.n_farthest:
            with stage("farthest"):
                whole = as_one_piece(space, found.pieces)
                joined = with_entries(whole, find_farthest(whole.space, self.n_farthest))
                found = found._replace(pieces=[bridged(joined, whole.neighborhoods, rng)])
        sizes = np.array([len(piece) for piece in found.pieces], float)
        self.n_landmarks_: Any = self.n_landmarks
        self.n_pruned_edges_ = 0
        if self.n_landmarks == "auto":
            many = max(AUTO_LANDMARKS, _LANDMARKS_PER_COMPONENT * self.n_components)
            self.n_landmarks_ = None if sizes @ sizes <= EXACT_ROWS**2 else many
        if self.path_method == "FW" and (self.n_landmarks_ or np.inf) < sizes[0]:
            raise ValueError(
                "path_method='FW' finds all paths and cannot use landmarks. Pass n_landmarks=None, "
                "or path_method='auto'."
            )
        n_sources = np.minimum(sizes, self.n_landmarks_ or np.inf)
        memory.require(
            4 * sizes @ n_sources,
            f"Isomap on {sizes.sum():,.0f} rows with n_landmarks={self.n_landmarks!r}",
            "Lower n_landmarks." if self.n_landmarks_ else f"Pass n_landmarks={AUTO_LANDMARKS}.",
        )
        return found

    @property
    def residual_variance_(self) -> float:
        """1 - r² between path lengths and embedded distances, within components."""
        with running(self.n_jobs):
            sums = np.sum([chart.moments() for chart in self._geodesic_charts()], axis=0)
        means = sums[0, 1:] / sums[0, 0]
        (paths, both), (_, embedded) = sums[1:, 1:] / sums[0, 0] - np.outer(means, means)
        return (
            float(np.clip(1 - both / paths * both / embedded, 0, 1))
            if min(paths, embedded) > 0
            else 0.0
        )

    @property
    def eigenvalues_(self) -> np.ndarray:
        """The sum of squares along each axis, in the largest component."""
        return self._geodesic_charts()[0].eigenvalues

    @property
    def negative_share_(self) -> float:
        """The share of the largest component's spectrum that no flat embedding can represent."""
        return self._geodesic_charts()[0].negative_share()

    @property
    def dist_matrix_(self) -> np.ndarray:
        """All path lengths: infinite between components, and to outliers."""
        self._geodesic_charts()
        if self.n_landmarks_ is not None:
            raise AttributeError("dist_matrix_ needs all paths. Fit with n_landmarks=None.")
        n, bounds = len(self.embedding_), self._atlas.bounds
        memory.require(24 * n * n, "dist_matrix_", "Use shortest_paths from a few sources.")
        lengths = np.full((bounds[-1] + 1,) * 2, np.inf)  # outliers read the last row and column
        for chart, start, stop in zip(self._path_charts(), bounds, bounds[1:], strict=False):
            if isinstance(chart, GeodesicChart):
                block = lengths[start:stop, start:stop]
                write_rows(chart.table, np.arange(stop - start), block)
                block[:] = (block + block.T) * (chart.unit / 2)
        lengths = lengths[np.ix_(self._vertex_of_row, self._vertex_of_row)]
        np.fill_diagonal(lengths, 0)
        return lengths

    def reconstruction_error(self) -> float:
        """‖K - Y Yᵀ‖ / n, where K holds the inner products that the path lengths imply."""
        with running(self.n_jobs):
            squared = sum(chart.unexplained() for chart in self._geodesic_charts())
        return float(np.sqrt(squared) / len(self._atlas.rows))

    def _geodesic_charts(self) -> list[GeodesicChart]:
        return [chart for chart in self._path_charts() if isinstance(chart, GeodesicChart)]

    def _path_charts(self) -> list[Chart]:
        self._check_fitted()
        charts = self._atlas.charts
        return [chart.paths if isinstance(chart, IndirectChart) else chart for chart in charts]
