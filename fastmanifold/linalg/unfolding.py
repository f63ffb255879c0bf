"""The semidefinite program of maximum variance unfolding, by a primal-dual interior-point method.

Maximise tr K over centred K ⪰ 0, holding each edge to at most, or exactly, its length. Edge weights
w whose Laplacian L has no eigenvalue below 1, but the constant's, prove that tr K ≤ Σ w δ². Every
iterate has such weights, so the bound holds wherever the method stops.

A step costs the cube of the number of edges, and few inequalities ever bind. So only edges that
are about to bind take part; all are checked at every step.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import eigvalsh, lapack
from scipy.sparse.csgraph import minimum_spanning_tree

from fastmanifold.linalg.dense_cholesky import factorise, solve
from fastmanifold.runtime import memory
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import parallel_for, parallel_map

_MAX_STEPS = 100
# Once the error is this small, so many steps without a better iterate mean that rounding has won.
_NEARLY, _PATIENCE = 1e-2, 8
# A step goes this share of the way to the edge of the cone.
_STEP_SHARE = 0.95
# Squared lengths below this share of the mean are lost in the rounding of K.
_SHORTEST = 1e-6
# Edges per point that take part at first, beside a spanning tree.
_FIRST_EDGES = 2
# An edge joins if, this many steps ahead, its slack would be below this share of a typical one's.
_LOOKAHEAD, _NEAR = 2, 0.1
# Edges join in groups that will share a load, so each starts with this share of a central weight.
_FIRST_WEIGHT = 0.1
# An edge leaves if it is well slack and carries less than this share of the flow between its ends.
_IDLE = 0.1
# Equalities start this much too long: from too short, the path jams against the cone.
_OVERSIZE = 1000
# Added to the diagonal of the step's equations, relative to it, until they can be factorised.
_RIDGES = (0.0, 1e-13, 1e-11, 1e-9, 1e-7)


class Links(NamedTuple):
    """Distinct edges, and the squared lengths that they are measured in."""

    left: np.ndarray
    right: np.ndarray
    squared: np.ndarray

    def at(self, chosen: np.ndarray) -> Links:
        return Links(*(array[chosen] for array in self))

    def measure(self, gram: np.ndarray) -> np.ndarray:
        """Each edge's squared length under some inner products, as a share of its own."""
        a, b = self.left, self.right
        return (gram[a, a] + gram[b, b] - gram[a, b] - gram[b, a]) / self.squared

    def laplacian(self, weights: np.ndarray, n: int) -> sparse.csr_array:
        """The adjoint of `measure`."""
        a, b, w = self.left, self.right, weights / self.squared
        places = (np.concatenate([a, b, a, b]), np.concatenate([a, b, b, a]))
        return sparse.csr_array((np.concatenate([w, w, -w, -w]), places), (n, n))


class Unfolding(NamedTuple):
    """Centred inner products, a proven bound on their trace, and the worst relative error."""

    gram: np.ndarray
    bound: float
    violation: float

    @property
    def gap(self) -> float:
        return float(1 - self.gram.trace() / self.bound)

    @property
    def error(self) -> float:
        return max(abs(self.gap), self.violation)  # a violation can lift the trace above the bound


def unfold(n: int, links: Links, may_shrink: bool, tolerance: float) -> Unfolding:
    """The first iterate whose gap and violation are within `tolerance`, or else the best."""
    memory.require(120 * n * n, f"Exact unfolding of {n:,} rows", "Use solver='reduced'.")
    unit = links.squared.mean()
    path = _CentralPath(n, links._replace(squared=links.squared / unit), may_shrink)
    best, waited = path.solution(), 0
    for _ in range(_MAX_STEPS):
        if best.error <= tolerance or waited == _PATIENCE or not path.advance():
            break
        latest = path.solution()
        waited = waited + 1 if best.error <= min(latest.error, _NEARLY) else 0
        best = latest if latest.error < best.error else best
    return Unfolding(best.gram * unit, best.bound * unit, best.violation)


class _Step(NamedTuple):
    gram: np.ndarray
    slacks: np.ndarray
    dual: sparse.csr_array
    weights: np.ndarray


