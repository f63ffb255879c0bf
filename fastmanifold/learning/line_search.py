"""Optimisers that choose a direction and then search along it: CG, BFGS and L-BFGS."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import blas

from fastmanifold.learning.objectives import (
    CONVERGED,
    STALLED,
    UNFINISHED,
    Objective,
    Outcome,
    Stopping,
    cost_error,
    has_converged,
)
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.memory import require

# A step must gain this share of what the slope promised (Wolfe's first condition).
_SUFFICIENT = 1e-4
# Each try can change the step tenfold, so this covers any sensible scale.
_MOST_TRIES = 40
# Pairs that L-BFGS remembers. Beside a pass over the data they are nearly free...
_MOST_PAIRS = 30
# ...until they hold this many numbers.
_HISTORY_VALUES, _FEWEST_PAIRS = 2**22, 5


class _Probe(NamedTuple):
    step: float
    cost: float
    slope: float
    gradient: np.ndarray


class Directions(Protocol):
    """A rule for the next direction, scaled so that a step of 1 is its best guess."""

    # A search ends once the slope has shrunk to this share (Wolfe's second condition).
    flatness: float

    def after(self, move: np.ndarray, change: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The direction after a move that changed the gradient by `change`."""


class ConjugateGradient:
    """Hestenes and Stiefel's rule, restarting where it would turn back."""

    flatness = 0.1

    def __init__(self, size: int) -> None:
        pass

    def after(self, move: np.ndarray, change: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        curvature = move @ change
        direction = max(0.0, gradient @ change / curvature) * move - gradient
        # Expect the same first-order gain as last time.
        return direction * (curvature / (abs(direction @ gradient) or 1.0))


class BFGS:
    """A dense estimate of the inverse Hessian, of which one triangle is kept."""

    flatness = 0.9

    def __init__(self, size: int) -> None:
        require(8 * size**2, f"BFGS over {size:,} parameters", 'Use solver="lbfgs".')
        self.inverse: np.ndarray | None = None

    def after(self, move: np.ndarray, change: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        curvature = move @ change
        if self.inverse is None:
            self.inverse = np.zeros((len(move), len(move)), order="F")
            np.fill_diagonal(self.inverse, curvature / (change @ change))
        image = blas.dsymv(1 / curvature, self.inverse, change)
        partner = 0.5 * (1 + image @ change) / curvature * move - image
        self.inverse = blas.dsyr2(1.0, move, partner, a=self.inverse, overwrite_a=True)
        return blas.dsymv(-1.0, self.inverse, gradient)


class LimitedBFGS:
    """The BFGS estimate that the last few moves imply."""

    flatness = 0.9

    def __init__(self, size: int) -> None:
        pairs = max(_FEWEST_PAIRS, min(_MOST_PAIRS, _HISTORY_VALUES // size))
        require(16 * pairs * size, f"L-BFGS over {size:,} parameters", 'Use solver="cg".')
        self.moves, self.changes = np.empty((2, pairs, size))
        self.count = 0

    def after(self, move: np.ndarray, change: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        slot, root = self.count % len(self.moves), math.sqrt(move @ change)
        self.moves[slot], self.changes[slot] = move / root, change / root
        self.count += 1
        scale = 1 / (self.changes[slot] @ self.changes[slot])
        return _two_loops(self.moves, self.changes, self.count, scale, -gradient)


@kernel
def _two_loops(
    moves: np.ndarray, changes: np.ndarray, count: int, scale: float, vector: np.ndarray
) -> np.ndarray:
    """Multiply by the inverse Hessian in place. Each pair in the ring has move · change = 1."""
    ring = len(moves)
    oldest, shares = max(0, count - ring), np.empty(ring)
    for pair in range(count - 1, oldest - 1, -1):
        slot, share = pair % ring, 0.0
        for j in range(len(vector)):
            share += moves[slot, j] * vector[j]
        for j in range(len(vector)):
            vector[j] -= share * changes[slot, j]
        shares[slot] = share
    for j in range(len(vector)):
        vector[j] *= scale
    for pair in range(oldest, count):
        slot = pair % ring
        share = shares[slot]
        for j in range(len(vector)):
            share -= changes[slot, j] * vector[j]
        for j in range(len(vector)):
            vector[j] += share * moves[slot, j]
    return vector


DIRECTIONS: dict[str, Callable[[int], Directions]] = {
    "cg": ConjugateGradient,
    "bfgs": BFGS,
    "lbfgs": LimitedBFGS,
}


def minimise(
    objective: Objective, start: np.ndarray, stopping: Stopping, max_iter: int, solver: str
) -> Outcome:
    """Search along one direction after another. The cost never rises."""
    rule = DIRECTIONS[solver](len(start))
    point, (cost, gradient) = start, objective(start)
    first_cost, status = cost, UNFINISHED
    direction: np.ndarray | None = None
    curve: list[float] = []
    while len(curve) < max_iter and status == UNFINISHED:
        is_fresh = direction is None
        if direction is None:
            # No cost is negative, which bounds a useful step on any scale.
            direction = -gradient * min(1.0, cost / (gradient @ gradient or 1.0))
        here = _Probe(0.0, cost, gradient @ direction, gradient)
        error = cost_error(stopping, cost, first_cost)
        there = _search(objective, point, direction, here, rule.flatness, error)
        if there is here:
            status = STALLED if is_fresh else UNFINISHED
            rule, direction = DIRECTIONS[solver](len(start)), None
            continue
        move, change = there.step * direction, there.gradient - gradient
        if has_converged(stopping, cost - there.cost, there.gradient):
            status = CONVERGED
        point, cost, gradient = point + move, min(cost, there.cost), there.gradient
        curve.append(cost)
        is_curved = move @ change > 0 and change @ change > 0
        direction = rule.after(move, change, gradient) if is_curved else None
    return Outcome(point, np.array(curve or [cost]), status)


def _search(
    objective: Objective, point: np.ndarray, direction: np.ndarray, here: _Probe, flatness: float,
    error: float,
) -> _Probe:  # fmt: skip
    """A step that meets the strong Wolfe conditions, else any that helps, else `here`.

    Costs within `error` of each other count as equal, so the slope guides the last digits.
    """
    if not here.slope < 0:
        return here
    near, far, best, step = here, None, here, 1.0
    for _ in range(_MOST_TRIES):
        cost, gradient = objective(point + step * direction)
        probe = _Probe(step, cost, float(gradient @ direction), gradient)
        is_low = cost <= min(here.cost + _SUFFICIENT * step * here.slope, near.cost) + error
        if is_low and abs(probe.slope) <= -flatness * here.slope:
            return probe
        if cost < best.cost - error:
            best = probe
        if is_low and probe.slope < 0:
            near = probe
        else:
            far = probe
        if far is None:
            flattening = here.slope - probe.slope
            step *= min(10.0, max(1.2, here.slope / flattening)) if flattening < 0 else 10.0
        elif (far.step - near.step) * -near.slope < 1e-3 * error:
            break
        else:
            step = near.step + _lowest_share(near, far, error) * (far.step - near.step)
    return best


def _lowest_share(near: _Probe, far: _Probe, error: float) -> float:
    """Where between two probes the cost should be least, kept away from both."""
    width, rise = far.step - near.step, far.cost - near.cost
    left, right = near.slope * width, far.slope * width
    share = 0.1
    if abs(rise) <= 10 * error:
        share = left / (left - right) if right > 0 else 0.5
    elif math.isfinite(rise + right):
        # The minimum of the cubic through both costs and slopes.
        square, cube = 3 * rise - 2 * left - right, left + right - 2 * rise
        root = math.sqrt(max(square * square - 3 * cube * left, 0.0))
        share = -left / (square + root) if square + root > 0 else 0.5
    return min(0.9, max(0.1, share))
