"""Compare queries with a tile of rows: one float32 product, then true distances for survivors."""

from typing import Any, NamedTuple

import numpy as np

from fastmanifold.neighbors.index import Index
from fastmanifold.neighbors.metrics import squared_norm
from fastmanifold.neighbors.ranking import Ranking, offer
from fastmanifold.neighbors.sketch import Sketcher
from fastmanifold.runtime import memory
from fastmanifold.runtime.blas import gemm
from fastmanifold.runtime.jit import inline, subroutine
from fastmanifold.runtime.threads import parallel_for
from fastmanifold.runtime.vectors import count_lanes, first_lane, lanes_at_most, load

TILE_ROWS = 128
_LANES = 32
# Queries in one product: their operands and results stay in the second-level cache.
_BATCH = 256
# float32 keeps a sketch to 1e-7 of its length; limits allow ten times that.
_SKETCH_ERROR = 1e-6
# Steps toward a level that admits about k rows; a rough one costs only a few more distances.
_BISECTIONS = 9


class Tiles(NamedTuple):
    """Tile t holds `ids[starts[t] : starts[t + 1]]`, which are rows `rows[ids]` of `data`.

    Sketches are stored relative to their tile's centre, so rounding in the product is small next
    to the distances inside a tile, however far the tile is from the origin.
    """

    data: np.ndarray
    rows: np.ndarray
    ids: np.ndarray
    starts: np.ndarray
    centres: np.ndarray
    columns: np.ndarray  # (tiles, width, TILE_ROWS)
    half_norms: np.ndarray  # (tiles, TILE_ROWS), rounded down; NaN pads a short tile


class Queries(NamedTuple):
    """Rows `rows` of `data` and their sketches; `reach` turns squared norms into sketch units."""

    data: np.ndarray
    rows: np.ndarray
    sketches: np.ndarray
    power: float
    reach: float


