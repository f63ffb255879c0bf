"""Smoothing along a curve: a spline on evenly spaced nodes, with a penalty on its bending."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastmanifold.embedding.frame import Frame
from fastmanifold.embedding.mixture import LEAST_VARIANCE, Mixture
from fastmanifold.embedding.polyline import Polyline
from fastmanifold.linalg.row_blocks import map_rows, sum_over_rows
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import rows_per_chunk

# Projection pushes a bend outward by its curvature times the noise's variance. With a bandwidth
# below 0.71 of the noise, that outgrows the smoothing and the curve wriggles into the noise.
_BANDWIDTH_OVER_NOISE = 1.2
# The bandwidth spans at least this many rows, and this share of a segment.
_LEAST_ROWS, _LEAST_SEGMENTS = 2.0, 0.3
# Beyond this share of the length the spline is a straight line, and its equations lose digits.
_STRAIGHT = 3.0
# Rows from which the noise is estimated.
_NOISE_ROWS = 256
# No node's prior falls to zero, from where it could never return.
_LEAST_PRIOR = 1e-30


class Noise(NamedTuple):
    """The residuals' total variance, and how many directions share it, in effect."""

    variance: float
    n_directions: float

    @classmethod
    def around(cls, curve: Polyline, table: Any, frame: Frame, arcs: np.ndarray) -> Noise:
        rows = slice(None, None, -(-len(arcs) // _NOISE_ROWS))
        residuals = frame.enter(table[rows]) - curve.at(arcs[rows])
        narrow = residuals if len(residuals) > residuals.shape[1] else residuals.T
        gram = narrow.T @ narrow
        total = gram.trace()
        n_directions = min(total**2 / (np.vdot(gram, gram) or 1), frame.n_varying - 1)
        return cls(float(total / len(residuals)), max(1.0, float(n_directions)))

    @property
    def widest(self) -> float:
        """About the standard deviation in the worst direction, which may turn with the curve."""
        return float(np.sqrt(self.variance * min(1, 2 / np.sqrt(self.n_directions))))


class Smoother:
    """Fits `n_nodes` nodes. `bandwidth` is a share of the length; None follows the noise."""

    def __init__(self, n_nodes: int, is_closed: bool, bandwidth: float | None) -> None:
        self.n_nodes, self.is_closed, self.bandwidth = n_nodes, is_closed, bandwidth
        self.n_segments, identity = n_nodes - (not is_closed), np.eye(n_nodes)
        bends = np.diff(np.r_[identity, identity[: 2 * is_closed]], 2, axis=0)
        self.bending = bends.T @ bends

    def stiffness(self, curve: Polyline, noise: Noise, n_rows: int) -> float:
        """The penalty's weight against the sum of squared residuals."""
        share = self.bandwidth or max(
            _BANDWIDTH_OVER_NOISE * noise.widest / (curve.length or 1),
            _LEAST_ROWS / max(n_rows, 20),
            _LEAST_SEGMENTS / self.n_segments,
        )
        # A loop that is smoothed over much of its length shrinks to a point.
        share = min(share, 1 / 12 if self.is_closed else _STRAIGHT)
        return n_rows * share**4 * self.n_segments**3

    def solve(self, normal: np.ndarray, sums: np.ndarray, stiffness: float) -> np.ndarray:
        """The nodes, from the normal equations of the residuals alone."""
        system = normal + stiffness * self.bending
        _, nodes, failure = lapack.dposv(system, sums)
        return np.ascontiguousarray(np.linalg.lstsq(system, sums)[0] if failure else nodes)


def project_rows(table: Any, frame: Frame, curve: Polyline) -> np.ndarray:
    """`Polyline.project` for rows of data."""
    return map_rows(lambda block: curve.project(frame.enter(block)), _block_rows(curve), table, 2)


def alternate(
    table: Any, frame: Frame, curve: Polyline, smoother: Smoother, tol: float, max_iter: int
) -> tuple[Polyline, float, int]:
    """Hastie and Stuetzle's iteration: the curve, its mean squared residual and the steps taken."""
    previous = np.inf
    for step in range(max_iter + 1):
        arcs, squared = project_rows(table, frame, curve).T
        residual = float(squared.mean())
        if step == max_iter or abs(previous - residual) <= tol * (residual + LEAST_VARIANCE):
            break
        first, last = (0.0, curve.length) if curve.is_closed else (arcs.min(), arcs.max())
        places = (arcs - first) * (smoother.n_segments / (last - first or 1))

        def statistic(block: Any, own_places: np.ndarray) -> np.ndarray:
            return _share_out(frame.enter(block), own_places, smoother.n_nodes, smoother.n_segments)

        sums = sum_over_rows(statistic, 8 * _block_rows(curve), table, places)
        beside = np.roll(np.diag(sums[:, -1]), 1, axis=1)
        stiffness = smoother.stiffness(curve, Noise.around(curve, table, frame, arcs), len(arcs))
        nodes = smoother.solve(np.diag(sums[:, -2]) + beside + beside.T, sums[:, :-2], stiffness)
        curve, previous = Polyline.through(nodes, curve.is_closed), residual
    return curve, residual, step


def maximise_likelihood(
    table: Any, frame: Frame, curve: Polyline, smoother: Smoother, tol: float, max_iter: int
) -> tuple[Mixture, list[float]]:
    """Tibshirani's EM from a fitted curve: the mixture, and each step's objective per row."""
    (arcs, squared), n_rows = project_rows(table, frame, curve).T, table.shape[0]
    # Gaussians narrower than the nodes' spacing would leave gaps between them.
    variance = (
        squared.mean() / max(frame.n_varying - 1, 1)
        + (curve.length / smoother.n_segments) ** 2 / 12
    )
    variance = max(variance, LEAST_VARIANCE)
    penalty = smoother.stiffness(curve, Noise.around(curve, table, frame, arcs), n_rows) / variance
    nodes, priors = (
        curve.vertices[: smoother.n_nodes],
        np.full(smoother.n_nodes, 1 / smoother.n_nodes),
    )
    objective: list[float] = []
    while True:
        mixture = Mixture(frame, nodes, variance, priors)
        found = mixture.expect(table)
        bending = np.vdot(nodes, smoother.bending @ nodes)
        objective.append((found.log_likelihood - penalty * bending / 2) / n_rows)
        if len(objective) > max_iter or (
            len(objective) > 1 and objective[-1] - objective[-2] < tol
        ):
            return mixture, objective
        priors = np.maximum(found.counts / n_rows, _LEAST_PRIOR)
        nodes = smoother.solve(np.diag(found.counts), found.sums, penalty * variance)
        variance = found.variance_about(nodes, frame)


def _block_rows(curve: Polyline) -> int:
    return max(64, rows_per_chunk(len(curve.vertices) * (curve.vertices.shape[1] + 8), 8e6))


@kernel
def _share_out(points: np.ndarray, places: np.ndarray, n_nodes: int, n_segments: int) -> np.ndarray:
    """Split each point between the nodes on either side of its place, with shares a and b.

    A node's row holds Σ a·x, then Σ a², then Σ a·b with the following node.
    """
    width = points.shape[1]
    sums = np.zeros((n_nodes, width + 2))
    for i in range(len(points)):
        left = max(0, min(int(places[i]), n_segments - 1))
        right, along = (left + 1) % n_nodes, places[i] - left
        for j in range(width):
            sums[left, j] += (1 - along) * points[i, j]
            sums[right, j] += along * points[i, j]
        sums[left, width] += (1 - along) ** 2
        sums[right, width] += along**2
        sums[left, width + 1] += along * (1 - along)
    return sums
