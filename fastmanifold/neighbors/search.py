"""Nearest-neighbour and radius queries over any kind of input."""

from typing import Any

import numpy as np
from scipy import sparse

from fastmanifold.neighbors.dense import DensePoints
from fastmanifold.neighbors.index import Index, Neighborhoods, Space, offsets
from fastmanifold.neighbors.metrics import Metric, resolve_metric
from fastmanifold.neighbors.precomputed import GivenDistances
from fastmanifold.neighbors.ranking import NOBODY, Ranking
from fastmanifold.neighbors.sparse_points import SparsePoints
from fastmanifold.runtime.progress import stage
from fastmanifold.runtime.threads import running
from fastmanifold.validation import Seed, as_table, check_choice, check_integer, random_generator

# scikit-learn's names all promise an exact answer, and we choose the way to it.
_ALGORITHMS = {
    "auto": "auto",
    "approximate": "approximate",
    **dict.fromkeys(("exact", "brute", "kd_tree", "ball_tree"), "exact"),
}
# Sparse input this narrow is smaller as a dense array than its neighbour lists are.
_NARROW_COLUMNS = 10
# A radius search starts with room for this many neighbours, and quadruples it where it fills.
FIRST_CAPACITY = 32


def nearest_neighbors(
    X: Any,
    n_neighbors: int,
    *,
    queries: Any = None,
    metric: str = "minkowski",
    p: float = 2,
    neighbors_algorithm: str = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Find the nearest rows of X to each of its own rows, or to each row of `queries`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    n_neighbors : int
    queries : array-like or sparse matrix of shape (n_queries, n_features), optional
        Without it the rows of X are the queries, and no row is its own neighbour.
    metric : str
        "minkowski", "euclidean", "manhattan", "chebyshev", "cosine", "correlation" or
        "precomputed", for which X and `queries` hold distances to the rows of X.
    p : float
        The power of the Minkowski metric; 2 is Euclidean.
    neighbors_algorithm : {"auto", "exact", "approximate"}
        "auto" is exact up to 100,000 rows, and beyond wherever that stays cheap. "approximate"
        finds at least 98% of the true neighbours, as measured on a sample.
    n_jobs : int, optional
        Threads; all cores by default.
    random_state : int, Generator or RandomState, optional
        Seeds an approximate search.
    verbose : bool
        Show progress on stderr.

    Returns
    -------
    distances, indices : ndarrays of shape (n_queries, n_neighbors)
        Nearest first; of equally near rows, the lower comes first.

    Examples
    --------
    >>> distances, indices = nearest_neighbors([[0.0], [1.0], [3.0]], 1)
    >>> indices.ravel().tolist(), distances.ravel().tolist()
    ([1, 0, 1], [1.0, 1.0, 2.0])
    """
    k = check_integer("n_neighbors", n_neighbors)
    with running(n_jobs, verbose), stage("neighbours"):
        space = make_space(as_table(X), resolve_metric(metric, p))
        check_enough_rows(k, len(space), itself=queries is None)
        asking = space
        if queries is not None:
            table = as_table(queries, name="queries")
            if table.shape[1] != space.table.shape[1]:
                raise ValueError(
                    f"queries has {table.shape[1]} columns and X has {space.table.shape[1]}. "
                    "They must have the same columns."
                )
            asking = space.as_queries(table)
        index = build_index(space, neighbors_algorithm, k, random_generator(random_state))
        if queries is not None:
            index.calibrate(asking, k)
        distances, ids, is_complete = _rank(index, asking, _own_ids(index, asking), k, np.inf)
    if not is_complete:
        is_short = ids[:, -1] == NOBODY
        raise ValueError(
            f"Row {is_short.argmax()} of the precomputed graph stores fewer than n_neighbors={k} "
            "distances to other rows. Lower n_neighbors, or store more."
        )
    return distances, ids.astype(np.intp)


def check_enough_rows(k: int, n_rows: int, *, itself: bool = True, rows: str = "rows") -> None:
    """Refuse more neighbours than there are rows to be found."""
    if k > n_rows - itself:
        raise ValueError(
            f"n_neighbors={k} is too many for {n_rows} {rows}. "
            + (f"Use at most {n_rows - itself}." if n_rows > itself else "Pass more rows.")
        )


def make_space(table: Any, metric: Metric) -> Space:
    """Wrap a table from `validation.as_table`."""
    if table.shape[0] >= NOBODY:
        raise ValueError(f"X has {table.shape[0]:,} rows; the limit is {NOBODY - 1:,}. Sample it.")
    if metric.name == "precomputed":
        return GivenDistances.of_training_rows(table, metric)
    if not sparse.issparse(table):
        return DensePoints(table, metric)
    if table.shape[1] <= _NARROW_COLUMNS or 3 * table.nnz >= 2 * np.prod(table.shape, dtype=float):
        return DensePoints(table.toarray(), metric)  # which takes no more memory than CSR does
    return SparsePoints(table, metric)


def build_index(space: Space, algorithm: str, k: int, rng: np.random.Generator) -> Index:
    """An index for searches of about k neighbours, by a user's `neighbors_algorithm`."""
    algorithm = _ALGORITHMS[check_choice("neighbors_algorithm", algorithm, _ALGORITHMS)]
    return space.build_index(algorithm, k, rng)


def find_nearest(index: Index, queries: Space, k: int, radius: float = np.inf) -> Neighborhoods:
    """Up to k neighbours of each query, within `radius`; pass `index.space` for its own rows'."""
    distances, ids, is_complete = _rank(index, queries, _own_ids(index, queries), k, radius)
    return Neighborhoods.from_table(distances, ids, None if is_complete else ids != NOBODY)


def find_within(index: Index, queries: Space, radius: float) -> Neighborhoods:
    """All neighbours of each query at a distance of at most `radius`."""
    own, pending = _own_ids(index, queries), np.arange(len(queries))
    asking, capacity = queries, FIRST_CAPACITY
    sizes, batches = np.zeros(len(queries), np.int64), []
    while len(pending):
        capacity = min(capacity, len(index.space))
        distances, ids, _ = _rank(index, asking, own[pending], capacity, radius)
        inside = (ids != NOBODY) & (distances <= radius)
        is_full = inside[:, -1] & (capacity < len(index.space))
        inside[is_full] = False
        sizes[pending] = inside.sum(axis=1)
        batches.append((pending[~is_full], ids[inside], distances[inside]))
        pending, capacity = pending[is_full], 4 * capacity
        asking = queries.subset(pending)
    indptr = offsets(sizes)
    found = Neighborhoods(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1]))
    for finished, ids, distances in batches:
        shifts = indptr[finished] - offsets(sizes[finished])[:-1]
        entries = np.repeat(shifts, sizes[finished]) + np.arange(len(ids))
        found.indices[entries], found.distances[entries] = ids, distances
    return found


def _own_ids(index: Index, queries: Space) -> np.ndarray:
    if queries is index.space:
        return np.arange(len(queries), dtype=np.int32)
    nobody = np.empty(len(queries), np.int32)
    nobody.fill(-1)
    return nobody


def _rank(
    index: Index, queries: Space, own: np.ndarray, k: int, radius: float
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Distances, ids, and whether every query found k."""
    metric = index.space.metric
    ranking = Ranking.empty(own, k, metric.to_squared_norm(radius))
    index.rank(queries, ranking)
    is_complete = ranking.is_complete()
    return metric.from_squared_norm(ranking.values), ranking.ids, is_complete
