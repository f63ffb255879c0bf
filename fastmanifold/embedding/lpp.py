"""Locality preserving projections (He and Niyogi 2003)."""

from typing import Any

import numpy as np
from scipy.linalg import eigh

from fastmanifold.embedding.base import Embedder, retained
from fastmanifold.embedding.graph_base import graph_rule
from fastmanifold.embedding.local_map import blend
from fastmanifold.linalg.lanczos import Eigenpairs
from fastmanifold.linalg.principal_axes import leading_signs, principal_axes
from fastmanifold.linalg.row_blocks import dense, project, sum_over_rows, typical_row
from fastmanifold.linalg.symmetric import SymmetricMatrix
from fastmanifold.neighbors.affinity import AFFINITIES, Affinity
from fastmanifold.neighbors.index import Neighborhoods
from fastmanifold.neighbors.metrics import resolve_metric
from fastmanifold.neighbors.search import (
    build_index,
    check_enough_rows,
    find_nearest,
    find_within,
    make_space,
)
from fastmanifold.neighbors.survey import Piece
from fastmanifold.runtime import memory
from fastmanifold.runtime.progress import stage
from fastmanifold.validation import (
    Seed,
    check_choice,
    check_integer,
    check_number,
    random_generator,
)

# With columns scaled alike, a direction with less than this share of the largest variance is null.
_NULL_VARIANCE = 1e-12
# Rows in a block of the products: enough to outweigh adding up the results.
_BLOCK_ROWS = 2048


