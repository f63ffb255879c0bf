"""Mini-batch Adam (Kingma and Ba 2015), with whole runs of steps inside one kernel."""

import math
from typing import NamedTuple

import numpy as np

from fastmanifold.learning.objectives import (
    CONVERGED,
    DIVERGED,
    UNFINISHED,
    Outcome,
    Penalty,
    Stopping,
    SummedCost,
)
from fastmanifold.learning.passes import Loss, backpropagate, make_workspace
from fastmanifold.learning.samples import Block
from fastmanifold.runtime.jit import inline, kernel
from fastmanifold.runtime.vectors import prefetch

# The paper's decay rates, and its guard against division by zero.
_MEAN_DECAY, _SQUARE_DECAY, _GUARD = 0.9, 0.999, 1e-8
# Keeps a dead unit's moments from decaying into subnormal numbers, which are slow.
_NUDGE = 1e-18
# The kernel returns to Python, and so to Ctrl-C, after about this many operations.
_WORK_PER_CALL = 1e9
# A plateau lasts this many steps, within these bounds in epochs; scikit-learn waits 10.
_PLATEAU_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 1000, 2, 10
# The automatic rate falls threefold at each plateau, this many times.
_DROPS = 4
# It also runs down to zero over this last share of the epochs, to settle the noise.
_SETTLING = 0.3


class _State(NamedTuple):
    """Parameters, the moments of their gradient, and the steps taken, in the working precision."""

    parameters: np.ndarray
    mean: np.ndarray
    square: np.ndarray
    n_steps: np.ndarray


def adam(
    objective: SummedCost, start: np.ndarray, stopping: Stopping, max_iter: int,
    rate: float | None, batch_size: int, generator: np.random.Generator,
) -> Outcome:  # fmt: skip
    """Run epochs until the mean cost of an epoch stops falling."""
    samples, widths = objective.samples, objective.loss.network.widths
    real, n_rows = samples.dtype, samples.n_rows
    state = _State(
        start.astype(real), np.zeros(len(start), real), np.zeros(len(start), real), np.zeros(1)
    )
    strength = np.minimum(objective.penalty.strength, np.finfo(real).max ** 0.25).astype(real)
    penalty = objective.penalty._replace(strength=strength)
    batch_work = batch_size * objective.row_work + 20 * len(start)
    rows_per_call = batch_size * max(1, int(_WORK_PER_CALL / batch_work))
    patience = min(max(_PLATEAU_STEPS * batch_size // n_rows, _FEWEST_EPOCHS), _MOST_EPOCHS)
    # Every weight into a unit moves by about the rate, so wide layers need less.
    level = rate or (0.1 if len(widths) == 2 else min(0.01, 1 / widths[:-1].max()))
    drops_left, best, waited, status = 0 if rate else _DROPS, math.inf, 0, UNFINISHED
    curve: list[float] = []
    while len(curve) < max_iter and status == UNFINISHED:
        order, cost = generator.permutation(n_rows), 0.0
        for first in range(0, n_rows, rows_per_call):
            rows = order[first : first + rows_per_call]
            done = len(curve) + np.arange(first, first + len(rows), batch_size) / n_rows
            settling = 1.0 if rate else np.minimum(1.0, (1 - done / max_iter) / _SETTLING)
            rates = np.full(len(done), level) * settling
            share = n_rows / samples.total_weight
            cost += _run_batches(
                samples.block, rows, batch_size, share, objective.loss, penalty, rates, state
            )
        curve.append(cost / n_rows)
        waited = 0 if curve[-1] < best - stopping.tol * stopping.cost_scale else waited + 1
        best = best if waited else curve[-1]
        if not math.isfinite(cost):
            status = DIVERGED
        elif waited >= (_MOST_EPOCHS if rate else patience) and stopping.tol:
            status = UNFINISHED if drops_left else CONVERGED
            level, drops_left, waited = level / 3, drops_left - 1, 0
    end = state.parameters.astype(np.float64)
    # An epoch's mean is noisy, so a bad one is only a reason to measure.
    if rate and curve[-1] > stopping.cost_scale / 2 and objective(end)[0] > 2 * objective(start)[0]:
        status = DIVERGED
    return Outcome(end, np.array(curve), status)


@inline
def _update(state: _State, penalty: Penalty, gradient: np.ndarray, rate: float) -> float:
    """Take one step; return the penalty before it."""
    parameters, mean, square, n_steps = state
    real = gradient.dtype.type
    n_steps[0] += 1
    root = math.sqrt(1 - _SQUARE_DECAY ** n_steps[0])
    stride, guard = real(rate * root / (1 - _MEAN_DECAY ** n_steps[0])), real(_GUARD * root)
    cost = real(0)
    for j in range(len(gradient)):
        pull = penalty.strength[j] * parameters[j]
        cost += pull * parameters[j]
        slope = gradient[j] + pull + real(_NUDGE)
        mean[j] += real(1 - _MEAN_DECAY) * (slope - mean[j])
        square[j] += real(1 - _SQUARE_DECAY) * (slope * slope + real(_NUDGE) - square[j])
        parameters[j] -= stride * mean[j] / (np.sqrt(square[j]) + guard)
    for j in penalty.frozen:
        parameters[j] = 0
    return 0.5 * cost


@kernel
def _run_batches(
    block: Block, rows: np.ndarray, batch_size: int, share: float, loss: Loss, penalty: Penalty,
    rates: np.ndarray, state: _State,
) -> float:  # fmt: skip
    """One step for each rate. Returns the batches' costs, each times its number of rows."""
    work = make_workspace(block.table, loss.network, state.parameters)
    gradient, total = np.empty_like(state.parameters), 0.0
    for step in range(len(rates)):
        batch = rows[step * batch_size : (step + 1) * batch_size]
        for row in batch:
            prefetch(block.targets, row * block.targets.shape[1])
            prefetch(block.weights, row)
        # A short last batch counts for less, or its few rows would throw every epoch's end.
        size = min(batch_size, len(block.weights))
        cost = backpropagate(block, batch, share / size, loss, state.parameters, work, gradient)
        total += size * cost + len(batch) * _update(state, penalty, gradient, rates[step])
    return total
