"""The rows of a Dask array, checked block by block on the workers."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, NoReturn

import dask
import dask.array as da
import numpy as np
from dask.core import flatten
from dask.task_spec import TaskRef
from scipy import sparse

from fastmanifold.distributed.allocator import reusing_buffers
from fastmanifold.distributed.tasks import Plan, Sealed
from fastmanifold.linalg.row_blocks import map_rows, sum_over_rows
from fastmanifold.neighbors.index import Neighborhoods, offsets
from fastmanifold.validation import as_table, refuse_dask


def whole_rows(X: Any, name: str = "X") -> da.Array:
    """A Dask matrix in blocks that span all columns."""
    if not isinstance(X, da.Array):
        raise ValueError(
            f"{name} is a {type(X).__name__} backed by Dask, and only a Dask array can be used. "
            f"Pass {name}.to_dask_array() for a DataFrame, or {name}.data for xarray."
        )
    if X.ndim != 2 or np.isnan(X.shape[1]):
        raise ValueError(
            f"{name} must have two dimensions and a known number of columns; got shape {X.shape}. "
            f"Use {name}[:, None] for a single feature, or {name}.compute_chunk_sizes()."
        )
    if X.numblocks[1] == 1:
        return X
    return with_known_sizes(X).rechunk({0: "auto", 1: -1})


def with_known_sizes(X: da.Array) -> da.Array:
    """The array with its rows counted, which takes a pass if it was filtered."""
    return X.copy().compute_chunk_sizes() if np.isnan(X.shape).any() else X


@contextmanager
def counting_from(first_row: float) -> Iterator[None]:
    """Make an error about a row of a block name that row's place in the whole array."""

    def in_array(match: re.Match[str]) -> str:
        if np.isnan(first_row):
            return f"{match[0]} of a block"
        return f"{match[1]} {int(match[2]) + int(first_row)}"

    try:
        yield
    except ValueError as error:
        raise ValueError(re.sub(r"\b([Rr]ow) (\d+)", in_array, str(error), count=1)) from None


class RemoteTable:
    """Stands where a table from `validation.as_table` would, but never holds a row."""

    is_remote = True

    def __init__(self, X: Any, estimator: Any = None, reset: bool = True, min_rows: int = 1):
        X = with_known_sizes(whole_rows(X))
        stand_in = np.zeros((min(min_rows, X.shape[0]), X.shape[1]), X.dtype)
        self.dtype = as_table(stand_in, estimator=estimator, reset=reset, min_rows=min_rows).dtype
        if 0 in X.chunks[0]:
            X = X.blocks[np.flatnonzero(X.chunks[0]).tolist()]
        self.shape, self.starts = X.shape, offsets(np.array(X.chunks[0]))
        check = partial(_checked, self.starts, X.dtype)
        self.array = X.map_blocks(check, meta=np.empty((0, 0), self.dtype))

    @cached_property
    def _graph(self) -> tuple[Any, ...]:
        return graph_of(self.array)

    def plan(self, name: str | None = None) -> tuple[Plan, list[TaskRef]]:
        """A new plan, and the blocks in it."""
        return Plan(self._graph[0], name), self._graph[1]

    def sum_over_rows(self, statistic: Callable[..., Any], block_rows: int) -> Any:
        """See `row_blocks.sum_over_rows`."""
        plan, blocks = self.plan()
        shared = plan.share(partial(sum_over_rows, statistic, block_rows))
        parts = [plan.add(_apply, shared, block) for block in blocks]
        return np.array(plan.compute(plan.fold(np.add, parts))[0])

    def map_rows(self, apply: Callable[..., Any], block_rows: int, width: int, dtype: Any) -> Any:
        """See `row_blocks.map_rows`; the result is a lazy Dask array."""
        function = Sealed(partial(map_rows, apply, block_rows, width=width, dtype=dtype))
        chunks, meta = (self.array.chunks[0], (width,)), np.empty((0, 0), dtype)
        shared = dask.delayed(function, traverse=False)
        return da.map_blocks(Sealed.__call__, shared, self.array, chunks=chunks, meta=meta)

    def pick(self, plan: Plan, blocks: list[TaskRef], rows: np.ndarray) -> TaskRef:
        """Add a task whose result is these rows, which are sorted."""
        cuts = np.searchsorted(rows, self.starts)
        parts = [
            plan.add(partial(_pick, rows[a:b] - start), block)
            for block, start, a, b in zip(blocks, self.starts, cuts, cuts[1:], strict=False)
            if a < b
        ]
        return plan.add(_stack, *parts)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Fetch a few sorted rows."""
        plan, blocks = self.plan()
        return np.array(plan.compute(self.pick(plan, blocks, rows))[0])

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.take(np.arange(*rows.indices(self.shape[0])))

    def blend(self, patches: Neighborhoods, weights: np.ndarray) -> np.ndarray:
        """For each query, the weighted sum of its neighbours' rows."""
        shape = (len(patches.indptr) - 1, self.shape[0])
        mixing = sparse.coo_array((weights, (patches.owners, patches.indices)), shape).tocsc()
        (plan, blocks), takers, parts = self.plan(), [], []
        for block, start, stop in zip(blocks, self.starts, self.starts[1:], strict=False):
            if (share := mixing[:, start:stop]).nnz:
                takers.append(np.unique(share.indices))
                parts.append(plan.add(partial(_mix, share.tocsr()[takers[-1]]), block))
        sums = np.zeros((shape[0], self.shape[1]))
        for queries, part in zip(takers, plan.compute(*parts), strict=True):
            sums[queries] += part
        return sums

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        refuse_dask("A step that needs all rows at once, as PCA of more columns than rows does,")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_graph"}


def graph_of(*arrays: da.Array) -> tuple[Any, ...]:
    """The arrays' optimised graph, then for each a list of its blocks."""
    graph: dict[Any, Any] = {}
    arrays = dask.optimize(*arrays)
    for array in arrays:
        graph.update(array.__dask_graph__())
    return graph, *([TaskRef(key) for key in flatten(array.__dask_keys__())] for array in arrays)


def _checked(starts: np.ndarray, dtype: np.dtype, block: Any, block_id: Any = None) -> np.ndarray:
    start, stop = starts[block_id[0] : block_id[0] + 2]
    if sparse.issparse(block):
        raise ValueError("The blocks of X are sparse. Fit in memory, or make the blocks dense.")
    if len(block) != stop - start:
        raise ValueError(
            f"A block of X has {len(block)} rows where its chunks say {stop - start}. "
            "Call X.compute_chunk_sizes() first."
        )
    with counting_from(start):
        return as_table(np.asanyarray(block).astype(dtype, copy=False))


def _apply(function: Sealed, block: np.ndarray) -> Any:
    with reusing_buffers():
        return function.value(block)


def _pick(rows: np.ndarray, block: np.ndarray) -> np.ndarray:
    return block[rows]


def _stack(*parts: np.ndarray) -> np.ndarray:
    return np.concatenate(parts)


def _mix(weights: sparse.csr_array, block: np.ndarray) -> np.ndarray:
    used = np.unique(weights.indices)
    return weights[:, used] @ block[used].astype(np.float64)
