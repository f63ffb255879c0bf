"""From rows to connected pieces of distinct, ordinary points: the input of every graph method."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastmanifold.neighbors.duplicates import first_coincident_rows, first_equal_rows
from fastmanifold.neighbors.graph import Graph, label_components, renumber, symmetrize
from fastmanifold.neighbors.index import Index, Neighborhoods, Space, offsets
from fastmanifold.neighbors.outliers import find_strays
from fastmanifold.neighbors.reuse import search_itself
from fastmanifold.neighbors.search import (
    FIRST_CAPACITY,
    build_index,
    check_enough_rows,
    find_within,
)
from fastmanifold.runtime import memory
from fastmanifold.runtime.progress import stage

DEFAULT_NEIGHBORS = 12
# What the lists, their renumbered copy and an undirected graph take for each listed neighbour.
_BYTES_PER_ENTRY = 60
# Fewer far rows than this are outliers however close they are to each other.
_MIN_FAR_ISLAND = 4


@dataclass(frozen=True)
class GraphRule:
    """How points are joined. With neither `n_neighbors` nor `radius`, k is chosen."""

    n_neighbors: int | None = None
    radius: float | None = None
    symmetrize: str = "either"
    algorithm: str = "auto"
    keep_outliers: bool = False
    min_neighbors: int = 1  # the least that the method's local solve needs
    min_rows: int = 2  # the smallest piece that its global solve can take

    def neighbors_for(self, n_rows: int) -> int:
        """k for this many distinct rows. A nearly complete graph would say nothing about them."""
        if self.n_neighbors is not None:
            return self.n_neighbors
        return min(n_rows - 1, max(self.min_neighbors, min(DEFAULT_NEIGHBORS, max(2, n_rows // 2))))


@dataclass
class Piece:
    """One connected component. Its vertices are numbered so that neighbours are close."""

    space: Space
    neighborhoods: Neighborhoods
    rule: GraphRule

    def __len__(self) -> int:
        return len(self.space)

    @cached_property
    def graph(self) -> Graph:
        """The undirected graph."""
        return symmetrize(self.neighborhoods, self.rule.symmetrize)


class Survey(NamedTuple):
    """Vertices are the rows of the pieces, numbered through the pieces in turn, largest first."""

    pieces: list[Piece]
    index: Index  # type: ignore[assignment]  # over the vertices' rows
    vertex_of_id: np.ndarray
    n_neighbors: int
    first_like: np.ndarray  # for each row, the row that stands for it, usually itself
    is_outlier: np.ndarray


def survey(space: Space, rule: GraphRule, rng: np.random.Generator) -> Survey:
    """Search a whole space; merge duplicates, set outliers aside, and split it into components."""
    if rule.n_neighbors is not None:
        check_enough_rows(rule.n_neighbors, len(space))
    with stage("neighbours"):
        index, lists, first_like = _search_distinct(space, rule, rng)
    with stage("graph"):
        k = rule.neighbors_for(len(index.space))
        is_aside, lists, labels = _separate(index.space, lists, rule, k)
        is_outlier = np.zeros(len(space), np.bool_)
        is_outlier[index.space.rows[is_aside]] = True
        pieces, vertex_of_id = _split(index, lists, labels, is_aside, rule)
        if is_aside.any():
            index = build_index(index.space.subset(~is_aside), rule.algorithm, k, rng)
    return Survey(pieces, index, vertex_of_id[~is_aside], k, first_like, is_outlier[first_like])


def _search_distinct(
    space: Space, rule: GraphRule, rng: np.random.Generator
) -> tuple[Index, Neighborhoods, np.ndarray]:
    first_like = first_equal_rows(space)
    while True:
        distinct = space.subset(first_like == np.arange(len(space)))
        k = rule.neighbors_for(len(distinct))
        _check_size(len(distinct), len(space), k, rule)
        if rule.radius:
            index = build_index(distinct, rule.algorithm, FIRST_CAPACITY, rng)
            lists = find_within(index, distinct, rule.radius)
        else:
            index, lists = search_itself(distinct, rule.algorithm, k, rng)
        if len(distinct) == len(space) and lists.sizes.max() < (rule.n_neighbors or 0):
            raise ValueError(
                f"n_neighbors={k}, but the precomputed graph stores at most {lists.sizes.max()} "
                "distances from a row to others. Lower n_neighbors, or store more."
            )
        coincident = first_coincident_rows(distinct, lists)
        if coincident is None:
            return index, lists, first_like
        first_like = distinct.rows[coincident][np.searchsorted(distinct.rows, first_like)]


def _check_size(n_distinct: int, n_rows: int, k: int, rule: GraphRule) -> None:
    if n_distinct == 1:
        raise ValueError(
            f"All {n_rows} rows of X are the same point, so there is nothing to embed. "
            "Pass rows that differ."
        )
    if n_distinct < (least := max(rule.min_rows, rule.min_neighbors + 1)):
        raise ValueError(
            f"X has {n_distinct} distinct rows, and this method needs at least {least} for that "
            "many components. Lower n_components, or pass more rows."
        )
    check_enough_rows(k, n_distinct, rows="distinct rows")
    purpose = f"The graph of {n_distinct:,} rows with {k:,} neighbours each"
    memory.require(
        _BYTES_PER_ENTRY * n_distinct * k, purpose, "Lower n_neighbors, or fit on a sample."
    )


def _separate(
    space: Space, lists: Neighborhoods, rule: GraphRule, k: int
) -> tuple[np.ndarray, Neighborhoods, np.ndarray]:
    """The rows to leave out of the fit, the lists without them, and everyone's component."""
    is_aside, all_lists = np.zeros(len(space), np.bool_), lists
    may_stray = not rule.keep_outliers and not rule.radius
    exponent = 2 if space.metric.is_angular else 1
    strays = may_stray and find_strays(lists, k, max(_MIN_FAR_ISLAND, rule.min_rows), exponent)
    if strays and len(space) - strays[0].sum() >= max(rule.min_rows, len(space) / 2):
        is_aside, lists = strays[0], lists.where(strays[1])
    edges = symmetrize(lists, "mutual") if rule.symmetrize == "mutual" else lists
    labels = label_components(edges.indptr, edges.indices)
    is_tiny = np.bincount(labels)[labels] < rule.min_rows
    if is_tiny.mean() > 0.5:
        setting = f"radius={rule.radius:g}" if rule.radius else f"n_neighbors={k}"
        raise ValueError(
            f"With {setting}, {is_tiny.sum():,} of {len(space):,} distinct rows lie in islands of "
            f"fewer than {rule.min_rows} rows, too few to embed. Raise {setting.split('=')[0]}."
        )
    if not rule.keep_outliers:
        is_aside |= is_tiny
    if not space.knows_all_pairs:  # only a row with a stored distance to the fit can be placed
        is_placeable = np.zeros(len(space), np.bool_)
        is_placeable[all_lists.owners[~is_aside[all_lists.indices]]] = True
        is_aside &= ~np.isin(labels, labels[~is_placeable])
    if rule.symmetrize == "mutual":
        lists = lists.where(labels[lists.owners] == labels[lists.indices])
    return is_aside, lists, labels


def _split(
    index: Index, lists: Neighborhoods, labels: np.ndarray, is_aside: np.ndarray, rule: GraphRule
) -> tuple[list[Piece], np.ndarray]:
    order = index.order[~is_aside[index.order]] if is_aside.any() else index.order
    sizes = np.bincount(labels[order])
    by_size = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    if len(by_size) > 1:
        place = np.empty(len(sizes), np.int32)
        place[by_size] = np.arange(len(by_size))
        order = order[np.argsort(place[labels[order]], kind="stable")]
    bounds = offsets(sizes[by_size])
    vertex_of_id, within_piece = np.full((2, len(labels)), -1, np.int32)
    vertex_of_id[order] = np.arange(len(order))
    within_piece[order] = np.arange(len(order)) - np.repeat(bounds[:-1], sizes[by_size])
    lists, space = renumber(lists, order, within_piece), index.space.subset(order)
    spans = pairwise(bounds.tolist())
    return [
        Piece(space.subset(slice(a, b)), lists.part(a, b), rule) for a, b in spans
    ], vertex_of_id
