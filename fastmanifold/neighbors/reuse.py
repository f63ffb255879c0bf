"""One neighbour search for several fits on the same rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fastmanifold.neighbors.dense import DensePoints
from fastmanifold.neighbors.index import Index, Neighborhoods, Space
from fastmanifold.neighbors.precomputed import GivenDistances
from fastmanifold.neighbors.search import build_index, find_nearest
from fastmanifold.neighbors.sparse_points import SparsePoints

# The spaces whose distances depend on nothing but their table, rows and metric.
_PLAIN_SPACES = (DensePoints, SparsePoints, GivenDistances)


@dataclass(frozen=True)
class _Search:
    index: Index
    lists: Neighborhoods
    algorithm: str


_sharing: ContextVar[tuple[int, list[_Search]] | None] = ContextVar("sharing", default=None)


@contextmanager
def sharing_searches(max_neighbors: int) -> Iterator[None]:
    """Inside, equal rows are searched once, for all neighbour counts up to `max_neighbors`."""
    token = _sharing.set((max_neighbors, []))
    try:
        yield
    finally:
        _sharing.reset(token)


def search_itself(
    space: Space, algorithm: str, k: int, rng: np.random.Generator
) -> tuple[Index, Neighborhoods]:
    """An index over a space, and the k nearest neighbours of each of its rows."""
    max_neighbors, searches = _sharing.get() or (0, [])
    if k > max_neighbors or type(space) not in _PLAIN_SPACES:
        index = build_index(space, algorithm, k, rng)
        return index, find_nearest(index, space, k)
    matches = (s for s in searches if s.algorithm == algorithm and _is_same(s.index.space, space))
    search = next(matches, None)
    if search is None:
        most = min(max_neighbors, len(space) - 1)
        index = build_index(space, algorithm, most, rng)
        lists = find_nearest(index, space, most)
        searches.append(search := _Search(index, lists, algorithm))
    lists = search.lists
    places = np.arange(len(lists.indices)) - np.repeat(lists.indptr[:-1], lists.sizes)
    return search.index, Neighborhoods(*map(np.copy, lists.where(places < k)))


def _is_same(a: Space, b: Space) -> bool:
    if type(a) is not type(b) or a.metric != b.metric or not np.array_equal(a.rows, b.rows):
        return False
    if a.table.shape != b.table.shape or sparse.issparse(a.table) != sparse.issparse(b.table):
        return False
    if sparse.issparse(a.table):
        return (a.table != b.table).nnz == 0
    is_one_array = a.table.__array_interface__ == b.table.__array_interface__
    return is_one_array or np.array_equal(a.table, b.table)
