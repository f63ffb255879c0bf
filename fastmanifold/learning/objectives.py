"""What the optimisers minimise: a cost over an unrolled vector, and when it counts as minimal."""

from typing import NamedTuple, Protocol

import numpy as np

from fastmanifold.learning.passes import Loss, loss_and_gradient
from fastmanifold.learning.samples import Samples
from fastmanifold.runtime.jit import inline, kernel


class Penalty(NamedTuple):
    """½ Σ strength · θ², with one strength for each parameter; `frozen` ones never move."""

    strength: np.ndarray
    frozen: np.ndarray


class Stopping(NamedTuple):
    """The convergence test: the cost has stopped falling, and the gradient is small.

    `gauge` turns each derivative into the one that standardised features would give, so that the
    test means the same under every scaling. `cost_scale` is the size of a poor fit's cost, and
    `rounding` the relative error of a computed cost.
    """

    tol: float
    gauge: np.ndarray
    cost_scale: float
    rounding: float


class Outcome(NamedTuple):
    """Where an optimiser ended, its cost after each step, and why it stopped."""

    parameters: np.ndarray
    curve: np.ndarray
    status: int


# STALLED: no step lowers the cost. UNFINISHED: the steps ran out.
UNFINISHED, CONVERGED, STALLED, DIVERGED = range(4)


class Objective(Protocol):
    def __call__(self, parameters: np.ndarray, /) -> tuple[float, np.ndarray]:
        """The cost and its gradient."""


@kernel
def steepness(gradient: np.ndarray, gauge: np.ndarray) -> float:
    """The largest gauged derivative."""
    largest = 0.0
    for j in range(len(gradient)):
        largest = max(largest, abs(gradient[j]) * gauge[j])
    return largest


@kernel
def has_converged(stopping: Stopping, decrease: float, gradient: np.ndarray) -> bool:
    if not decrease < stopping.tol * stopping.cost_scale:
        return False
    return steepness(gradient, stopping.gauge) < stopping.tol


@kernel
def cost_error(stopping: Stopping, cost: float, first_cost: float) -> float:
    """How far rounding can move a cost. Residuals keep the errors of the large terms in them."""
    return stopping.rounding * np.sqrt(cost) * np.sqrt(max(cost, first_cost, stopping.cost_scale))


@kernel
def add_penalty(penalty: Penalty, parameters: np.ndarray, gradient: np.ndarray) -> float:
    """Add the penalty's derivative to the gradient, and return its cost."""
    cost = 0.0
    for j in range(len(parameters)):
        pull = penalty.strength[j] * parameters[j]
        cost += 0.5 * pull * parameters[j]
        gradient[j] += pull
    for j in penalty.frozen:
        gradient[j] = 0
    return cost


class SummedCost:
    """The weighted mean loss of a network over all rows, plus the penalty."""

    def __init__(self, samples: Samples, loss: Loss, penalty: Penalty) -> None:
        self.samples, self.penalty = samples, penalty
        self.loss = loss._replace(features=loss.features.astype(samples.dtype))
        self.row_work = 2 * loss.network.row_work(samples.values_per_row)

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        samples = self.samples
        cost, gradient = samples.reduce(
            loss_and_gradient,
            1 / samples.total_weight,
            self.loss,
            parameters.astype(samples.dtype, copy=False),
            row_work=self.row_work,
            result_size=len(parameters),
        )
        gradient = gradient.astype(np.float64, copy=False)
        return float(cost) + add_penalty(self.penalty, parameters, gradient), gradient


class Quadratic(NamedTuple):
    """A linear model's squared loss once its rows are compressed, plus the penalty.

    The loss is ½‖Θ · designᵀ − targets‖² + floor, and takes no pass over the data.
    """

    design: np.ndarray
    targets: np.ndarray
    floor: float
    penalty: Penalty

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = np.empty_like(parameters)
        return _quadratic_cost(self, parameters, gradient), gradient


@inline
def quadratic_cost(quadratic: Quadratic, parameters: np.ndarray, gradient: np.ndarray) -> float:
    """The cost; fills in the gradient."""
    design, targets, cost = quadratic.design, quadratic.targets, quadratic.floor
    width = design.shape[1]
    for j in range(len(gradient)):
        gradient[j] = 0
    for output in range(len(targets)):
        first = np.uint64(output * width)
        for i in range(len(design)):
            miss = -targets[output, i]
            for j in range(width):
                miss += design[i, j] * parameters[first + np.uint64(j)]
            cost += 0.5 * miss * miss
            for j in range(width):
                gradient[first + np.uint64(j)] += miss * design[i, j]
    return cost + add_penalty(quadratic.penalty, parameters, gradient)


@kernel
def _quadratic_cost(quadratic: Quadratic, parameters: np.ndarray, gradient: np.ndarray) -> float:
    return quadratic_cost(quadratic, parameters, gradient)
