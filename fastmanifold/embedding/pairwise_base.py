"""The base of the embedders that take the top eigenvectors of a matrix over all pairs."""

from abc import abstractmethod
from typing import Any

import numpy as np

from fastmanifold.embedding.base import Embedder
from fastmanifold.embedding.signs import axis_signs
from fastmanifold.linalg.inner_products import place, scale_features
from fastmanifold.linalg.row_blocks import lift, project
from fastmanifold.linalg.scaling import Scaling
from fastmanifold.runtime.progress import stage
from fastmanifold.validation import Seed, check_integer, random_generator

# Up to here one triangle of the matrix takes at most 1.6 GB.
EXACT_ROWS = 20_000
AUTO_LANDMARKS = 1024
_LANDMARKS_PER_COMPONENT = 16


class PairwiseEmbedder(Embedder):
    """Chooses landmarks, fixes signs and maps both ways around a subclass's `_scale`.

    The way back refers to the table that `_fit` is given, so a subclass passes it `retained`.
    """

    n_components: Any
    n_landmarks: int | str | None
    random_state: Seed

    @abstractmethod
    def _check_parameters(self) -> None:
        """Refuse bad values of the method's own parameters."""

    @abstractmethod
    def _scale(self, table: Any, landmarks: np.ndarray | None) -> Scaling:
        """Find the coordinates, and keep what `_inner_products` needs."""

    @abstractmethod
    def _inner_products(self, block: Any) -> np.ndarray:
        """Some rows' values against the landmarks, or against all fitted rows."""

    @abstractmethod
    def _linear_features(self, table: Any) -> Any:
        """Features whose dot products are the matrix, so that it need not be formed; or None."""

    def _fit(self, table: Any, y: Any) -> np.ndarray:
        self._check_parameters()
        is_given = self.__sklearn_tags__().input_tags.pairwise
        landmarks = self._choose_landmarks(table.shape[0], is_given)
        features = self._linear_features(table)
        self._is_linear, self._maps_back_linearly = features is not None, features is table
        if self._is_linear:
            with stage("principal axes"):
                landmarks, found = None, scale_features(features, self.n_components)
        else:
            found = self._scale(table, landmarks)
        signs = axis_signs(found.coordinates)
        embedding, self._axes = found.coordinates * signs, found.axes * signs
        self._origin = found.origin if self._is_linear else found.origin * signs
        self.eigenvalues_ = found.eigenvalues
        self.n_landmarks_ = None if landmarks is None else len(landmarks)
        if not is_given and not self._maps_back_linearly:
            self._learn_inverse(table, embedding)
        return embedding

    def _transform(self, table: Any) -> np.ndarray:
        if self._is_linear:
            placed = project(self._linear_features(table), self._origin, self._axes)
            return placed.astype(np.float64, copy=False)
        return place(self._inner_products, table, self._axes, self._origin)

    def _inverse_transform(self, points: np.ndarray) -> np.ndarray:
        if self._maps_back_linearly:
            return lift(points, self._axes.T, self._origin)
        return super()._inverse_transform(points)

    def _choose_landmarks(self, n_rows: int, is_given: bool) -> np.ndarray | None:
        wanted = self.n_components or 1
        if self.n_landmarks is None:
            return None
        if self.n_landmarks != "auto":
            count = check_integer("n_landmarks", self.n_landmarks, wanted + 1)
        elif is_given or n_rows <= EXACT_ROWS:
            return None
        else:
            count = max(AUTO_LANDMARKS, _LANDMARKS_PER_COMPONENT * wanted)
        if count >= n_rows:
            return None
        return np.sort(random_generator(self.random_state).choice(n_rows, count, replace=False))
