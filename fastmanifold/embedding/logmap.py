"""Logmap (Brun, Westin, Herberthson and Knutsson 2005): Riemannian normal coordinates."""

from typing import Any

import numpy as np

from fastmanifold.embedding.charts import Chart
from fastmanifold.embedding.graph_base import GraphEmbedder
from fastmanifold.geodesic.dijkstra import Edges, dijkstra
from fastmanifold.geodesic.paths import distance_table
from fastmanifold.linalg.scaling import scale_matrix
from fastmanifold.neighbors.index import Neighborhoods, Space
from fastmanifold.neighbors.survey import GraphRule, Piece, Survey
from fastmanifold.runtime import memory
from fastmanifold.runtime.progress import stage
from fastmanifold.validation import Seed, check_integer

AUTO_REFERENCES = 256
# References must span many edges to average out the graph's zigzag, yet lie on a nearly flat patch.
_AUTO_SHARE = 1 / 8
_REFERENCES_PER_TERM = 4
# Enough remote points to surround the middle of a strip or a disc.
_CORNERS = 4
# Path lengths are float32, so a term of the quadratic that is this nearly dependent is dependent.
_DEPENDENT = 1e-5


class Logmap(GraphEmbedder):
    """Coordinates that keep each point's distance and direction from one base point.

    Parameters
    ----------
    base_point : int or "auto"
        The row that becomes the origin. "auto" takes one in the middle, as does every component
        that does not hold this row.
    n_references : int or "auto"
        Directions come from the paths to this many points nearest the base point. "auto" takes the
        nearest eighth of all points, thinned to 256.
    {symmetrize}
    {graph parameters}

    Attributes
    ----------
    {graph attributes}
    base_point_ : int
        The base point's row, in the largest component.

    Examples
    --------
    >>> from fastmanifold import datasets
    >>> X, _ = datasets.make_swiss_roll(1500)
    >>> abs(Logmap(base_point=7).fit_transform(X)[7]).tolist()
    [0.0, 0.0]
    """

    _has_units = True

    def __init__(
        self,
        *,
        n_neighbors: int | str | None = "auto",
        radius: float | None = None,
        n_components: int = 2,
        base_point: int | str = "auto",
        n_references: int | str = "auto",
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
        self.base_point = base_point
        self.n_references = n_references
        self.symmetrize = symmetrize
        self.metric = metric
        self.p = p
        self.outliers = outliers
        self.neighbors_algorithm = neighbors_algorithm
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _embed(self, piece: Piece, rng: np.random.Generator) -> Chart:
        graph, unit = piece.graph, float(piece.graph.lengths.max())
        edges = Edges(graph.indptr, graph.indices, (graph.lengths / unit).astype(np.float32))
        with stage("base point"):
            asked = np.flatnonzero(piece.space.rows == self._base_row)
            base = asked[0] if len(asked) else _middle(edges, np.argsort(piece.space.rows))
            references = self._references(piece, edges, base)
        return LogmapChart(edges, unit, base, references, self.n_components)

    def _references(self, piece: Piece, edges: Edges, base: int) -> np.ndarray:
        """Vertices near the base point, itself first."""
        paths = _paths_from(edges, base)
        paths[base] = -1
        count = self._most_references()
        if self.n_references == "auto":
            count = max(int(_AUTO_SHARE * len(piece)), _REFERENCES_PER_TERM * self._n_terms())
        near = np.flatnonzero(paths <= np.sort(paths)[min(count, len(piece)) - 1])
        near = near[np.lexsort((piece.space.rows[near], paths[near]))][:count]
        kept = min(len(near), self._most_references())
        return near[np.arange(kept) * len(near) // kept]

    def _n_terms(self) -> int:
        return (self.n_components + 1) * (self.n_components + 2) // 2

    def _most_references(self) -> int:
        if self.n_references == "auto":
            return max(AUTO_REFERENCES, _REFERENCES_PER_TERM * self._n_terms())
        return check_integer("n_references", self.n_references, self._n_terms())

    def _needs(self) -> tuple[int, int]:
        return 1, self._n_terms()

    def _check_parameters(self) -> None:
        self._most_references()
        if self.base_point != "auto":
            check_integer("base_point", self.base_point, 0)

    def _survey(self, space: Space, y: Any, rule: GraphRule, rng: np.random.Generator) -> Survey:
        asked = None if self.base_point == "auto" else int(self.base_point)
        if asked is not None and asked >= len(space):
            raise ValueError(f"base_point={asked} is out of range: X has {len(space)} rows.")
        n_bytes = 4 * len(space) * min(len(space), self._most_references())
        memory.require(n_bytes, f"Logmap on {len(space):,} rows", "Lower n_references.")
        found = super()._survey(space, y, rule, rng)
        if asked is not None and found.is_outlier[asked]:
            raise ValueError(
                f"base_point={asked} is an outlier. Choose another row, or pass outliers='keep'."
            )
        self._base_row = -1 if asked is None else int(found.first_like[asked])
        return found

    @property
    def base_point_(self) -> int:
        self._check_fitted()
        chart = next(chart for chart in self._atlas.charts if isinstance(chart, LogmapChart))
        return int(self._atlas.rows[chart.base])


class LogmapChart(Chart):
    """A point lies at its path length from the base point, against the gradient of that length.

    The gradient is the linear part of a quadratic fitted to the squared path lengths from the
    references, so it is one fixed mixture of them for every point.
    """

    def __init__(
        self, edges: Edges, unit: float, base: int, references: np.ndarray, n_components: int
    ) -> None:
        self.unit, self.base = unit, int(base)
        with stage("geodesics"):
            self.table = distance_table(edges, references, "auto")
        with stage("directions"):
            is_base = self.table.sources == base
            squared = self.table.between(np.arange(len(references))) ** 2
            tangent = scale_matrix(squared, n_components).coordinates
            slopes = _slope_weights(tangent - tangent[is_base])
            self.axes = self.table.pad_axes(np.c_[is_base, slopes])
            self.coordinates = self._from_polar(self.table.project_vertices(self.axes))

    def extend(self, queries: Space, patches: Neighborhoods) -> np.ndarray:
        access = patches._replace(distances=(patches.distances / self.unit).astype(np.float32))
        return self._from_polar(self.table.project_squares(access, self.axes))

    def _from_polar(self, projected: np.ndarray) -> np.ndarray:
        lengths, slopes = self.unit * np.sqrt(projected[:, 0]), projected[:, 1:]
        steepness = np.sqrt(np.vecdot(slopes, slopes))
        return slopes * (-lengths / np.where(steepness > 0, steepness, np.inf))[:, None]


def _paths_from(edges: Edges, source: int) -> np.ndarray:
    paths = np.empty((1, len(edges.indptr) - 1), np.float32)
    dijkstra(edges, np.array([source], np.int32), paths)
    return paths[0]


def _middle(edges: Edges, by_row: np.ndarray) -> int:
    """The vertex nearest, in mean square, to a few that are as far apart as can be."""
    gaps, spread = _paths_from(edges, by_row[0])[by_row], np.zeros(len(by_row))
    for corner in range(_CORNERS):
        paths = _paths_from(edges, by_row[gaps.argmax()])[by_row]
        gaps = np.minimum(gaps, paths) if corner else paths
        spread += paths**2
    return by_row[spread.argmin()]


def _slope_weights(tangent: np.ndarray) -> np.ndarray:
    """The mixture of values at these points that gives their quadratic fit's gradient at 0."""
    scales = np.abs(tangent).max(axis=0)
    scales[scales == 0] = 1
    unit, (a, b) = tangent / scales, np.triu_indices(len(scales))
    design = np.c_[unit, unit[:, a] * unit[:, b], np.ones(len(unit))]
    return np.linalg.pinv(design, _DEPENDENT)[: len(scales)].T / scales
