"""Scores that compare each row's neighbours in the data with its neighbours in the embedding."""

from typing import Any

import numpy as np
from scipy import sparse

from fastmanifold.neighbors.index import Space
from fastmanifold.neighbors.metrics import EUCLIDEAN, resolve_metric
from fastmanifold.neighbors.search import build_index, find_nearest, make_space
from fastmanifold.quality.counting import TIE, ranks_of, squared_gaps
from fastmanifold.quality.estimate import Estimate, mean_over, paired_tables, sample_rows
from fastmanifold.runtime.progress import stage
from fastmanifold.runtime.threads import running
from fastmanifold.validation import Seed, check_integer, random_generator

# Exact ranks take a pass over all pairs, which is seconds up to here.
_ALL_ROWS_UP_TO = 20_000
_SAMPLE_SIZE = 2000


def trustworthiness(
    X: Any,
    Y: Any,
    *,
    n_neighbors: int = 5,
    metric: str = "minkowski",
    p: float = 2,
    sample_size: int | str | None = "auto",
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Estimate:
    """How far the neighbours in the embedding are true ones (Venna and Kaski 2001).

    It is 1 when they all are, and about ½ for a random embedding. Tied rows share the best rank.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    Y : array-like of shape (n_samples, n_components)
        The embedding of X.
    n_neighbors : int
        Below n_samples / 2.
    metric : str
        The distance between rows of X; see `nearest_neighbors`.
    p : float
        The power of the Minkowski metric.
    sample_size : int, "auto" or None
        How many rows to score, each against all rows. None is all. "auto" is all up to 20,000
        rows, and 2,000 beyond.
    random_state : int, Generator or RandomState, optional
        Seeds the sample.
    n_jobs : int, optional
        Threads; all cores by default.
    verbose : bool
        Show progress on stderr.

    Returns
    -------
    Estimate
        A float with a `standard_error` and the values `per_point`.

    Examples
    --------
    >>> X, Y = [[0], [1], [3], [7], [15]], [[0], [3], [7], [15], [1]]
    >>> round(trustworthiness(X, Y, n_neighbors=1), 3)
    0.4
    """
    with running(n_jobs, verbose), stage("trustworthiness"):
        data, embedded, rows = _prepare(X, Y, metric, p, sample_size, random_state)
        return _rank_score(embedded, data, rows, n_neighbors)


def continuity(
    X: Any,
    Y: Any,
    *,
    n_neighbors: int = 5,
    metric: str = "minkowski",
    p: float = 2,
    sample_size: int | str | None = "auto",
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Estimate:
    """How far true neighbours stay neighbours in the embedding: 1 when nothing is torn apart.

    It is `trustworthiness` with the two spaces swapped, and takes the same parameters.

    Examples
    --------
    >>> X, Y = [[0], [1], [3], [7], [15]], [[0], [3], [7], [15], [1]]
    >>> round(continuity(X, Y, n_neighbors=1), 3)
    0.667
    """
    with running(n_jobs, verbose), stage("continuity"):
        data, embedded, rows = _prepare(X, Y, metric, p, sample_size, random_state)
        return _rank_score(data, embedded, rows, n_neighbors)


def neighbor_preservation(
    X: Any,
    Y: Any,
    *,
    n_neighbors: int = 5,
    adjusted: bool = False,
    metric: str = "minkowski",
    p: float = 2,
    sample_size: int | str | None = "auto",
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Estimate:
    """The share of each row's neighbours that the embedding keeps: Q_NX (Lee and Verleysen 2009).

    It takes the parameters of `trustworthiness`, and any `n_neighbors` below the number of rows.
    It needs only two neighbour searches, so `sample_size=None` is practical on large data.

    Parameters
    ----------
    adjusted : bool
        Subtract the share that chance would keep, which gives LCMC (Chen and Buja 2009).

    Examples
    --------
    >>> X, Y = [[0], [1], [3], [7], [15]], [[0], [3], [7], [15], [1]]
    >>> [round(neighbor_preservation(X, Y, n_neighbors=1, adjusted=a), 2) for a in (False, True)]
    [0.4, 0.15]
    """
    with running(n_jobs, verbose), stage("preservation"):
        data, embedded, rows = _prepare(X, Y, metric, p, sample_size, random_state)
        k = _check_neighbors(n_neighbors, len(data) - 1, len(data))
        last_true = neighbors_of(data, rows, k)[:, -1]
        kept = kept_share(data, rows, last_true, neighbors_of(embedded, rows, k))
        return mean_over(rows, kept - (k / (len(data) - 1) if adjusted else 0), len(data))


def neighbors_of(space: Space, rows: np.ndarray, k: int) -> np.ndarray:
    """The exact k nearest other rows of each of `rows`, as (rows, k)."""
    index = build_index(space, "exact", k, np.random.default_rng(0))
    if len(rows) == len(space):
        return find_nearest(index, space, k).indices.reshape(-1, k).astype(np.intp)
    ids = find_nearest(index, space.subset(rows), k + 1).indices.reshape(-1, k + 1)
    is_other = ids != rows[:, None]
    is_other[is_other.all(axis=1), -1] = False  # copies of the row crowded it out of its own list
    return ids[is_other].reshape(-1, k).astype(np.intp)


def kept_share(
    data: Space, rows: np.ndarray, last_true: np.ndarray, seen: np.ndarray
) -> np.ndarray:
    """For each row, the share of its `seen` neighbours no farther than its last true one."""
    reach = squared_gaps(data, rows, last_true)
    gaps = squared_gaps(data, np.repeat(rows, seen.shape[1]), seen.ravel()).reshape(seen.shape)
    return (gaps * (1 - TIE) <= reach[:, None]).mean(axis=1)


def _prepare(
    X: Any, Y: Any, metric: str, p: float, sample_size: Any, random_state: Seed
) -> tuple[Space, Space, np.ndarray]:
    table, embedding = paired_tables(X, Y)
    if metric == "precomputed" and sparse.issparse(table):
        raise ValueError(
            "Ranks need the distances between all rows, and a sparse graph stores only some. Pass "
            "the full matrix, or the features."
        )
    rng = random_generator(random_state)
    rows = sample_rows(
        len(embedding), sample_size, rng, all_up_to=_ALL_ROWS_UP_TO, auto_size=_SAMPLE_SIZE
    )
    return make_space(table, resolve_metric(metric, p)), make_space(embedding, EUCLIDEAN), rows


def _rank_score(near: Space, ranked: Space, rows: np.ndarray, n_neighbors: int) -> Estimate:
    """Penalise each neighbour in one space by how far its rank in the other lies beyond k."""
    n = len(near)
    k = _check_neighbors(n_neighbors, (n - 1) // 2, n)
    excess = np.maximum(ranks_of(ranked, rows, neighbors_of(near, rows, k)) - k, 0).sum(axis=1)
    return mean_over(rows, 1 - 2 * excess / (k * (2 * n - 3 * k - 1)), n)


def _check_neighbors(n_neighbors: int, most: int, n_rows: int) -> int:
    if check_integer("n_neighbors", n_neighbors) > most:
        raise ValueError(
            f"n_neighbors={n_neighbors} is too many to score {n_rows} rows. "
            + (f"Use at most {most}." if most else "Pass more rows.")
        )
    return int(n_neighbors)
