"""Conformal Isomap (de Silva and Tenenbaum 2003)."""

from dataclasses import replace

import numpy as np

from fastmanifold.embedding.charts import Chart
from fastmanifold.embedding.geodesic_chart import IndirectChart
from fastmanifold.embedding.isomap import Isomap
from fastmanifold.neighbors.index import Neighborhoods, Space
from fastmanifold.neighbors.survey import Piece
from fastmanifold.validation import Seed


class ConformalIsomap(Isomap):
    """Isomap with each edge measured in local spacings, which undoes maps that keep only angles.

    The hidden coordinates must be sampled uniformly, so that spacing shows the map's stretch.

    Parameters
    ----------
    n_landmarks, path_method, prune_shortcuts
        As in `Isomap`.
    {symmetrize}
    {graph parameters}

    Attributes
    ----------
    {graph attributes}

    Examples
    --------
    >>> from fastmanifold import datasets
    >>> X, _ = datasets.make_fishbowl(1500)
    >>> ConformalIsomap().fit(X).residual_variance_ < 0.01
    True
    """

    _has_units = False
    n_farthest = 0

    def __init__(
        self,
        *,
        n_neighbors: int | str | None = "auto",
        radius: float | None = None,
        n_components: int = 2,
        n_landmarks: int | str | None = "auto",
        path_method: str = "auto",
        prune_shortcuts: bool = True,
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
        self.symmetrize = symmetrize
        self.metric = metric
        self.p = p
        self.outliers = outliers
        self.neighbors_algorithm = neighbors_algorithm
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _embed(self, piece: Piece, rng: np.random.Generator) -> Chart:
        # Within a fixed radius the mean distance is the same everywhere, and the count varies.
        chart = ConformalChart(
            piece.neighborhoods, self.n_components if piece.rule.radius else None
        )
        lists = chart.rescaled(piece.neighborhoods, chart.roots)
        chart.paths = self._scale_paths(replace(piece, neighborhoods=lists), rng)
        chart.coordinates = chart.paths.coordinates
        return chart


class ConformalChart(IndirectChart):
    """An edge's length is divided by the geometric mean of the spacings at its ends."""

    def __init__(self, lists: Neighborhoods, dimension: int | None) -> None:
        self.dimension = dimension
        self.roots = self._root_spacings(lists)

    def extend(self, queries: Space, patches: Neighborhoods) -> np.ndarray:
        return self.paths.extend(queries, self.rescaled(patches, self._root_spacings(patches)))

    def rescaled(self, lists: Neighborhoods, own_roots: np.ndarray) -> Neighborhoods:
        divisors = self.roots[lists.indices]
        divisors *= np.repeat(own_roots, lists.sizes)
        return lists._replace(distances=np.divide(lists.distances, divisors, out=divisors))

    def _root_spacings(self, lists: Neighborhoods) -> np.ndarray:
        """The square root of each mean distance; a point that lists none takes the largest."""
        sizes = lists.sizes
        is_listing = sizes > 0
        means = np.add.reduceat(lists.distances, lists.indptr[:-1][is_listing]) / sizes[is_listing]
        if self.dimension:
            means /= sizes[is_listing] ** (1 / self.dimension)
        spacings = np.full(len(sizes), means.max())
        spacings[is_listing] = means
        return np.sqrt(spacings)
