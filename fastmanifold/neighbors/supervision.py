"""Neighbour lists that prefer a row's own class."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastmanifold.neighbors.bridges import nearest_among, nearest_outside
from fastmanifold.neighbors.index import Neighborhoods, Space
from fastmanifold.neighbors.joining import as_one_piece
from fastmanifold.neighbors.search import build_index, find_nearest, find_within
from fastmanifold.neighbors.survey import GraphRule, Piece, Survey, survey

# Takes distances, and whether each is between classes. It rises with the distance.
type Dissimilarity = Callable[[np.ndarray, np.ndarray | bool], np.ndarray]


def labelled_survey(
    space: Space, labels: np.ndarray, rule: GraphRule, rng: np.random.Generator
) -> Survey:
    """A survey that drops no class and merges no rows of different classes, as a single piece.

    The piece holds ordinary neighbour lists, and need not be connected.
    """
    found = survey(space, rule, rng)
    if not np.bincount(labels[~found.is_outlier], minlength=labels.max() + 1).all():
        found = survey(space, replace(rule, keep_outliers=True), rng)
    piece, first_like = as_one_piece(space, found.pieces), found.first_like.copy()
    differing = np.flatnonzero((labels != labels[first_like]) & ~found.is_outlier)
    if len(differing):
        kinds = first_like[differing] << 32 | labels[differing]
        _, firsts, kind_of = np.unique(kinds, return_index=True, return_inverse=True)
        first_like[differing] = differing[firsts][kind_of]
        vertices = space.subset(np.r_[piece.space.rows, differing[firsts]])
        index = build_index(vertices, rule.algorithm, found.n_neighbors, rng)
        lists = (
            find_within(index, vertices, rule.radius)
            if rule.radius
            else find_nearest(index, vertices, found.n_neighbors)
        )
        piece = Piece(vertices, lists, rule)
    return found._replace(pieces=[piece], first_like=first_like)


class ClassNeighbors:
    """Each vertex's k nearest in its own class and outside it, as tables padded with infinity.

    Ordinary lists already hold most of these, so only what they lack is searched for.
    """

    def __init__(self, piece: Piece, labels: np.ndarray, k: int, rng: np.random.Generator) -> None:
        self.piece, self.labels, self.k, self.rng = piece, labels, k, rng
        self.distances = np.full((len(piece), 2, k), np.inf)
        self.ids = np.zeros((len(piece), 2, k), np.int32)
        lists = piece.neighborhoods
        owners = lists.owners
        differs = labels[owners] != labels[lists.indices]
        for side, keep in enumerate((~differs, differs)):
            self._store(side, owners[keep], lists.indices[keep], lists.distances[keep])
        is_mixed = np.isfinite(self.distances[:, 1, 0])
        by_class = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
        for members in by_class:
            if len(asking := members[is_mixed[members]]):
                pairs = nearest_among(
                    piece.space, asking, members, k + 1, piece.rule.algorithm, rng
                )
                self._store(0, *(array[pairs[0] != pairs[1]] for array in pairs))

    @property
    def longest(self) -> float:
        """The longest distance found within a class."""
        within = self.distances[:, 0]
        return float(within.max(where=np.isfinite(within), initial=0))

    def least_dissimilar(self, dissimilarity: Dissimilarity) -> Neighborhoods:
        """The k least dissimilar, in that order, with their true distances."""
        piece, k, values = self.piece, self.k, self._values(dissimilarity)
        # A row of another class that is not listed lies at least at the ordinary list's radius.
        unseen = dissimilarity(piece.neighborhoods.radii, True)
        unsure = np.flatnonzero((values <= unseen[:, None]).sum(axis=1) < k)
        if len(unsure) and self.labels.any():
            found = nearest_outside(
                piece.space, self.labels, unsure, k, piece.rule.algorithm, self.rng
            )
            self._store(1, found.owners, found.indices, found.distances)
            values = self._values(dissimilarity)
        ids, distances = (table.reshape(values.shape) for table in (self.ids, self.distances))
        mixed = np.flatnonzero(values[:, k] <= values[:, k - 1])
        order = np.lexsort((piece.space.rows[ids[mixed]], values[mixed]))
        for table in (ids, distances):
            table[mixed] = np.take_along_axis(table[mixed], order, axis=1)
        lists = Neighborhoods(
            np.arange(len(ids) + 1) * k, ids[:, :k].ravel(), distances[:, :k].ravel()
        )
        return lists.where(np.isfinite(lists.distances))

    def _values(self, dissimilarity: Dissimilarity) -> np.ndarray:
        values = np.full(self.distances.shape, np.inf)
        for side, is_between in enumerate((False, True)):
            is_listed = np.isfinite(self.distances[:, side])
            values[:, side][is_listed] = dissimilarity(
                self.distances[:, side][is_listed], is_between
            )
        return values.reshape(len(values), -1)

    def _store(self, side: int, owners: np.ndarray, ids: np.ndarray, distances: np.ndarray) -> None:
        """Take the first k of each run of equal owners."""
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        places = np.arange(len(owners)) - np.repeat(starts, np.diff(starts, append=len(owners)))
        fits = places < self.k
        at = (2 * owners[fits].astype(np.int64) + side) * self.k + places[fits]
        self.ids.ravel()[at], self.distances.ravel()[at] = ids[fits], distances[fits]
