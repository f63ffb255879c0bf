"""Find the edges by which noise joins distant parts of a manifold.

Parallel shortcuts vouch for each other, so no test of one edge at a time finds them. Instead all
edges whose ends share few neighbours are removed at once, and those whose ends are still close are
put back. What stays out is accepted only if it turns a graph that is not flat into one that is,
and does so without tearing it.
"""

import numpy as np
from scipy.spatial.distance import cdist

from fastmanifold.geodesic.dijkstra import Edges
from fastmanifold.geodesic.paths import plan_elimination, tiles_from
from fastmanifold.geodesic.table import LANES, DistanceTable
from fastmanifold.linalg.scaling import scale_matrix
from fastmanifold.neighbors.graph import Graph, label_components, symmetrize
from fastmanifold.neighbors.index import Neighborhoods
from fastmanifold.neighbors.search import nearest_neighbors
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import parallel_for, rows_per_chunk
from fastmanifold.runtime.vectors import lanes_below, load, maximum, splat

# In a smaller graph no detour is long enough to tell a shortcut from an ordinary edge.
_MIN_VERTICES = 200
# Shares of the edges to trust at first, boldest first; below half, clean graphs start to tear.
_TRUSTED_SHARES = (0.55, 0.7, 0.85)
# An edge comes back if its ends are within this many neighbourhood radii without it.
DETOUR_RADII = 5.0
_HEALING_ROUNDS = 3
# Pruning must leave at most this residual variance, and at most this share of what there was.
_FLAT, _GAIN = 0.008, 0.15
# Edges whose removal lengthens the mean path by less than this share hold no shortcut.
_NO_EFFECT = 0.01
# A detour this close to the graph's whole length shows a ring cut open.
_RING = 0.9
# A tear removes about as many edges as cross the graph's narrowest section; this share is no tear.
_FEW = 0.5
# On a strand, whose sections are below this many degrees, a single edge can be the only bridge.
_SHEET_DEGREES = 3
# Beside a tear, a point's nearest in the embedding lie to one side: their mean offset is 0.6 of
# their distance. Beside a shortcut they lie all around it.
_SURROUNDING, _LOPSIDED, _CHECKED_EDGES = 60, 0.35, 200
# Below this residual variance there is no shortcut worth finding.
_ALREADY_FLAT = 0.005
_SAMPLE_VERTICES = 1000


def may_have_shortcuts(table: DistanceTable, coordinates: np.ndarray) -> bool:
    """Whether an embedding fits the path lengths badly enough to look for shortcuts."""
    return (
        len(coordinates) >= _MIN_VERTICES and _residual_variance(table, coordinates) > _ALREADY_FLAT
    )


def without_shortcuts(
    graph: Graph, radii: np.ndarray, probes: np.ndarray, n_components: int
) -> Graph | None:
    """The connected graph less its shortcuts, or None if none are found.

    `probes` are up to LANES scattered vertices, whose path lengths stand for all.
    """
    unit = graph.lengths.max()
    both_ways = Neighborhoods(graph.indptr, graph.indices, graph.lengths / unit)
    is_upward = both_ways.owners < graph.indices
    edges, doubt = both_ways.where(is_upward), _doubt(graph)[is_upward]
    reach = DETOUR_RADII * np.maximum(
        edges.distances, (radii[edges.owners] + radii[edges.indices]) / (2 * unit)
    )
    panels = plan_elimination(_as_float32(both_ways), len(probes))

    def probe(kept: Neighborhoods) -> DistanceTable:
        return tiles_from(_as_float32(symmetrize(kept)), probes, panels)

    whole = tiles_from(_as_float32(both_ways), probes, panels)
    best, least = None, min(_FLAT, _GAIN * _flatten(whole, n_components)[1])
    unchanged = (1 + _NO_EFFECT) * whole.tiles.mean(dtype=np.float64)
    for share in _TRUSTED_SHARES:
        keep = _connect(edges, doubt, doubt <= np.quantile(doubt, share))
        table = probe(edges.where(keep))
        for _ in range(_HEALING_ROUNDS):
            keep |= ~_are_far_apart(table, edges, reach)
            table = whole if keep.all() else probe(edges.where(keep))
            if table.tiles.mean(dtype=np.float64) < unchanged:  # a milder start would end so too
                return best
        points, misfit = _flatten(table, n_components)
        if misfit < least and not _is_torn(table, points, edges.where(keep), edges.where(~keep)):
            kept = edges._replace(distances=graph.lengths[is_upward]).where(keep)
            least, best = misfit, symmetrize(kept)
    return best


def _as_float32(graph: Graph | Neighborhoods) -> Edges:
    return Edges(graph[0], graph[1], graph[2].astype(np.float32))


