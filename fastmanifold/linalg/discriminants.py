"""Fisher's discriminants: the solutions of S_b v = λ S_w v."""

from typing import Any, NamedTuple

import numpy as np

from fastmanifold.linalg.principal_axes import leading_signs, sum_of_moments
from fastmanifold.linalg.row_blocks import dense, sums_by_label, typical_row
from fastmanifold.runtime import memory

# A spread below this share of a column's own size is the rounding of its class means.
_ROUNDING = 1e-14
# Keeps a singular covariance invertible where the estimate of shrinkage is nearly zero.
_LEAST_SHRINKAGE = 1e-6


class Within(NamedTuple):
    """S_w / n = diag(units) · vectors · diag(values) · vectorsᵀ · diag(units).

    The vectors are orthonormal columns, and may be fewer than the features.
    """

    units: np.ndarray
    values: np.ndarray
    vectors: np.ndarray

    def covariance(self) -> np.ndarray:
        scaled = self.units[:, None] * self.vectors
        return scaled * self.values @ scaled.T


class Discriminants(NamedTuple):
    """Columns of `scalings` have unit variance within classes; `patterns` maps them back."""

    scalings: np.ndarray
    patterns: np.ndarray
    separations: np.ndarray


def class_means(table: Any, labels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The mean row of each class, for labels that count from 0."""
    origin = typical_row(table)
    return origin + sums_by_label(table, labels, len(counts), origin) / counts[:, None]


def within_classes(table: Any, labels: np.ndarray, means: np.ndarray, standardise: bool) -> Within:
    """The pooled covariance, with each column in units of its own spread or all in one unit."""
    n_rows, n_columns = table.shape

    def residuals(block: Any, classes: np.ndarray) -> np.ndarray:
        centres = means[classes]
        return np.subtract(dense(block), centres, out=centres)

    if n_rows >= n_columns:
        covariance = sum_of_moments(residuals, n_columns, table, labels)[1] / n_rows
        units = _units(covariance.diagonal(), means, standardise)
        return Within(units, *np.linalg.eigh(covariance / np.outer(units, units)))
    purpose = f"Discriminants of {n_rows:,} rows and {n_columns:,} columns"
    memory.require(32 * n_rows * n_columns, purpose, "Reduce the columns with PCA first.")
    tall = residuals(table, labels).T / np.sqrt(n_rows)
    units = _units(np.vecdot(tall, tall), means, standardise)
    vectors, singular, _ = np.linalg.svd(tall / units[:, None], full_matrices=False)
    return Within(units, singular**2, vectors)


def hides_a_difference(within: Within, offsets: np.ndarray, tol: float) -> bool:
    """Whether class means differ along a direction in which no class varies."""
    kept, scaled = within.vectors[:, within.values > tol**2], offsets / within.units
    return bool(np.abs(scaled - scaled @ kept @ kept.T).max() > 10 * tol * np.abs(scaled).max())


def estimate_shrinkage(within: Within, n_rows: int) -> float:
    """The oracle-approximating shrinkage of Chen, Wiesel, Eldar and Hero (2010)."""
    trace, squares = within.values.sum(), within.values @ within.values
    excess = (n_rows + 1) * (squares - trace**2 / len(within.units))
    return (
        max(_LEAST_SHRINKAGE, (squares + trace**2) / excess) if excess > squares + trace**2 else 1.0
    )


def discriminants(
    within: Within, offsets: np.ndarray, shrinkage: float, tol: float
) -> Discriminants:
    """Solve for S_b = offsetsᵀ offsets, with S_w moved toward a multiple of the identity."""
    floor = shrinkage * (max(within.values.sum(), 0) / len(within.units) or 1)
    values = (1 - shrinkage) * np.maximum(within.values, 0) + floor
    is_kept = values > (0 if shrinkage else tol**2)
    vectors, values = within.vectors[:, is_kept], values[is_kept]

    def times_power(rows: np.ndarray, power: float) -> np.ndarray:
        outside = floor**power if floor else 0.0
        return rows @ vectors * (values**power - outside) @ vectors.T + outside * rows

    _, singular, turn = np.linalg.svd(times_power(offsets / within.units, -0.5), False)
    scalings = times_power(turn, -0.5) / within.units
    signs = leading_signs(scalings * within.units)[:, None]
    patterns = signs * times_power(turn, 0.5) * within.units
    return Discriminants((signs * scalings).T, patterns, singular**2)


def _units(variances: np.ndarray, means: np.ndarray, standardise: bool) -> np.ndarray:
    if not np.isfinite(variances).all():
        raise ValueError("The squares of X overflow float64. Divide X by a large constant.")
    if not standardise:
        variances = np.full(len(variances), variances.mean())
    spreads, sizes = np.sqrt(np.maximum(variances, 0)), np.abs(means).max(axis=0)
    # A column that is constant within classes is measured by how the classes differ in it.
    between = np.ptp(means, axis=0)
    otherwise = np.where(between > _ROUNDING * sizes, between, np.where(sizes > 0, sizes, 1.0))
    return np.where(spreads > _ROUNDING * sizes * standardise, spreads, otherwise)
