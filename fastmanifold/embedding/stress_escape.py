"""Out of the commonest local minima of stress: single points held on the wrong side of the rest."""

import numpy as np
from scipy.spatial.distance import cdist

from fastmanifold.embedding.stress import pair_weights, settle
from fastmanifold.embedding.stress_descent import Descent, Pairs, descend
from fastmanifold.linalg.row_blocks import map_rows

# Every point is tried at the places of this many others, judged by its pairs with this many...
_PLACES, _JUDGES = 48, 384
# ...if they are at least this far away, in standard deviations of the embedding...
_REMOTE = 0.7
# ...and this many of the most promising are let settle there, against all their pairs.
_SETTLED = 64
# Later rounds find almost nothing.
_ROUNDS = 3


def descend_and_escape(pairs: Pairs, start: np.ndarray, eps: float, max_iter: int) -> Descent:
    """Descend; then, while it helps, move points that would be better off elsewhere and go on."""
    best, rng = descend(pairs, start, eps, max_iter), np.random.default_rng(0)
    for _ in range(_ROUNDS):
        if not best.has_converged or best.n_steps == 0:
            break
        points = np.ascontiguousarray(best.embedding)
        rows, trials = _promising_moves(pairs, points, rng)
        moves = _settled(pairs, points, rows, trials)
        helps = moves[:, -1] > 0
        if moves[helps, -1].sum() <= eps * best.stress * pairs.size:
            break
        moved = points.copy()
        moved[rows[helps]] = moves[helps, :-1]
        found = descend(pairs, moved, eps, max_iter - best.n_steps)
        if not (found.has_converged and found.stress < best.stress):
            break
        best = found._replace(n_steps=best.n_steps + found.n_steps)
    return best


def _promising_moves(
    pairs: Pairs, points: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that would lose least by a move to some remote place, and those places."""
    shuffled = rng.permutation(len(points))
    places, judges = points[shuffled[:_PLACES]], np.sort(shuffled[:_JUDGES])
    gaps, remote = cdist(points[judges], places), _REMOTE * points.std()

    def best_places(rows: np.ndarray) -> np.ndarray:
        targets, weights, now = _own_pairs(pairs, points, rows, judges)
        pulled = weights * targets
        there = weights @ gaps**2 - 2 * pulled @ gaps + np.vecdot(pulled, targets)[:, None]
        there[cdist(points[rows], places) < remote] = np.inf
        return np.c_[now / there.min(axis=1).clip(min=1e-16 * pairs.size), there.argmin(axis=1)]

    promise, place = map_rows(best_places, 128, np.arange(len(points)), 2).T
    rows = np.argsort(-promise, kind="stable")[:_SETTLED]
    return rows, places[place[rows].astype(int)]


def _settled(pairs: Pairs, points: np.ndarray, rows: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Where each row settles from its trial place, the others staying still; then its gain."""
    coordinates, everyone = points.T.copy(), np.arange(len(points))

    def apply(some: np.ndarray) -> np.ndarray:
        (targets, weights, now), moving = (
            _own_pairs(pairs, points, rows[some], everyone),
            trials[some],
        )
        gains = now - settle(targets, weights, coordinates, moving)
        return np.c_[moving, gains]

    return map_rows(apply, 16, np.arange(len(rows)), points.shape[1] + 1)


def _own_pairs(
    pairs: Pairs, points: np.ndarray, rows: np.ndarray, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some rows' dissimilarities and weights against others, and each one's stress."""
    strip = pairs.between(rows, others)
    weights = pair_weights(strip, pairs.power)
    weights[rows[:, None] == others] = 0
    targets = np.fmax(strip.targets, 0)  # unknown ones have no weight
    misses = cdist(points[rows], points[others]) - targets
    return targets, weights, np.vecdot(weights * misses, misses)
