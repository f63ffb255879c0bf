"""Mini-batch Adam (Kingma and Ba 2015), with whole runs of steps inside one kernel."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastmanifold.learning.objectives import (
    CONVERGED,
    DIVERGED,
    UNFINISHED,
    Outcome,
    Penalty,
    Stopping,
    SummedCost,
    steepness,
)
from fastmanifold.learning.passes import Loss, backpropagate, make_workspace
from fastmanifold.learning.samples import Block
from fastmanifold.runtime.jit import inline, kernel
from fastmanifold.runtime.vectors import prefetch
from fastmanifold.validation import is_remote

# The paper's decay rates, and its guard against division by zero.
_MEAN_DECAY, _SQUARE_DECAY, _GUARD = 0.9, 0.999, 1e-8
# Keeps a dead unit's moments from decaying into subnormal numbers, which are slow.
_NUDGE = 1e-18
# The kernel returns to Python, and so to Ctrl-C, after about this many operations.
_WORK_PER_CALL = 1e9
# A plateau lasts this many steps, within these bounds in epochs; scikit-learn waits 10.
_PLATEAU_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 1000, 2, 10
# Automatic rates over standardised features; higher ones kill ReLU units.
_PAPER_RATE, _LARGEST_RATE, _LINEAR_RATE = 1e-3, 1e-2, 1e-1
# The automatic rate falls threefold at each plateau, this many times.
_DROPS = 4
# It also runs down to zero over this last share of the epochs, to settle the noise.
_SETTLING = 0.3


class _State(NamedTuple):
    """Parameters, the moments of their gradient, each one's share of the rate, the steps taken."""

    parameters: np.ndarray
    mean: np.ndarray
    square: np.ndarray
    pace: np.ndarray
    n_steps: np.ndarray


class _Schedule:
    """The rate, lowered at each plateau of the cost if it is automatic."""

    def __init__(self, rate: float, patience: int, least_gain: float) -> None:
        self.rate = self.first_rate = rate
        self.patience, self.least_gain = patience, least_gain
        self.best, self.streak, self.n_plateaus = math.inf, 0, 0

    def record(self, cost: float, is_automatic: bool) -> None:
        """Note an epoch's cost. The streak counts gains in a row, or if negative their lack."""
        if cost < self.best - self.least_gain:
            self.best, self.streak = cost, max(self.streak, 0) + 1
        else:
            self.streak = min(self.streak, 0) - 1
        if self.streak <= -self.patience:
            self.rate /= 3 if is_automatic else 1
            self.n_plateaus, self.streak = self.n_plateaus + 1, 0
        elif self.streak >= _MOST_EPOCHS:  # steady gains: noise was not what held the cost up
            self.rate, self.streak = min(3 * self.rate, self.first_rate), 0


def adam(
    objective: SummedCost, start: np.ndarray, pace: np.ndarray, stopping: Stopping, max_iter: int,
    rate: float | None, batch_size: int, generator: np.random.Generator,
) -> Outcome:  # fmt: skip
    """Run epochs until the cost stops falling or, if it is convex, is within about tol of least."""
    samples: Any = objective.samples
    if is_remote(samples):
        samples = samples.shuffled(batch_size, generator)
        objective = SummedCost(samples, objective.loss, objective.penalty)
    widths = objective.loss.network.widths
    real, n_rows, is_convex = samples.dtype, samples.n_rows, len(widths) == 2
    mean, square = np.zeros((2, len(start)), real)
    state = _State(start.astype(real), mean, square, pace.astype(real), np.zeros(1))
    patience = min(max(_PLATEAU_STEPS * batch_size // n_rows, _FEWEST_EPOCHS), _MOST_EPOCHS)
    schedule = _Schedule(
        rate or _first_rate(widths, n_rows / batch_size),
        _MOST_EPOCHS if rate else patience,
        0.0 if is_convex else stopping.tol * stopping.cost_scale,
    )
    curve: list[float] = []
    status = UNFINISHED
    while len(curve) < max_iter and status == UNFINISHED:
        done = (len(curve) + np.arange(0, n_rows, batch_size) / n_rows) / max_iter
        rates = np.full(len(done), schedule.rate)
        if not rate:
            rates *= np.minimum(1.0, (1 - done) / _SETTLING)
        if is_remote(samples):
            cost, state = samples.run_epoch(
                _run_epoch, objective, batch_size, rates, state, generator
            )
        else:
            cost = _run_epoch(objective, generator.permutation(n_rows), batch_size, rates, state)
        if is_convex:
            cost, gradient = objective(state.parameters.astype(np.float64))
        curve.append(cost)
        schedule.record(cost, is_automatic=not rate and (is_convex or stopping.tol > 0))
        if not math.isfinite(cost):
            status = DIVERGED
        elif is_convex and not rate:
            is_close = steepness(gradient, stopping.gauge) < stopping.tol**0.5
            status = CONVERGED if is_close else UNFINISHED
        elif stopping.tol and schedule.n_plateaus > (0 if rate else _DROPS):
            status = CONVERGED
    if status == UNFINISHED and schedule.n_plateaus:
        status = CONVERGED  # it reached a plateau, and has settled since
    end = state.parameters.astype(np.float64)
    # An epoch's mean is noisy, so a bad one is only a reason to measure.
    if rate and curve[-1] > stopping.cost_scale and objective(end)[0] > 1.5 * objective(start)[0]:
        status = DIVERGED
    return Outcome(end, np.array(curve), status)


def _run_epoch(
    objective: SummedCost, order: np.ndarray, batch_size: int, rates: np.ndarray, state: _State
) -> float:
    """Step through the rows in this order, and return the mean cost on the way."""
    samples, real = objective.samples, state.parameters.dtype
    strength = np.minimum(objective.penalty.strength, np.finfo(real).max ** 0.25).astype(real)
    penalty, share = (
        objective.penalty._replace(strength=strength),
        len(order) / samples.total_weight,
    )
    n_steps = max(1, int(_WORK_PER_CALL / (batch_size * objective.row_work + 20 * len(strength))))
    total = 0.0
    for first in range(0, len(rates), n_steps):
        rows, some_rates = order[first * batch_size :], rates[first : first + n_steps]
        total += _run_batches(
            samples.block, rows, batch_size, share, objective.loss, penalty, some_rates, state
        )
    return total / len(order)


def _first_rate(widths: np.ndarray, steps_per_epoch: float) -> float:
    """Every weight into a unit moves by about the rate, so wide layers need less.

    So does a network with few rows, which would otherwise soon learn their noise.
    """
    if len(widths) == 2:
        return _LINEAR_RATE
    return min(_LARGEST_RATE, 1 / widths[:-1].max(), _PAPER_RATE * math.sqrt(steps_per_epoch))


@inline
def _update(state: _State, penalty: Penalty, gradient: np.ndarray, rate: float) -> float:
    """Take one step; return the penalty before it."""
    parameters, mean, square, pace, n_steps = state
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
        parameters[j] -= stride * pace[j] * mean[j] / (np.sqrt(square[j]) + guard)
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
        weight = share / batch_size
        cost = backpropagate(block, batch, weight, loss, state.parameters, work, gradient)
        total += batch_size * cost + len(batch) * _update(state, penalty, gradient, rates[step])
    return total
