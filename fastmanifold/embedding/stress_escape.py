"""Out of the commonest local minima of stress: single points held on the wrong side of the rest."""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from fastmanifold.embedding.stress import pair_weights, settle
from fastmanifold.embedding.stress_descent import Descent, Pairs, descend
from fastmanifold.runtime.threads import parallel_map

# Every point is tried at the places of this many others...
_PLACES = 48
# ...that are at least this far away, in standard deviations of the embedding...
_REMOTE = 0.7
# ...and the most promising few of each strip are let settle there.
_SETTLED_PER_STRIP = 4
# Later rounds find almost nothing.
_ROUNDS = 3


def descend_and_escape(pairs: Pairs, start: np.ndarray, eps: float, max_iter: int) -> Descent:
    """Descend; then, while it helps, move points that would be better off elsewhere and go on."""
    best, rng = descend(pairs, start, eps, max_iter), np.random.default_rng(0)
    for _ in range(_ROUNDS):
        if not best.has_converged or best.n_steps == 0:
            break
        points = np.ascontiguousarray(best.embedding)
        places = points[rng.permutation(len(points))[:_PLACES]]
        relocate = partial(_relocate, pairs, points, places, cdist(points, places))
        moved, gains = zip(*parallel_map(relocate, pairs.starts.tolist()), strict=True)
        if sum(gains) <= eps * best.stress * pairs.size:
            break
        found = descend(pairs, np.concatenate(moved), eps, max_iter - best.n_steps)
        if not (found.has_converged and found.stress < best.stress):
            break
        best = found._replace(n_steps=best.n_steps + found.n_steps)
    return best


def _relocate(
    pairs: Pairs, points: np.ndarray, places: np.ndarray, gaps: np.ndarray, start: int
) -> tuple[np.ndarray, float]:
    """Better positions for one strip's points, the others staying still; and the stress saved."""
    strip = pairs.measure(start, whole_rows=True)
    rows, targets = slice(start, start + len(strip.targets)), strip.targets
    weights = pair_weights(strip, pairs.power)
    np.fill_diagonal(weights[:, rows], 0)
    np.fmax(targets, 0, out=targets)  # unknown ones have no weight
    misses = cdist(points[rows], points) - targets
    now, pulled = np.vecdot(weights * misses, misses), weights * targets
    there = weights @ gaps**2 - 2 * pulled @ gaps + np.vecdot(pulled, targets)[:, None]
    there[gaps[rows] < _REMOTE * points.std()] = np.inf
    chosen = np.argsort(-now / there.min(axis=1).clip(min=1e-16 * pairs.size))[:_SETTLED_PER_STRIP]
    trials = places[there[chosen].argmin(axis=1)]
    gains = now[chosen] - settle(targets[chosen], weights[chosen], points.T.copy(), trials)
    moved = points[rows].copy()
    moved[chosen[gains > 0]] = trials[gains > 0]
    return moved, float(gains[gains > 0].sum())
