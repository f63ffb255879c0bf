"""Lengths of paths through the neighbour graph, from a sample of rows, in bounded memory."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import pdist

from fastmanifold.geodesic.dijkstra import Edges
from fastmanifold.geodesic.paths import plan_elimination, tiles_from
from fastmanifold.geodesic.table import LANES, DistanceTable
from fastmanifold.linalg.scaling import scale_matrix
from fastmanifold.neighbors.graph import Graph
from fastmanifold.runtime.threads import thread_count

# A batch of path lengths holds about this many, unless that would leave threads idle.
_BATCH_LENGTHS = 2**23


def path_batches(graph: Graph, sources: np.ndarray) -> Iterator[tuple[DistanceTable, float]]:
    """Tables of float32 lengths from some of the sources each, and the unit they are in."""
    unit = float(graph.lengths.max())
    edges = Edges(graph.indptr, graph.indices, (graph.lengths / unit).astype(np.float32))
    step = LANES * max(min(thread_count(), 8), _BATCH_LENGTHS // (LANES * len(graph.indptr)))
    panels = plan_elimination(edges, min(len(sources), step))
    for start in range(0, len(sources), step):
        yield tiles_from(edges, sources[start : start + step], panels), unit


def paths_among(graph: Graph, vertices: np.ndarray) -> np.ndarray:
    """The matrix of path lengths among some vertices, given in rising order, in any one unit."""
    lengths = np.empty((len(vertices), len(vertices)))
    for table, _ in path_batches(graph, vertices):
        tile, lane = np.divmod(np.arange(len(table.sources))[:, None], LANES)
        lengths[np.searchsorted(vertices, table.sources)] = table.tiles[tile, vertices, lane]
    return (lengths + lengths.T) / 2


def flattening_curve(lengths: np.ndarray, max_components: int) -> np.ndarray:
    """The residual variance that classical scaling leaves in 1, 2, ... dimensions."""
    points = scale_matrix(lengths**2, max_components).coordinates
    paths = lengths[np.triu_indices(len(lengths), 1)]
    squared = np.cumsum([pdist(axis[:, None], "sqeuclidean") for axis in points.T], axis=0)
    return np.array([1 - explained(paths, distances) for distances in np.sqrt(squared)])


def explained(a: np.ndarray, b: np.ndarray) -> float:
    """The squared correlation of two series, or 0 if either is constant."""
    a, b = a - a.mean(), b - b.mean()
    spread = np.linalg.norm(a) * np.linalg.norm(b)
    return min(1.0, float(a @ b / spread) ** 2) if spread else 0.0
