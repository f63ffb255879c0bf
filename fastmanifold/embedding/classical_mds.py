"""Classical multidimensional scaling (Torgerson 1952), exact or from landmarks."""

from typing import Any

import numpy as np

from fastmanifold.embedding.base import retained
from fastmanifold.embedding.pairwise_base import AUTO_LANDMARKS, PairwiseEmbedder
from fastmanifold.linalg.inner_products import place, scale_exactly
from fastmanifold.linalg.scaling import Scaling, negative_share
from fastmanifold.neighbors.index import Space
from fastmanifold.neighbors.metrics import resolve_metric
from fastmanifold.neighbors.pairwise import all_distances, check_symmetric, distances_between
from fastmanifold.neighbors.search import make_space
from fastmanifold.runtime.progress import stage
from fastmanifold.runtime.threads import running
from fastmanifold.validation import Seed, check_integer

# The whole spectrum costs n³, so the negative share is measured on at most this many rows.
_SPECTRUM_ROWS = 400


class ClassicalMDS(PairwiseEmbedder):
    """Coordinates whose inner products best match those that the distances imply.

    Parameters
    ----------
    n_components : int
        Axes without a positive eigenvalue are zero.
    metric : str
        "euclidean", "minkowski", "manhattan", "chebyshev", "cosine", "correlation", or
        "precomputed" for a full matrix of distances. Euclidean distances give PCA.
    p : float
        The power of the Minkowski metric.
    n_landmarks : int, "auto" or None
        Scale this many random rows and place the rest by their distances to them, in linear
        memory. None is exact. "auto" is exact up to 20,000 rows, and takes 1,024 beyond unless
        the distances are precomputed. The Euclidean metric is always exact.
    n_jobs : int, optional
        Threads; all cores by default.
    random_state : int, Generator or RandomState, optional
        Seeds the landmarks. The default gives the same result on every run.
    verbose : bool
        Show progress and each stage's time on stderr.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    eigenvalues_ : ndarray of shape (n_components,)
        The sum of squares along each axis.
    negative_share_ : float
        The share of the spectrum that no flat embedding can represent, on up to 400 random rows.
    dissimilarity_matrix_ : ndarray of shape (n_samples, n_samples)
        Computed on request.
    n_landmarks_ : int or None
        None where the result is exact.

    Examples
    --------
    >>> import numpy as np
    >>> distances = [[0, 1, 3], [1, 0, 2], [3, 2, 0]]
    >>> Y = ClassicalMDS(1, metric="precomputed").fit_transform(distances)
    >>> np.diff(Y.ravel()).round(6)
    array([1., 2.])
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        metric: str = "euclidean",
        p: float = 2,
        n_landmarks: int | str | None = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.metric = metric
        self.p = p
        self.n_landmarks = n_landmarks
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, table: Any, y: Any) -> np.ndarray:
        self._table = retained(table)
        return super()._fit(self._table, y)

    def _scale(self, table: Any, landmarks: np.ndarray | None) -> Scaling:
        space = make_space(table, self._metric)
        if self.metric == "precomputed":
            check_symmetric(table, "distances")
        anchors = self._anchors = space if landmarks is None else space.subset(landmarks)

        def strip(start: int, stop: int) -> np.ndarray:
            return _halved_squares(
                distances_between(anchors.subset(slice(start, stop)), anchors.subset(slice(stop)))
            )

        remedy = f"Pass n_landmarks={AUTO_LANDMARKS}."
        found = scale_exactly(strip, len(anchors), self.n_components, np.float64, remedy)
        self.negative_share_ = _negative_share(space)
        if landmarks is None:
            return found
        with stage("projection"):
            placed = place(self._inner_products, table, found.axes, found.origin)
        return _on_principal_axes(found._replace(coordinates=placed))

    def _inner_products(self, block: Any) -> np.ndarray:
        return _halved_squares(distances_between(self._anchors.as_queries(block), self._anchors))

    def _linear_features(self, table: Any) -> Any:
        is_euclidean = self._metric.power == 2 and not self._metric.is_angular
        return table if is_euclidean and self.metric != "precomputed" else None

    def _check_parameters(self) -> None:
        check_integer("n_components", self.n_components)
        self._metric, self.negative_share_ = resolve_metric(self.metric, self.p), 0.0

    @property
    def dissimilarity_matrix_(self) -> np.ndarray:
        """The distances between all fitted rows."""
        self._check_fitted()
        with running(self.n_jobs):
            return all_distances(make_space(self._table, self._metric))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.sparse = self.metric != "precomputed"
        return tags


def _halved_squares(distances: np.ndarray) -> np.ndarray:
    """-d²/2, which centring turns into inner products; in place."""
    distances *= distances
    distances *= -0.5
    return distances


def _negative_share(space: Space) -> float:
    sample = space.subset(
        np.sort(np.random.default_rng(0).permutation(len(space))[:_SPECTRUM_ROWS])
    )
    return negative_share(distances_between(sample, sample) ** 2)


def _on_principal_axes(found: Scaling) -> Scaling:
    """Centre and turn to suit all rows, where the landmarks' own axes suit only them."""
    mean = found.coordinates.mean(axis=0)
    centred = found.coordinates - mean
    values, turn = np.linalg.eigh(centred.T @ centred)
    values, turn = np.maximum(values[::-1], 0), turn[:, ::-1]
    return Scaling(centred @ turn, values, found.axes @ turn, (found.origin - mean) @ turn)
