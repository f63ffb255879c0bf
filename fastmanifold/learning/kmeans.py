"""k-means clustering."""

import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from fastmanifold.distributed.dispatch import Blockwise
from fastmanifold.learning.lloyd import canonical_order, lloyd, rows_as_centres, seed_centres
from fastmanifold.learning.samples import as_floats, as_sample_weight, unlabelled
from fastmanifold.learning.scaling import describe_features
from fastmanifold.linalg.row_blocks import working_dtype
from fastmanifold.neighbors.centroids import (
    chunk_rows,
    distances_to,
    nearest_centres,
    own_distances,
)
from fastmanifold.runtime.memory import require
from fastmanifold.runtime.progress import stage
from fastmanifold.runtime.refit import all_or_nothing
from fastmanifold.runtime.threads import parallel_for, running
from fastmanifold.validation import (
    Seed,
    as_table,
    check_choice,
    check_integer,
    check_number,
    random_generator,
)

# Uniformly drawn centres often start badly, so they get this many runs, as in scikit-learn.
_RANDOM_RUNS = 10


class KMeans(
    Blockwise, ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator
):
    """Lloyd's algorithm from k-means++ seeds, on dense or sparse rows.

    Parameters
    ----------
    n_clusters : int, default 8
    init : {"k-means++", "random"} or array of shape (n_clusters, n_features)
    n_init : int or "auto", default "auto"
        Runs, of which the best is kept: 10 for "random" and otherwise 1.
    max_iter : int, default 300
    tol : float, default 1e-4
        Stop when the centres' squared moves sum to less than this share of a feature's mean
        variance. With 0, stop when no row changes cluster.
    random_state : int, Generator, RandomState or None
    n_jobs : int or None
        Threads; None is all cores.
    verbose : bool, default False

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_rows,)
    inertia_ : float
        The weighted sum of squared distances to the nearest centre.
    n_iter_ : int

    Examples
    --------
    >>> from fastmanifold import KMeans
    >>> model = KMeans(2).fit([[0], [1], [10], [11]])
    >>> sorted(model.cluster_centers_[:, 0].tolist()), model.inertia_
    ([0.5, 10.5], 1.0)
    """

    def __init__(
        self, n_clusters: int = 8, *, init: Any = "k-means++", n_init: int | str = "auto",
        max_iter: int = 300, tol: float = 1e-4, random_state: Seed = None,
        n_jobs: int | None = None, verbose: bool = False,
    ) -> None:  # fmt: skip
        self.n_clusters, self.init, self.n_init = n_clusters, init, n_init
        self.max_iter, self.tol, self.random_state = max_iter, tol, random_state
        self.n_jobs, self.verbose = n_jobs, verbose

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X."""
        k = check_integer("n_clusters", self.n_clusters)
        max_iter = check_integer("max_iter", self.max_iter)
        with running(self.n_jobs):
            points = _as_points(as_table(X, estimator=self))
        n_rows, n_features = points.shape
        if k > n_rows:
            raise ValueError(f"n_clusters={k} is more than n_samples={n_rows}. Lower n_clusters.")
        require(48 * k * n_features, f"{k:,} centres", "Lower n_clusters.")
        weights, best = as_sample_weight(sample_weight, n_rows), None
        with running(self.n_jobs, self.verbose):
            tol, variance = check_number("tol", self.tol), _mean_variance(points, weights)
            for centres in self._starts(points, weights):
                with stage("lloyd"):
                    run = lloyd(points, weights, centres, max_iter, tol, variance)
                if best is None or run.inertia < best.inertia * (1 - 1e-9):
                    best = run
        assert best is not None
        self.cluster_centers_, self.labels_, self.inertia_, self.n_iter_ = best
        n_found = np.count_nonzero(np.bincount(self.labels_, weights))
        if n_found < k:
            warnings.warn(
                f"Only {n_found} of n_clusters={k} have any rows, because X has too few distinct "
                "ones. Lower n_clusters.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def _starts(self, points: Any, weights: np.ndarray) -> Any:
        """Yield the centres that each run starts from."""
        k, generator = self.n_clusters, random_generator(self.random_state)
        is_random = isinstance(self.init, str) and self.init == "random"
        n_runs = _RANDOM_RUNS if is_random else 1
        if self.n_init != "auto":
            n_runs = check_integer('n_init, unless "auto",', self.n_init)
        if not isinstance(self.init, str):
            centres = as_table(self.init, name="init", accept_sparse=False).astype(np.float64)
            if centres.shape != (k, points.shape[1]):
                raise ValueError(f"init must have shape {k, points.shape[1]}; got {centres.shape}")
            yield centres
            return
        check_choice("init, unless an array,", self.init, ("k-means++", "random"))
        order = canonical_order(points, weights)
        for _ in range(n_runs):
            with stage("seeding"):
                if is_random:
                    chances = weights[order] / weights.sum()
                    rows = generator.choice(order, k, replace=k > len(order), p=chances)
                    centres = rows_as_centres(points, rows)
                else:
                    centres = seed_centres(points, weights, order, k, generator)
            yield centres

    def predict(self, X: Any) -> np.ndarray:
        """The nearest centre of each row."""
        with running(self.n_jobs):
            return nearest_centres(self._new_points(X), self.cluster_centers_)

    def transform(self, X: Any) -> np.ndarray:
        """The distance from each row to each centre."""
        with running(self.n_jobs):
            points, k = self._new_points(X), len(self.cluster_centers_)
            require(8 * k * points.shape[0], "The distances to all centres", "Use predict.")
            out = np.empty((points.shape[0], k), working_dtype(points))
            measure = distances_to(points, self.cluster_centers_)

            def task(start: int, stop: int) -> None:
                out[start:stop] = np.sqrt(measure(start, stop)).T

            parallel_for(task, len(out), chunk_rows(points, 4 * k))
        return out

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of X, so that more is better."""
        with running(self.n_jobs):
            points, centres = self._new_points(X), self.cluster_centers_
            squared = own_distances(points, centres, nearest_centres(points, centres))
        return -float(squared @ as_sample_weight(sample_weight, len(squared)))

    def _new_points(self, X: Any) -> Any:
        if not hasattr(self, "cluster_centers_"):
            check_is_fitted(self, "cluster_centers_")
        return _as_points(as_table(X, estimator=self, reset=False, any_order=True))

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _as_points(table: Any) -> Any:
    """Small integers are exact in float32, and close calls are settled in float64 anyway."""
    if sparse.issparse(table):
        return table
    return as_floats(table, np.float32 if table.itemsize <= 2 else None)


def _mean_variance(points: Any, weights: np.ndarray) -> float:
    columns = describe_features(unlabelled(points, weights))
    columns.check_squares("X")
    return float(columns.variance.sum()) / (int(np.count_nonzero(columns.variance)) or 1)
