"""The generative topographic mapping (Bishop, Svensén and Williams 1998)."""

from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist

from fastmanifold.embedding.base import Embedder
from fastmanifold.embedding.frame import Frame
from fastmanifold.embedding.grid import grid_shape, on_principal_plane, require_room, unit_grid
from fastmanifold.embedding.mixture import LEAST_VARIANCE, Mixture
from fastmanifold.linalg.row_blocks import cached_rows, map_rows
from fastmanifold.runtime import progress
from fastmanifold.runtime.threads import running
from fastmanifold.validation import as_table, check_integer, check_number

# On many rows, EM first runs on a sample of this size, which leaves it little to do on all.
_ROWS_PER_NODE = 100


class GenerativeTopographicMap(Embedder):
    """A smooth sheet of Gaussians fitted by EM. Each row maps to its posterior mean, in [-1, 1].

    Parameters
    ----------
    n_components : int
        Dimensions of the sheet.
    grid_size : int or tuple of int
        Nodes along each axis, each the centre of one Gaussian.
    n_basis : int or tuple of int
        Gaussian basis functions along each axis. More let the sheet bend more.
    basis_width : float
        Their standard deviation, in units of their spacing.
    alpha : float
        The penalty on the squared weights, for data scaled to a total variance of 1.
    max_iter : int
        Most steps of EM.
    tol : float
        EM ends once a step raises the objective by less than this per row.
    n_jobs : int, optional
        Threads; all cores by default.
    verbose : bool
        Show progress and each stage's time on stderr.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    nodes_ : ndarray of shape (n_nodes, n_components)
    centers_ : ndarray of shape (n_nodes, n_features)
        The nodes' images among the data.
    noise_variance_ : float
    objective_curve_ : ndarray
        The log-likelihood less the penalty, per row, before and after each step on all rows.
    n_iter_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from fastmanifold import datasets
    >>> model = GenerativeTopographicMap().fit(datasets.make_s_curve(500)[0])
    >>> bool((np.diff(model.objective_curve_) >= 0).all())
    True
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        grid_size: int | tuple[int, ...] = 16,
        n_basis: int | tuple[int, ...] = 5,
        basis_width: float = 1.0,
        alpha: float = 0.1,
        max_iter: int = 200,
        tol: float = 1e-4,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.grid_size = grid_size
        self.n_basis = n_basis
        self.basis_width = basis_width
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit(self, table: Any, y: Any) -> np.ndarray:
        shape = self._lay_out_grids(table.shape[1])
        frame, basis, n_rows = Frame.of(table), self._basis(self.nodes_), table.shape[0]
        with progress.stage("principal axes"):
            plane, unexplained = on_principal_plane(table, frame, shape)
        weights = np.linalg.lstsq(basis, plane, rcond=1e-3)[0]
        # At least about half the spacing of the nodes, so that neighbours share points at first.
        spacing = np.ptp(plane, axis=0) @ np.ptp(plane, axis=0) / (max(shape) - 1) ** 2
        variance = max(unexplained, spacing / 8, LEAST_VARIANCE)

        mixture = Mixture(frame, basis @ weights, variance, np.full(len(basis), 1 / len(basis)))
        with progress.stage("EM"):
            if n_rows > 4 * (n_sampled := _ROWS_PER_NODE * len(basis)):
                rows = np.sort(np.random.default_rng(0).choice(n_rows, n_sampled, replace=False))
                mixture, weights, _ = self._climb(table[rows], basis, mixture, weights)
            mixture, weights, curve = self._climb(table, basis, mixture, weights)

        self._mixture, self._weights, self.n_iter_ = mixture, weights, len(curve) - 1
        self.centers_, self.noise_variance_ = (
            frame.leave(mixture.centres),
            mixture.variance * frame.unit**2,
        )
        self.objective_curve_ = np.array(curve) - frame.n_varying * np.log(frame.unit)
        with progress.stage("projection"):
            return self._transform(table)

    def _climb(
        self, table: Any, basis: np.ndarray, mixture: Mixture, weights: np.ndarray
    ) -> tuple[Mixture, np.ndarray, list[float]]:
        """EM: the final mixture and weights, and the objective per row along the way."""
        curve: list[float] = []
        while True:
            found = mixture.expect(table)
            penalty = self.alpha / 2 * np.sum(weights**2)
            curve.append((found.log_likelihood - penalty) / table.shape[0])
            if len(curve) > self.max_iter or (len(curve) > 1 and curve[-1] - curve[-2] < self.tol):
                return mixture, weights, curve
            normal = basis.T * found.counts @ basis
            normal.flat[:: len(normal) + 1] += self.alpha * mixture.variance
            weights = _solve(normal, basis.T @ found.sums)
            centres = basis @ weights
            variance = found.variance_about(centres, mixture.frame)
            mixture = mixture._replace(centres=centres, variance=variance)

    def _transform(self, table: Any) -> np.ndarray:
        return self._mixture.posterior_means(table, self.nodes_)

    def _inverse_transform(self, points: np.ndarray) -> np.ndarray:
        def apply(block: np.ndarray) -> np.ndarray:
            return self._mixture.frame.leave(self._basis(block) @ self._weights)

        return map_rows(
            apply, cached_rows(max(self._weights.shape)), points, self._weights.shape[1]
        )

    def responsibilities(self, X: Any) -> np.ndarray:
        """Each row's posterior over `nodes_`. Where it has several peaks, its mean misleads."""
        self._check_fitted()
        with running(self.n_jobs):
            table = as_table(X, estimator=self, reset=False)
            return self._mixture.posterior_means(table, np.eye(len(self.nodes_)))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows, by which to compare settings on held-out data."""
        self._check_fitted()
        with running(self.n_jobs):
            table, frame = as_table(X, estimator=self, reset=False), self._mixture.frame
            mean = self._mixture.expect(table).log_likelihood / table.shape[0]
        return float(mean - frame.n_varying * np.log(frame.unit))

    def _lay_out_grids(self, n_features: int) -> tuple[int, ...]:
        check_number("alpha", self.alpha, strict=True)
        check_number("tol", self.tol)
        check_integer("max_iter", self.max_iter)
        shape = grid_shape("grid_size", self.grid_size, self.n_components, 2)
        bases = grid_shape("n_basis", self.n_basis, self.n_components, 2)
        require_room(shape, 8 * n_features + 3 * np.prod(bases, dtype=float) + 256)
        width = check_number("basis_width", self.basis_width, strict=True)
        self.nodes_, self._widths = unit_grid(shape), 2 * width / (np.array(bases) - 1)
        self._bumps = unit_grid(bases) / self._widths
        return shape

    def _basis(self, points: np.ndarray) -> np.ndarray:
        bumps = np.exp(-cdist(points / self._widths, self._bumps, "sqeuclidean") / 2)
        return np.c_[bumps, np.ones(len(points))]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _solve(normal: np.ndarray, right: np.ndarray) -> np.ndarray:
    try:
        return cho_solve(cho_factor(normal, check_finite=False), right, check_finite=False)
    except np.linalg.LinAlgError:  # the penalty is below rounding, and some basis function is idle
        return np.linalg.lstsq(normal, right)[0]
