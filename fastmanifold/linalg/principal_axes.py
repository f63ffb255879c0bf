"""The mean of a table's rows, and the directions in which they vary most.

Forming XᵀX is the quick way, but squares the condition number. So each route checks that the
variances it was asked for stand clear of its rounding, and otherwise takes more care.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastmanifold.linalg.block_krylov import is_worthwhile, largest_eigenpairs, largest_of_matrix
from fastmanifold.linalg.lanczos import Eigenpairs, Lanczos
from fastmanifold.linalg.products import dense_product
from fastmanifold.linalg.row_blocks import (
    cached_rows,
    dense,
    project,
    shifted,
    sum_over_rows,
    typical_row,
    working_dtype,
)
from fastmanifold.runtime import memory

# A variance above this share of those it is summed from keeps about four digits through XᵀX in
# float32, and six in float64.
_RESOLVED: dict[type, float] = {np.float32: 1e-3, np.float64: 1e-10}
# More axes than this seldom all reach that share of the largest variance.
_FEW_AXES = 128
# Squares outside this range have overflowed float32, or are about to lose digits.
_FLOAT32_SQUARES = (1e-18, 1e36)
# Beyond this many columns and rows, a few axes come sooner by iteration than from XᵀX.
_ITERATE_ABOVE = 2000
# Iteration on sparse rows finds an axis whose variance is above this share of the total.
_ITERATED_SHARE = 1e-4
# Rows in a block of XᵀX: enough to outweigh adding up the result.
_SCATTER_ROWS = 4096
_EPSILON = float(np.finfo(np.float64).eps)


class PrincipalAxes(NamedTuple):
    """Orthonormal `axes` as rows, by falling variance; each one's largest entry is positive.

    Variances divide by n - 1, and are exactly zero where they are only rounding.
    """

    mean: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    total_variance: float

    def whitening(self) -> np.ndarray:
        """The matrix that takes centred rows to unit variance, and null directions to zero."""
        spreads = np.sqrt(self.variances)
        return self.axes.T / np.where(spreads > 0, spreads, np.inf)


class Columns(NamedTuple):
    """Each column's mean, and its sum of squares about that."""

    mean: np.ndarray
    squares: np.ndarray


def principal_axes(table: Any, n_axes: int | None = None) -> PrincipalAxes:
    """The leading axes of a table from `validation.as_table`: at most min(shape), or all."""
    n_rows, n_columns = table.shape
    count = min(n_rows, n_columns, n_axes or n_columns)
    with np.errstate(over="ignore", invalid="ignore"):
        if sparse.issparse(table):
            found = _by_sparse_iteration(table, count)
        else:
            found = _by_iteration(table, count)
        if found is None and n_rows >= n_columns:
            found = _from_scatter(table, count, working_dtype(table))
        columns, pairs = found or _from_gram(table, count)
    axes = np.ascontiguousarray(pairs.vectors.T)
    axes *= leading_signs(axes)[:, None]
    variances, spreads = pairs.values / max(n_rows - 1, 1), columns.squares / max(n_rows - 1, 1)
    # What rounding the input to its dtype, and then our own arithmetic, leave along each axis.
    stored = np.finfo(working_dtype(table)).eps ** 2 * (columns.mean**2 + 16 * spreads)
    noise = (
        axes**2 @ stored * (1 + n_columns / n_rows)
        + (16 * _EPSILON) ** 2 * n_columns * variances[0]
    )
    variances = np.where(variances > noise, variances, 0)
    order = np.argsort(-variances, kind="stable")
    return PrincipalAxes(columns.mean, axes[order], variances[order], float(spreads.sum()))


