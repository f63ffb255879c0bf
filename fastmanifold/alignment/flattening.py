"""Patch geometry from a sparse graph of distances, which lacks many pairs within each patch.

Routes through the patch overstate those, by enough to hide a tangent space. Knowing its dimension,
each patch is instead laid flat so that it matches the distances that are stored. Its members' own
neighbours are laid out with it, since a member may have too few distances inside to be fixed. A few
patches still end up folded, and one is enough to bend the embedding, so those are left out.
"""

from typing import Any

import numpy as np
from scipy import sparse

from fastmanifold.neighbors.index import Neighborhoods
from fastmanifold.neighbors.joining import with_entries
from fastmanifold.neighbors.patches import squared_within_patches
from fastmanifold.neighbors.precomputed import GivenDistances
from fastmanifold.neighbors.survey import GraphRule, Piece
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import parallel_for

# Enough for the misfit to fall well below what the manifold's curvature leaves.
_SWEEPS, _OVERSHOOT = 100, 1.8
# Patches laid out at once, which bounds the memory.
_BATCH = 64
# A patch is folded if it misses its distances by this many times the median patch.
_FOLDED = 100


def with_flat_patches(piece: Piece, dimension: int) -> Piece:
    """A piece whose `patch_grams` are good for its own neighbourhoods; usually the same piece."""
    space, lists = piece.space, piece.neighborhoods
    if space.knows_all_pairs:
        return piece
    widened, k = _with_second_ring(piece), lists.largest
    offsets, misfits = np.zeros((len(piece), k, dimension)), np.empty(len(piece))

    def lay_flat(start: int, stop: int) -> None:
        patches = widened.part(start, stop)
        stored = np.sqrt(squared_within_patches(space, patches, patches.distances**2))
        values, vectors = np.linalg.eigh(
            space.patch_grams(space.subset(slice(start, stop)), patches)
        )
        points = (vectors * np.sqrt(np.maximum(values, 0))[:, None])[:, :, -dimension:]
        points = np.pad(points, ((0, 0), (1, 0), (0, 0)))
        _lower_stress(
            stored, patches.sizes + 1, lists.sizes[start:stop] + 1, points, misfits[start:stop]
        )
        laid = points[:, 1 : k + 1] - points[:, :1]
        offsets[start:stop, : laid.shape[1], : laid.shape[2]] = laid

    parallel_for(lay_flat, len(piece), _BATCH)
    is_good = misfits <= _FOLDED * np.median(misfits)
    owners = lists.owners
    is_covered = np.bincount(lists.indices[is_good[owners]], minlength=len(piece)) > 0
    # A point that is in no good patch keeps just enough of its own to be placed.
    kept = np.where(is_good, k, np.where(is_covered, 0, dimension + 2))
    lists = lists.where(np.arange(len(owners)) - lists.indptr[owners] < kept[owners])
    return Piece(_LaidOut(space, offsets), lists, piece.rule)


class _LaidOut(GivenDistances):
    """Holds each row's offsets to its neighbours."""

    def __init__(self, space: Any, offsets: np.ndarray) -> None:
        vars(self).update(vars(space))
        self.offsets, self.position = offsets, np.empty(self.table.shape[0], np.int64)
        self.position[self.rows] = np.arange(len(self))

    def patch_grams(self, queries: Any, patches: Neighborhoods) -> np.ndarray:
        offsets = self.offsets[self.position[queries.rows], : patches.largest]
        return offsets @ offsets.transpose(0, 2, 1)


def _with_second_ring(piece: Piece) -> Neighborhoods:
    """Each list followed by its members' lists, at infinite distance where none is stored."""
    n, lists = len(piece), piece.neighborhoods
    listed = sparse.csr_array((np.ones(len(lists.indices)), lists.indices, lists.indptr), (n, n))
    reached = listed @ listed
    ring = Neighborhoods(reached.indptr.astype(np.int64), reached.indices, reached.data)
    ring = ring.where(ring.owners != ring.indices)
    lengths = np.sqrt(piece.space.squared_distances(ring.owners, ring.indices))
    return with_entries(
        Piece(piece.space, lists, GraphRule()), ring._replace(distances=lengths)
    ).neighborhoods


@kernel
def _lower_stress(
    stored: np.ndarray, sizes: np.ndarray, inner: np.ndarray, points: np.ndarray,
    misfits: np.ndarray,
) -> None:  # fmt: skip
    """Move each member in turn past the mean of where its stored distances would have it.

    A patch's misfit is the relative squared error of its `inner` members' distances.
    """
    dimension = points.shape[2]
    pull = np.zeros(dimension)
    for patch in range(sizes.size):
        own, lengths = points[patch], stored[patch]
        for _ in range(_SWEEPS):
            missed, total = 0.0, 0.0
            for a in range(sizes[patch]):
                count = 0
                for b in range(sizes[patch]):
                    if b == a or lengths[a, b] == np.inf:
                        continue
                    squared = 0.0
                    for j in range(dimension):
                        squared += (own[a, j] - own[b, j]) ** 2
                    excess = lengths[a, b] / np.sqrt(squared) - 1 if squared > 0 else 0.0
                    for j in range(dimension):
                        pull[j] += excess * (own[a, j] - own[b, j])
                    count += 1
                    if a < inner[patch]:
                        missed, total = missed + excess**2 * squared, total + squared
                for j in range(dimension):
                    own[a, j] += _OVERSHOOT * pull[j] / max(count, 1)
                    pull[j] = 0.0
            misfits[patch] = missed / total if total > 0 else 0.0
