"""Maximum variance unfolding within a few smooth functions (Weinberger, Sha, Zhu and Saul 2007).

With K = Q G Qᵀ only the small G ⪰ 0 is unknown. No few functions can meet every edge, so errors
are charged their mean square. The problem is convex, and Newton's method follows a barrier to it.
"""

import numpy as np

from fastmanifold.linalg.row_blocks import sum_over_rows

# Against the logarithm of the trace, this price leaves edges too long by about its inverse.
PRICE = 1e3
# The last level bounds the objective's error, per basis function.
_LEVELS = 10.0 ** -np.arange(1, 8)
_NEWTON_STEPS, _CENTRED = 50, 0.1
# A mixture of the basis that the edges feel this much less than another is not felt at all.
_UNFELT = 1e-14
_BLOCK_EDGES = 4096


def unfold_within(differences: np.ndarray, targets: np.ndarray, may_shrink: bool) -> np.ndarray:
    """A factor C of G = C Cᵀ, for an orthonormal basis whose differences along edges are given.

    The squared length of a row of `differences @ C` should be at most, or exactly, its target.
    """
    energies, axes = np.linalg.eigh(differences.T @ differences / len(differences))
    is_felt = energies > _UNFELT * energies[-1]
    factor = axes[:, is_felt] / np.sqrt(energies[is_felt] * is_felt.sum() / targets.mean())
    floor = 0.0 if may_shrink else -np.inf
    for level in _LEVELS:
        for _ in range(_NEWTON_STEPS):
            factor, decrement = _newton_step(factor, differences, targets, floor, level)
            if decrement < _CENTRED * level:
                break
    return factor


def _newton_step(
    factor: np.ndarray, differences: np.ndarray, targets: np.ndarray, floor: float, level: float
) -> tuple[np.ndarray, float]:
    """Move to C (I + X) Cᵀ. In X, packed by its upper triangle, the barrier's Hessian is I."""
    size, price = factor.shape[1], PRICE / len(targets)
    a, b = np.triu_indices(size)
    packing, edges, traces = (
        np.where(a == b, 1, np.sqrt(2)),
        differences @ factor,
        factor.T @ factor,
    )
    traces /= traces.trace()
    errors, gains = np.vecdot(edges, edges) - targets, traces[a, b] * packing

    def products(block: np.ndarray, missed: np.ndarray) -> np.ndarray:
        charged = np.ascontiguousarray(block[missed > floor].T)
        slopes = charged[a] * charged[b] * packing[:, None]
        return np.vstack([slopes @ missed[missed > floor], slopes @ slopes.T])

    sums = price * sum_over_rows(products, _BLOCK_EDGES, edges, errors)
    gradient = sums[0] - gains - level * (a == b)
    hessian = sums[1:] + np.outer(gains, gains) + level * np.eye(len(a))
    packed, change = np.linalg.solve(hessian, -gradient), np.zeros((size, size))
    change[a, b] = change[b, a] = packed / packing
    rates, axes = np.linalg.eigh(change)
    stretches, gain = np.square(edges @ axes) @ rates, gains @ packed

    def slope(length: float) -> float:
        return (
            price * np.maximum(errors + length * stretches, floor) @ stretches
            - gain / (1 + length * gain)
            - level * (rates / (1 + length * rates)).sum()
        )

    low, high = 0.0, 1 / max(-rates[0], 0.25)
    for _ in range(20):  # an exact line search, by bisection
        middle = (low + high) / 2
        low, high = (middle, high) if slope(middle) < 0 else (low, middle)
    return factor @ axes * np.sqrt(1 + low * rates), float(-gradient @ packed)