class _CentralPath:
    """The primal `gram` and `slacks`, and the dual `weights` and matrix. Equalities have no slack.

    Instead of a constraint to be centred, a shift from the origin counts against the trace.
    """

    def __init__(self, n: int, links: Links, may_shrink: bool) -> None:
        self.n, self.may_shrink = n, may_shrink
        self.links = links._replace(squared=np.maximum(links.squared, _SHORTEST))
        self.targets = np.maximum(links.squared / self.links.squared, may_shrink)
        self.is_in = _first_edges(n, self.links) if may_shrink else np.ones(len(self.targets), bool)
        even = self.links.laplacian(1.0 * self.is_in, n).toarray()
        self.weights = self.is_in * 2 / eigvalsh(even, subset_by_index=(1, 1))[0]
        self.objective = np.eye(n) - 2 / n
        self._update_dual()
        stretches = self.links.measure(self.inverse)
        size = 0.5 / stretches.max() if may_shrink else _OVERSIZE / np.median(stretches)
        self.gram = size * self.inverse
        self.stretches = self.earlier = self.links.measure(self.gram)
        self.slacks = (1 - self.stretches) * may_shrink

    def solution(self) -> Unfolding:
        means = self.gram.mean(axis=0)
        centred = self.gram - means - means[:, None] + means.mean()
        bound = float(self.weights @ self.targets)
        if self.may_shrink:  # shrinking all edges alike makes any iterate feasible
            return Unfolding(centred / max(1, self.stretches.max()), bound, 0.0)
        return Unfolding(centred, bound, float(np.abs(self.stretches - self.targets).max()))

    def advance(self) -> bool:
        """Mehrotra's predictor and corrector; False if rounding allows no further step."""
        chosen = np.flatnonzero(self.is_in)
        links, slacks, weights = self.links.at(chosen), self.slacks[chosen], self.weights[chosen]
        # Weights of equalities may have either sign, or none; their slacks are zero throughout.
        shares = 1 / weights if self.may_shrink else np.zeros(len(chosen))
        factor = _factorise_equations(links, self.gram, self.inverse, slacks * shares)
        if factor is None:
            return False

        def towards(gram: np.ndarray, spare: np.ndarray) -> _Step:
            missed = links.measure(gram) + spare - self.targets[chosen]
            change = solve(factor, missed)
            dual = links.laplacian(change, self.n)
            moved = gram - self.gram - _product(self.gram, dual @ self.inverse)
            return _Step(
                (moved + moved.T) / 2, spare - slacks * (1 + change * shares), dual, change
            )

        guess = towards(np.zeros_like(self.gram), np.zeros(len(chosen)))
        forward, back = self._step_lengths(guess, chosen)
        gram, dual = self.gram + forward * guess.gram, self.dual + back * guess.dual.toarray()
        reached = np.vdot(gram, dual) + (slacks + forward * guess.slacks) @ (
            weights + back * guess.weights
        )
        level, gap = self._level()
        level *= min(1, reached / gap) ** max(1, 3 * min(forward, back) ** 2)
        step = towards(
            level * self.inverse - _product(guess.gram, guess.dual @ self.inverse),
            (level - guess.slacks * guess.weights) * shares,
        )
        forward, back = self._step_lengths(step, chosen)
        self.gram += forward * step.gram
        self.slacks[chosen] += forward * step.slacks
        self.weights[chosen] += back * step.weights
        self.earlier, self.stretches = self.stretches, self.links.measure(self.gram)
        if self.may_shrink:
            self._exchange_edges()
        return self._update_dual()

    def _level(self) -> tuple[float, float]:
        """The mean and the sum of the products that vanish at the optimum."""
        gap = np.vdot(self.gram, self.dual) + self.slacks @ self.weights
        return gap / (self.n + self.may_shrink * self.is_in.sum()), gap

    def _dual_of(self, weights: np.ndarray) -> np.ndarray:
        return self.links.at(self.is_in).laplacian(weights[self.is_in], self.n) - self.objective

    def _update_dual(self) -> bool:
        self.dual = self._dual_of(self.weights)
        factor, failed = lapack.dpotrf(self.dual.T)
        if not failed:
            upper = lapack.dpotri(factor, overwrite_c=True)[0].T
            self.inverse = upper + upper.T
            self.inverse[np.diag_indices(self.n)] /= 2
        return not failed

    def _step_lengths(self, step: _Step, chosen: np.ndarray) -> list[float]:
        weights = self.weights[chosen] if self.may_shrink else np.full(len(chosen), np.inf)
        sides = [
            (self.gram, step.gram, self.slacks[chosen], step.slacks),
            (self.dual, step.dual.toarray(), weights, step.weights),
        ]
        return parallel_map(lambda side: _step_length(*side), sides)

    def _exchange_edges(self) -> None:
        level = self._level()[0]
        typical = level / np.median(self.weights[self.is_in])
        room = 1 - self.stretches - _LOOKAHEAD * np.maximum(self.stretches - self.earlier, 0)
        flows = self.weights * self.links.measure(self.inverse)
        leaves = self.is_in & (flows < _IDLE) & (room > typical / 2)
        # Taking them out twice over shows that the dual stays well inside its cone.
        if leaves.any() and _is_definite(self._dual_of(self.weights * (1 - 2 * leaves))):
            self.weights[leaves], self.is_in[leaves] = 0, False
        joins = np.flatnonzero(~self.is_in & (room < _NEAR * typical))
        joins = joins[np.argsort(room[joins], kind="stable")[: self.n]]
        self.slacks[joins] = np.maximum(np.abs(1 - self.stretches[joins]), typical)
        self.weights[joins] = _FIRST_WEIGHT * level / self.slacks[joins]
        self.is_in[joins] = True


