"""The base of the embedders whose neighbour graph prefers a row's own class."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d

from fastmanifold.embedding.graph_base import GraphEmbedder
from fastmanifold.geodesic.dijkstra import Edges, dijkstra
from fastmanifold.neighbors.bridges import bridged
from fastmanifold.neighbors.farthest import distances_between
from fastmanifold.neighbors.index import Space
from fastmanifold.neighbors.supervision import ClassNeighbors, labelled_survey
from fastmanifold.neighbors.survey import GraphRule, Piece, Survey
from fastmanifold.runtime.progress import stage

# The distances from this many rows to this many stand for all pairs.
_SAMPLE_QUERIES, _SAMPLE_TARGETS, _SAMPLE_SOURCES = 512, 128, 8


class SupervisedEmbedder(GraphEmbedder):
    """Chooses neighbours by a subclass's dissimilarity, and rejoins the pieces that leaves."""

    @abstractmethod
    def _calibrate(self, sample: np.ndarray, longest: float) -> None:
        """Take the data's scale from a sample of all distances, and the longest edge in a class."""

    @abstractmethod
    def _dissimilarity(self, distances: np.ndarray, is_between: np.ndarray | bool) -> np.ndarray:
        """What distances count as, within classes or between them."""

    def _survey(self, space: Space, y: Any, rule: GraphRule, rng: np.random.Generator) -> Survey:
        found = labelled_survey(space, self._labels, rule, rng)
        with stage("classes"):
            piece = found.pieces[0]
            labels, nearby = self._labels[piece.space.rows], piece.neighborhoods
            sample = _sample_distances(piece)
            if rule.radius:
                self._calibrate(sample, rule.radius)
                is_between = labels[nearby.owners] != labels[nearby.indices]
                reach = self._dissimilarity(np.array([rule.radius]), False)
                lists = nearby.where(self._dissimilarity(nearby.distances, is_between) <= reach)
            else:
                candidates = ClassNeighbors(piece, labels, found.n_neighbors, rng)
                self._calibrate(sample, candidates.longest)
                lists = candidates.least_dissimilar(self._dissimilarity)
            return found._replace(
                pieces=[bridged(replace(piece, neighborhoods=lists), nearby, rng)]
            )

    def _fit(self, table: Any, y: Any) -> np.ndarray:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. Pass "
                "each row's class."
            )
        y = column_or_1d(y, warn=True)
        check_consistent_length(table, y)
        check_classification_targets(y)
        self.classes_, self._labels = np.unique(y, return_inverse=True)
        embedding = super()._fit(table, y)
        # A row equal to one of another class is not in the index, so its copies landed on that one.
        twins = np.flatnonzero(self._vertex_of_row >= len(self._atlas.vertex_of_id))
        embedding[twins] = self._atlas.coordinates[self._vertex_of_row[twins]]
        return embedding

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _sample_distances(piece: Piece) -> np.ndarray:
    """Distances between rows from all over the table; path lengths in a sparse graph."""
    space, by_row = piece.space, np.argsort(piece.space.rows).astype(np.int32)
    queries, targets, sources = (
        by_row[:: 1 + (len(space) - 1) // count].copy()
        for count in (_SAMPLE_QUERIES, _SAMPLE_TARGETS, _SAMPLE_SOURCES)
    )
    if space.knows_all_pairs:
        distances = distances_between(space.subset(queries), space.subset(targets))
    else:
        distances = np.empty((len(sources), len(space)))
        dijkstra(Edges(*piece.graph[:3]), sources, distances)
    return distances[(distances > 0) & (distances < np.inf)]
