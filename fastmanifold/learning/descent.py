"""Batch gradient descent, at a fixed rate or along the threefold ladder.

One compiled function decides every step. Python feeds it costs that take a pass over the data,
and a compiled loop feeds it those of a `Quadratic`, which take nanoseconds.
"""

import math
from typing import NamedTuple

import numpy as np

from fastmanifold.learning.objectives import (
    CONVERGED,
    DIVERGED,
    STALLED,
    UNFINISHED,
    Objective,
    Outcome,
    Quadratic,
    Stopping,
    cost_error,
    has_converged,
    quadratic_cost,
)
from fastmanifold.runtime.jit import inline, kernel

# A step is taken if it gains this share of what the gradient promised.
_SUFFICIENT = 1e-4
# The next rung is safe on a parabola that keeps this share of its slope after the step.
_CLIMB = 0.5
# The compiled loop returns to Python, and so to Ctrl-C, after about this many operations.
_WORK_PER_CALL = 5e7
_MOST_STEPS_PER_CALL = 4096

_RATE, _RUNG, _COST, _FIRST_COST = range(4)


class _Walk(NamedTuple):
    """The point reached, the point to try next, and the numbers indexed above."""

    point: np.ndarray
    gradient: np.ndarray
    trial: np.ndarray
    numbers: np.ndarray
    is_automatic: bool
    may_wobble: bool


@kernel
def ladder(rung: float) -> float:
    """The rates ... 0.1, 0.3, 1, 3, 10 ..., with 1 at rung 0."""
    return (3.0 if rung % 2 else 1.0) * 10.0 ** (rung // 2)


def rung_below(rate: float) -> float:
    """The highest rung whose rate is below the given one."""
    rung = 2.0 * math.ceil(math.log10(rate))
    while ladder(rung) > 0.999 * rate:
        rung -= 1
    return rung


def descend(
    objective: Objective, start: np.ndarray, stopping: Stopping, max_iter: int,
    rate: float | None, is_convex: bool,
) -> Outcome:  # fmt: skip
    """θ ← θ − rate · gradient. Without a rate, each step takes one that lowers the cost.

    A fixed rate has diverged when a convex cost rises, or any cost passes its first value.
    """
    cost, gradient = objective(start)
    numbers = np.array([rate or 1.0, 0.0, cost, cost])
    trial = start - numbers[_RATE] * gradient
    walk = _Walk(start.copy(), gradient, trial, numbers, rate is None, not is_convex)
    pieces, n_steps, status = [], 0, UNFINISHED
    while n_steps < max_iter and status == UNFINISHED:
        if isinstance(objective, Quadratic):
            affordable = 1 + int(_WORK_PER_CALL / (len(start) * len(objective.design)))
            curve = np.empty(min(affordable, _MOST_STEPS_PER_CALL, max_iter - n_steps))
            taken, status = _walk_quadratic(objective, walk, stopping, curve)
        else:
            taken, status = _advance(walk, stopping, *objective(walk.trial))
            curve = numbers[_COST : _COST + 1].copy()
        pieces.append(curve[:taken])
        n_steps += taken
    return Outcome(walk.point, np.concatenate(pieces) if n_steps else np.array([cost]), status)


@inline
def _judge(walk: _Walk, stopping: Stopping, cost: float, gradient: np.ndarray) -> tuple[int, int]:
    """Take or refuse the trial point and set the next; return the steps taken and the status."""
    numbers = walk.numbers
    decrease = numbers[_COST] - cost
    error = cost_error(stopping, numbers[_COST], numbers[_FIRST_COST])
    if walk.is_automatic:
        before, after, has_moved = 0.0, 0.0, False
        for j in range(len(gradient)):
            before += walk.gradient[j] * walk.gradient[j]
            after += walk.gradient[j] * gradient[j]
            has_moved |= walk.trial[j] != walk.point[j]
        if not has_moved or numbers[_RATE] == 0:
            return 0, STALLED
        # Near the optimum the cost changes by less than its rounding, but the slope still tells.
        is_lower = decrease > error + _SUFFICIENT * numbers[_RATE] * before
        is_taken = is_lower or (decrease >= -error and after > -0.5 * before)
        numbers[_RUNG] += -1 if not is_taken else 1 if after > _CLIMB * before else 0
        numbers[_RATE] = ladder(numbers[_RUNG])
        cost = min(cost, numbers[_COST])
    else:
        is_taken = cost <= numbers[_FIRST_COST if walk.may_wobble else _COST] + error
        if not is_taken:
            return 0, DIVERGED
    if is_taken:
        numbers[_COST] = cost
        for j in range(len(gradient)):
            walk.point[j], walk.gradient[j] = walk.trial[j], gradient[j]
        if has_converged(stopping, abs(decrease), gradient):
            return 1, CONVERGED
    for j in range(len(gradient)):
        walk.trial[j] = walk.point[j] - numbers[_RATE] * walk.gradient[j]
    return int(is_taken), UNFINISHED


@kernel
def _advance(walk: _Walk, stopping: Stopping, cost: float, gradient: np.ndarray) -> tuple[int, int]:
    return _judge(walk, stopping, cost, gradient)


@kernel
def _walk_quadratic(
    quadratic: Quadratic, walk: _Walk, stopping: Stopping, curve: np.ndarray
) -> tuple[int, int]:
    """Step until the curve is full or the walk ends."""
    gradient = np.empty_like(walk.point)
    n_steps, status = 0, UNFINISHED
    while n_steps < len(curve) and status == UNFINISHED:
        cost = quadratic_cost(quadratic, walk.trial, gradient)
        taken, status = _judge(walk, stopping, cost, gradient)
        curve[n_steps] = walk.numbers[_COST]
        n_steps += taken
    return n_steps, status
