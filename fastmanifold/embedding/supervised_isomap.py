"""Supervised Isomap (Geng, Zhan and Zhou 2005)."""

from dataclasses import replace

import numpy as np

from fastmanifold.embedding.charts import Chart, LocalChart
from fastmanifold.embedding.geodesic_chart import GeodesicChart, IndirectChart
from fastmanifold.embedding.isomap import Isomap
from fastmanifold.embedding.supervised_base import SupervisedEmbedder
from fastmanifold.neighbors.survey import Piece
from fastmanifold.validation import Seed, check_number

# An edge between classes stops growing at e^(this / 2), where it already dwarfs the rest. Beyond
# that, float32 paths would lose the classes' own shapes.
_MAX_EXPONENT = 10


class SupervisedIsomap(Isomap, SupervisedEmbedder):
    """Isomap on dissimilarities that shrink within classes and grow between them.

    A distance r counts as √(1 - exp(-r² / beta)) within a class, and √(exp(r² / beta)) - alpha
    between classes. `fit` takes class labels as y. `transform` takes none, and places a row by the
    weights that rebuild it from its neighbours, so judge the result on held-out rows.

    Parameters
    ----------
    alpha : float, at least 0 and below 1
        How close different classes may come. 0 keeps every neighbourhood within its class, and
        above 0.65 some distances count for less between classes than within them.
    beta : float or "auto"
        The scale, in squared distance. "auto" is the mean over a sample of all pairs.
    n_landmarks, path_method
        As in `Isomap`.
    {symmetrize}
    {graph parameters}

    Attributes
    ----------
    {graph attributes}
    classes_ : ndarray
    beta_ : float

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> SupervisedIsomap().fit(X[:1500], y[:1500]).transform(X[1500:]).shape
    (297, 2)
    """

    # The edges between classes would look like shortcuts.
    prune_shortcuts, n_farthest = False, 0

    def __init__(
        self,
        *,
        n_neighbors: int | str | None = "auto",
        radius: float | None = None,
        n_components: int = 2,
        alpha: float = 0.0,
        beta: float | str = "auto",
        n_landmarks: int | str | None = "auto",
        path_method: str = "auto",
        symmetrize: str = "either",
        metric: str = "minkowski",
        p: float = 2,
        outliers: str = "place",
        neighbors_algorithm: str = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.n_components = n_components
        self.alpha = alpha
        self.beta = beta
        self.n_landmarks = n_landmarks
        self.path_method = path_method
        self.symmetrize = symmetrize
        self.metric = metric
        self.p = p
        self.outliers = outliers
        self.neighbors_algorithm = neighbors_algorithm
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _embed(self, piece: Piece, rng: np.random.Generator) -> Chart:
        lists, labels = piece.neighborhoods, self._labels[piece.space.rows]
        lengths = self._dissimilarity(
            lists.distances, labels[lists.owners] != labels[lists.indices]
        )
        paths = self._scale_paths(
            replace(piece, neighborhoods=lists._replace(distances=lengths)), rng
        )
        return SupervisedChart(piece, paths)

    def _calibrate(self, sample: np.ndarray, longest: float) -> None:
        typical = np.mean(sample**2) if len(sample) else longest**2
        self.beta_ = float(typical if self.beta == "auto" else self.beta)

    def _dissimilarity(self, distances: np.ndarray, is_between: np.ndarray | bool) -> np.ndarray:
        exponents = distances**2 / self.beta_
        between = np.exp(np.minimum(exponents, _MAX_EXPONENT) / 2) - self.alpha
        return np.where(is_between, between, np.sqrt(-np.expm1(-exponents)))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if check_number("alpha", self.alpha) >= 1:
            raise ValueError(f"alpha must be at least 0 and below 1; got {self.alpha!r}")
        if self.beta != "auto":
            check_number("beta", self.beta, strict=True)


class SupervisedChart(LocalChart, IndirectChart):
    """A new point has no label to measure its edges by, so it is placed by the local rule."""

    def __init__(self, piece: Piece, paths: GeodesicChart) -> None:
        super().__init__(piece, paths.coordinates)
        self.paths = paths
