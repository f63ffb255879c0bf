"""A mixture of spherical Gaussians with one variance: the E-step, a tile of points at a time.

Responsibilities are used as they are made, so memory does not grow with the number of points.
"""

from typing import Any, NamedTuple

import numpy as np

from fastmanifold.embedding.frame import Frame
from fastmanifold.learning.activations import exp
from fastmanifold.linalg.row_blocks import map_rows, sum_over_rows
from fastmanifold.runtime.blas import gemm
from fastmanifold.runtime.jit import kernel, subroutine
from fastmanifold.runtime.threads import rows_per_chunk

_TILE = 64
# Responsibilities stay above e to this power of the largest, since subnormal numbers are slow.
_LEAST_LOG = -80.0
# In a frame, a smaller variance means that the centres sit on the points, and is only rounding.
LEAST_VARIANCE = 1e-8


class Expectations(NamedTuple):
    """Each centre's total responsibility and weighted sum of the rows; Σ‖x‖²; ln p(X)."""

    counts: np.ndarray
    sums: np.ndarray
    squares: float
    log_likelihood: float

    def variance_about(self, centres: np.ndarray, frame: Frame) -> float:
        """The most likely variance, once the centres have moved."""
        missed = self.squares + np.vdot(self.counts[:, None] * centres - 2 * self.sums, centres)
        return max(float(missed / (self.counts.sum() * frame.n_varying)), LEAST_VARIANCE)


class Mixture(NamedTuple):
    """Centres and variance in a frame, and each centre's prior probability."""

    frame: Frame
    centres: np.ndarray
    variance: float
    priors: np.ndarray

    def expect(self, table: Any) -> Expectations:
        """The sums that an M-step needs. The likelihood is a density in the frame."""
        scoring = self._scoring()

        def statistic(block: Any) -> np.ndarray:
            return _sum_responsibilities(self.frame.enter(block), scoring)

        summed = sum_over_rows(statistic, self._block_rows(), table)
        log_totals, squares = summed[-1, :2]
        spread = table.shape[0] * self.frame.n_varying * np.log(2 * np.pi * self.variance)
        log_likelihood = log_totals - (squares / self.variance + spread) / 2
        return Expectations(summed[:-1, -1], summed[:-1, :-1], squares, float(log_likelihood))

    def posterior_means(self, table: Any, values: np.ndarray) -> np.ndarray:
        """For each row, the mean of the centres' rows of `values` under its responsibilities."""
        scoring, values = self._scoring(), np.ascontiguousarray(values, np.float64)

        def apply(block: Any) -> np.ndarray:
            return _average(self.frame.enter(block), scoring, values)

        return map_rows(apply, self._block_rows(), table, values.shape[1])

    def _scoring(self) -> np.ndarray:
        """Its product with (x, 1) is each centre's log responsibility, up to a constant."""
        scoring = np.empty((len(self.centres), self.centres.shape[1] + 1))
        np.divide(self.centres, self.variance, out=scoring[:, :-1])
        scoring[:, -1] = np.log(self.priors) - np.vecdot(self.centres, scoring[:, :-1]) / 2
        return scoring

    def _block_rows(self) -> int:
        n_centres, width = self.centres.shape
        return _TILE * max(2, rows_per_chunk(_TILE * n_centres * (width + 16), 1e7))


class _Tile(NamedTuple):
    points: np.ndarray
    weights: np.ndarray
    largest: np.ndarray
    totals: np.ndarray


@subroutine
def _make_tile(scoring: np.ndarray) -> _Tile:
    n_centres, width = scoring.shape
    points, weights = np.zeros((_TILE, width)), np.empty((n_centres, _TILE))
    return _Tile(points, weights, np.empty(_TILE), np.empty(_TILE))


@subroutine
def _weigh(points: np.ndarray, scoring: np.ndarray, tile: _Tile) -> None:
    """Fill the tile: a responsibility is a weight over its point's total."""
    extended, weights, largest, totals = tile
    for i in range(len(points)):
        for j in range(points.shape[1]):
            extended[i, j] = points[i, j]
        extended[i, -1] = 1.0
    gemm(1.0, scoring, False, extended, True, 0.0, weights)
    for i in range(largest.size):
        largest[i], totals[i] = -np.inf, 0.0
    for centre in range(len(weights)):
        for i in range(largest.size):
            largest[i] = weights[centre, i] if weights[centre, i] > largest[i] else largest[i]
    for centre in range(len(weights)):
        for i in range(largest.size):
            gap = weights[centre, i] - largest[i]
            weight = exp(gap if gap > _LEAST_LOG else _LEAST_LOG)
            weights[centre, i] = weight
            totals[i] += weight


@kernel
def _sum_responsibilities(points: np.ndarray, scoring: np.ndarray) -> np.ndarray:
    """Σ r (x, 1) for each centre, above a row that begins with Σ log-sum-exp and Σ‖x‖²."""
    tile, summed = _make_tile(scoring), np.zeros((len(scoring) + 1, scoring.shape[1]))
    for first in range(0, len(points), _TILE):
        group = points[first : first + _TILE]
        _weigh(group, scoring, tile)
        for i in range(len(group)):
            share, square = 1 / tile.totals[i], 0.0
            for j in range(group.shape[1]):
                square += group[i, j] ** 2
                tile.points[i, j] *= share
            tile.points[i, -1] = share
            summed[-1, 0] += tile.largest[i] + np.log(tile.totals[i])
            summed[-1, 1] += square
        gemm(
            1.0,
            tile.weights[:, : len(group)],
            False,
            tile.points[: len(group)],
            False,
            1.0,
            summed[:-1],
        )
    return summed


@kernel
def _average(points: np.ndarray, scoring: np.ndarray, values: np.ndarray) -> np.ndarray:
    tile, means = _make_tile(scoring), np.empty((len(points), values.shape[1]))
    for first in range(0, len(points), _TILE):
        group, out = points[first : first + _TILE], means[first : first + _TILE]
        _weigh(group, scoring, tile)
        gemm(1.0, tile.weights[:, : len(group)], True, values, False, 0.0, out)
        for i in range(len(group)):
            for j in range(values.shape[1]):
                out[i, j] /= tile.totals[i]
    return means
