"""Adding entries to neighbour lists, and making one piece of several."""

from dataclasses import replace

import numpy as np

from fastmanifold.neighbors.index import Neighborhoods, Space, offsets
from fastmanifold.neighbors.survey import Piece


def join_lists(first: Neighborhoods, second: Neighborhoods) -> Neighborhoods:
    """Each query's entries in `first`, followed by those in `second`."""
    at = np.repeat(first.indptr[1:], second.sizes)
    return Neighborhoods(
        first.indptr + second.indptr,
        np.insert(first.indices, at, second.indices),
        np.insert(first.distances, at, second.distances),
    )


def lists_of_pairs(
    n_queries: int, owners: np.ndarray, indices: np.ndarray, distances: np.ndarray
) -> Neighborhoods:
    """Lists, nearest first, from entries in any order. A repeated pair is kept once."""
    _, distinct = np.unique(_pair_codes(owners, indices), return_index=True)
    order = distinct[np.lexsort((distances[distinct], owners[distinct]))]
    indptr = offsets(np.bincount(owners[order], minlength=n_queries))
    return Neighborhoods(indptr, indices[order].astype(np.int32), distances[order])


def with_entries(piece: Piece, added: Neighborhoods) -> Piece:
    """The piece with more neighbours, which become edges whether or not they are mutual."""
    lists = piece.neighborhoods
    if piece.rule.symmetrize == "mutual":
        lists = Neighborhoods(*piece.graph[:3])
    owners, is_named = lists.owners, np.bincount(added.indices, minlength=len(piece)) > 0
    at_risk = (added.sizes > 0)[owners] & is_named[lists.indices]
    listed = _pair_codes(owners[at_risk], lists.indices[at_risk])
    added = added.where(~np.isin(_pair_codes(added.owners, added.indices), listed))
    return Piece(piece.space, join_lists(lists, added), replace(piece.rule, symmetrize="either"))


def as_one_piece(space: Space, pieces: list[Piece]) -> Piece:
    """The pieces of a survey of `space` laid end to end. Its graph is not yet connected."""
    if len(pieces) == 1:
        return pieces[0]
    firsts = offsets(np.array([len(piece) for piece in pieces])).tolist()
    parts = [piece.neighborhoods for piece in pieces]
    lists = Neighborhoods(
        offsets(np.concatenate([part.sizes for part in parts])),
        np.concatenate([part.indices + first for part, first in zip(parts, firsts, strict=False)]),
        np.concatenate([part.distances for part in parts]),
    )
    rows = np.concatenate([piece.space.rows for piece in pieces])
    return Piece(space.subset(rows), lists, pieces[0].rule)


def _pair_codes(owners: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return owners.astype(np.int64) << 32 | indices
