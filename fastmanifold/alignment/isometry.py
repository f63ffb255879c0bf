"""The lengths that whitened coordinates have lost."""

import numpy as np

from fastmanifold.neighbors.cliques import sampled_links
from fastmanifold.neighbors.survey import Piece

_EDGES = 2000
# No direction is squeezed by more than the root of this against another.
_LEAST_SHARE = 1e-4


def stretches(piece: Piece, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal axes as columns, and the falling factors along them that restore edge lengths.

    In the data, edges point every way alike; the factors make them do so in the embedding too.
    """
    left, right, squared = sampled_links(piece, False, _EDGES, np.random.default_rng(0))
    steps = (coordinates[left] - coordinates[right]) / np.sqrt(squared)[:, None]
    spreads, axes = np.linalg.eigh(steps.T @ steps)
    return axes, np.maximum(spreads / spreads[-1], _LEAST_SHARE) ** -0.5
