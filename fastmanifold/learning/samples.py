"""Training rows, and the one place where anything is summed over them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastmanifold.linalg.row_blocks import working_dtype
from fastmanifold.runtime.memory import require
from fastmanifold.runtime.threads import parallel_map, rows_per_chunk, thread_count
from fastmanifold.validation import check_in_memory

# About a millisecond of matrix products, which hides the cost of calling a kernel.
_WORK_PER_BLOCK = 3e7
# A block does at least this much work for each number that it returns.
_WORK_PER_RESULT = 200
# Results that wait to be added hold at most this many numbers.
_WAITING_VALUES = 2**24


class Table(NamedTuple):
    """Dense or CSR rows as one type, so that one compiled kernel serves both.

    The unused form is empty; `dense` always has the right number of columns.
    """

    dense: np.ndarray
    values: np.ndarray
    columns: np.ndarray
    row_starts: np.ndarray

    @property
    def is_sparse(self) -> bool:
        return len(self.row_starts) > 0

    @property
    def shape(self) -> tuple[int, int]:
        return max(len(self.dense), len(self.row_starts) - 1), self.dense.shape[1]

    def rows(self, start: int, stop: int) -> Table:
        """A range of rows, without a copy."""
        starts = self.row_starts[start : stop + 1]
        return Table(self.dense[start:stop], self.values, self.columns, starts)


_NO_SPARSE_ROWS = (np.empty(0), np.empty(0, np.int32), np.empty(0, np.int64))


def read_only(array: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
    """A contiguous read-only view or copy; kernels compile once for such arrays."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def as_floats(X: np.ndarray, dtype: Any = None) -> np.ndarray:
    """A dense matrix in its working precision."""
    dtype = dtype or working_dtype(X)
    if X.dtype != dtype:
        require(8 * X.size, "Converting X to float64", "Pass float32 data.")
    return read_only(X, dtype)


def to_table(X: Any, dtype: Any = None) -> Table:
    """Wrap a validated dense or CSR matrix."""
    if not sparse.issparse(X):
        return Table(as_floats(X, dtype), *_NO_SPARSE_ROWS)
    columns, starts = X.indices.astype(np.int32, copy=False), X.indptr.astype(np.int64, copy=False)
    return Table(read_only(np.empty((0, X.shape[1]))), X.data, columns, starts)


class Block(NamedTuple):
    """Rows with their targets (n × outputs, or one column of class numbers) and weights."""

    table: Table
    targets: np.ndarray
    weights: np.ndarray

    def rows(self, start: int, stop: int) -> Block:
        """A range of rows, without a copy."""
        table = self.table.rows(start, stop)
        return Block(table, self.targets[start:stop], self.weights[start:stop])


def add(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
    """Combine results by summing them."""
    return tuple(np.add(a, b, dtype=np.float64) for a, b in zip(left, right, strict=True))


def stack(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
    """Combine results by putting their rows one under another."""
    return tuple(np.vstack(pair) for pair in zip(left, right, strict=True))


class Samples:
    """All training rows, held in memory.

    Column statistics, Gram matrices, costs and gradients see the rows only through `reduce`, which
    `RemoteSamples` runs on Dask's workers instead.
    """

    def __init__(self, block: Block) -> None:
        self.block = block
        self.n_rows, self.n_features = block.table.shape
        self.dtype = block.table.dense.dtype
        self.is_sparse = block.table.is_sparse
        self.total_weight = float(block.weights.sum())
        stored = len(block.table.values) / self.n_rows
        self.values_per_row = stored if self.is_sparse else self.n_features

    def reduce(
        self, task: Callable[..., Any], *arguments: Any, row_work: float, result_size: int,
        combine: Callable[[Any, Any], Any] = add,
    ) -> Any:  # fmt: skip
        """Sum, or otherwise combine, the tuples `task(block, *arguments)` over blocks of rows.

        The blocks and the order of the sum do not depend on the number of threads.
        """
        size = rows_per_chunk(row_work, max(_WORK_PER_BLOCK, _WORK_PER_RESULT * result_size))
        if size >= self.n_rows:
            return task(self.block, *arguments)
        starts = range(0, self.n_rows, size)
        wave = max(thread_count(), _WAITING_VALUES // result_size)
        run = partial(self._run, task, arguments, size)
        total = None
        for first in range(0, len(starts), wave):
            for result in parallel_map(run, starts[first : first + wave]):
                total = result if total is None else combine(total, result)
        return total

    def _run(self, task: Callable[..., Any], arguments: Any, size: int, start: int) -> Any:
        return task(self.block.rows(start, start + size), *arguments)


def unlabelled(X: Any, weights: np.ndarray) -> Samples:
    """Rows whose targets are all zero."""
    return Samples(Block(to_table(X), read_only(np.zeros((len(weights), 1))), weights))


def check_same_rows(n_rows: int, n_targets: int) -> None:
    if n_targets != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {n_targets}; they need the same number")


def as_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    """One finite, non-negative float64 weight for each row."""
    check_in_memory("sample_weight", sample_weight)
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must hold one number for each of the {n_rows} rows; "
            f"got shape {weights.shape}"
        )
    if sample_weight is not None:
        usable = np.isfinite(weights) & (weights >= 0)
        if not usable.all():
            row = int(np.argmin(usable))
            raise ValueError(
                f"sample_weight must be finite and not negative; row {row} has {weights[row]}"
            )
        if not weights.any():
            raise ValueError("Every sample weight is zero. Give some rows a positive weight.")
    return read_only(weights)
