"""The weights that best rebuild a point from its neighbours (Roweis and Saul 2000)."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastmanifold.neighbors.index import Neighborhoods, PatchRows, Space
from fastmanifold.runtime.jit import inline, kernel
from fastmanifold.runtime.threads import parallel_for, rows_per_chunk

DEFAULT_REG = 1e-3
# Less regularisation than this, relative to the trace, is lost in the Gram matrix's rounding.
_MIN_REG = 1e-14


def for_each_patch(
    space: Space, queries: Space, patches: Neighborhoods, solve: Callable[..., None],
    *results: PatchRows,
) -> None:  # fmt: skip
    """Call `solve(grams, start, stop, *results)` in parallel on runs of queries.

    See `Space.patch_grams`. It may run in another process, so it must write only to the results
    that it is given.
    """
    space.solve_patches(partial(_solve_runs, solve), queries, patches, *results)


def _solve_runs(
    solve: Callable[..., None], space: Space, queries: Space, patches: Neighborhoods,
    *results: PatchRows,
) -> None:  # fmt: skip
    def task(start: int, stop: int) -> None:
        grams = space.patch_grams(queries.subset(slice(start, stop)), patches.part(start, stop))
        solve(grams, start, stop, *results)

    k = patches.largest
    parallel_for(
        task, len(queries), rows_per_chunk(k * k * (k + min(space.table.shape[1], 100) / 8))
    )


def reconstruction_weights(
    space: Space, queries: Space, patches: Neighborhoods, reg: float = DEFAULT_REG
) -> np.ndarray:
    """One weight per entry of `patches`; those of a query sum to one."""
    weights, reg = PatchRows(patches.indptr, np.empty(len(patches.indices))), float(reg)

    def solve(grams: np.ndarray, start: int, stop: int, out: PatchRows) -> None:
        _solve_patches(grams, out.indptr[start : stop + 1], reg, out.values)

    for_each_patch(space, queries, patches, solve, weights)
    return weights.values


@kernel
def _solve_patches(grams: np.ndarray, indptr: np.ndarray, reg: float, weights: np.ndarray) -> None:
    for patch in range(len(grams)):
        solve_weights(grams[patch], reg, weights[indptr[patch] : indptr[patch + 1]])


@inline
def solve_weights(gram: np.ndarray, reg: float, weights: np.ndarray) -> None:
    """Solve (G + reg · tr G · I) w ∝ 1 for the leading `weights.size` rows, overwriting G."""
    k, trace = weights.size, 0.0
    for i in range(k):
        trace += gram[i, i]
    ridge = max(reg, _MIN_REG) * trace if trace > 0 else 1.0
    for i in range(k):
        gram[i, i] += ridge
        weights[i] = ridge  # not 1, which could overflow the solution at extreme scales
    for i in range(k):
        pivot_row = gram[i]
        pivot_row[i] = inverse = 1 / max(pivot_row[i], ridge)
        for below in range(i + 1, k):
            row, factor = gram[below], pivot_row[below] * inverse
            for j in range(np.uint64(below), np.uint64(k)):
                row[j] -= factor * pivot_row[j]
            weights[below] -= factor * weights[i]
    summed = 0.0
    for i in range(k - 1, -1, -1):
        remainder = weights[i]
        for j in range(np.uint64(i + 1), np.uint64(k)):
            remainder -= gram[i, j] * weights[j]
        weights[i] = remainder * gram[i, i]
        summed += weights[i]
    for i in range(k):
        weights[i] /= summed
