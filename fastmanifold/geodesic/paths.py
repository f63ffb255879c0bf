"""Shortest paths on a SciPy sparse graph."""

from typing import Any

import numpy as np
from scipy import sparse

from fastmanifold.geodesic.dijkstra import Edges, dijkstra
from fastmanifold.geodesic.elimination import eliminate_from
from fastmanifold.geodesic.floyd_warshall import floyd_warshall
from fastmanifold.geodesic.relaxation import relax_from
from fastmanifold.geodesic.table import LANES, DistanceTable
from fastmanifold.linalg.ordering import is_shallow
from fastmanifold.linalg.symbolic import Panels, plan_factor
from fastmanifold.neighbors.index import Neighborhoods
from fastmanifold.runtime import memory
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.progress import stage
from fastmanifold.runtime.threads import parallel_for, rows_per_chunk, running
from fastmanifold.validation import check_choice

PATH_METHODS = ("auto", "D", "FW")
# With fewer sources, most lanes of a relaxation would be idle.
_MIN_RELAXED_SOURCES = 8
# Floyd-Warshall wins once this share of all pairs are edges.
_DENSE_SHARE = 0.1
# Sweeps multiply where sources are this many vertices apart, in a graph of this many or more.
_SCATTERED_SPACING, _MIN_ELIMINATED = 100, 20_000
# What those sweeps cost per source and edge, and the fill per edge that elimination may take.
_SWEEP_FLOPS, _ELIMINATED_DEGREES = 100, 20


