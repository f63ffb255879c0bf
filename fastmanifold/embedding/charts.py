"""A chart is the embedding of one connected piece, with its rule for new points."""

from abc import ABC, abstractmethod

import numpy as np

from fastmanifold.alignment.weights import DEFAULT_REG, reconstruction_weights
from fastmanifold.embedding.local_map import blend
from fastmanifold.geodesic.dijkstra import Edges
from fastmanifold.geodesic.floyd_warshall import floyd_warshall
from fastmanifold.linalg.scaling import scale_matrix
from fastmanifold.neighbors.index import Neighborhoods, Space
from fastmanifold.neighbors.survey import Piece


class Chart(ABC):
    """`coordinates` has one row for each vertex of the piece."""

    coordinates: np.ndarray

    @abstractmethod
    def extend(self, queries: Space, patches: Neighborhoods) -> np.ndarray:
        """Coordinates for new points, given their neighbours among the piece's vertices."""


class LocalChart(Chart):
    """Places a new point by the weights that rebuild it from its neighbours."""

    def __init__(self, piece: Piece, coordinates: np.ndarray, reg: float = DEFAULT_REG) -> None:
        self.space, self.coordinates, self.reg = piece.space, np.ascontiguousarray(coordinates), reg

    def extend(self, queries: Space, patches: Neighborhoods) -> np.ndarray:
        weights = reconstruction_weights(self.space, queries, patches, self.reg)
        return blend(patches, weights, self.coordinates)


def island_chart(piece: Piece, n_components: int) -> Chart:
    """For a piece too small for the method's own solve: classical scaling of its path lengths."""
    lengths = floyd_warshall(Edges(*piece.graph[:3])).between(np.arange(len(piece)))
    return LocalChart(piece, scale_matrix(lengths**2, n_components).coordinates)