def _doubt(graph: Graph) -> np.ndarray:
    """For each entry, the share of its ends' neighbours that they do not have in common."""
    n, doubt = len(graph.indptr) - 1, np.empty(len(graph.indices))
    chunk = max(n // 256, rows_per_chunk((len(doubt) / n) ** 2))
    parallel_for(lambda start, stop: _compare_ends(graph, start, stop, doubt), n, chunk)
    return doubt + 1e-6 * graph.lengths / graph.lengths.max()  # the shorter edge wins a tie


def _connect(edges: Neighborhoods, doubt: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """Add the least doubtful edge out of each component until one is left (Borůvka)."""
    owners = edges.owners
    while (labels := label_components(*edges.where(keep)[:2])).any():
        crossing = np.flatnonzero(labels[owners] != labels[edges.indices])
        crossing = crossing[np.argsort(doubt[crossing], kind="stable")]
        ends = np.c_[labels[owners[crossing]], labels[edges.indices[crossing]]]
        keep[crossing[np.unique(ends, return_index=True)[1] // 2]] = True
    return keep


def _are_far_apart(table: DistanceTable, edges: Neighborhoods, limits: np.ndarray) -> np.ndarray:
    """Whether some probe's distances to an edge's two ends differ by more than its limit."""
    is_far = np.empty(len(limits), np.bool_)
    _compare_detours(table.tiles[0], edges, limits, is_far)
    return is_far


def _flatten(table: DistanceTable, n_components: int) -> tuple[np.ndarray, float]:
    """Landmark Isomap from the table's one tile, and its residual variance."""
    positions = np.arange(len(table.sources))
    scaling = scale_matrix(table.between(positions) ** 2, n_components)
    points = table.project_vertices(table.pad_axes(scaling.axes))
    return points, _residual_variance(table, points)


def _is_torn(
    table: DistanceTable, points: np.ndarray, kept: Neighborhoods, removed: Neighborhoods
) -> bool:
    """Whether the removed edges were part of the manifold, as when a cylinder is slit open."""
    tile = table.tiles[0]
    if _are_far_apart(table, removed, np.full(len(removed.indices), _RING * tile.max())).any():
        return True
    along = tile[:, tile.max(axis=0).argmax()]
    starts, stops = along[kept.owners], along[kept.indices]
    levels = np.quantile(along, np.linspace(0.1, 0.9, 33))
    narrowest = min(np.count_nonzero((starts < level) != (stops < level)) for level in levels)
    is_sheet = narrowest > _SHEET_DEGREES * 2 * len(kept.indices) / len(tile)
    are_few = is_sheet and len(removed.indices) <= _FEW * narrowest
    return not are_few and _lie_on_border(points, removed)


def _lie_on_border(points: np.ndarray, removed: Neighborhoods) -> bool:
    ends = np.c_[removed.owners, removed.indices][:: 1 + len(removed.indices) // _CHECKED_EDGES]
    centres = points[ends.ravel()]
    distances, around = nearest_neighbors(points, _SURROUNDING, queries=centres)
    offsets = np.linalg.norm(points[around].mean(axis=1) - centres, axis=1)
    is_lopsided = offsets >= _LOPSIDED * distances.mean(axis=1)
    return is_lopsided.reshape(-1, 2).any(axis=1).mean() > 0.7


def _residual_variance(table: DistanceTable, points: np.ndarray) -> float:
    """1 - r² between path lengths and embedded distances, on a sample of both sides."""
    positions = np.arange(len(table.sources))[:: 1 + (len(table.sources) - 1) // LANES]
    sample = slice(None, None, 1 + len(points) // _SAMPLE_VERTICES)
    paths = table.tiles[positions // LANES, sample, positions % LANES]
    embedded = cdist(points[table.sources[positions]], points[sample])
    return 1 - np.corrcoef(paths.ravel(), embedded.ravel())[0, 1] ** 2


@kernel
def _compare_ends(graph: Graph, start: int, stop: int, doubt: np.ndarray) -> None:
    indptr, indices = graph.indptr, graph.indices
    is_neighbor = np.zeros(indptr.size - 1, np.bool_)
    for vertex in range(start, stop):
        own = indices[indptr[vertex] : indptr[vertex + 1]]
        for other in own:
            is_neighbor[other] = True
        for i in range(own.size):
            first, last, shared = indptr[own[i]], indptr[own[i] + 1], 0
            for entry in range(np.uint64(first), np.uint64(last)):
                shared += is_neighbor[np.uint32(indices[entry])]
            doubt[indptr[vertex] + i] = 1 - (shared + 2) / (own.size + last - first - shared)
        for other in own:
            is_neighbor[other] = False


@kernel
def _compare_detours(
    tile: np.ndarray, edges: Neighborhoods, limits: np.ndarray, is_far: np.ndarray
) -> None:
    for vertex in range(len(tile)):
        own = load(tile, vertex * LANES, LANES)
        for entry in range(edges.indptr[vertex], edges.indptr[vertex + 1]):
            other = load(tile, edges.indices[entry] * LANES, LANES)
            limit = splat(np.float32(limits[entry]), LANES)
            is_far[entry] = lanes_below(limit, maximum(own - other, other - own)) != 0
