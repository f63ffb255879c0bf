"""Neighbours in other groups, and the shortest edges that make a graph connected."""

import numpy as np

from fastmanifold.neighbors.graph import label_components
from fastmanifold.neighbors.index import Neighborhoods, Space
from fastmanifold.neighbors.joining import lists_of_pairs, with_entries
from fastmanifold.neighbors.search import build_index, find_nearest
from fastmanifold.neighbors.survey import Piece

type Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]  # both ends, and the distance


def nearest_among(
    space: Space, asking: np.ndarray, candidates: np.ndarray, k: int, algorithm: str,
    rng: np.random.Generator,
) -> Pairs:  # fmt: skip
    """Up to k nearest of some positions to each of others, in runs by asker, nearest first."""
    candidates = candidates[np.argsort(space.rows[candidates])]  # so that ties go by row
    k = min(k, len(candidates))
    index = build_index(space.subset(candidates), algorithm, k, rng)
    index.calibrate(space.subset(asking), k)
    lists = find_nearest(index, space.subset(asking), k)
    return asking[lists.owners], candidates[lists.indices], lists.distances


def nearest_outside(
    space: Space, groups: np.ndarray, asking: np.ndarray, k: int, algorithm: str,
    rng: np.random.Generator,
) -> Neighborhoods:  # fmt: skip
    """Lists that start with the k nearest in other groups, for the asking positions; others empty.

    Any two groups differ in some bit of their numbers, so two searches for each bit cover all.
    """
    found = [(asking[:0], asking[:0], np.empty(0))]
    for bit in range(int(groups.max()).bit_length()):
        is_set = groups >> bit & 1 == 1
        for side in (is_set, ~is_set):
            if side[asking].any() and not side.all():
                others = np.flatnonzero(~side)
                found.append(nearest_among(space, asking[side[asking]], others, k, algorithm, rng))
    return lists_of_pairs(len(space), *map(np.concatenate, zip(*found, strict=True)))


def bridged(piece: Piece, nearby: Neighborhoods, rng: np.random.Generator) -> Piece:
    """Connect a piece: any two parts that touch in `nearby` get their shortest edge there.

    Any that are left are joined to the nearest other, until one remains (Borůvka).
    """
    parts = _parts(piece)
    if not parts.any():
        return piece
    pairs = _crossing(nearby, parts)
    a, b = parts[pairs[0]].astype(np.int64), parts[pairs[1]]
    piece = _with_shortest(piece, pairs, np.minimum(a, b) << 32 | np.maximum(a, b))
    while (parts := _parts(piece)).any():
        asking = np.flatnonzero(parts != np.bincount(parts).argmax())
        outside = nearest_outside(piece.space, parts, asking, 1, piece.rule.algorithm, rng)
        if not outside.sizes.any():
            raise ValueError(
                f"The precomputed graph stores no distance between {parts.max() + 1} groups of "
                "rows, so they cannot be joined. Store more neighbours, or pass the features."
            )
        piece = _with_shortest(piece, _crossing(outside, parts), parts[outside.owners])
    return piece


def _parts(piece: Piece) -> np.ndarray:
    edges = piece.graph if piece.rule.symmetrize == "mutual" else piece.neighborhoods
    return label_components(edges.indptr, edges.indices)


def _crossing(lists: Neighborhoods, parts: np.ndarray) -> Pairs:
    owners = lists.owners
    crosses = parts[owners] != parts[lists.indices]
    return owners[crosses], lists.indices[crosses], lists.distances[crosses]


def _with_shortest(piece: Piece, pairs: Pairs, keys: np.ndarray) -> Piece:
    """Add, in both directions, the shortest of the pairs that have each key."""
    (left, right, lengths), rows = pairs, piece.space.rows
    key_of = np.unique(keys, return_inverse=True)[1]
    least = np.full(len(keys), np.inf)
    np.minimum.at(least, key_of, lengths)
    tied = np.flatnonzero(lengths == least[key_of])
    tied = tied[np.lexsort((rows[right[tied]], rows[left[tied]]))]
    chosen = tied[np.unique(key_of[tied], return_index=True)[1]]
    a, b = left[chosen], right[chosen]
    return with_entries(
        piece, lists_of_pairs(len(piece), np.r_[a, b], np.r_[b, a], np.tile(lengths[chosen], 2))
    )
