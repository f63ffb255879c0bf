"""Maximum variance unfolding (Weinberger and Saul 2004)."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastmanifold.alignment.flattening import with_flat_patches
from fastmanifold.alignment.standard import lle_constraints
from fastmanifold.alignment.weights import DEFAULT_REG
from fastmanifold.embedding.charts import Chart, LocalChart
from fastmanifold.embedding.graph_base import GraphEmbedder
from fastmanifold.linalg.lanczos import ConvergenceError
from fastmanifold.linalg.laplacian import laplacian_eigenpairs
from fastmanifold.linalg.lowest import lowest_eigenpairs
from fastmanifold.linalg.reduced_unfolding import unfold_within
from fastmanifold.linalg.unfolding import Links, unfold
from fastmanifold.neighbors.affinity import Affinity
from fastmanifold.neighbors.cliques import all_links, sampled_links
from fastmanifold.neighbors.survey import Piece
from fastmanifold.runtime.progress import stage
from fastmanifold.validation import Seed, check_choice, check_number

# Up to these sizes the exact program takes seconds. Every equality costs time; few inequalities do.
EXACT_ROWS, EXACT_EQUALITIES = 600, 4000
# LLE's and the Laplacian's eigenvectors in the reduced form's basis, beyond `n_components`.
_SPARE_FUNCTIONS = (12, 2)
# The reduced form's time grows with the sixth power of its basis.
MAX_REDUCED_COMPONENTS = 20
# Sampled edges for each unknown of the reduced form.
_EDGES_PER_UNKNOWN = 50
# With a larger error than this, the iterate is not near any solution.
_USELESS = 0.05
# A function adds nothing to the basis unless this share of its squared length is new.
_NEW = 1e-6


class MaximumVarianceUnfolding(GraphEmbedder):
    """Pulls the points as far apart as the distances between neighbours allow.

    Parameters
    ----------
    constraints : {"inequality", "equality"}
        Whether distances may shrink. Equalities often make the data too rigid to unfold.
    edges : {"clique", "neighbor"}
        Whether distances among a point's neighbours count, or only those from the point to them.
        Lengths are Euclidean, or precomputed; `metric` chooses the neighbours.
    solver : {"auto", "exact", "reduced"}
        "exact" solves the semidefinite program, in cubic time. "reduced" approximates it within a
        few smooth functions, and lets edges stretch slightly. "auto" is exact up to 600 rows in a
        component, and 4,000 equalities.
    tol : float
        The duality gap and constraint violation at which the exact solver stops.
    {symmetrize}
    {graph parameters}

    Attributes
    ----------
    {graph attributes}

    Examples
    --------
    >>> import numpy as np
    >>> angles = 0.4 * np.arange(10)
    >>> arc = np.c_[np.cos(angles), np.sin(angles)]
    >>> model = MaximumVarianceUnfolding(n_neighbors=2, constraints="equality").fit(arc)
    >>> round(model.trace_, 2), model.duality_gap_ < 1e-4
    (12.53, True)
    """

    _has_units = True

    def __init__(
        self,
        *,
        n_neighbors: int | str | None = "auto",
        radius: float | None = None,
        n_components: int = 2,
        constraints: str = "inequality",
        edges: str = "clique",
        solver: str = "auto",
        tol: float = 1e-4,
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
        self.constraints = constraints
        self.edges = edges
        self.solver = solver
        self.tol = tol
        self.symmetrize = symmetrize
        self.metric = metric
        self.p = p
        self.outliers = outliers
        self.neighbors_algorithm = neighbors_algorithm
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _embed(self, piece: Piece, rng: np.random.Generator) -> Chart:
        if self.solver == "exact" or (self.solver == "auto" and len(piece) <= EXACT_ROWS):
            links = all_links(piece, self.edges == "clique")
            if self.solver == "exact" or self._may_shrink or len(links.left) <= EXACT_EQUALITIES:
                return self._solve_exactly(piece, links)
        return self._solve_reduced(piece, rng)

    def _solve_exactly(self, piece: Piece, links: Links) -> Chart:
        with stage("unfolding"):
            found = unfold(len(piece), links, self._may_shrink, self.tol)
        reached = f"a duality gap of {found.gap:.1e} and a violation of {found.violation:.1e}"
        if found.error > _USELESS:
            raise ConvergenceError(
                f"The unfolding stopped at {reached}, as happens when no points have exactly these "
                "distances. Use constraints='inequality', or solver='reduced'."
            )
        if found.error > self.tol:
            message = f"Rounding stopped the unfolding at {reached}, above tol={self.tol:g}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        values, vectors = np.linalg.eigh(found.gram)
        points = vectors * np.sqrt(np.maximum(values, 0))
        return UnfoldedChart(piece, points, self.n_components, found.bound, found.violation)

    def _solve_reduced(self, piece: Piece, rng: np.random.Generator) -> Chart:
        if self.n_components > MAX_REDUCED_COMPONENTS:
            raise ValueError(
                f"The reduced form finds at most {MAX_REDUCED_COMPONENTS} components. Lower "
                "n_components, or pass solver='exact'."
            )
        basis = _smooth_basis(piece, self.n_components)
        with stage("unfolding"):
            count = _EDGES_PER_UNKNOWN * basis.shape[1] ** 2 // 2
            left, right, squared = sampled_links(piece, self.edges == "clique", count, rng)
            # Errors count against the size of the neighbourhood, or the shortest edges would rule.
            sizes = np.zeros(len(piece))
            for ends in (left, right):
                np.maximum.at(sizes, ends, squared)
            units = (sizes[left] + sizes[right]) / 2
            differences = (basis[left] - basis[right]) / np.sqrt(units)[:, None]
            factor = unfold_within(differences, squared / units, self._may_shrink)
            errors = np.square(differences @ factor).sum(axis=1) - squared / units
            violation = max(errors.max(), 0 if self._may_shrink else -errors.min())
            axes, lengths, _ = np.linalg.svd(factor, full_matrices=False)
            points = basis @ (axes * lengths)[:, ::-1]
        return UnfoldedChart(piece, points, self.n_components, np.nan, violation)

    @property
    def _may_shrink(self) -> bool:
        return self.constraints == "inequality"

    def _check_parameters(self) -> None:
        check_choice("constraints", self.constraints, ("inequality", "equality"))
        check_choice("edges", self.edges, ("clique", "neighbor"))
        check_choice("solver", self.solver, ("auto", "exact", "reduced"))
        check_number("tol", self.tol, strict=True)

    @property
    def eigenvalues_(self) -> np.ndarray:
        """The whole spectrum of the unfolded points' inner products, in the largest component."""
        return self._unfolded_charts()[0].eigenvalues

    @property
    def trace_(self) -> float:
        """The objective: the unfolded points' sum of squares, over all axes and components."""
        return float(sum(chart.eigenvalues.sum() for chart in self._unfolded_charts()))

    @property
    def duality_gap_(self) -> float:
        """The share by which `trace_` is below a proven bound on it; NaN in the reduced form."""
        return 1 - self.trace_ / float(sum(chart.bound for chart in self._unfolded_charts()))

    @property
    def constraint_violation_(self) -> float:
        """The worst relative error of a squared length; on sampled edges in the reduced form."""
        return float(max(chart.violation for chart in self._unfolded_charts()))

    def _unfolded_charts(self) -> list[UnfoldedChart]:
        self._check_fitted()
        return [chart for chart in self._atlas.charts if isinstance(chart, UnfoldedChart)]


