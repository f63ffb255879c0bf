"""The rows farthest from each row, and plain tables of distances."""

import numpy as np

from fastmanifold.neighbors.dense import DensePoints
from fastmanifold.neighbors.index import Neighborhoods, Space
from fastmanifold.neighbors.metrics import squared_norm
from fastmanifold.neighbors.ranking import Ranking, offer
from fastmanifold.neighbors.search import build_index, find_nearest
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import parallel_for, rows_per_chunk

# A search that ranks every row of its index is quick only while the index is this small.
_TARGETS = 64
# The triangle inequality is trusted to this much rounding.
_SLACK = 1 + 1e-12


def distances_between(queries: Space, targets: Space) -> np.ndarray:
    """All distances from one subset of a space to a small other one."""
    index = build_index(targets, "exact", len(targets), np.random.default_rng(0))
    lists = find_nearest(index, queries.subset(slice(None)), len(targets))
    table = np.full((len(queries), len(targets)), np.nan)
    table[lists.owners, lists.indices] = lists.distances
    return table


def find_farthest(space: Space, k: int) -> Neighborhoods:
    """The k farthest rows from each, farthest first. Quickest if neighbours are close in order."""
    if not space.knows_all_pairs:
        raise ValueError(
            "n_farthest needs all distances, and a sparse graph stores only some. Pass the "
            "features, or a full matrix of distances."
        )
    if k >= len(space):
        raise ValueError(f"n_farthest={k} is too many for {len(space)} distinct rows. Lower it.")
    # Negated distances rank the farthest first, and row numbers break ties.
    ranking = Ranking.empty(space.rows, k)
    if isinstance(space, DensePoints):
        _search_runs(space, ranking)
        distances = space.metric.from_squared_norm(-ranking.values)
    else:
        for start in range(0, len(space), _TARGETS):
            targets = space.subset(slice(start, start + _TARGETS))
            _offer_table(distances_between(space, targets), targets.rows, ranking)
        distances = -ranking.values
    position = np.empty(space.table.shape[0], np.int32)
    position[space.rows] = np.arange(len(space))
    return Neighborhoods(
        np.arange(len(space) + 1) * k, position[ranking.ids.ravel()], distances.ravel()
    )


def _search_runs(space: DensePoints, ranking: Ranking) -> None:
    """Bound each run of rows by a ball around its middle row, and open only those far enough."""
    n, power = len(space), space.metric.power
    run = 1 + int(np.sqrt(n) / 2)
    balls = (space.rows[np.minimum(np.arange(0, n, run) + run // 2, n - 1)], np.zeros(-(-n // run)))
    _measure_balls(space.table, space.rows, run, balls, power)
    parallel_for(
        lambda a, b: _open_balls(space.table, space.rows, run, balls, power, a, b, ranking),
        n,
        rows_per_chunk(n * space.table.shape[1], 1e8),
    )


type Balls = tuple[np.ndarray, np.ndarray]  # centre rows and radii


@kernel
def _measure_balls(
    data: np.ndarray, rows: np.ndarray, run: int, balls: Balls, power: float
) -> None:
    centres, radii = balls
    for i in range(rows.size):
        reach = np.sqrt(squared_norm(data[rows[i]], data[centres[i // run]], power))
        radii[i // run] = max(radii[i // run], reach)


@kernel
def _open_balls(
    data: np.ndarray, rows: np.ndarray, run: int, balls: Balls, power: float, start: int, stop: int,
    ranking: Ranking,
) -> None:  # fmt: skip
    centres, radii = balls
    bounds = np.empty(radii.size)
    for query in range(start, stop):
        point, first, farthest = data[rows[query]], 0, 0.0
        for ball in range(radii.size):
            distance = np.sqrt(squared_norm(point, data[centres[ball]], power))
            bounds[ball] = _SLACK * (distance + radii[ball]) ** 2
            if distance > farthest:
                first, farthest = ball, distance
        for turn in range(radii.size):  # the farthest centre's ball goes first, to set the bar
            ball = first + turn - (radii.size if first + turn >= radii.size else 0)
            if -bounds[ball] <= ranking.values[query, -1]:
                for row in rows[ball * run : (ball + 1) * run]:
                    offer(ranking, query, -squared_norm(point, data[row], power), row)


@kernel
def _offer_table(distances: np.ndarray, rows: np.ndarray, ranking: Ranking) -> None:
    for query in range(len(distances)):
        for target in range(rows.size):
            offer(ranking, query, -distances[query, target], rows[target])
