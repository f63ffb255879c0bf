"""Diffusion maps (Coifman and Lafon 2006)."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastmanifold.embedding.charts import Chart
from fastmanifold.embedding.graph_base import GraphEmbedder
from fastmanifold.embedding.local_map import blend
from fastmanifold.linalg.laplacian import laplacian_eigenpairs
from fastmanifold.linalg.lowest import EIGEN_SOLVERS
from fastmanifold.neighbors.heat_kernel import HeatKernel, automatic_width, reach_of
from fastmanifold.neighbors.index import Neighborhoods, Space
from fastmanifold.neighbors.survey import GraphRule, Piece, Survey
from fastmanifold.runtime.progress import stage
from fastmanifold.validation import Seed, check_choice, check_number

# Nyström's rule divides by the eigenvalue, which a cut-off kernel does not give more exactly.
_MIN_DIVISOR = 1e-3


class DiffusionMap(GraphEmbedder):
    """Coordinates whose distances say how differently a random walk spreads from two points.

    The walk's kernel is exp(-distance² / epsilon). By default it joins all points between which it
    is above 0.001; `n_neighbors` or `radius` cuts it off there instead.

    Parameters
    ----------
    alpha : float between 0 and 1
        How much of the sampling density is divided out. 1 leaves the geometry alone, ½ gives
        Fokker-Planck dynamics, and 0 the plain graph Laplacian.
    diffusion_time : float
        Each axis is scaled by its eigenvalue to this power.
    epsilon : float or "auto"
        The kernel's width, in squared distance. "auto" is just wide enough for the thinly sampled
        regions, and then joins each point to 128 others at most.
    eigen_solver : {"auto", "cholesky", "dense"}
        "auto" takes the cheapest route that converges.
    {symmetrize}
    {graph parameters}

    Attributes
    ----------
    {graph attributes}

    Examples
    --------
    >>> import numpy as np
    >>> u = np.linspace(0, 2 * np.pi, 600, endpoint=False)
    >>> uneven = np.c_[np.cos(u + np.sin(u) / 2), np.sin(u + np.sin(u) / 2)]
    >>> model = DiffusionMap(n_components=4).fit(uneven)
    >>> (-4 * np.log(model.eigenvalues_) / model.epsilon_).round().tolist()
    [1.0, 1.0, 4.0, 4.0]
    """

    def __init__(
        self,
        *,
        n_neighbors: int | str | None = "auto",
        radius: float | None = None,
        n_components: int = 2,
        alpha: float = 1.0,
        diffusion_time: float = 1,
        epsilon: float | str = "auto",
        eigen_solver: str | None = "auto",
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
        self.alpha = alpha
        self.diffusion_time = diffusion_time
        self.epsilon = epsilon
        self.eigen_solver = eigen_solver
        self.symmetrize = symmetrize
        self.metric = metric
        self.p = p
        self.outliers = outliers
        self.neighbors_algorithm = neighbors_algorithm
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _embed(self, piece: Piece, rng: np.random.Generator) -> Chart:
        with stage("kernel"):
            epsilon = automatic_width(piece) if self.epsilon == "auto" else float(self.epsilon)
            kernel = HeatKernel(epsilon, self.alpha)
            weights = kernel.fit(piece, rng)
        rates, vectors = laplacian_eigenpairs(weights, self.n_components, self.eigen_solver)
        vectors *= np.sqrt(weights.diagonal.sum() + weights.values.sum())
        return DiffusionChart(kernel, np.maximum(1 - rates, 0), vectors, self.diffusion_time)

    def _graph_rule(self) -> GraphRule:
        rule = super()._graph_rule()
        if self.epsilon == "auto" or rule.n_neighbors or rule.radius:
            return rule
        return replace(rule, radius=reach_of(float(self.epsilon)))

    def _survey(self, space: Space, y: Any, rule: GraphRule, rng: np.random.Generator) -> Survey:
        try:
            return super()._survey(space, y, rule, rng)
        except (ValueError, MemoryError) as error:
            if rule.radius and self.radius is None and "radius" in str(error):
                remedy = "Raise" if isinstance(error, ValueError) else "Lower"
                error.add_note(
                    f"That radius is the reach of epsilon={self.epsilon:g}. {remedy} epsilon."
                )
            raise

    def _check_parameters(self) -> None:
        if check_number("alpha", self.alpha) > 1:
            raise ValueError(f"alpha must be between 0 and 1; got {self.alpha!r}")
        check_number("diffusion_time", self.diffusion_time)
        check_choice("eigen_solver", self.eigen_solver, EIGEN_SOLVERS)
        if self.epsilon != "auto":
            check_number("epsilon", self.epsilon, strict=True)

    @property
    def eigenvalues_(self) -> np.ndarray:
        """The walk's eigenvalue for each axis, in the largest component."""
        return self._largest_chart().eigenvalues

    @property
    def epsilon_(self) -> float:
        """The kernel's width in the largest component."""
        return self._largest_chart().kernel.epsilon

    def _largest_chart(self) -> DiffusionChart:
        self._check_fitted()
        return next(chart for chart in self._atlas.charts if isinstance(chart, DiffusionChart))


class DiffusionChart(Chart):
    """Places a new point by Nyström's rule: where one step of the walk takes it, over λ."""

    def __init__(
        self, kernel: HeatKernel, eigenvalues: np.ndarray, vectors: np.ndarray, time: float
    ) -> None:
        self.kernel, self.eigenvalues = kernel, eigenvalues
        self.coordinates = vectors * eigenvalues**time

    def extend(self, queries: Space, patches: Neighborhoods) -> np.ndarray:
        patches, chances = self.kernel.first_steps(queries, patches)
        divisors = np.maximum(self.eigenvalues, _MIN_DIVISOR)
        return blend(patches, chances, self.coordinates) / divisors
