"""Minimising stress over all points at once, by L-BFGS on strips of the pairs."""

from typing import Any, NamedTuple

import numpy as np

from fastmanifold.embedding.stress import Links, Strip, add_links, add_stress
from fastmanifold.learning.line_search import minimise
from fastmanifold.learning.objectives import UNFINISHED, Stopping
from fastmanifold.linalg.row_blocks import sum_over_rows
from fastmanifold.neighbors.index import Space
from fastmanifold.neighbors.pairwise import distances_between
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import parallel_map

_STRIP_ROWS = 64
# Dissimilarities are kept up to this many bytes, and the rest are computed again in every pass.
KEPT_BYTES = 2**28
# A row's total weight counts up to this multiple of the median; the excess is in a few pairs.
_TYPICAL_WEIGHT = 3
# The descent goes on while a step gains this share of `eps`: L-BFGS steps are uneven.
_GAIN = 0.1


class Pairs:
    """All pairs of a space's rows. Where given distances know a pair one way round, that counts."""

    def __init__(self, space: Space, weights: np.ndarray | None, power: int) -> None:
        self.space, self.weights, self.power = space, weights, power
        self.starts = np.arange(0, len(space), _STRIP_ROWS)
        n_kept = np.sqrt(KEPT_BYTES / (4 if weights is None else 8))
        self._kept = parallel_map(self._measure, self.starts[self.starts < n_kept].tolist())

    def strip(self, start: int) -> Strip:
        number = start // _STRIP_ROWS
        return self._kept[number] if number < len(self._kept) else self._measure(start)

    def stress(self, coordinates: np.ndarray) -> tuple[float, np.ndarray]:
        """The stress, and half its gradient, for coordinates with one axis per row."""

        def statistic(starts: np.ndarray) -> np.ndarray:
            sums = np.zeros(coordinates.size + 1)
            halves = sums[1:].reshape(coordinates.shape)
            for start in starts.tolist():
                sums[0] += add_stress(self.strip(start), self.power, coordinates, halves)
            return sums

        # A short strip goes with a long one, so that all tasks are alike.
        paired = np.c_[self.starts[::-1], self.starts].ravel()[: len(self.starts)]
        sums = sum_over_rows(statistic, 4, paired)
        return float(sums[0]), sums[1:].reshape(coordinates.shape)

    def links(self) -> tuple[Links, float]:
        """The weights in summary, and Σ w δ², the stress of a single point."""
        n = len(self.space)
        parents, heaviest = np.zeros(n, np.int64), np.zeros(n)

        def statistic(starts: np.ndarray) -> np.ndarray:
            sums = np.zeros(n + 1)
            for start in starts.tolist():
                sums[0] += add_links(
                    self.strip(start), self.power, Links(sums[1:], parents, heaviest)
                )
            return sums

        sums = sum_over_rows(statistic, 4, self.starts)
        return Links(sums[1:], parents, heaviest), float(sums[0])

    def _measure(self, start: int) -> Strip:
        rows = slice(start, min(start + _STRIP_ROWS, len(self.space)))
        own, earlier = self.space.subset(rows), self.space.subset(slice(rows.stop))
        targets = distances_between(own, earlier)
        if self.space.metric.name == "precomputed" and np.isnan(targets).any():
            np.fmax(targets, distances_between(earlier, own).T, out=targets)
        if self.weights is None:
            return Strip(start, targets, np.empty((len(targets), 0)))
        return Strip(start, targets, np.array(self.weights[rows, : rows.stop], np.float64))


class Tree(NamedTuple):
    """Variables z in which stress curves about equally every way: yᵢ = shareᵢ y_parent + zᵢ / rootᵢ.

    This is the Cholesky factor of a diagonal plus each row's heaviest pair. Without those pairs,
    rows that nearly coincide, and so have huge weights, could not move together.
    """

    parents: np.ndarray
    shares: np.ndarray
    roots: np.ndarray


class Descent(NamedTuple):
    """Coordinates with one row per point, and their stress as a share of Σ w δ²."""

    embedding: np.ndarray
    stress: float
    n_steps: int
    has_converged: bool


def descend(
    pairs: Pairs, links: Links, size: float, start: np.ndarray, eps: float, max_iter: int
) -> Descent:
    """Go downhill from `start` until a step gains less than `eps` of `size`."""
    rest = np.minimum(links.totals, _TYPICAL_WEIGHT * np.median(links.totals[links.totals > 0]))
    tree = _factor(
        links.parents, links.heaviest / size, np.where(rest > 0, rest, rest.max()) / size
    )
    origin = np.ascontiguousarray(start.T)

    def positions(variables: np.ndarray) -> np.ndarray:
        return origin + _down_the_tree(tree, variables.reshape(origin.shape))

    def objective(variables: np.ndarray) -> tuple[float, np.ndarray]:
        stress, halves = pairs.stress(positions(variables))
        return stress / size, _up_the_tree(tree, halves * (2 / size)).ravel()

    # A lone point's own step would gain about its derivative squared; none may gain much more
    # than its share.
    gain = _GAIN * eps
    gauge = np.full(origin.size, np.sqrt(gain * len(start)) / 30)
    stopping = Stopping(gain, gauge, 1.0, 1e-15)
    outcome: Any = minimise(objective, np.zeros(origin.size), stopping, max_iter, "lbfgs")
    found = positions(outcome.parameters).T
    return Descent(found, outcome.curve[-1], len(outcome.curve), outcome.status != UNFINISHED)


@kernel
def _factor(parents: np.ndarray, heaviest: np.ndarray, rest: np.ndarray) -> Tree:
    shares, roots = np.empty(parents.size), np.empty(parents.size)
    for i in range(parents.size - 1, -1, -1):
        shares[i], roots[i] = heaviest[i] / (heaviest[i] + rest[i]), np.sqrt(heaviest[i] + rest[i])
        rest[parents[i]] += shares[i] * rest[i]
    return Tree(parents, shares, roots)


@kernel
def _down_the_tree(tree: Tree, variables: np.ndarray) -> np.ndarray:
    moves = np.zeros(variables.shape)
    for axis in range(len(moves)):
        for i in range(tree.parents.size):
            inherited = tree.shares[i] * moves[axis, tree.parents[i]]
            moves[axis, i] = inherited + variables[axis, i] / tree.roots[i]
    return moves


@kernel
def _up_the_tree(tree: Tree, gradient: np.ndarray) -> np.ndarray:
    """The transpose of `_down_the_tree`, in place."""
    for axis in range(len(gradient)):
        for i in range(tree.parents.size - 1, -1, -1):
            gradient[axis, tree.parents[i]] += tree.shares[i] * gradient[axis, i]
            gradient[axis, i] /= tree.roots[i]
    return gradient
