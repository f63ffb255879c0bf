"""Supervised LLE (de Ridder, Kouropteva, Okun, Pietikäinen and Duin 2003)."""

import numpy as np

from fastmanifold.alignment.weights import DEFAULT_REG
from fastmanifold.embedding.lle import LocallyLinearEmbedding
from fastmanifold.embedding.supervised_base import SupervisedEmbedder
from fastmanifold.validation import Seed, check_number


class SupervisedLLE(LocallyLinearEmbedding, SupervisedEmbedder):
    """LLE on neighbours chosen with a penalty for belonging to another class.

    `fit` takes class labels as y. `transform` takes none, so judge the result on held-out rows.

    Parameters
    ----------
    alpha : float between 0 and 1
        The penalty, as a share of the largest distance. 0 is ordinary LLE, and 1 keeps every
        neighbourhood within its class.
    method, reg, eigen_solver
        As in `LocallyLinearEmbedding`.
    {graph parameters}

    Attributes
    ----------
    {graph attributes}
    classes_ : ndarray
    max_distance_ : float
        The largest distance, estimated from a sample.
    reconstruction_error_ : float

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> SupervisedLLE().fit(X[:1500], y[:1500]).transform(X[1500:]).shape
    (297, 2)
    """

    def __init__(
        self,
        *,
        n_neighbors: int | str | None = "auto",
        radius: float | None = None,
        n_components: int = 2,
        alpha: float = 1.0,
        method: str = "standard",
        reg: float = DEFAULT_REG,
        eigen_solver: str | None = "auto",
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
        self.method = method
        self.reg = reg
        self.eigen_solver = eigen_solver
        self.metric = metric
        self.p = p
        self.outliers = outliers
        self.neighbors_algorithm = neighbors_algorithm
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _calibrate(self, sample: np.ndarray, longest: float) -> None:
        self.max_distance_ = float(sample.max(initial=longest))

    def _dissimilarity(self, distances: np.ndarray, is_between: np.ndarray | bool) -> np.ndarray:
        return distances + self.alpha * self.max_distance_ * is_between

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if check_number("alpha", self.alpha) > 1:
            raise ValueError(f"alpha must be between 0 and 1; got {self.alpha!r}")
