"""A Gaussian kernel of one width on a neighbour graph, with the sampling density divided out.

Cutting the kernel off at a fixed count of neighbours, where it is still large, would bring the
density back. So unless the user fixed the graph, the graph is widened to the kernel's reach.
"""

import numpy as np

from fastmanifold.linalg.symmetric import SymmetricMatrix
from fastmanifold.neighbors.graph import label_components, symmetrize
from fastmanifold.neighbors.index import Index, Neighborhoods, Space
from fastmanifold.neighbors.joining import join_lists
from fastmanifold.neighbors.search import build_index, find_nearest
from fastmanifold.neighbors.survey import Piece
from fastmanifold.runtime import memory

# The exponent at which the kernel is cut. On a surface that lowers every decay rate by 0.7%.
_CUT_OFF = 7.0
# The automatic width gives this exponent to the edges that thinly sampled regions depend on.
_WEAKEST = 3.0
_THIN_QUANTILE = 0.9
# In many dimensions a kernel that reaches the loneliest point reaches nearly all pairs.
MAX_NEIGHBORS = 128
# An edge that underflowed would disconnect the graph.
_MAX_EXPONENT = 200


def reach_of(epsilon: float) -> float:
    """The distance at which a kernel of this width is cut."""
    return float(np.sqrt(_CUT_OFF * epsilon))


def automatic_width(piece: Piece) -> float:
    """A width that spans the thin regions' neighbourhoods, and leaves no group barely attached."""
    lists = piece.neighborhoods
    if piece.rule.radius:
        return piece.rule.radius**2 / _CUT_OFF
    if piece.rule.symmetrize == "mutual":
        lists = Neighborhoods(*piece.graph[:3])
    length = np.quantile(piece.neighborhoods.radii, _THIN_QUANTILE, method="higher")
    if piece.rule.n_neighbors:  # the graph stays as it is, so the kernel should end within it
        length = np.median(piece.neighborhoods.radii) or length
    length = length or lists.distances.max()
    while label_components(*lists.where(lists.distances <= length)[:2]).any():
        length *= 1.25
    return float(length**2 / _WEAKEST)


class HeatKernel:
    """exp(-r² / epsilon), divided by the density at each end to the power alpha."""

    def __init__(self, epsilon: float, alpha: float) -> None:
        self.epsilon, self.alpha = epsilon, alpha
        self.index: Index | None = None  # kept if the graph was widened

    def fit(self, piece: Piece, rng: np.random.Generator) -> SymmetricMatrix:
        """The kernel between the piece's vertices, each with itself included."""
        rule, n = piece.rule, len(piece)
        if rule.n_neighbors or rule.radius:
            graph = piece.graph
        else:
            purpose = f"The kernel between {n:,} rows"
            memory.require(40 * n * MAX_NEIGHBORS, purpose, "Pass n_neighbors=16.")
            self.index = build_index(piece.space, rule.algorithm, MAX_NEIGHBORS, rng)
            graph = symmetrize(self._within_reach(self.index, piece.space), rule.symmetrize)
        values = np.square(graph.lengths)
        values *= -1 / self.epsilon
        np.exp(np.maximum(values, -_MAX_EXPONENT, out=values), out=values)
        plain = SymmetricMatrix(np.ones(n), graph.indptr, graph.indices, values)
        self.discounts = plain.multiply(np.ones(n)) ** -float(self.alpha)
        values *= self.discounts[graph.indices]
        values *= np.repeat(self.discounts, np.diff(graph.indptr))
        return plain._replace(diagonal=self.discounts**2)

    def first_steps(
        self, queries: Space, patches: Neighborhoods
    ) -> tuple[Neighborhoods, np.ndarray]:
        """Where a walk from each new point can go, and with what chances."""
        if self.index is not None:
            near = self._within_reach(self.index, queries)
            # A query with nothing in reach keeps its nearest neighbours.
            patches = join_lists(near, patches.where(np.repeat(near.sizes == 0, patches.sizes)))
        firsts, sizes, squared = patches.indptr[:-1], patches.sizes, patches.distances**2
        weights = np.exp((np.repeat(squared[firsts], sizes) - squared) / self.epsilon)
        weights *= self.discounts[patches.indices]
        return patches, weights / np.repeat(np.add.reduceat(weights, firsts), sizes)

    def _within_reach(self, index: Index, queries: Space) -> Neighborhoods:
        most = min(MAX_NEIGHBORS, len(index.space))
        return find_nearest(index, queries, most, reach_of(self.epsilon))