def shortest_paths(
    graph: Any,
    sources: Any = None,
    *,
    method: str = "auto",
    directed: bool = False,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> np.ndarray:
    """Lengths of the shortest paths from some vertices to all, in float64.

    Parameters
    ----------
    graph : sparse matrix of shape (n_vertices, n_vertices)
        Every stored entry is an edge of that length, zeros included.
    sources : int or array-like of int, optional
        All vertices by default.
    method : {"auto", "D", "FW"}
        "D" is Dijkstra's algorithm and "FW" Floyd-Warshall. "auto" chooses between those and
        relaxing many sources at once. All are exact.
    directed : bool
        Whether entry (i, j) leads only from i to j. By default it leads both ways.
    n_jobs : int, optional
        Threads; all cores by default.
    verbose : bool
        Show progress on stderr.

    Returns
    -------
    ndarray of shape (n_sources, n_vertices), or (n_vertices,) for a single int
        Infinite where there is no path.

    Examples
    --------
    >>> from scipy import sparse
    >>> chain = sparse.csr_array([[0, 1, 0], [0, 0, 2], [0, 0, 0]])
    >>> shortest_paths(chain, 2).tolist()
    [3.0, 2.0, 0.0]
    """
    check_choice("method", method, PATH_METHODS)
    with running(n_jobs, verbose), stage("geodesics"):
        edges = _as_edges(graph, directed)
        n = len(edges.indptr) - 1
        wanted = np.arange(n) if sources is None else _check_sources(sources, n)
        distinct, row_of = np.unique(wanted, return_inverse=True)
        method = choose_method(edges, len(distinct), method)
        n_tabled = {"D": 0, "FW": n, "auto": len(distinct)}[method]
        purpose = f"Shortest paths from {wanted.size:,} to {n:,} vertices"
        memory.require(8 * n * (wanted.size + n_tabled), purpose, "Pass fewer sources.")
        paths = np.empty((wanted.size, n))
        if method == "D":
            flat, chunk = wanted.ravel().astype(np.int32), rows_per_chunk(8 * len(edges.indices))
            parallel_for(lambda a, b: dijkstra(edges, flat[a:b], paths[a:b]), len(flat), chunk)
        else:
            write_rows(
                distance_table(edges, distinct, method, directed), distinct[row_of.ravel()], paths
            )
    return paths.reshape(*wanted.shape, n)


def choose_method(edges: Edges, n_sources: int, method: str) -> str:
    """Resolve "auto", which stays "auto" where many sources are best relaxed at once."""
    if method != "auto":
        return method
    if n_sources < _MIN_RELAXED_SOURCES:
        return "D"
    return (
        "FW"
        if n_sources * len(edges.indices) > _DENSE_SHARE * (len(edges.indptr) - 1) ** 3
        else "auto"
    )


def distance_table(
    edges: Edges, sources: np.ndarray, method: str, directed: bool = False
) -> DistanceTable:
    """Distances from distinct sources, by a method of `choose_method`; "FW" takes all vertices."""
    if method == "FW":
        return floyd_warshall(edges)
    if method == "auto":
        panels = None if directed else plan_elimination(edges, len(sources))
        return tiles_from(edges, sources, panels)
    n, dtype = len(edges.indptr) - 1, edges.lengths.dtype
    table = DistanceTable.empty(sources.astype(np.int32), n, dtype)

    def fill(start: int, stop: int) -> None:
        rows = np.zeros((LANES, n), dtype)
        for lane in range(stop - start):
            dijkstra(edges, table.sources[start + lane :][:1], rows[lane:])
        table.tiles[start // LANES] = rows.T

    parallel_for(fill, len(sources), LANES)
    return table


def tiles_from(edges: Edges, sources: np.ndarray, panels: Panels | None) -> DistanceTable:
    """Distances from many sources at once, by a plan for this graph or one that contains it."""
    return eliminate_from(edges, panels, sources) if panels else relax_from(edges, sources)


def plan_elimination(edges: Edges, n_sources: int) -> Panels | None:
    """The layout of an elimination, if that beats the many sweeps that scattered sources need."""
    n, n_sources = len(edges.indptr) - 1, max(n_sources, LANES)
    is_scattered = n_sources < n / _SCATTERED_SPACING
    if not is_scattered or n < _MIN_ELIMINATED or is_shallow(edges.indptr, edges.indices):
        return None
    max_entries = _ELIMINATED_DEGREES * len(edges.indices)
    if not memory.fits(edges.lengths.itemsize * (max_entries + n * n_sources)):
        return None
    max_flops = _SWEEP_FLOPS * n_sources * len(edges.indices)
    return plan_factor(edges.indptr, edges.indices, max_entries, max_flops)


def write_rows(table: DistanceTable, sources: np.ndarray, out: np.ndarray) -> None:
    """Fill row i of `out` with the distances from `sources[i]`."""
    position = np.empty(out.shape[1], np.int64)
    position[table.sources] = np.arange(len(table.sources))
    wanted = position[sources]

    def copy(distances: np.ndarray, span: slice) -> None:
        rows = np.flatnonzero((wanted >= span.start) & (wanted < span.stop))
        out[rows] = np.ascontiguousarray(distances.T)[wanted[rows] - span.start]

    table.for_each_tile(copy)


def _as_edges(graph: Any, directed: bool) -> Edges:
    if not sparse.issparse(graph):
        raise TypeError(
            "graph must be a SciPy sparse matrix, because a dense zero could mean a free edge or "
            "none. If zeros mean no edge, pass scipy.sparse.csr_array(graph)."
        )
    if graph.ndim != 2 or graph.shape[0] != graph.shape[1] or graph.shape[0] == 0:
        raise ValueError(f"graph must be square and not empty; its shape is {graph.shape}")
    graph = sparse.csr_array(graph, dtype=np.float64)
    lists = _lists_of(graph)
    if not (is_valid := graph.data >= 0).all():
        entry = is_valid.argmin()
        raise ValueError(
            f"The edge from {lists.owners[entry]} to {lists.indices[entry]} has length "
            f"{graph.data[entry]}. Lengths must be zero or more."
        )
    if directed:
        return Edges(*lists)
    size = 2 * graph.nnz + 1
    merged = Edges(np.zeros_like(lists.indptr), np.empty(size, np.int32), np.empty(size))
    size = _merge((lists, _lists_of(graph.T.tocsr())), merged)
    return Edges(merged.indptr, merged.indices[:size], merged.lengths[:size])


def _lists_of(graph: sparse.csr_array) -> Neighborhoods:
    indptr, indices = graph.indptr.astype(np.int64), graph.indices.astype(np.int32)
    return Neighborhoods(indptr, indices, np.require(graph.data, requirements=["C", "W"]))


@kernel
def _merge(ways: tuple[Neighborhoods, Neighborhoods], merged: Edges) -> int:
    """Join each vertex's two lists, keeping the shortest of parallel edges; return their count."""
    n = merged.indptr.size - 1
    place_after, size = np.zeros(n, np.int64), 0
    for vertex in range(n):
        for indptr, indices, lengths in ways:
            for entry in range(np.uint64(indptr[vertex]), np.uint64(indptr[vertex + 1])):
                other = np.uint32(indices[entry])
                merged.indices[size], merged.lengths[size] = other, np.inf
                is_new = place_after[other] <= merged.indptr[vertex]
                size += is_new
                place = place_after[other] = size if is_new else place_after[other]
                merged.lengths[place - 1] = min(merged.lengths[place - 1], lengths[entry])
        merged.indptr[vertex + 1] = size
    return size


def _check_sources(sources: Any, n: int) -> np.ndarray:
    wanted = np.asarray(sources)
    if wanted.size and (wanted.dtype.kind not in "iu" or wanted.min() < 0 or wanted.max() >= n):
        raise ValueError(f"sources must be integers from 0 to {n - 1}; got {sources!r}")
    return wanted.astype(np.int64)
