"""Principal curves, by projection (Hastie and Stuetzle 1989) or as a mixture (Tibshirani 1992)."""

from typing import Any

import numpy as np

from fastmanifold.embedding.base import Embedder
from fastmanifold.embedding.curve_smoothing import (
    Noise,
    Smoother,
    alternate,
    maximise_likelihood,
    project_rows,
)
from fastmanifold.embedding.curve_start import along_principal_axes, log_volume, tours
from fastmanifold.embedding.frame import Frame
from fastmanifold.embedding.mixture import Mixture
from fastmanifold.embedding.polyline import Polyline
from fastmanifold.linalg.principal_axes import leading_signs
from fastmanifold.linalg.row_blocks import cached_rows, map_rows
from fastmanifold.runtime import memory
from fastmanifold.runtime.progress import stage
from fastmanifold.validation import (
    Seed,
    check_choice,
    check_integer,
    check_number,
    random_generator,
)

# Starts are compared on this many rows, after this many steps each.
_SAMPLE_ROWS, _TRIAL_STEPS = 1024, 3
# A tour replaces the principal component if the tube around it has this share of the volume.
_CLEARLY_BETTER = 0.8


class PrincipalCurve(Embedder):
    """A smooth curve through the middle of the data. Each row maps to a length along it.

    Parameters
    ----------
    method : {"projection", "mixture"}
        "projection" makes each point of the curve the mean of the rows that project onto it.
        "mixture" goes on from there to the most likely curve under Gaussian noise, which does
        not bulge at bends, and maps each row to its posterior mean.
    closed : bool
        Fit a loop.
    bandwidth : float or "auto"
        The share of the curve's length over which it is smoothed. "auto" follows the noise.
    n_nodes : int
        Vertices of the polyline that stands for the curve.
    init : {"auto", "pca"}
        "pca" starts on the first principal component. "auto" also tries routes through cluster
        centres, and takes one that fits clearly better.
    max_iter : int
        Most steps of each iteration.
    tol : float
        They end once a step changes the mean squared residual by less than this share, or the
        mixture's objective by less than a tenth of this per row.
    n_jobs : int, optional
        Threads; all cores by default.
    random_state : int, Generator or RandomState, optional
        Seeds the sample on which starts are compared. The default always gives the same result.
    verbose : bool
        Show progress and each stage's time on stderr.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, 1)
    curve_ : ndarray of shape (n_nodes, n_features)
    length_ : float
    objective_curve_ : ndarray
        For "mixture", the log-likelihood less the penalty, per row, after each step.
    n_iter_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from fastmanifold import datasets
    >>> X, truth = datasets.make_helix(noise=0.1)
    >>> along = PrincipalCurve().fit_transform(X)
    >>> bool(abs(np.corrcoef(along.T, truth.T)[0, 1]) > 0.999)
    True
    """

    def __init__(
        self,
        *,
        method: str = "projection",
        closed: bool = False,
        bandwidth: float | str = "auto",
        n_nodes: int = 100,
        init: str = "auto",
        max_iter: int = 100,
        tol: float = 1e-3,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.closed = closed
        self.bandwidth = bandwidth
        self.n_nodes = n_nodes
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, table: Any, y: Any) -> np.ndarray:
        smoother, frame = self._smoother(), Frame.of(table)
        with stage("start"):
            curve = self._start(table, frame, smoother)
        with stage("projection"):
            curve, _, self.n_iter_ = alternate(
                table, frame, curve, smoother, self.tol, self.max_iter
            )
        self._mixture: Mixture | None = None
        if self.method == "mixture":
            with stage("EM"):
                self._mixture, objective = maximise_likelihood(
                    table, frame, curve, smoother, self.tol / 10, self.max_iter
                )
            curve = Polyline.through(self._mixture.centres, curve.is_closed)
            self.objective_curve_ = np.array(objective) - frame.n_varying * np.log(frame.unit)
            self.n_iter_ = len(objective) - 1
        self._frame, self._curve = frame, curve
        self.curve_, self.length_ = (
            frame.leave(curve.vertices[: self.n_nodes]),
            curve.length * frame.unit,
        )
        return self._transform(table)

    def _start(self, table: Any, frame: Frame, smoother: Smoother) -> Polyline:
        n_rows, rng = table.shape[0], random_generator(self.random_state)
        sample = table[np.sort(rng.choice(n_rows, min(n_rows, _SAMPLE_ROWS), replace=False))]
        points = frame.enter(sample)
        starts = [along_principal_axes(points, smoother.is_closed)]
        starts += tours(points, smoother.is_closed) if self.init == "auto" else []
        trials = [
            alternate(sample, frame, start, smoother, self.tol, _TRIAL_STEPS) for start in starts
        ]
        plain = trials[0][0]
        across = Noise.around(plain, sample, frame, plain.project(points)[:, 0]).n_directions
        sizes = np.array([log_volume(curve, residual, across) for curve, residual, _ in trials])
        sizes[0] += np.log(_CLEARLY_BETTER)
        curve = trials[sizes.argmin()][0]
        if n_rows > 4 * _SAMPLE_ROWS:
            curve = alternate(sample, frame, curve, smoother, self.tol, self.max_iter)[0]
        if curve.is_closed:
            return curve
        # The curve runs the way in which its ends differ most.
        sign = int(leading_signs(curve.vertices[-1:] - curve.vertices[:1])[0])
        return Polyline.through(curve.vertices[::sign], False)

    def _transform(self, table: Any) -> np.ndarray:
        curve, unit = self._curve, self._frame.unit
        if self._mixture is None:
            return project_rows(table, self._frame, curve)[:, :1] * unit
        if not curve.is_closed:
            return self._mixture.posterior_means(table, curve.arcs[:, None] * unit)
        # A plain mean would put a row at the seam on the far side of the loop.
        angles = curve.arcs[:-1] * (2 * np.pi / curve.length)
        means = self._mixture.posterior_means(table, np.c_[np.sin(angles), np.cos(angles)])
        return np.arctan2(means[:, :1], means[:, 1:]) / (2 * np.pi) % 1 * self.length_

    def _inverse_transform(self, points: np.ndarray) -> np.ndarray:
        def on_curve(arcs: np.ndarray) -> np.ndarray:
            return self._frame.leave(self._curve.at(arcs / self._frame.unit))

        width = len(self._frame.mean)
        return map_rows(on_curve, cached_rows(4 * width), points[:, 0], width)

    def _smoother(self) -> Smoother:
        check_choice("method", self.method, ("projection", "mixture"))
        check_choice("init", self.init, ("auto", "pca"))
        check_integer("max_iter", self.max_iter)
        check_number("tol", self.tol)
        n_nodes = check_integer("n_nodes", self.n_nodes, 3)
        memory.require(56 * n_nodes**2, f"A curve of {n_nodes:,} nodes", "Lower n_nodes.")
        is_auto = self.bandwidth == "auto"
        bandwidth = None if is_auto else check_number("bandwidth", self.bandwidth, strict=True)
        return Smoother(
            n_nodes, bool(check_choice("closed", self.closed, (False, True))), bandwidth
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
