"""Locally linear embedding (Roweis and Saul 2000), and its three variants."""

from typing import Any

import numpy as np

from fastmanifold.alignment.assembly import Constraints
from fastmanifold.alignment.flattening import with_flat_patches
from fastmanifold.alignment.isometry import stretches
from fastmanifold.alignment.modified import modified_constraints
from fastmanifold.alignment.solution import freest_coordinates
from fastmanifold.alignment.standard import lle_constraints
from fastmanifold.alignment.tangent import hessian_constraints, ltsa_constraints
from fastmanifold.alignment.weights import DEFAULT_REG
from fastmanifold.embedding.charts import Chart, LocalChart
from fastmanifold.embedding.graph_base import GraphEmbedder
from fastmanifold.linalg.lowest import EIGEN_SOLVERS
from fastmanifold.neighbors.survey import Piece
from fastmanifold.runtime.progress import stage
from fastmanifold.validation import Seed, check_choice, check_number

# Eigenvalues below this share of the mean diagonal entry differ only by rounding.
_NULL = 1e-14


class LocallyLinearEmbedding(GraphEmbedder):
    """Coordinates in which each point is the same mixture of its neighbours as in the data.

    Parameters
    ----------
    method : {"standard", "modified", "hessian", "ltsa"}
        One set of weights for each point; several sets; coordinates without curvature; or
        coordinates that are affine in each tangent space. The last three unroll without distortion.
    reg : float
        Regularisation of each local solve, relative to the neighbourhood's squared size.
    eigen_solver : {"auto", "cholesky", "dense"}
        "auto" takes the cheapest route that converges; scikit-learn's other names mean the same.
    {graph parameters}

    Attributes
    ----------
    {graph attributes}
    reconstruction_error_ : float
        The sum of the eigenvalues that belong to the embedding's axes.

    Examples
    --------
    >>> from fastmanifold import datasets
    >>> X, _ = datasets.make_swiss_roll(1500)
    >>> LocallyLinearEmbedding().fit_transform(X).shape
    (1500, 2)
    """

    def __init__(
        self,
        *,
        n_neighbors: int | str | None = "auto",
        radius: float | None = None,
        n_components: int = 2,
        method: str = "standard",
        reg: float = DEFAULT_REG,
        eigen_solver: str | None = "auto",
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
        self.method = method
        self.reg = reg
        self.eigen_solver = eigen_solver
        self.metric = metric
        self.p = p
        self.outliers = outliers
        self.neighbors_algorithm = neighbors_algorithm
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _embed(self, piece: Piece, rng: np.random.Generator) -> Chart:
        with stage("local weights"):
            constraints = self._constraints(piece)
        square = piece.neighborhoods if self.method == "standard" else None
        values, vectors = freest_coordinates(
            constraints, self.n_components, self.eigen_solver, square
        )
        self.reconstruction_error_ += float(values.sum())
        if self.method == "standard":
            self._unwhitening = np.eye(self.n_components)
            return LocalChart(piece, vectors, self.reg)
        # On flat data any turn of the eigenvectors is as good, so put the long axis first.
        if (n_null := np.count_nonzero(values < _NULL * constraints.trace / len(piece))) > 1:
            vectors[:, :n_null] @= stretches(piece, vectors[:, :n_null])[0]
        axes, factors = stretches(piece, vectors)
        self._unwhitening = axes * factors
        return LocalChart(piece, vectors, self.reg)

    def _constraints(self, piece: Piece) -> Constraints:
        space, patches, dimension = piece.space, piece.neighborhoods, int(self.n_components)
        if self.method == "standard":
            return lle_constraints(space, patches, self.reg)
        flat = with_flat_patches(piece, dimension)
        space, patches = flat.space, flat.neighborhoods
        if self.method == "modified":
            return modified_constraints(space, patches, dimension, self.reg)
        if self.method == "hessian":
            return hessian_constraints(space, patches, dimension)
        return ltsa_constraints(space, patches, dimension)

    def _fit(self, table: Any, y: Any) -> np.ndarray:
        self.reconstruction_error_ = 0.0
        return super()._fit(table, y)

    def _learn_inverse(
        self, table: Any, embedding: np.ndarray, groups: np.ndarray | None = None
    ) -> None:
        """Whitened neighbourhoods reach far along the long axis, so look for them unwhitened."""
        if self.method == "standard" or self.n_connected_components_ > 1:
            self._unwhitening = np.eye(self.n_components)
        else:
            self._unwhitening /= self._atlas.scales.T
            embedding = embedding @ self._unwhitening
        super()._learn_inverse(table, embedding, groups)

    def _inverse_transform(self, points: np.ndarray) -> np.ndarray:
        return super()._inverse_transform(points @ self._unwhitening)

    def _needs(self) -> tuple[int, int]:
        d = self.n_components
        k = d * (d + 3) // 2 if self.method == "hessian" else d + 1
        return k, k + 1

    def _check_parameters(self) -> None:
        check_choice("method", self.method, ("standard", "modified", "hessian", "ltsa"))
        check_choice("eigen_solver", self.eigen_solver, EIGEN_SOLVERS)
        check_number("reg", self.reg)
