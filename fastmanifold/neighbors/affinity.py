"""Edge weights for the spectral methods."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastmanifold.linalg.symmetric import SymmetricMatrix
from fastmanifold.neighbors.index import Neighborhoods
from fastmanifold.neighbors.survey import Piece

AFFINITIES = ("nearest_neighbors", "binary", "heat")
# A heat weight that underflowed would leave a far point with no weights at all.
_MAX_EXPONENT = 200
# Given weights travel through the graph stages as lengths sqrt(_LOG_CEILING - log w), all positive.
_LOG_CEILING = 710.0


def weights_as_lengths(weights: Any) -> sparse.csr_array:
    """A graph whose edges an `Affinity` of kind "precomputed" gives these weights."""
    graph = sparse.csr_array(weights, dtype=np.float64, copy=True)
    graph.eliminate_zeros()
    if graph.nnz and graph.data.min() < 0:
        row, column = np.unravel_index(graph.argmin(), graph.shape)
        raise ValueError(
            f"Negative values in data: the affinity at row {row}, column {column} is "
            f"{graph[row, column]:g}. Affinities must be zero or more."
        )
    graph.data = np.sqrt(_LOG_CEILING - np.log(graph.data))
    return graph


class Affinity(NamedTuple):
    """One of `AFFINITIES`, "rbf" or "precomputed", with each vertex's neighbourhood radius."""

    kind: str
    gamma: float | None
    radii: np.ndarray

    @classmethod
    def of(cls, piece: Piece, kind: str, gamma: float | None) -> Affinity:
        radius = piece.rule.radius
        if kind == "rbf":
            kind, gamma = "heat", gamma or float(np.median(piece.neighborhoods.distances)) ** -2
        return cls(
            kind, gamma, np.full(len(piece), radius) if radius else piece.neighborhoods.radii
        )

    def on_graph(self, piece: Piece) -> SymmetricMatrix:
        """The weights of the piece's own edges."""
        graph = piece.graph
        weights = self._weigh(Neighborhoods(*graph[:3]), graph.is_mutual, self.radii)
        return SymmetricMatrix(np.zeros(len(piece)), graph.indptr, graph.indices, weights)

    def to_new_points(self, patches: Neighborhoods) -> np.ndarray:
        """The weights that new points' edges would have had."""
        return self._weigh(patches, patches.distances <= self.radii[patches.indices], patches.radii)

    def _weigh(
        self, edges: Neighborhoods, is_mutual: np.ndarray, own_radii: np.ndarray
    ) -> np.ndarray:
        if self.kind == "precomputed":
            return np.exp(_LOG_CEILING - edges.distances**2)
        if self.kind != "heat":
            return np.ones(len(is_mutual)) if self.kind == "binary" else 0.5 + 0.5 * is_mutual
        if self.gamma is None:
            widths = np.maximum(np.repeat(own_radii, edges.sizes), self.radii[edges.indices])
            return np.exp(-((edges.distances / widths) ** 2))
        return np.exp(-np.minimum(self.gamma * edges.distances**2, _MAX_EXPONENT))
