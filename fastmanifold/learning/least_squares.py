"""Least squares from sums over the rows, as accurate as a QR factorisation.

One Gram matrix squares the condition number, which is harmless when that is small. When it is not,
a second Gram matrix, of the rows whitened by the first, recovers the lost digits (Cholesky QR).
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from fastmanifold.learning.objectives import Penalty, Quadratic
from fastmanifold.learning.samples import Block, Samples, stack
from fastmanifold.learning.scaling import Columns, Scaling, reciprocal, weighted_rows
from fastmanifold.runtime.memory import require

_EPSILON = float(np.finfo(np.float64).eps)
# One Gram matrix leaves ten good digits when its factor's condition number is below this.
_WELL_CONDITIONED = 1e3
# No column's rounding is taken for more than this share of its spread: it may hold exact integers.
_MOST_NOISE = 1e-3
# The shortest solution is sensitive to rounding when units differ by more than this factor.
_WIDEST_UNITS = 1e4


class Compressed(NamedTuple):
    """Few rows that stand for all: mean ‖Z·w − Y‖² = ‖factor·w − projections‖² + remainder.

    Z is X less `centre`, over `spread`; Y is the targets less `target_centre`. `is_regular` says
    that the factor is upper triangular and well conditioned; `rounding` is that of X's dtype.
    """

    factor: np.ndarray
    projections: np.ndarray
    remainder: float
    is_regular: bool
    centre: np.ndarray
    spread: np.ndarray
    target_centre: np.ndarray
    rounding: float


def compress(samples: Samples, features: Columns, targets: Columns, is_centred: bool) -> Compressed:
    """Reduce a regression to at most as many rows as it has features."""
    n, d, total = samples.n_rows, samples.n_features, samples.total_weight
    require(8 * 6 * d * min(n, d), f"Least squares on {d:,} features", 'Use solver="lbfgs".')
    centre, spread = features.centre(is_centred), features.spread(is_centred)
    frame = centre, spread, targets.centre(is_centred), float(np.finfo(samples.dtype).eps)
    units = Scaling(centre, reciprocal(spread) * total**-0.5), frame[2], total**-0.5
    if n <= d:
        rows = samples.reduce(_standardised, *units, row_work=d, result_size=n * d, combine=stack)
        return Compressed(rows[0], rows[1], 0.0, False, *frame)

    def moments(whitener: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, float]:
        work = (d + len(targets.mean) + 40) * d / 2
        return samples.reduce(_moments, *units, whitener, row_work=work, result_size=4 * d * d)

    gram, cross, squares = moments(None)
    gram.reshape(-1)[:: d + 1] += spread == 0
    factor, failure = lapack.dpotrf(gram)
    is_regular = not failure and lapack.dtrcon(factor)[0] * _WELL_CONDITIONED * d**0.5 > 1
    if is_regular:
        projections = lapack.dtrtrs(factor, cross, trans=1)[0]
    else:
        values, vectors = linalg.eigh(gram, driver="evd")
        roots = np.sqrt(np.maximum(values, _EPSILON * values[-1]))
        gram, cross, _ = moments(vectors / roots)
        values, turn = linalg.eigh(gram, driver="evd")
        kept = values > d * _EPSILON * max(values[-1], 1.0)
        sizes, turn = np.sqrt(values[kept, None]), turn[:, kept].T
        factor, projections = (sizes * turn * roots) @ vectors.T, turn @ cross / sizes
    remainder = max(0.0, float(squares - np.vdot(projections, projections)))
    return Compressed(factor, projections, remainder, is_regular, *frame)


def _standardised(
    block: Block, scaling: Scaling, target_centre: np.ndarray, root: float
) -> tuple[np.ndarray, np.ndarray]:
    rows = weighted_rows(block, np.arange(len(block.weights)), scaling)
    return rows, (block.targets - target_centre) * (root * np.sqrt(block.weights))[:, None]


def _moments(
    block: Block, scaling: Scaling, target_centre: np.ndarray, root: float,
    whitener: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray, float]:  # fmt: skip
    rows, targets = _standardised(block, scaling, target_centre, root)
    rows = rows if whitener is None else rows @ whitener
    return rows.T @ rows, rows.T @ targets, float(np.vdot(targets, targets))


def as_quadratic(
    problem: Compressed, features: Scaling, targets: Scaling, penalty: Penalty
) -> Quadratic:
    """The same cost, as a function of the parameters under these scalings."""
    if not problem.is_regular and problem.spread.any():
        used, left, sizes, right = _significant_directions(problem)
        factor, kept = np.zeros((len(sizes), len(problem.spread))), left.T @ problem.projections
        factor[:, used] = sizes * right
        remainder = problem.remainder + np.square(problem.projections - left @ kept).sum()
        problem = problem._replace(factor=factor, projections=kept, remainder=float(remainder))
    n_rows, d = problem.factor.shape
    design = np.zeros((n_rows + 1, d + 1))
    design[0, 0] = 1
    design[0, 1:] = (problem.centre - features.shift) * features.gain
    design[1:, 1:] = problem.factor * (problem.spread * features.gain)
    wanted = np.empty((len(targets.gain), n_rows + 1))
    wanted[:, 0] = problem.target_centre - targets.shift
    wanted[:, 1:] = problem.projections.T
    gain = float(targets.gain[0])
    return Quadratic(design, wanted * gain, 0.5 * problem.remainder * gain**2, penalty)


def solve(problem: Compressed, strength: float) -> tuple[np.ndarray, float]:
    """The layer (bias first) that minimises ½ mean ‖residual‖² + ½ strength ‖w‖², and that cost.

    Where many do, it is the shortest.
    """
    factor, wanted, gain = problem.factor, problem.projections, reciprocal(problem.spread)
    if problem.is_regular and not strength:
        weights = gain[:, None] * lapack.dtrtrs(factor, wanted)[0]
    elif problem.is_regular:
        weights = gain[:, None] * _ridge(factor, wanted, strength**0.5 * gain)
    else:
        weights = _solve_singular(problem, strength)
    misses = factor @ (problem.spread[:, None] * weights) - wanted
    cost = np.vdot(misses, misses) + problem.remainder
    cost += strength * np.vdot(weights, weights) if strength else 0.0
    bias = problem.target_centre - problem.centre @ weights
    return np.column_stack([bias, weights.T]), 0.5 * float(cost)


def _ridge(design: np.ndarray, wanted: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """argmin ‖design·w − wanted‖² + ‖roots·w‖², by QR."""
    stacked = np.vstack([design, np.diag(roots)])
    padded = np.vstack([wanted, np.zeros((len(roots), wanted.shape[1]))])
    product, triangle = linalg.qr_multiply(stacked, padded.T, overwrite_a=True)
    return linalg.solve_triangular(triangle, product.T)


def _significant_directions(problem: Compressed) -> tuple[np.ndarray, ...]:
    """The columns that vary, and the factor's SVD over them, less what holds only rounding.

    Columns come largest first, the order in which Householder QR keeps small rows accurate.
    """
    used = np.argsort(-problem.spread, kind="stable")[: np.count_nonzero(problem.spread)]
    # The factor is never tall, and LAPACK is quicker on tall matrices.
    right, sizes, left = (part.T for part in linalg.svd(problem.factor[:, used].T, False))
    noise = problem.rounding * np.hypot(1, problem.centre[used] / problem.spread[used])
    floors = np.linalg.norm(right * np.minimum(noise, _MOST_NOISE), axis=1)
    kept = sizes > floors + 8 * _EPSILON * len(used) ** 0.5 * sizes[0]
    return used, left[:, kept], sizes[kept, None], right[kept]


def _solve_singular(problem: Compressed, strength: float) -> np.ndarray:
    """Solve in the span of the significant directions."""
    weights = np.zeros((len(problem.spread), problem.projections.shape[1]))
    if not problem.spread.any():
        return weights
    used, left, sizes, right = _significant_directions(problem)
    spread, wanted = problem.spread[used], left.T @ problem.projections
    units = spread if strength else np.maximum(spread, spread[0] / _WIDEST_UNITS)
    basis, triangle = linalg.qr(units[:, None] * right.T, mode="economic")
    if strength:
        shares = _ridge(sizes * triangle.T, wanted, np.full(len(sizes), strength**0.5))
    else:
        shares = linalg.solve_triangular(triangle, wanted / sizes, trans="T")
    weights[used] = (units / spread)[:, None] * (basis @ shares)
    return weights