def _first_edges(n: int, links: Links) -> np.ndarray:
    tree = minimum_spanning_tree(sparse.csr_array((links.squared, links[:2]), (n, n))).toarray()
    is_in = (tree + tree.T)[links.left, links.right] > 0
    is_in[:: max(1, len(is_in) // (_FIRST_EDGES * n))] = True
    return is_in


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    product = np.empty_like(left)
    parallel_for(lambda a, b: np.matmul(left[a:b], right, product[a:b]), len(left), 128)
    return product


def _is_definite(matrix: np.ndarray) -> bool:
    """Overwrites the matrix."""
    return factorise(np.ascontiguousarray(matrix))


def _step_length(
    matrix: np.ndarray, change: np.ndarray, values: np.ndarray, by: np.ndarray
) -> float:
    """Nearly the longest step, up to 1, that keeps the matrix definite and the values positive."""
    high = min(1 / _STEP_SHARE, (values[by < 0] / -by[by < 0]).min(initial=np.inf))
    low = high
    while low > 1e-9 and not _is_definite(matrix + low * change):
        low, high = low / 2, low
    while high > 1.12 * low:
        middle = (low + high) / 2
        low, high = (middle, high) if _is_definite(matrix + middle * change) else (low, middle)
    return _STEP_SHARE * low


def _factorise_equations(
    links: Links, gram: np.ndarray, inverse: np.ndarray, extra: np.ndarray
) -> np.ndarray | None:
    """The factor of the matrix that takes changes of weight to changes of stretch."""
    count = len(extra)
    memory.require(8 * count**2, f"Exact unfolding on {count:,} edges", "Use solver='reduced'.")
    matrix, diagonal = np.zeros((count, count)), np.diag_indices(count)
    for ridge in _RIDGES:
        parallel_for(partial(_fill_equations, links, gram, inverse, matrix), count, 256)
        matrix[diagonal] = (matrix[diagonal] + extra) * (1 + ridge)
        if factorise(matrix):
            return matrix
    return None


@kernel
def _fill_equations(
    links: Links, gram: np.ndarray, inverse: np.ndarray, matrix: np.ndarray, start: int, stop: int
) -> None:
    """Below the diagonal, (aᵀ gram b)(aᵀ inverse b) for the edges' scaled incidence vectors."""
    left, right, squared = links
    first, second, scales = np.empty(len(gram)), np.empty(len(gram)), 1 / squared
    for edge in range(start, stop):
        a, b = left[edge], right[edge]
        for j in range(len(gram)):
            first[j] = (gram[a, j] - gram[b, j]) * scales[edge]
            second[j] = inverse[a, j] - inverse[b, j]
        for other in range(edge + 1):
            c, d = np.uint32(left[other]), np.uint32(right[other])
            matrix[edge, other] = (first[c] - first[d]) * (second[c] - second[d]) * scales[other]
