"""The pairs within patches: a point with each neighbour and, in a clique, those with each other.

Pairs are listed by row number, so that the search has no say in their order.
"""

import numpy as np
from scipy import sparse

from fastmanifold.linalg.unfolding import Links
from fastmanifold.neighbors.index import Neighborhoods
from fastmanifold.neighbors.survey import Piece


def all_links(piece: Piece, is_clique: bool) -> Links:
    """Each pair once."""
    n, by_row, patches = len(piece), np.argsort(piece.space.rows), _patches(piece)
    listed = sparse.csr_array(
        (np.ones(len(patches.indices)), patches.indices, patches.indptr), (n, n)
    )
    joined = listed + listed.T + (listed.T @ listed if is_clique else 0)
    pairs = sparse.triu(joined[by_row][:, by_row], 1, "csr").sorted_indices().tocoo()
    return _measured(piece, by_row[pairs.row], by_row[pairs.col])


def sampled_links(piece: Piece, is_clique: bool, count: int, rng: np.random.Generator) -> Links:
    """Random pairs, from patches that take turns."""
    by_row, patches = np.argsort(piece.space.rows), _patches(piece)
    owners = np.resize(rng.permutation(by_row[patches.sizes[by_row] > 0]), count)
    sizes = patches.sizes[owners]
    # Place 0 of a patch is its own point.
    first = rng.integers(sizes + 1) if is_clique else np.zeros(count, np.int64)
    second = (first + 1 + rng.integers(sizes)) % (sizes + 1)
    left, right = (
        np.where(place > 0, patches.indices[patches.indptr[owners] + place - 1], owners)
        for place in (first, second)
    )
    return _measured(piece, left, right)


def _patches(piece: Piece) -> Neighborhoods:
    is_mutual = piece.rule.symmetrize == "mutual"
    return Neighborhoods(*piece.graph[:3]) if is_mutual else piece.neighborhoods


def _measured(piece: Piece, left: np.ndarray, right: np.ndarray) -> Links:
    """Leaves out pairs whose distance a precomputed graph does not store."""
    links = Links(left, right, piece.space.squared_distances(left, right))
    return links.at(np.isfinite(links.squared))
