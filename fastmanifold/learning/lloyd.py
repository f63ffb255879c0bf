"""k-means++ seeding and Lloyd's iteration."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastmanifold.learning.samples import Table, to_table
from fastmanifold.linalg.row_blocks import dense
from fastmanifold.neighbors.centroids import (
    Assignment,
    chunk_rows,
    distances_to,
    own_distances,
    reassign,
)
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import parallel_for

# A far outlier inflates the variance, so it counts up to this many within-cluster variances.
_MOST_SCATTERS = 10


class Clustering(NamedTuple):
    centres: np.ndarray
    labels: np.ndarray
    inertia: float
    n_iter: int


def rows_as_centres(points: Any, rows: Any) -> np.ndarray:
    return dense(points[np.asarray(rows)]).astype(np.float64)


def canonical_order(points: Any, weights: np.ndarray) -> np.ndarray:
    """The rows of positive weight, along a fixed direction.

    Seeds drawn in this order depend neither on how the rows are shuffled, nor on whether a row is
    repeated or weighted.
    """
    direction = np.sin(np.arange(1.0, points.shape[1] + 1)).astype(points.dtype)
    order = np.argsort(points @ direction)
    return order if weights.all() else order[weights[order] > 0]


def seed_centres(
    points: Any, weights: np.ndarray, order: np.ndarray, n_centres: int,
    generator: np.random.Generator,
) -> np.ndarray:  # fmt: skip
    """Draw rows by weight times squared distance to the centres so far; keep the best of a few."""
    n_rows, n_trials = len(weights), 2 + int(math.log(n_centres))
    trials = _draw(np.ones(n_rows), weights, order, generator.random(1) * weights.sum())
    nearest, chosen = np.full(n_rows, np.inf), []

    def attempt(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        squared = measure(start, stop)
        return squared, _cap_and_sum(squared, nearest[start:stop], weights[start:stop])

    while True:
        measure = distances_to(points, rows_as_centres(points, trials))
        results = parallel_for(attempt, n_rows, chunk_rows(points, 8 * n_trials))
        totals = np.sum([sums for _, sums in results], axis=0)
        best = int(np.argmax(totals <= totals.min() * (1 + 1e-9)))  # rounding breaks no tie
        chosen.append(trials[best])
        if len(chosen) == n_centres:
            return rows_as_centres(points, chosen)
        np.concatenate([squared[best] for squared, _ in results], out=nearest)
        trials = _draw(nearest, weights, order, np.sort(generator.random(n_trials)) * totals[best])


@kernel
def _cap_and_sum(squared: np.ndarray, caps: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Lower each row of distances to the caps, and return its weighted sum."""
    totals = np.empty(len(squared))
    for trial in range(len(squared)):
        total = 0.0
        for i in range(len(caps)):
            squared[trial, i] = caps[i] if caps[i] < squared[trial, i] else squared[trial, i]
            total += squared[trial, i] * weights[i]
        totals[trial] = total
    return totals


@kernel
def _draw(
    squared: np.ndarray, weights: np.ndarray, order: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """The rows at which the sum of weight · squared, taken in order, passes each rising level."""
    rows, position, total = np.empty(len(levels), np.int64), -1, 0.0
    for trial in range(len(levels)):
        while position < 0 or (total <= levels[trial] and position < len(order) - 1):
            position += 1
            total += weights[order[position]] * squared[order[position]]
        rows[trial] = order[position]
    return rows


def lloyd(
    points: Any,
    weights: np.ndarray,
    centres: np.ndarray,
    max_iter: int,
    tol: float,
    variance: float,
) -> Clustering:
    """Alternate assignment and averaging until the centres' squared moves sum to tol · variance.

    A centre is the mean of its last members, so only rows that changed cluster move it.
    """
    assignment = Assignment.empty(len(weights))
    labels, before = assignment.labels, assignment.labels.copy()
    masses, counts = np.zeros(len(centres)), np.zeros(len(centres), np.int64)
    reassign(points, centres, assignment)
    scatter = own_distances(points, centres, labels) @ weights / weights.sum()
    least_move, n_iter = tol * min(variance, _MOST_SCATTERS * scatter), 0
    while n_iter < max_iter:
        n_iter += 1
        changed = np.flatnonzero(labels != before)
        switches = _Switches(changed, before[changed], labels[changed], weights[changed])
        _count(switches, masses, counts)
        if sparse.issparse(points):
            pulls = _sparse_pulls(to_table(points), switches, centres)
        else:
            pulls = _pulls(points, switches, centres)
        moved = centres + pulls / np.where(counts > 0, masses, np.inf)[:, None]
        if not counts.all():
            _restart_empty(points, weights, moved, labels, np.flatnonzero(counts == 0))
        squared_moves = np.square(moved - centres).sum(axis=1)
        before[changed], centres = switches.joined, moved
        if squared_moves.any():
            reassign(points, centres, assignment, np.sqrt(squared_moves))
        if squared_moves.sum() <= least_move and (counts.all() or not squared_moves.any()):
            break
    inertia = float(own_distances(points, centres, labels) @ weights)
    return Clustering(centres, labels, inertia, n_iter)


def _restart_empty(
    points: Any, weights: np.ndarray, centres: np.ndarray, labels: np.ndarray, empty: np.ndarray
) -> None:
    """Put each centre that has no rows on the row farthest from any centre."""
    squared = own_distances(points, centres, labels) * (weights > 0)
    for centre in empty:
        if squared.max() > 0:
            centres[centre] = rows_as_centres(points, [squared.argmax()])[0]
            fresh = own_distances(points, centres[[centre]], np.zeros_like(labels))
            np.minimum(squared, fresh, out=squared)


class _Switches(NamedTuple):
    """Rows that changed cluster, the cluster each left (−1 for none) and joined, their weights."""

    rows: np.ndarray
    left: np.ndarray
    joined: np.ndarray
    weights: np.ndarray


@kernel
def _count(switches: _Switches, masses: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(switches.rows)):
        for centre, sign in ((switches.joined[i], 1), (switches.left[i], -1)):
            if centre >= 0 and switches.weights[i] > 0:
                counts[centre] += sign
                masses[centre] = (
                    masses[centre] + sign * switches.weights[i] if counts[centre] else 0
                )


@kernel
def _pulls(points: np.ndarray, switches: _Switches, centres: np.ndarray) -> np.ndarray:
    """For each centre, the weighted offsets of the rows that joined, less those that left."""
    pulls = np.zeros_like(centres)
    for i in range(len(switches.rows)):
        row, weight = points[switches.rows[i]], switches.weights[i]
        for centre, signed in ((switches.joined[i], weight), (switches.left[i], -weight)):
            for j in range(len(row) if centre >= 0 else 0):
                pulls[np.uint64(centre), j] += signed * (row[j] - centres[np.uint64(centre), j])
    return pulls


@kernel
def _sparse_pulls(points: Table, switches: _Switches, centres: np.ndarray) -> np.ndarray:
    pulls, gains = np.zeros_like(centres), np.zeros(len(centres))
    for i in range(len(switches.rows)):
        row, weight = switches.rows[i], switches.weights[i]
        for centre, signed in ((switches.joined[i], weight), (switches.left[i], -weight)):
            if centre >= 0:
                gains[centre] += signed
                for at in range(points.row_starts[row], points.row_starts[row + 1]):
                    pulls[centre, points.columns[at]] += signed * points.values[at]
    for centre in range(len(centres)):
        for j in range(centres.shape[1]):
            pulls[centre, j] -= gains[centre] * centres[centre, j]
    return pulls
