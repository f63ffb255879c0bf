"""Column statistics, and the scalings made from them."""

from typing import NamedTuple

import numpy as np

from fastmanifold.learning.samples import Block, Samples, Table, stack
from fastmanifold.runtime.jit import kernel, subroutine

SCALINGS = ("auto", "std", "mean", "max", None)

# A value costs about as much here as this many operations of a matrix product.
_WORK_PER_VALUE = 20
# A column that varies by less than this share of its mean differs only by rounding.
_CONSTANT = 64 * np.finfo(np.float64).eps
# Squares of values outside this range vanish or overflow.
_SMALLEST, _LARGEST = 1e-140, 1e140
# Rows from which the bulk of a column is judged.
_BULK_ROWS = 200


class Scaling(NamedTuple):
    """A feature enters a model as (x − shift) · gain. A column to be ignored has gain zero."""

    shift: np.ndarray
    gain: np.ndarray

    @classmethod
    def none(cls, n_features: int) -> Scaling:
        return cls(np.zeros(n_features), np.ones(n_features))

    def astype(self, dtype: np.dtype) -> Scaling:
        return Scaling(self.shift.astype(dtype), self.gain.astype(dtype))

    def to_user_units(self, layer: np.ndarray) -> None:
        """Rewrite a first layer (bias first) so that it acts on unscaled features."""
        layer[:, 1:] *= self.gain
        layer[:, 0] -= layer[:, 1:] @ self.shift

    def from_user_units(self, layer: np.ndarray) -> None:
        """The inverse of `to_user_units`."""
        layer[:, 0] += layer[:, 1:] @ self.shift
        layer[:, 1:] *= reciprocal(self.gain)


class Columns(NamedTuple):
    """The weighted mean and variance, and the extremes, of each column."""

    weight: float
    mean: np.ndarray
    variance: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def centre(self, is_centred: bool) -> np.ndarray:
        """The mean, or the origin for a model without an intercept."""
        return self.mean if is_centred else np.zeros(len(self.mean))

    def spread(self, is_centred: bool) -> np.ndarray:
        """The root mean square about the centre; zero only where there is no variation."""
        deviation = np.sqrt(self.variance)
        # Where the squares failed, half the range is close enough.
        is_usable = (deviation > _SMALLEST) & (deviation < _LARGEST)
        deviation = np.where(is_usable, deviation, 0.5 * self.high - 0.5 * self.low)
        deviation[deviation <= _CONSTANT * np.abs(self.mean)] = 0
        return deviation if is_centred else np.hypot(deviation, self.mean)

    def check_squares(self, name: str) -> None:
        """Refuse values whose squared differences float64 cannot hold."""
        span = float((self.high - self.low).max())
        if span and not _SMALLEST < span < _LARGEST:
            raise ValueError(
                f"{name} varies by {span:.1g}, too far from 1 to square. Rescale {name}."
            )


def reciprocal(sizes: np.ndarray) -> np.ndarray:
    """1 / sizes, and 0 where a size is 0."""
    return 1 / np.where(sizes > 0, sizes, np.inf)


def named_scaling(name: str | None, columns: Columns, is_centred: bool) -> Scaling:
    """One of the textbook scalings. Without an intercept nothing is shifted."""
    if name is None:
        return Scaling.none(len(columns.mean))
    if name == "max":
        return Scaling(columns.centre(False), reciprocal(np.maximum(columns.high, -columns.low)))
    sizes = columns.spread(is_centred)
    if name == "mean":
        span = columns.high - columns.low
        sizes = np.where(sizes > 0, span if is_centred else np.maximum(span, sizes), 0.0)
    return Scaling(columns.centre(is_centred), reciprocal(sizes))


def describe_features(samples: Samples) -> Columns:
    """Statistics of the features."""
    return samples.reduce(
        _describe_features,
        row_work=_WORK_PER_VALUE * samples.values_per_row,
        result_size=4 * samples.n_features,
        combine=_merge,
    )


def describe_targets(samples: Samples) -> Columns:
    """Statistics of numeric targets."""
    return samples.reduce(
        _describe_targets, row_work=_WORK_PER_VALUE, result_size=4, combine=_merge
    )


def bulk_ranges(samples: Samples) -> np.ndarray:
    """The range of the middle four fifths of each dense column, which no outlier can stretch."""
    stride, d = 1 + samples.n_rows // _BULK_ROWS, samples.n_features
    rows = samples.reduce(_every_nth, stride, row_work=d / stride, result_size=d, combine=stack)[0]
    rows, margin = np.sort(rows, axis=0), (len(rows) + 8) // 10
    return rows[-1 - margin].astype(np.float64) - rows[margin]


def _every_nth(block: Block, stride: int) -> tuple[np.ndarray]:
    return (block.table.dense[::stride],)