def leading_signs(rows: np.ndarray) -> np.ndarray:
    """The sign of each row's largest entry, or of the first among those that nearly tie."""
    sizes = np.abs(rows)
    leaders = (sizes >= (1 - 1e-4) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    return np.where(rows[np.arange(len(rows)), leaders] < 0, -1.0, 1.0)


def mean_and_squares(table: Any) -> Columns:
    """Each column's mean, and its sum of squares about that, in one pass."""
    origin = typical_row(table)

    def statistic(block: Any) -> np.ndarray:
        offsets = shifted(block, origin)
        return np.array([np.ones(block.shape[0]) @ part for part in (offsets, offsets * offsets)])

    rows = _SCATTER_ROWS if sparse.issparse(table) else cached_rows(table.shape[1])
    sums, squares = _finite(sum_over_rows(statistic, rows, table))
    return Columns(origin + sums / table.shape[0], squares - sums**2 / table.shape[0])


def _moments(block: Any) -> np.ndarray:
    """XᵀX of a block, with its column sums as a last row."""
    stacked = np.empty((block.shape[1] + 1, block.shape[1]))
    stacked[:-1] = dense_product(block.T, block)
    stacked[-1] = np.ones(block.shape[0], block.dtype) @ block
    return stacked


def sum_of_moments(
    offsets: Callable[..., Any], width: int, *tables: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the rows that `offsets(*blocks)` gives, and their scatter matrix about it."""
    memory.require(48 * width**2, f"A covariance of {width:,} columns", "Use fewer columns.")
    rows = min(8 * width, _SCATTER_ROWS * _ITERATE_ABOVE // max(width, _ITERATE_ABOVE))
    rows = max(rows, cached_rows(width))
    with np.errstate(over="ignore", invalid="ignore"):
        summed = sum_over_rows(lambda *blocks: _moments(offsets(*blocks)), rows, *tables)
        mean = summed[-1] / tables[0].shape[0]
        return mean, summed[:-1] - np.outer(summed[-1], mean)


def _finite(sums: np.ndarray) -> np.ndarray:
    if not np.isfinite(sums).all():
        raise ValueError("The squares of X overflow float64. Divide X by a large constant.")
    return sums


def _from_scatter(table: Any, count: int, dtype: type) -> tuple[Columns, Eigenpairs]:
    origin: np.ndarray = typical_row(table).astype(dtype)
    drift, scatter = sum_of_moments(partial(shifted, origin=origin), len(origin), table)
    columns = Columns(origin + drift, scatter.diagonal())
    if dtype == np.float32 and not _FLOAT32_SQUARES[0] < scatter.trace() < _FLOAT32_SQUARES[1]:
        return _from_scatter(table, count, np.float64)
    n_found = count if count <= _FEW_AXES else len(scatter)
    values, vectors = pairs = largest_of_matrix(_finite(scatter), n_found)
    # Constant columns are exact zeros, and no care could add to that.
    n_varying = min(n_found, int(np.count_nonzero(columns.squares)))
    # An axis gets the rounding of its own columns; one not found could get that of any.
    scales = columns.squares @ vectors**2 if n_found == len(scatter) else values[0]
    floors = np.maximum(_RESOLVED[dtype] * scales, _RESOLVED[np.float64] * values[0])
    if (values > floors)[:n_varying].all():
        values = np.where(np.arange(count) < n_varying, values[:count], 0)
        return columns, Eigenpairs(values, vectors[:, :count])
    if dtype == np.float32:
        return _from_scatter(table, count, np.float64)
    whole = pairs if n_found == len(scatter) else largest_of_matrix(scatter, len(scatter))
    return columns, _refined(table, columns.mean, whole, count)


def _refined(table: Any, mean: np.ndarray, rough: Eigenpairs, count: int) -> Eigenpairs:
    """A second pass in roughly whitened coordinates, which is as accurate as an SVD of the rows."""
    spreads = np.sqrt(np.maximum(rough.values, 0) + 16 * _EPSILON * rough.values[0])
    whitening = rough.vectors / spreads
    _, scatter = sum_of_moments(lambda block: (dense(block) - mean) @ whitening, len(mean), table)
    values, vectors = np.linalg.eigh(scatter)
    root = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T * spreads
    _, singular, turn = np.linalg.svd(root)
    return Eigenpairs(singular[:count] ** 2, rough.vectors @ turn[:count].T)


def _from_gram(table: Any, count: int) -> tuple[Columns, Eigenpairs]:
    """For fewer rows than columns."""
    n_rows, n_columns = table.shape
    purpose = f"Finding {count:,} axes of {n_rows:,} rows and {n_columns:,} columns"
    memory.require(8 * (n_rows + 3 * count) * n_columns, purpose, "Lower n_components.")
    columns = mean_and_squares(table)
    tall = (dense(table) - columns.mean).T
    tall -= tall.mean(axis=1, keepdims=True)  # what rounding the mean left would count as an axis
    if count < n_rows:
        gram = sum_over_rows(lambda block: block.T @ block, _SCATTER_ROWS // 2, tall)
        values, vectors = largest_of_matrix(gram, count)
        if values[-1] > _RESOLVED[np.float64] * values[0]:
            return columns, Eigenpairs(values, tall @ (vectors / np.sqrt(values)))
    vectors, singular, _ = np.linalg.svd(tall, full_matrices=False)
    return columns, Eigenpairs(singular[:count] ** 2, vectors[:, :count])


def _by_sparse_iteration(table: Any, count: int) -> tuple[Columns, Eigenpairs] | None:
    """None if a dense matrix of products is quicker, or is small and would resolve more."""
    n_rows, n_columns = table.shape
    is_wide = n_columns > _ITERATE_ABOVE
    # Both in nanoseconds, roughly.
    iterating = (60 + 8 * count) * (table.nnz + 60_000)
    forming = table.nnz**2 / n_rows + 40 * min(table.shape) * n_columns
    if n_columns <= 4 * count or n_rows <= count or not (is_wide or iterating < forming):
        return None
    columns, origin = mean_and_squares(table), typical_row(table)
    offsets, drift = shifted(table, origin), columns.mean - origin
    transposed, size = offsets.T, columns.squares.sum() or 1.0

    def lifted(vector: np.ndarray) -> np.ndarray:
        image = offsets @ vector - drift @ vector
        return (transposed @ image - drift * image.sum()) / size + vector / n_columns

    lanczos = Lanczos(lifted, np.empty((0, n_columns)), tolerance=1e-9, spare_vectors=20)
    pairs = _within(table, columns.mean, lanczos.largest(count)[0].vectors)
    return (columns, pairs) if is_wide or pairs.values[-1] > _ITERATED_SHARE * size else None


def _by_iteration(table: Any, count: int) -> tuple[Columns, Eigenpairs] | None:
    """None if a dense matrix of products is quicker, or is needed to resolve the axes."""
    if min(table.shape) <= _ITERATE_ABOVE or not is_worthwhile(min(table.shape), count):
        return None
    columns, (n_rows, n_columns) = mean_and_squares(table), table.shape

    def iterate(dtype: type) -> Eigenpairs:
        origin: np.ndarray = columns.mean.astype(dtype)
        drift = columns.mean - origin

        def multiply(vectors: np.ndarray) -> np.ndarray:
            def statistic(block: np.ndarray) -> np.ndarray:
                offsets = block - origin
                return ((offsets @ vectors).T @ offsets).astype(np.float64)

            summed = sum_over_rows(statistic, max(128, vectors.shape[1]), table).T
            return summed - n_rows * np.outer(drift, drift @ vectors)

        return largest_eigenpairs(multiply, n_columns, count, dtype)

    low, high = _FLOAT32_SQUARES
    is_single = table.dtype == np.float32 and low < columns.squares.sum() < high
    for dtype in (np.float32, np.float64) if is_single else (np.float64,):
        pairs = iterate(dtype)
        if pairs.values[-1] > _RESOLVED[dtype] * pairs.values[0]:
            return columns, pairs
    return None


def _within(table: Any, mean: np.ndarray, vectors: np.ndarray) -> Eigenpairs:
    """The best axes in the span of some, with variances measured on the rows themselves."""
    _, singular, turn = np.linalg.svd(project(table, mean, vectors), full_matrices=False)
    return Eigenpairs(singular**2, vectors @ turn.T)
