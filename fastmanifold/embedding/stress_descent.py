"""Minimising stress over all points at once, by L-BFGS on strips of the pairs."""

from typing import NamedTuple

import numpy as np

from fastmanifold.embedding.stress import Links, Strip, add_links, add_stress, pair_weights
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
# A row's total weight counts up to this multiple of an ordinary one; any excess is in a few pairs.
_WEIGHT_RANGE = 100
# Below this share of Σ w δ², distances are met to about seven digits.
_EXACT = 1e-14


class Pairs:
    """All pairs of a space's rows. Where given distances know a pair one way round, that counts.

    `size` is Σ w δ², the stress of a single point.
    """

    def __init__(self, space: Space, weights: np.ndarray | None, power: int) -> None:
        self.space, self.weights, self.power = space, weights, power
        self.starts = np.arange(0, len(space), _STRIP_ROWS)
        n_kept = np.sqrt(KEPT_BYTES / (4 if weights is None else 8))
        self._kept = parallel_map(self._measure, self.starts[self.starts < n_kept].tolist())
        self.size, self.tree = self._summarise()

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

    def _summarise(self) -> tuple[float, Tree]:
        n = len(self.space)
        parents, heaviest = np.zeros(n, np.int64), np.zeros(n)

        def statistic(starts: np.ndarray) -> np.ndarray:
            sums = np.zeros(n + 1)
            links = Links(sums[1:], parents, heaviest)
            for start in starts.tolist():
                sums[0] += add_links(self.strip(start), self.power, links)
            return sums

        sums = sum_over_rows(statistic, 4, self.starts)
        size, totals = sums[0], sums[1:]
        if not np.isfinite(sums).all():
            raise ValueError("Distances between rows overflow. Divide X by a large constant.")
        if size == 0:
            raise ValueError("All rows are equal, or no distance is known. Pass rows that differ.")
        # What a row's weights would total if each were the median one, judged by the last rows.
        last = pair_weights(self._measure(max(0, n - _STRIP_ROWS)), self.power)
        ordinary = np.median(last[last > 0]) * np.mean(last > 0) * n if last.any() else size
        rest = np.where(totals > 0, np.minimum(totals, _WEIGHT_RANGE * ordinary), ordinary)
        return float(size), _factor(parents, heaviest / size, rest / size)

    def _measure(self, start: int) -> Strip:
        stop = min(start + _STRIP_ROWS, len(self.space))
        return self.between(np.arange(start, stop), np.arange(stop))._replace(start=start)

    def between(self, rows: np.ndarray, columns: np.ndarray) -> Strip:
        """The dissimilarities and given weights of some rows against some others."""
        own, others = self.space.subset(rows), self.space.subset(columns)
        targets = distances_between(own, others)
        if self.space.metric.name == "precomputed" and np.isnan(targets).any():
            np.fmax(targets, distances_between(others, own).T, out=targets)
        if self.weights is None:
            return Strip(0, targets, np.empty((len(targets), 0)))
        return Strip(0, targets, np.array(self.weights[rows][:, columns], np.float64, order="C"))


class Tree(NamedTuple):
    """Variables z in which stress curves evenly: yᵢ = shareᵢ y_parent + zᵢ / rootᵢ.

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


def descend(pairs: Pairs, start: np.ndarray, eps: float, max_iter: int) -> Descent:
    """Go downhill from `start` until a step lowers the stress by less than the share `eps`."""
    origin = np.ascontiguousarray(start.T)

    def positions(variables: np.ndarray) -> np.ndarray:
        return origin + _down_the_tree(pairs.tree, variables.reshape(origin.shape))

    def objective(variables: np.ndarray) -> tuple[float, np.ndarray]:
        stress, halves = pairs.stress(positions(variables))
        return stress / pairs.size, _up_the_tree(pairs.tree, halves * (2 / pairs.size)).ravel()

    variables, n_steps = np.zeros(origin.size), 0
    stress = objective(variables)[0]
    while stress > _EXACT and n_steps < max_iter:
        # One point's own step would gain about its derivative squared, which must be small too.
        gauge = np.full(origin.size, np.sqrt(eps / stress))
        stopping, before = Stopping(eps, gauge, stress, 1e-15), stress
        variables, curve, status = minimise(
            objective, variables, stopping, max_iter - n_steps, "lbfgs"
        )
        stress, n_steps = curve[-1], n_steps + len(curve)
        # The test was relative to the stress at the outset, so a large fall calls for another.
        if status != UNFINISHED and stress > before / 3:
            return Descent(positions(variables).T, stress, n_steps, True)
    return Descent(positions(variables).T, stress, n_steps, stress <= _EXACT)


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
