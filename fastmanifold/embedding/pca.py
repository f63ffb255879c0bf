"""Principal component analysis (Pearson 1901)."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from fastmanifold.embedding.base import Embedder
from fastmanifold.linalg.principal_axes import PrincipalAxes, principal_axes
from fastmanifold.linalg.row_blocks import lift, project
from fastmanifold.runtime.progress import stage
from fastmanifold.validation import Seed, check_choice

_SOLVERS = ("auto", "full", "covariance_eigh", "arpack", "randomized")


class PCA(Embedder):
    """The orthogonal projection that keeps the most variance.

    Parameters
    ----------
    n_components : int, float or None
        How many axes to keep; or, between 0 and 1, the share of the variance to keep. None keeps
        min(n_samples, n_features).
    whiten : bool
        Scale each coordinate to unit variance. Directions without variance give zeros.
    svd_solver, copy, random_state
        Accepted as in scikit-learn, and without effect: the route is chosen from the data's shape
        and conditioning, every route is converged, and X is never changed.
    n_jobs : int, optional
        Threads; all cores by default.
    verbose : bool
        Show progress and each stage's time on stderr.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        float32 if X is, and float64 otherwise. A lazy Dask array if X is one.
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal axes, each with its largest entry positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarrays
    mean_ : ndarray of shape (n_features,)
    noise_variance_ : float
        The mean variance of the axes left out.
    n_components_, n_samples_ : int

    Examples
    --------
    >>> PCA(1).fit([[0, 0], [3, 4], [6, 8]]).components_.round(6)
    array([[0.6, 0.8]])
    """

    _only_multiplies = True

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        whiten: bool = False,
        svd_solver: str = "auto",
        copy: bool = True,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.copy = copy
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_distributed(self) -> None:
        """Only sums over the rows are needed."""

    def _fit(self, table: Any, y: Any) -> np.ndarray:
        check_choice("svd_solver", self.svd_solver, _SOLVERS)
        check_choice("whiten", self.whiten, (False, True))
        with stage("principal axes"):
            found = self._find_axes(table)
        self.mean_, self.components_, self.explained_variance_, total = found
        self.n_samples_, self.n_components_ = table.shape[0], len(found.axes)
        self.explained_variance_ratio_ = found.variances / (total or 1)
        self.singular_values_ = np.sqrt(found.variances * (self.n_samples_ - 1))
        left_out = min(table.shape) - self.n_components_
        self.noise_variance_ = max(total - found.variances.sum(), 0) / left_out if left_out else 0.0
        self._projection = np.ascontiguousarray(found.whitening() if self.whiten else found.axes.T)
        self._units = np.sqrt(found.variances) if self.whiten else np.ones(self.n_components_)
        with stage("projection"):
            return self._transform(table)

    def _find_axes(self, table: Any) -> PrincipalAxes:
        wanted: Any = self.n_components
        is_count = isinstance(wanted, Integral) and not isinstance(wanted, bool)
        if wanted is None or (is_count and 1 <= wanted <= min(table.shape)):
            return principal_axes(table, wanted)
        if not (isinstance(wanted, Real) and 0 < float(wanted) < 1):
            raise ValueError(
                f"n_components must be None, a share between 0 and 1, or an integer from 1 to "
                f"min(n_samples={table.shape[0]}, n_features={table.shape[1]}); got {wanted!r}"
            )
        mean, axes, variances, total = principal_axes(table)
        kept = np.searchsorted(variances.cumsum(), float(wanted) * total, "right") + 1
        return PrincipalAxes(mean, axes[:kept].copy(), variances[:kept], total)

    def _transform(self, table: Any) -> np.ndarray:
        return project(table, self.mean_, self._projection)

    def _inverse_transform(self, points: np.ndarray) -> np.ndarray:
        return lift(points, self._units[:, None] * self.components_, self.mean_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
