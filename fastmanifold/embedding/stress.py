"""The stress Σ w (e - δ)² between embedded distances e and dissimilarities δ, and its gradient.

A pair's weight is its given weight, or 1, over δ to a `power` of 0, 1 or 2. It is zero where δ is
NaN, and where a positive power would divide by zero. Coordinates hold one axis per row.
"""

from typing import NamedTuple

import numpy as np

from fastmanifold.runtime.jit import inline, kernel

# Distances below this count as zero, where a pair pulls in no direction.
_TOUCHING = 1e-150
_MOST_PLACING_STEPS = 200
# A new point has settled once a step is this short beside the embedding's size.
_SETTLED = 1e-7


class Strip(NamedTuple):
    """Rows `start` onward against rows 0 onward. `weights` has no columns if all are 1."""

    start: int
    targets: np.ndarray
    weights: np.ndarray


class Links(NamedTuple):
    """Each row's total weight, and its heaviest pair with an earlier row."""

    totals: np.ndarray
    parents: np.ndarray
    heaviest: np.ndarray


@inline
def _weigh(targets: np.ndarray, given: np.ndarray, power: int, weights: np.ndarray) -> None:
    if power == 0:
        for j in range(weights.size):
            weights[j] = 1.0 if targets[j] >= 0 else 0.0
    else:
        for j in range(weights.size):
            divisor = targets[j] * (targets[j] if power == 2 else 1.0)
            weights[j] = 1 / divisor if divisor > 0 else 0.0
    for j in range(min(given.size, weights.size)):
        weights[j] *= given[j]


@inline
def _pulls(
    point: np.ndarray, others: np.ndarray, targets: np.ndarray, weights: np.ndarray,
    pulls: np.ndarray,
) -> float:  # fmt: skip
    """A point's stress against the first `pulls.size` others; `pulls` receives w (1 - δ/e)."""
    for axis in range(point.size):
        own, along = point[axis], others[axis]
        for j in range(pulls.size):
            pulls[j] = (own - along[j]) ** 2 + (pulls[j] if axis else 0.0)
    stress = 0.0
    for j in range(pulls.size):
        length = np.sqrt(pulls[j])
        miss = length - (targets[j] if weights[j] > 0 else 0.0)
        stress += weights[j] * miss * miss
        pulls[j] = weights[j] * miss / (length if length > _TOUCHING else np.inf)
    return stress


@kernel
def add_stress(strip: Strip, power: int, coordinates: np.ndarray, halves: np.ndarray) -> float:
    """The stress of a strip's rows against earlier ones; adds half its gradient to `halves`."""
    scratch, point = np.empty((2, strip.targets.shape[1])), np.empty(len(coordinates))
    stress = 0.0
    for row in range(len(strip.targets)):
        i = strip.start + row
        weights, pulls = scratch[0][:i], scratch[1][:i]
        for axis in range(point.size):
            point[axis] = coordinates[axis, i]
        _weigh(strip.targets[row], strip.weights[row], power, weights)
        stress += _pulls(point, coordinates, strip.targets[row], weights, pulls)
        for axis in range(point.size):
            own, along, sums, summed = point[axis], coordinates[axis], halves[axis], 0.0
            for j in range(i):
                force = pulls[j] * (own - along[j])
                sums[j] -= force
                summed += force
            sums[i] += summed
    return stress


@kernel
def add_links(strip: Strip, power: int, links: Links) -> float:
    """Record a strip's weights in `links`, and return its Σ w δ²."""
    scratch, size = np.empty(strip.targets.shape[1]), 0.0
    for row in range(len(strip.targets)):
        i, targets, totals = strip.start + row, strip.targets[row], links.totals
        weights, summed, parent, heaviest = scratch[:i], 0.0, 0, 0.0
        _weigh(targets, strip.weights[row], power, weights)
        for j in range(i):
            size += weights[j] * targets[j] ** 2 if weights[j] > 0 else 0.0
            totals[j] += weights[j]
            summed += weights[j]
        for j in range(i):
            if weights[j] > heaviest:
                parent, heaviest = j, weights[j]
        totals[i] += summed
        links.parents[i], links.heaviest[i] = parent, heaviest
    return size


@kernel
def pair_weights(strip: Strip, power: int) -> np.ndarray:
    """The weight of each of a strip's entries."""
    weights = np.empty(strip.targets.shape)
    for row in range(len(weights)):
        _weigh(strip.targets[row], strip.weights[row], power, weights[row])
    return weights


@kernel
def settle(
    targets: np.ndarray, all_weights: np.ndarray, coordinates: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Move each point to a minimum of its own stress against fixed `coordinates`; return those.

    Steps follow Barzilai and Borwein, and shrink toward the majorising step, which always helps.
    """
    width, n = coordinates.shape
    pulls, trial, slope = np.empty(n), np.empty(width), np.empty(width)
    stresses = np.empty(len(points))
    for q in range(len(points)):
        point, weights, total, size = points[q], all_weights[q], 0.0, 0.0
        for j in range(n):
            total += weights[j]
            size += weights[j] * targets[q, j] ** 2 if weights[j] > 0 else 0.0
        stress, rate, safe_rate = np.inf, 0.0, 1 / total
        for axis in range(width):
            slope[axis] = 0.0
        for _ in range(_MOST_PLACING_STEPS):
            for axis in range(width):
                trial[axis] = point[axis] - rate * slope[axis]
            trial_stress = _pulls(trial, coordinates, targets[q], weights, pulls)
            if trial_stress > stress and rate > safe_rate:
                rate = max(rate / 4, safe_rate)
                continue
            moved, curvature, steepness = 0.0, 0.0, 0.0
            for axis in range(width):
                own, along, summed = trial[axis], coordinates[axis], 0.0
                for j in range(n):
                    summed += pulls[j] * (own - along[j])
                moved += (own - point[axis]) ** 2
                curvature += (own - point[axis]) * (summed - slope[axis])
                steepness += summed * summed
                point[axis], slope[axis] = own, summed
            stress = trial_stress
            rate = max(moved / curvature, safe_rate) if curvature > 0 else max(2 * rate, safe_rate)
            if rate * rate * steepness <= _SETTLED**2 * size / total:
                break
        stresses[q] = stress
    return stresses
