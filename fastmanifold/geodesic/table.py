"""Distances from many sources, stored so that one vector holds a vertex's distances to a group."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastmanifold.neighbors.index import Neighborhoods
from fastmanifold.runtime import memory
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import parallel_for, rows_per_chunk
from fastmanifold.runtime.vectors import load, minimum, prefetch, splat, store, total, widen

LANES = 32
# Tiles ahead that a lone query prefetches; a batch finds its rows in cache anyway.
_PREFETCH_TILES = 4


class DistanceTable(NamedTuple):
    """`tiles[t, v, lane]` is the distance from `sources[t * LANES + lane]` to vertex v.

    Lanes past the last source hold arbitrary finite values wherever the others are finite.
    """

    sources: np.ndarray
    tiles: np.ndarray

    @classmethod
    def empty(cls, sources: np.ndarray, n_vertices: int, dtype: np.dtype) -> DistanceTable:
        return cls(
            sources, memory.aligned_empty((-(-len(sources) // LANES), n_vertices, LANES), dtype)
        )

    def for_each_tile(self, task: Callable[[np.ndarray, slice], object]) -> list:
        """Call `task(distances, span)` in parallel, with the columns for `sources[span]`."""
        count = len(self.sources)
        return parallel_for(
            lambda a, b: task(self.tiles[a // LANES, :, : b - a], slice(a, b)), count, LANES
        )

    def between(self, positions: np.ndarray) -> np.ndarray:
        """The symmetric float64 matrix of distances among `sources[positions]`."""
        tile, lane = np.divmod(positions[:, None], LANES)
        block = self.tiles[tile, self.sources[positions], lane].astype(np.float64)
        return (block + block.T) / 2

    def sum_squares(self, weights: np.ndarray) -> np.ndarray:
        """For each source, the sum over vertices of weight times squared distance."""
        sums, weights = np.empty((len(self.tiles), LANES)), np.ascontiguousarray(weights)
        parallel_for(
            lambda a, b: _sum_squares(self.tiles[a:b], weights, sums[a:b]),
            len(sums),
            rows_per_chunk(LANES * len(weights) / 2),
        )
        return sums.ravel()[: len(self.sources)]

    def project_squares(self, access: Neighborhoods, axes: np.ndarray) -> np.ndarray:
        """Squared distances to the sources, times `axes`, for points that `access` joins on.

        `axes` comes from `pad_axes`. A point's route to a source enters the graph at whichever of
        its neighbours makes it shortest.
        """
        n_points, per_point = len(access.indptr) - 1, len(self.tiles) * LANES
        out = np.zeros((n_points, len(axes)))
        parallel_for(
            lambda a, b: _project_squares(self.tiles, access, a, axes, out[a:b]),
            n_points,
            max(256, rows_per_chunk(per_point)),
        )
        return out

    def project_vertices(self, axes: np.ndarray) -> np.ndarray:
        """The same for the vertices themselves."""
        n = self.tiles.shape[1]
        themselves = np.arange(n + 1), np.arange(n, dtype=np.int32), np.zeros(n, self.tiles.dtype)
        return self.project_squares(Neighborhoods(*themselves), axes)

    def pad_axes(self, axes: np.ndarray) -> np.ndarray:
        """One row per source becomes one row per axis, with zeros for the unused lanes."""
        padded = np.zeros((axes.shape[1], len(self.tiles) * LANES))
        padded[:, : len(axes)] = axes.T
        return padded


@kernel
def _sum_squares(tiles: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    for t in range(len(tiles)):
        tile, summed = tiles[t], splat(0.0, LANES)
        for vertex in range(weights.size):
            distances = widen(load(tile, vertex * LANES, LANES))
            summed = summed + distances * distances * weights[vertex]
        store(sums, t * LANES, summed)


@kernel
def _project_squares(
    tiles: np.ndarray, access: Neighborhoods, first: int, axes: np.ndarray, out: np.ndarray
) -> None:
    indptr, indices, lengths = access
    tile_size, is_alone = tiles.shape[1] * LANES, len(out) < _PREFETCH_TILES
    for t in range(len(tiles)):
        for i in range(len(out)):
            routes = splat(np.float32(np.inf), LANES)
            for entry in range(np.uint64(indptr[first + i]), np.uint64(indptr[first + i + 1])):
                at = t * tile_size + np.int64(indices[entry]) * LANES
                routes = minimum(load(tiles, at, LANES) + lengths[entry], routes)
                if is_alone:
                    prefetch(tiles, at + _PREFETCH_TILES * tile_size)
                    prefetch(tiles, at + _PREFETCH_TILES * tile_size + LANES // 2)
            squared = widen(routes) * widen(routes)
            for axis in range(len(axes)):
                out[i, axis] += total(squared * load(axes, axis * axes.shape[1] + t * LANES, LANES))
