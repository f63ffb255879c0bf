"""First guesses at a principal curve, through points in a frame."""

import numpy as np
from scipy.spatial.distance import cdist

from fastmanifold.embedding.polyline import Polyline
from fastmanifold.linalg.principal_axes import principal_axes
from fastmanifold.neighbors.centroids import move_centres
from fastmanifold.runtime.jit import kernel

# Tours of several sizes are tried: too few stops cut across bends, and too many zigzag in noise.
_STOPS = (8, 16, 32, 64)
_ROWS_PER_STOP = 4
_LLOYD_STEPS = 5
# In a frame, smaller squares are rounding.
_TINY = 1e-12


def along_principal_axes(points: np.ndarray, is_closed: bool) -> Polyline:
    """The first principal component; or, closed, an ellipse on the first two."""
    mean, axes, variances, _ = principal_axes(points, 2)
    if not is_closed:
        along = (points - mean) @ axes[0]
        return Polyline.through(mean + np.outer([along.min(), along.max()], axes[0]), False)
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    ring = np.c_[np.cos(angles), np.sin(angles)][:, : len(axes)]
    return Polyline.through(mean + ring * np.sqrt(2 * variances) @ axes, True)


def tours(points: np.ndarray, is_closed: bool) -> list[Polyline]:
    """Short routes through k-means centres, which can follow a curve that coils."""
    counts = [count for count in _STOPS if count * _ROWS_PER_STOP <= len(points)]
    spread, found = _farthest_first(points, max(counts, default=0)), []
    for count in counts:
        stops = points[spread[:count]]
        for _ in range(_LLOYD_STEPS):
            stops = move_centres(points, stops)
        # Squares make one long jump worse than many short steps. An open route is a closed one
        # through a further stop that is next to everything.
        costs = np.pad(cdist(stops, stops, "sqeuclidean"), (0, int(not is_closed)))
        route = _short_tour(costs)
        route = np.roll(route, -route.argmax() - 1)[:count]
        found.append(Polyline.through(stops[route], is_closed))
    return found


def log_volume(curve: Polyline, residual: float, n_directions: float) -> float:
    """Of the tube that holds the points: least for a curve that follows them without wandering."""
    return float(np.log(curve.length + _TINY) + n_directions / 2 * np.log(residual + _TINY))


@kernel
def _farthest_first(points: np.ndarray, count: int) -> np.ndarray:
    chosen, gaps = np.zeros(count, np.int64), np.full(len(points), np.inf)
    for number in range(1, count):
        latest, widest = points[chosen[number - 1]], -1.0
        for i in range(len(points)):
            squared = 0.0
            for j in range(latest.size):
                squared += (points[i, j] - latest[j]) ** 2
            gaps[i] = min(gaps[i], squared)
            if gaps[i] > widest:
                chosen[number], widest = i, gaps[i]
    return chosen


@kernel
def _short_tour(costs: np.ndarray) -> np.ndarray:
    """The best, over first stops, of going always to the nearest and then reversing stretches."""
    n = len(costs)
    best, least = np.arange(n), np.inf
    for first in range(0, n, max(1, n // 8)):
        route = np.arange(n)
        route[0], route[first] = first, 0
        for i in range(1, n):
            for j in range(i + 1, n):
                if costs[route[i - 1], route[j]] < costs[route[i - 1], route[i]]:
                    route[i], route[j] = route[j], route[i]
        has_improved = True
        while has_improved:
            has_improved = False
            for i in range(1, n - 1):
                for j in range(i + 1, n):
                    a, b, c, d = route[i - 1], route[i], route[j], route[j + 1 if j + 1 < n else 0]
                    if costs[a, c] + costs[b, d] < (costs[a, b] + costs[c, d]) * (1 - 1e-9):
                        has_improved = True
                        for k in range((j - i + 1) // 2):
                            route[i + k], route[j - k] = route[j - k], route[i + k]
        total = 0.0
        for i in range(n):
            total += costs[route[i - 1], route[i]]
        if total < least * (1 - 1e-9):
            best, least = route, total
    return best