class UnfoldedChart(LocalChart):
    """The leading axes of `points`, whose orthogonal columns come smallest first."""

    def __init__(
        self, piece: Piece, points: np.ndarray, n_components: int, bound: float, violation: float
    ) -> None:
        leading = points[:, ::-1][:, :n_components]
        super().__init__(piece, np.pad(leading, ((0, 0), (0, n_components - leading.shape[1]))))
        self.eigenvalues = np.einsum("ij,ij->j", points, points)[::-1].copy()
        self.bound, self.violation = bound, violation


def _smooth_basis(piece: Piece, dimension: int) -> np.ndarray:
    """Orthonormal columns from the graph Laplacian's lowest eigenvectors, and from LLE's.

    The Laplacian's exist for any graph, but level off at its borders. LLE's stay straight there.
    """
    n_lle, n_laplacian = (min(dimension + spare, len(piece) - 2) for spare in _SPARE_FUNCTIONS)
    with stage("local weights"):
        space = with_flat_patches(piece, dimension).space
        constraints = lle_constraints(space, piece.neighborhoods, DEFAULT_REG)
        matrix, ones = constraints.assemble(), np.ones(len(piece))
    try:
        straight = lowest_eigenpairs(matrix, ones, n_lle, exact_multiply=constraints.multiply)[1]
    except ConvergenceError:
        straight, n_laplacian = np.empty((len(piece), 0)), n_lle
    weights = Affinity.of(piece, "nearest_neighbors", None).on_graph(piece)
    basis = np.c_[straight, laplacian_eigenpairs(weights, n_laplacian).vectors]
    basis -= basis.mean(axis=0)
    basis /= np.linalg.norm(basis, axis=0)
    overlaps, mixes = np.linalg.eigh(basis.T @ basis)
    is_new = overlaps > _NEW
    return basis @ (mixes[:, is_new] / np.sqrt(overlaps[is_new]))