class LocalityPreservingProjection(Embedder):
    """The linear map that keeps neighbours closest: Laplacian eigenmaps restricted to projections.

    Parameters
    ----------
    n_neighbors, radius, affinity, gamma, symmetrize, p, neighbors_algorithm
        The weighted graph, as in `SpectralEmbedding`. It need not be connected.
    n_components : int
        Dimensions of the embedding. Axes beyond the rank of X are zero.
    metric : str
        As in `SpectralEmbedding`, but not "precomputed": a projection needs features.
    n_jobs, random_state, verbose
        As in `SpectralEmbedding`.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    components_ : ndarray of shape (n_components, n_features)
        Each has its largest entry positive, and gives coordinates f with fᵀ D f = 1.
    eigenvalues_ : ndarray of shape (n_components,)
        fᵀ L f for each axis; 0 means that all neighbours agree.
    mean_ : ndarray of shape (n_features,)
        The mean of the rows, weighted by their degrees.

    Examples
    --------
    >>> two_lines = [[x, y] for x in range(30) for y in (0, 3)]
    >>> model = LocalityPreservingProjection(n_neighbors=2, n_components=1).fit(two_lines)
    >>> abs(model.components_ / model.components_.max()).round(6)
    array([[0., 1.]])
    """

    _only_multiplies = True

    def __init__(
        self,
        *,
        n_neighbors: int | str | None = "auto",
        radius: float | None = None,
        n_components: int = 2,
        affinity: str = "nearest_neighbors",
        gamma: float | None = None,
        symmetrize: str = "either",
        metric: str = "minkowski",
        p: float = 2,
        neighbors_algorithm: str = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.n_components = n_components
        self.affinity = affinity
        self.gamma = gamma
        self.symmetrize = symmetrize
        self.metric = metric
        self.p = p
        self.neighbors_algorithm = neighbors_algorithm
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, table: Any, y: Any) -> np.ndarray:
        count = check_integer("n_components", self.n_components)
        weights = self._weigh_neighbors(table)
        with stage("projection"):
            degrees = weights.multiply(np.ones(table.shape[0]))
            if table.shape[1] < table.shape[0]:
                self.mean_, (values, axes) = _smoothest_axes(table, weights, degrees, count)
            else:  # the rows span fewer dimensions than there are columns
                principal = principal_axes(table)
                basis = principal.whitening()
                reduced = project(table, principal.mean, basis)
                middle, (values, axes) = _smoothest_axes(reduced, weights, degrees, count)
                self.mean_ = principal.mean + middle * principal.variances**0.5 @ principal.axes
                axes = basis @ axes
            self.eigenvalues_, self.components_ = values, axes.T * leading_signs(axes.T)[:, None]
            embedding = self._transform(table)
        self._learn_inverse(retained(table), embedding)
        return embedding

    def _transform(self, table: Any) -> np.ndarray:
        return project(table, self.mean_, self.components_.T)

    def _weigh_neighbors(self, table: Any) -> SymmetricMatrix:
        check_choice("affinity", self.affinity, AFFINITIES)
        if self.gamma is not None:
            check_number("gamma", self.gamma, strict=True)
        if self.metric == "precomputed":
            raise ValueError("A projection needs features. For distances, use SpectralEmbedding.")
        rule = graph_rule(self.n_neighbors, self.radius, self.symmetrize, self.neighbors_algorithm)
        space = make_space(table, resolve_metric(self.metric, self.p))
        k = rule.neighbors_for(len(space))
        check_enough_rows(k, len(space))
        with stage("neighbours"):
            index = build_index(space, rule.algorithm, k, random_generator(self.random_state))
            lists = (
                find_within(index, space, rule.radius)
                if rule.radius
                else find_nearest(index, space, k)
            )
        if not lists.sizes.any():
            raise ValueError(f"No two rows lie within radius={self.radius:g}. Raise radius.")
        # Heat weights divide by these, and a row among its own copies has radius zero.
        piece = Piece(space, lists, rule)
        affinity = Affinity.of(piece, self.affinity, self.gamma)
        radii = np.maximum(affinity.radii, np.finfo(float).tiny)
        return affinity._replace(radii=radii).on_graph(piece)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _smoothest_axes(
    table: Any, weights: SymmetricMatrix, degrees: np.ndarray, count: int
) -> tuple[np.ndarray, Eigenpairs]:
    """The weighted mean, and the lowest solutions of XᵀLX a = λ XᵀDX a in the span of the rows."""
    mean, spread, roughness = _quadratic_forms(table, weights, degrees)
    if not spread.any():
        raise ValueError(
            "All joined rows of X are the same point, so there is nothing to embed. Pass rows that "
            "differ."
        )
    scales = np.where(spread.diagonal() > 0, spread.diagonal(), np.inf) ** -0.5
    variances, directions = np.linalg.eigh(spread * scales * scales[:, None])
    is_real = variances > _NULL_VARIANCE * variances[-1]
    whitening = scales[:, None] * directions[:, is_real] / np.sqrt(variances[is_real])
    found = min(count, whitening.shape[1])
    values, mixes = eigh(whitening.T @ roughness @ whitening, subset_by_index=(0, found - 1))
    missing = (0, count - found)
    return mean, Eigenpairs(
        np.pad(np.maximum(values, 0), missing), np.pad(whitening @ mixes, ((0, 0), missing))
    )


def _quadratic_forms(
    table: Any, weights: SymmetricMatrix, degrees: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weighted mean, and XᵀDX and XᵀLX about it."""
    n, width = table.shape
    memory.require(96 * width**2, f"A projection of {width:,} columns", "Reduce them with PCA.")
    origin, edges = typical_row(table), Neighborhoods(*weights[1:])
    degrees_column = degrees[:, None]

    def statistic(rows: np.ndarray) -> np.ndarray:
        start, stop = rows[0], rows[-1] + 1
        block, own, part = (
            dense(table[start:stop]),
            degrees_column[start:stop],
            edges.part(start, stop),
        )
        differences = own * block - blend(part, part.distances, table)
        offsets = block - origin
        rooted = offsets * np.sqrt(own)
        return np.vstack([own.T @ offsets, rooted.T @ rooted, offsets.T @ differences])

    sums = sum_over_rows(statistic, _BLOCK_ROWS, np.arange(n))
    drift, roughness = sums[0] / degrees.sum(), sums[1 + width :]
    return (
        origin + drift,
        sums[1 : 1 + width] - np.outer(sums[0], drift),
        (roughness + roughness.T) / 2,
    )
