"""Rows that are the same point. Each function returns, for every row, the first row like it."""

import numpy as np

from fastmanifold.neighbors.graph import label_components
from fastmanifold.neighbors.index import Neighborhoods, Space

# Rows that point the same way differ by less than this angular distance after rounding to float32.
_ANGULAR_ROUNDING = 1e-13
# A clump's neighbourhoods are this much smaller than the median one...
_CLUMP_SCALE = 1e-3
# ...and this much smaller than the distance to the nearest row that lists one of its members.
_CLUMP_GAP = 1e-2


def first_equal_rows(space: Space) -> np.ndarray:
    """Finds exact copies by hashing, so that no search has to wade through them."""
    first, hashes = np.arange(len(space)), space.row_hashes()
    if hashes is None or np.diff(np.sort(hashes)).all():
        return first
    _, first_of_hash, hash_number = np.unique(hashes, return_index=True, return_inverse=True)
    copies = np.flatnonzero(first_of_hash[hash_number] != first)
    originals = first_of_hash[hash_number[copies]]
    is_equal = space.squared_distances(copies, originals) == 0
    first[copies[is_equal]] = originals[is_equal]
    return first


def first_coincident_rows(space: Space, lists: Neighborhoods) -> np.ndarray | None:
    """Finds rows at distance zero, and clumps of near copies; None if there are neither.

    A clump fills the lists of the rows around it, and so cuts them off from each other.
    """
    is_link = lists.distances <= (_ANGULAR_ROUNDING if space.metric.is_angular else 0)
    radii = lists.radii
    is_tight = (radii < _CLUMP_SCALE * np.median(radii)) & (lists.sizes > 0)
    if is_tight.any():
        is_link |= _is_inside_clump(lists, radii, is_tight)
    if not is_link.any():
        return None
    labels = label_components(*lists.where(is_link)[:2])
    return np.unique(labels, return_index=True)[1][labels]


def _is_inside_clump(lists: Neighborhoods, radii: np.ndarray, is_tight: np.ndarray) -> np.ndarray:
    owners, members = lists.owners, lists.indices
    is_inner = is_tight[owners] & is_tight[members]
    groups = label_components(*lists.where(is_inner)[:2])
    widest, gap = np.zeros(len(radii)), np.full(len(radii), np.inf)
    np.maximum.at(widest, groups[is_tight], radii[is_tight])
    crosses = is_tight[owners] != is_tight[members]
    tight_end = np.where(is_tight[owners[crosses]], owners[crosses], members[crosses])
    np.minimum.at(gap, groups[tight_end], lists.distances[crosses])
    is_clump = (widest < _CLUMP_GAP * gap) & np.isfinite(gap)
    return is_inner & is_clump[groups[owners]]