def _describe_features(block: Block) -> Columns:
    if block.table.is_sparse:
        return Columns(*_describe_sparse(block.table, block.weights))
    return Columns(*_describe_dense(block.table.dense, block.weights))


def _describe_targets(block: Block) -> Columns:
    return Columns(*_describe_dense(block.targets, block.weights))


def _merge(left: Columns, right: Columns) -> Columns:
    if not left.weight or not right.weight:
        return left if left.weight else right
    weight = left.weight + right.weight
    share, gap = right.weight / weight, right.mean - left.mean
    with np.errstate(over="ignore"):
        variance = (1 - share) * (left.variance + share * gap * gap) + share * right.variance
    low, high = np.minimum(left.low, right.low), np.maximum(left.high, right.high)
    return Columns(weight, left.mean + share * gap, variance, low, high)


@subroutine
def _empty_statistics(n_features: int) -> tuple[np.ndarray, ...]:
    mean, variance = np.empty(n_features), np.empty(n_features)
    low, high = np.empty(n_features), np.empty(n_features)
    for j in range(n_features):
        mean[j], variance[j], low[j], high[j] = 0.0, 0.0, np.inf, -np.inf
    return mean, variance, low, high


@kernel
def _describe_dense(X: np.ndarray, weights: np.ndarray) -> tuple:
    """Sums are taken about the heaviest row, so that a large offset does not cancel."""
    mean, variance, low, high = _empty_statistics(X.shape[1])
    total, origin = 0.0, 0
    for i in range(len(X)):
        total += weights[i]
        origin = i if weights[i] > weights[origin] else origin
    for i in range(len(X)):
        share = weights[i] / total
        if share > 0:
            for j in range(X.shape[1]):
                value = np.float64(X[i, j])
                gap = value - X[origin, j]
                mean[j] += share * gap
                variance[j] += share * gap * gap
            for j in range(X.shape[1]):
                low[j] = X[i, j] if X[i, j] < low[j] else low[j]
                high[j] = X[i, j] if X[i, j] > high[j] else high[j]
    for j in range(X.shape[1]):
        variance[j] = max(variance[j] - mean[j] * mean[j], 0.0)
        mean[j] += X[origin, j]
    return total, mean, variance, low, high


@kernel
def _describe_sparse(table: Table, weights: np.ndarray) -> tuple:
    """Welford's update over the stored values, then the zeros as one more group."""
    mean, variance, low, high = _empty_statistics(table.dense.shape[1])
    seen, stored = np.zeros(len(mean)), np.zeros(len(mean))
    total, n_rows = 0.0, 0
    for i in range(len(weights)):
        if weights[i] > 0:
            total, n_rows = total + weights[i], n_rows + 1
            for at in range(table.row_starts[i], table.row_starts[i + 1]):
                j, value = table.columns[at], table.values[at]
                seen[j] += weights[i]
                stored[j] += 1
                share, gap = weights[i] / seen[j], value - mean[j]
                mean[j] = value if stored[j] == 1 else mean[j] + share * gap
                variance[j] = (1 - share) * (variance[j] + share * gap * gap)
                low[j], high[j] = min(low[j], value), max(high[j], value)
    for j in range(len(mean)):
        if stored[j] < n_rows:
            share = seen[j] / total
            variance[j] = share * (variance[j] + max(1 - share, 0.0) * mean[j] * mean[j])
            mean[j] *= share
            low[j], high[j] = min(low[j], 0.0), max(high[j], 0.0)
    return total, mean, variance, low, high


@subroutine
def load_rows(table: Table, rows: np.ndarray, scaling: Scaling, out: np.ndarray) -> None:
    """Write the scaled rows of a dense table into `out`, one to a row."""
    shift, gain = scaling
    for i in range(len(rows)):
        row = table.dense[rows[i]]
        for j in range(len(row)):
            out[i, j] = (row[j] - shift[j]) * gain[j]


@kernel
def weighted_rows(block: Block, rows: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Dense scaled rows, each times the root of its weight, in the scaling's precision."""
    table, (shift, gain) = block.table, scaling
    out = np.empty((len(rows), len(gain)), gain.dtype)
    if len(table.row_starts) == 0:
        load_rows(table, rows, scaling, out)
    else:
        for i in range(len(rows)):
            for j in range(len(gain)):
                out[i, j] = -shift[j] * gain[j]
            for at in range(table.row_starts[rows[i]], table.row_starts[rows[i] + 1]):
                j = table.columns[at]
                out[i, j] = (table.values[at] - shift[j]) * gain[j]
    for i in range(len(rows)):
        root = np.sqrt(block.weights[rows[i]])
        if root != 1:
            for j in range(len(gain)):
                out[i, j] *= root
    return out
