"""Laplacian eigenmaps (Belkin and Niyogi 2003)."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fastmanifold.embedding.charts import Chart
from fastmanifold.embedding.graph_base import GraphEmbedder
from fastmanifold.embedding.local_map import blend
from fastmanifold.linalg.laplacian import laplacian_eigenpairs
from fastmanifold.linalg.lowest import EIGEN_SOLVERS
from fastmanifold.linalg.symmetric import SymmetricMatrix
from fastmanifold.neighbors.affinity import AFFINITIES, Affinity, weights_as_lengths
from fastmanifold.neighbors.index import Neighborhoods, Space
from fastmanifold.neighbors.metrics import resolve_metric
from fastmanifold.neighbors.precomputed import GivenDistances, check_square
from fastmanifold.neighbors.survey import GraphRule, Piece
from fastmanifold.runtime import memory
from fastmanifold.validation import Seed, check_choice, check_number

# Nyström's rule divides by 1 - λ, which nears zero on tiny, almost complete graphs.
_MIN_DIVISOR = 0.25
# These affinities use every pair that has a weight, which a radius beyond all distances finds.
_ON_ALL_PAIRS, _EVERYWHERE = ("rbf", "precomputed"), 1e150
_BYTES_PER_PAIR = 80


class SpectralEmbedding(GraphEmbedder):
    """The smoothest non-constant functions on the neighbour graph.

    Parameters
    ----------
    affinity : {"nearest_neighbors", "binary", "heat", "rbf", "precomputed"}
        On the neighbour graph an edge weighs 1 if mutual and ½ otherwise, as in scikit-learn;
        always 1; or exp(-gamma · length²). "rbf" is the last between all pairs, in quadratic
        memory. With "precomputed", X is the matrix of weights, dense or sparse.
    gamma : float, optional
        For "heat". By default each edge takes one over the squared neighbourhood radius at the
        wider of its ends, which suits any scale and any density. For "rbf" the default is one
        over the median squared distance.
    eigen_solver : {"auto", "cholesky", "dense"}
        "auto" takes the cheapest route that converges; scikit-learn's other names mean the same.
    {symmetrize}
    {graph parameters}

    Attributes
    ----------
    {graph attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from fastmanifold import datasets
    >>> X, arc = datasets.make_helix(500)
    >>> Y = SpectralEmbedding(n_components=1).fit_transform(X)
    >>> bool(abs(np.corrcoef(Y[:, 0], arc[:, 0])[0, 1]) > 0.98)
    True
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int | str | None = "auto",
        radius: float | None = None,
        affinity: str = "nearest_neighbors",
        gamma: float | None = None,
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
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.affinity = affinity
        self.gamma = gamma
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
        affinity = Affinity.of(piece, self.affinity, self.gamma)
        weights = affinity.on_graph(piece)
        values, vectors = laplacian_eigenpairs(weights, self.n_components, self.eigen_solver)
        return SpectralChart(affinity, weights, values, vectors)

    def _graph_rule(self) -> GraphRule:
        rule = super()._graph_rule()
        if self.affinity in _ON_ALL_PAIRS:
            return replace(rule, n_neighbors=None, radius=_EVERYWHERE)
        return rule

    def _space(self, table: Any) -> Space:
        if self.affinity in _ON_ALL_PAIRS:
            n_pairs = table.size if self.affinity == "precomputed" else table.shape[0] ** 2
            purpose = f"affinity={self.affinity!r} on {table.shape[0]:,} rows"
            memory.require(_BYTES_PER_PAIR * n_pairs, purpose, "Use affinity='heat'.")
        if self.affinity != "precomputed":
            return super()._space(table)
        check_square(table, "affinity")
        given, symmetric = weights_as_lengths(table), weights_as_lengths(table / 2 + table.T / 2)
        return GivenDistances(symmetric, resolve_metric("precomputed")).known_by(given)

    def _transform(self, table: Any) -> np.ndarray:
        is_given = self.affinity == "precomputed"
        return super()._transform(weights_as_lengths(table) if is_given else table)

    def _learn_inverse(self, *arguments: Any, **options: Any) -> None:
        if self.affinity != "precomputed":
            super()._learn_inverse(*arguments, **options)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.affinity == "precomputed":
            tags.input_tags.pairwise = tags.input_tags.positive_only = True
        return tags

    def _check_parameters(self) -> None:
        if self.affinity == "precomputed_nearest_neighbors":
            raise ValueError("To pass distances, use metric='precomputed' and leave affinity out.")
        check_choice("affinity", self.affinity, AFFINITIES + _ON_ALL_PAIRS)
        check_choice("eigen_solver", self.eigen_solver, EIGEN_SOLVERS)
        if self.gamma is not None:
            check_number("gamma", self.gamma, strict=True)

    @property
    def eigenvalues_(self) -> np.ndarray:
        """The normalised Laplacian's eigenvalue for each axis, in the largest component."""
        return self._spectral_charts()[0].eigenvalues

    @property
    def affinity_matrix_(self) -> sparse.csr_array:
        """The weights between rows. Outliers and merged copies have none."""
        self._check_fitted()
        atlas, n = self._atlas, len(self.embedding_)
        values, left, right = [], [], []
        for chart, start in zip(self._spectral_charts(), atlas.bounds, strict=False):
            rows, weights = atlas.rows[start:], chart.weights
            values.append(weights.values)
            left.append(np.repeat(rows[: len(weights.diagonal)], np.diff(weights.indptr)))
            right.append(rows[weights.indices])
        entries = np.concatenate(values), (np.concatenate(left), np.concatenate(right))
        return sparse.csr_array(entries, (n, n))

    def _spectral_charts(self) -> list[SpectralChart]:
        self._check_fitted()
        return [chart for chart in self._atlas.charts if isinstance(chart, SpectralChart)]


class SpectralChart(Chart):
    """Places a new point by Nyström's rule: its neighbours' weighted mean, over 1 - λ."""

    def __init__(
        self, affinity: Affinity, weights: SymmetricMatrix, values: np.ndarray, vectors: np.ndarray
    ) -> None:
        self.affinity, self.weights = affinity, weights
        self.eigenvalues, self.coordinates = values, vectors

    def extend(self, queries: Space, patches: Neighborhoods) -> np.ndarray:
        weights = self.affinity.to_new_points(patches)
        totals = np.add.reduceat(weights, patches.indptr[:-1])
        divisors = np.outer(totals, np.maximum(1 - self.eigenvalues, _MIN_DIVISOR))
        return blend(patches, weights, self.coordinates) / divisors