def make_tiles(space: Any, sketches: np.ndarray, ids: np.ndarray, starts: np.ndarray) -> Tiles:
    n_tiles, width = len(starts) - 1, sketches.shape[1]
    purpose = f"The search index of {len(ids):,} rows"
    memory.require(4 * n_tiles * width * TILE_ROWS, purpose, "Reduce the columns first.")
    centres = np.empty((n_tiles, width), np.float32)
    columns = np.empty((n_tiles, width, TILE_ROWS), np.float32)
    half_norms = np.empty((n_tiles, TILE_ROWS), np.float32)

    def fill(first: int, last: int) -> None:
        slots = starts[first:last, None] + np.arange(TILE_ROWS)
        ends = starts[first + 1 : last + 1, None]
        block = sketches[ids[np.minimum(slots, ends - 1)]]
        centres[first:last] = block.mean(axis=1)
        block -= centres[first:last, None]
        columns[first:last] = block.transpose(0, 2, 1)
        halves = np.vecdot(block, block) * _half_rounded_down(width)
        half_norms[first:last] = np.where(slots < ends, halves, np.nan)

    parallel_for(fill, n_tiles, max(1, 2048 // width))
    return Tiles(space.table, space.rows, ids, starts, centres, columns, half_norms)


def make_queries(space: Any, sketcher: Sketcher, sketches: np.ndarray | None = None) -> Queries:
    if sketches is None:
        sketches = sketcher.sketch(space.table, space.rows)
    reach = space.metric.euclidean_reach(space.table.shape[1]) * sketcher.scale**2
    return Queries(space.table, space.rows, sketches, space.metric.power, reach)


class TiledIndex(Index):
    """Keeps its rows' sketches until the first search, which is usually of those very rows."""

    sketcher: Sketcher
    own_sketches: np.ndarray | None

    def _sketched(self, queries: Any) -> Queries:
        own, self.own_sketches = self.own_sketches, None
        return make_queries(queries, self.sketcher, own if queries is self.space else None)


def _half_rounded_down(width: int) -> float:
    """One half, less the worst relative error of float32 sums of this length."""
    return 0.5 - (width + 8) * 2.0**-23


_half_in_kernel = inline(_half_rounded_down)


@inline
def sketch_limit(queries: Queries, ranking: Ranking, query: int, length: float) -> float:
    """The squared sketch distance beyond which no row can enter the query's ranking."""
    radius = np.sqrt(ranking.values[query, -1] * queries.reach)
    radius += _SKETCH_ERROR * (length + 100 * radius)
    return radius * radius + 1e-30


@subroutine
def scan_tile(
    tiles: Tiles, tile: int, queries: Queries, chosen: np.ndarray, ranking: Ranking
) -> int:
    """Offer a tile's rows to the chosen queries; return how many true distances that took."""
    width, centre, start = tiles.centres.shape[1], tiles.centres[tile], tiles.starts[tile]
    size = min(chosen.size, _BATCH)
    shifted, products = np.empty((size, width), np.float32), np.empty((size, TILE_ROWS), np.float32)
    halves, lengths = np.empty(size), np.empty(size)
    may_screen = queries.power == 2 and _fits_float32(tiles.data) and _fits_float32(queries.data)
    measured = 0
    for first in range(0, chosen.size, _BATCH):
        batch = chosen[first : first + _BATCH]
        for i in range(batch.size):
            sketch, out = queries.sketches[batch[i]], shifted[i]
            near, whole = np.float32(0), np.float32(0)
            for j in range(width):
                out[j] = sketch[j] - centre[j]
                near += out[j] * out[j]
                whole += sketch[j] * sketch[j]
            halves[i], lengths[i] = near * _half_in_kernel(width), np.sqrt(whole)
        rows = slice(0, batch.size)
        gemm(-1.0, shifted[rows], False, tiles.columns[tile], False, 0.0, products[rows])
        for i in range(batch.size):
            query = batch[i]
            own_row = queries.data[queries.rows[query]]
            limit = np.float32(0.5 * sketch_limit(queries, ranking, query, lengths[i]) - halves[i])
            # With no limit yet, measuring the likeliest rows first rules out most others.
            done, level = np.float32(np.nan), np.float32(np.inf)
            if limit == np.inf:
                level = _level_of(ranking.ids.shape[1] + 1, tiles, tile, products, i, halves[i])
            while True:
                for base in range(0, TILE_ROWS, _LANES):
                    bounds = _bounds(tiles, tile, products, i, base)
                    hits = lanes_at_most(bounds, limit)
                    if hits:
                        hits &= lanes_at_most(bounds, level) & ~lanes_at_most(bounds, done)
                    while hits:
                        candidate = tiles.ids[start + base + first_lane(hits)]
                        row, worst = tiles.data[tiles.rows[candidate]], ranking.values[query, -1]
                        hits, measured = hits & (hits - 1), measured + 1
                        if may_screen and _is_surely_beyond(row, own_row, worst):
                            continue
                        value = squared_norm(row, own_row, queries.power)
                        if value > worst:
                            continue
                        offer(ranking, query, value, candidate)
                        reach = sketch_limit(queries, ranking, query, lengths[i])
                        limit = np.float32(0.5 * reach - halves[i])
                        hits &= lanes_at_most(bounds, limit)
                if level == np.inf:
                    break
                done, level = level, np.float32(np.inf)
    return measured


@inline
def _bounds(tiles: Tiles, tile: int, products: np.ndarray, i: int, base: int) -> Any:
    """Half the squared sketch distances from query i to a vector of rows, less its own half."""
    own = load(products, i * TILE_ROWS + base, _LANES)
    return own + load(tiles.half_norms, tile * TILE_ROWS + base, _LANES)


@inline
def _level_of(
    count: int, tiles: Tiles, tile: int, products: np.ndarray, i: int, half: float
) -> np.float32:
    """A level that about `count` of query i's bounds do not exceed."""
    low, high = np.float32(-half), np.float32(half + 2 * tiles.half_norms[tile, 0])
    for _ in range(_BISECTIONS):
        middle, admitted = np.float32(0.5) * (low + high), 0
        for base in range(0, TILE_ROWS, _LANES):
            admitted += count_lanes(lanes_at_most(_bounds(tiles, tile, products, i, base), middle))
        low, high = (middle, high) if admitted < count else (low, middle)
    return high


@inline
def _fits_float32(data: np.ndarray) -> bool:
    return data.itemsize <= 2 or isinstance(data[0, 0], np.float32)


@inline
def _is_surely_beyond(a: np.ndarray, b: np.ndarray, squared_limit: float) -> bool:
    """A test in float32, three times as fast as the true distance, with slack for its rounding."""
    summed = np.float32(0)
    for j in range(a.size):
        gap = np.float32(a[j]) - np.float32(b[j])
        summed += gap * gap
    return squared_limit + 1e-30 < summed * 2 * _half_in_kernel(a.size) < np.inf
