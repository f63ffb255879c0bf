"""Residual variance (Tenenbaum, de Silva and Langford 2000)."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from fastmanifold.geodesic.table import LANES, DistanceTable
from fastmanifold.neighbors.metrics import resolve_metric
from fastmanifold.neighbors.search import make_space
from fastmanifold.neighbors.survey import GraphRule, Survey, survey
from fastmanifold.quality.estimate import Estimate, paired_tables, sample_rows, scattered
from fastmanifold.quality.paths import path_batches
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.progress import stage
from fastmanifold.runtime.threads import parallel_for, rows_per_chunk, running
from fastmanifold.validation import Seed, check_integer, random_generator

_ALL_ROWS_UP_TO = 10_000
# Each sampled row is paired with all others, so few are needed.
_SAMPLE_SIZE = 128
# A row's sums over its pairs, of 1, g, e, g², e² and g·e for path length g and embedded distance e.
_N_SUMS = 6


def residual_variance(
    X: Any,
    Y: Any,
    *,
    n_neighbors: int | str = "auto",
    metric: str = "minkowski",
    p: float = 2,
    sample_size: int | str | None = "auto",
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Estimate:
    """1 - r² between distances along the data and distances in the embedding; 0 is perfect.

    Distances along the data are shortest paths through the neighbour graph. Pairs count within
    each connected component, and copies of a row and far outliers are left out.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    Y : array-like of shape (n_samples, n_components)
    n_neighbors : int or "auto"
        For the graph, as in `Isomap`.
    metric : str
        See `nearest_neighbors`. A full "precomputed" matrix is compared with the embedding as it
        is, unless `n_neighbors` is given.
    sample_size : int, "auto" or None
        How many rows to pair with all others. None is all. "auto" is all up to 10,000 rows, and
        128 beyond.
    p, random_state, n_jobs, verbose
        As in `trustworthiness`.

    Returns
    -------
    Estimate
        A float with a `standard_error`, and `per_point` the value over each row's own pairs.

    Examples
    --------
    >>> from fastmanifold import datasets
    >>> X, truth = datasets.make_swiss_roll(1500)
    >>> residual_variance(X, truth) < 0.001 < residual_variance(X, X[:, ::2])
    True
    """
    with running(n_jobs, verbose), stage("residual"):
        table, embedding = paired_tables(X, Y)
        n, rng = len(embedding), random_generator(random_state)
        space = make_space(table, resolve_metric(metric, p))
        rows = sample_rows(n, sample_size, rng, all_up_to=_ALL_ROWS_UP_TO, auto_size=_SAMPLE_SIZE)
        embedding = embedding / (np.ptp(embedding, axis=0).max() or 1)
        if metric == "precomputed" and n_neighbors == "auto" and not sparse.issparse(table):
            sums = _sums_of_given(table, embedding, rows)
        else:
            k = None if n_neighbors == "auto" else check_integer("n_neighbors", n_neighbors)
            sums = _sums_along_graph(survey(space, GraphRule(k), rng), embedding, rows)
    is_paired = sums[:, 0] > 0
    sums, total, error = sums[is_paired], sums.sum(axis=0), 0.0
    if len(sums) < 2:
        raise ValueError("Fewer than 2 of the sampled rows have pairs to score. Raise sample_size.")
    if len(rows) < n:  # by the jackknife
        error = _unexplained(total - sums).std() * np.sqrt((len(sums) - 1) * (1 - len(rows) / n))
    per_point = scattered(rows[is_paired], _unexplained(sums), n)
    return Estimate(_unexplained(total[None])[0], error, per_point)


def _unexplained(sums: np.ndarray) -> np.ndarray:
    g, e, gg, ee, ge = sums.T[1:] / sums.T[0]
    spreads = np.maximum(gg - g * g, 0) * np.maximum(ee - e * e, 0)
    shares = np.divide((ge - g * e) ** 2, spreads, out=np.zeros_like(g), where=spreads > 0)
    return np.clip(1 - shares, 0, 1)


def _sums_of_given(table: np.ndarray, embedding: np.ndarray, rows: np.ndarray) -> np.ndarray:
    unit = float(table.max()) or 1

    def add_up(start: int, stop: int) -> np.ndarray:
        g, e = (
            table[rows[start:stop]].astype(float) / unit,
            cdist(embedding[rows[start:stop]], embedding),
        )
        sums = [terms.sum(axis=1) for terms in (g, e, g * g, e * e, g * e)]
        return np.column_stack([np.full(len(g), len(table) - 1), *sums])

    return np.concatenate(parallel_for(add_up, len(rows), rows_per_chunk(8 * len(table))))


def _sums_along_graph(found: Survey, embedding: np.ndarray, rows: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(rows), _N_SUMS))
    place = np.full(len(embedding), -1)
    place[rows] = np.arange(len(rows))
    longest = max(piece.graph.lengths.max(initial=0) for piece in found.pieces)
    for piece in found.pieces:
        places, points = place[piece.space.rows], embedding[piece.space.rows]
        for table, unit in path_batches(piece.graph, np.flatnonzero(places >= 0)):
            size = unit / longest
            sums[places[table.sources]] = _sums_of_table(table, points) * (
                1,
                size,
                1,
                size**2,
                1,
                size,
            )
    return sums


def _sums_of_table(table: DistanceTable, points: np.ndarray) -> np.ndarray:
    count = len(table.sources)
    origins = np.resize(points[table.sources], (len(table.tiles), LANES, points.shape[1]))
    sums = np.zeros((len(table.tiles), _N_SUMS, LANES))
    sums[:, 0] = len(points) - 1
    parallel_for(
        lambda t, _: _add_pairs(table.tiles[t], origins[t].T.copy(), points, sums[t]), len(sums), 1
    )
    return sums.transpose(0, 2, 1).reshape(-1, _N_SUMS)[:count]


@kernel
def _add_pairs(tile: np.ndarray, origins: np.ndarray, points: np.ndarray, sums: np.ndarray) -> None:
    """`tile[v, lane]` is the path length from the point `origins[:, lane]` to `points[v]`."""
    squared = np.zeros(tile.shape[1])
    for vertex in range(len(points)):
        for axis in range(points.shape[1]):
            origin, at = origins[axis], points[vertex, axis]
            for lane in range(squared.size):
                squared[lane] += (origin[lane] - at) ** 2
        paths = tile[vertex]
        for lane in range(squared.size):
            g, e = np.float64(paths[lane]), np.sqrt(squared[lane])
            squared[lane] = 0
            sums[1, lane] += g
            sums[2, lane] += e
            sums[3, lane] += g * g
            sums[4, lane] += e * e
            sums[5, lane] += g * e
