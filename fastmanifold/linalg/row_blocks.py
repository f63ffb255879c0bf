"""Passes over a table a block of rows at a time, so that no pass copies it whole."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fastmanifold.runtime import memory
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import parallel_for, parallel_map, thread_count
from fastmanifold.validation import is_remote

# Enough rows for a median that lies within the bulk of each column.
_TYPICAL_ROWS = 31
# Results waiting to be added take about this many bytes, unless there are more threads.
_PENDING_BYTES = 2**26
# A block of this many values stays in the second-level cache between its steps.
_CACHED_VALUES = 2**17
# NumPy is slow on rows shorter than this, so that many are laid end to end.
_RUN = 32


def sum_over_rows(statistic: Callable[..., Any], block_rows: int, *tables: Any) -> Any:
    """The sum of `statistic(*blocks)` over matching blocks of the tables' rows.

    The statistic returns a new float64 array, and is additive over rows. Fits that need nothing
    else of their data go through here.
    """
    if is_remote(tables[0]):
        return tables[0].sum_over_rows(statistic, block_rows, *tables[1:])

    def on_block(start: int) -> Any:
        return statistic(*(_row_range(table, start, start + block_rows) for table in tables))

    starts, total, wave = range(0, tables[0].shape[0], block_rows), None, thread_count()
    while starts:
        for part in parallel_map(on_block, starts[:wave]):
            total = part if total is None else np.add(total, part, out=total)
        starts, wave = (
            starts[wave:],
            thread_count() * max(1, _PENDING_BYTES // (8 * part.nbytes + 1)),
        )
    return total


def sums_by_label(table: Any, labels: np.ndarray, n_labels: int, origin: np.ndarray) -> np.ndarray:
    """The sum of the rows with each label, less `origin`, for labels that count from 0."""

    def statistic(block: Any, own: np.ndarray) -> np.ndarray:
        entries = (np.ones(len(own)), own, np.arange(len(own) + 1))
        return dense(sparse.csc_array(entries, (n_labels, len(own))) @ shifted(block, origin))

    return sum_over_rows(
        statistic, max(4 * cached_rows(table.shape[1]), 2 * n_labels), table, labels
    )


def map_rows(
    apply: Callable[[Any], Any], block_rows: int, table: Any, width: int, dtype: DTypeLike = float
) -> np.ndarray:
    """`apply(block)` for each block of rows, stacked; each result has `width` columns."""
    if is_remote(table):
        return table.map_rows(apply, block_rows, width, dtype)
    n_rows = table.shape[0]
    result = _new_result(n_rows, width, dtype)

    def fill(start: int, stop: int) -> None:
        result[start:stop] = apply(_row_range(table, start, stop))

    parallel_for(fill, n_rows, block_rows)
    return result


def _new_result(n_rows: int, width: int, dtype: DTypeLike) -> np.ndarray:
    n_bytes = n_rows * width * np.dtype(dtype).itemsize
    memory.require(
        n_bytes, f"A result of {n_rows:,} by {width:,}", "Ask for fewer rows or columns."
    )
    return np.empty((n_rows, width), dtype)


def _row_range(table: Any, start: int, stop: int) -> Any:
    if not isinstance(table, sparse.csr_array):
        return table[start:stop]
    if start == 0 and stop >= table.shape[0]:
        return table
    starts = table.indptr[start : stop + 1]  # SciPy's own slice would test every entry's column
    own, shape = slice(starts[0], starts[-1]), (len(starts) - 1, table.shape[1])
    return sparse.csr_array((table.data[own], table.indices[own], starts - starts[0]), shape)


def cached_rows(width: float) -> int:
    """How many rows of this many values make a block that stays in cache."""
    return max(16, int(_CACHED_VALUES / max(width, 1)))


def working_dtype(table: Any) -> type[np.floating]:
    """float32 for a float32 table, and float64 for any other."""
    return np.float32 if table.dtype == np.float32 else np.float64


def typical_row(table: Any) -> np.ndarray:
    """Medians of a few rows. Subtracting them avoids cancellation, and keeps sparse data sparse."""
    step = max(1, table.shape[0] // _TYPICAL_ROWS)
    sample = table[: step * _TYPICAL_ROWS : step]
    count = sample.shape[0]
    if sparse.issparse(sample) and 2 * np.bincount(sample.indices).max(initial=0) < count:
        return np.zeros(table.shape[1])  # every column is mostly zeros
    return np.sort(dense(sample), axis=0)[count // 2].astype(np.float64)


def dense(block: Any) -> np.ndarray:
    """A block as an array."""
    return block.toarray() if sparse.issparse(block) else np.asarray(block)


def shifted(block: Any, origin: np.ndarray) -> Any:
    """A block less `origin`, in the precision of `origin`. A sparse block stays sparse."""
    if not sparse.issparse(block):
        return _subtract(block, origin)
    if not origin.any():
        return block
    return block - sparse.csr_array(np.ones((block.shape[0], 1))) @ sparse.csr_array(origin[None])


def _subtract(block: np.ndarray, origin: np.ndarray) -> np.ndarray:
    n_rows, width = block.shape
    if width >= _RUN or n_rows < _RUN**2:
        return block - origin
    offsets, whole = np.empty(block.shape, np.result_type(block, origin)), n_rows - n_rows % _RUN
    runs = (-1, _RUN * width)
    np.subtract(
        block[:whole].reshape(runs), np.tile(origin, _RUN), out=offsets[:whole].reshape(runs)
    )
    offsets[whole:] = block[whole:] - origin
    return offsets


def project(table: Any, mean: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """(table - mean) @ matrix, in the table's working precision and without cancellation."""
    dtype, n_rows = working_dtype(table), table.shape[0]
    is_sparse = sparse.issparse(table)
    origin: np.ndarray = typical_row(table) if is_sparse else mean.astype(dtype)
    rest, factor = ((mean - origin) @ matrix).astype(dtype), matrix.astype(dtype, copy=False)
    row_size = table.nnz / n_rows + matrix.shape[1] if is_sparse else table.shape[1]

    def apply(block: Any) -> np.ndarray:
        image = shifted(block, origin) @ factor
        return _subtract(image, rest) if rest.any() else image

    rows = max(cached_rows(row_size), min(512, matrix.shape[1]))
    return map_rows(apply, rows, table, matrix.shape[1], dtype)


def lift(points: np.ndarray, axes: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """points @ axes + mean. With the mean as one more axis, the result is written only once."""
    result, factor = _new_result(len(points), len(mean), float), np.vstack([axes, mean])

    def fill(start: int, stop: int) -> None:
        block = np.ones((len(factor), stop - start))
        block[:-1] = points[start:stop].T
        np.matmul(block.T, factor, out=result[start:stop])

    parallel_for(fill, len(points), max(cached_rows(len(mean)), min(256, len(axes))))
    return result


def largest_columns(scores: np.ndarray) -> np.ndarray:
    """`scores.argmax(axis=1)`, which NumPy is slow at on many short rows."""
    if scores.shape[1] >= _RUN or len(scores) < _RUN**2:
        return scores.argmax(axis=1)
    return _largest_columns(scores)


@kernel
def _largest_columns(scores: np.ndarray) -> np.ndarray:
    columns = np.empty(len(scores), np.intp)
    for i in range(len(scores)):
        best, most = 0, scores[i, 0]
        for j in range(1, scores.shape[1]):
            best, most = j if scores[i, j] > most else best, max(most, scores[i, j])
        columns[i] = best
    return columns
