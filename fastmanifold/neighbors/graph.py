"""Undirected graphs from neighbour lists, their components, and renumbering."""

from typing import NamedTuple

import numpy as np

from fastmanifold.neighbors.index import Neighborhoods, offsets
from fastmanifold.runtime.jit import inline, kernel
from fastmanifold.runtime.threads import parallel_for, rows_per_chunk


class Graph(NamedTuple):
    """CSR arrays holding each edge in both directions, unsorted. Zero lengths are edges too."""

    indptr: np.ndarray
    indices: np.ndarray
    lengths: np.ndarray
    is_mutual: np.ndarray  # whether each end lists the other


def symmetrize(neighborhoods: Neighborhoods, rule: str = "either") -> Graph:
    """Join two rows if "either" lists the other, or only if the listing is "mutual"."""
    n_rows, n_entries = len(neighborhoods.indptr) - 1, len(neighborhoods.indices)
    is_mutual, lengths = np.empty(n_entries, np.bool_), np.empty(n_entries)
    parallel_for(
        lambda start, stop: _match_edges(neighborhoods, start, stop, is_mutual, lengths),
        n_rows,
        rows_per_chunk((n_entries / n_rows) ** 2),
    )
    matched = neighborhoods._replace(distances=lengths)
    if rule == "mutual":
        return Graph(*matched.where(is_mutual), is_mutual[is_mutual])
    one_way = np.flatnonzero(~is_mutual)
    indptr = offsets(matched.sizes + np.bincount(matched.indices[one_way], minlength=n_rows))
    size = indptr[-1]
    graph = Graph(indptr, np.empty(size, np.int32), np.empty(size), np.empty(size, np.bool_))
    parallel_for(lambda a, b: _copy_edges(matched, is_mutual, a, b, graph), n_rows, 2**14)
    _add_reverse_edges(matched, one_way, indptr[1:].copy(), graph)
    return graph


def label_components(indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Component numbers, in order of first appearance, ignoring the edges' directions."""
    labels = np.arange(len(indptr) - 1, dtype=np.int32)
    _label_components(indptr, indices, labels)
    return labels


def renumber(neighborhoods: Neighborhoods, order: np.ndarray, new_ids: np.ndarray) -> Neighborhoods:
    """The lists of the rows in `order`, with each neighbour i replaced by `new_ids[i]`."""
    indptr = offsets(neighborhoods.sizes[order])
    result = Neighborhoods(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1]))
    order, new_ids = order.astype(np.int32, copy=False), new_ids.astype(np.int32, copy=False)
    parallel_for(
        lambda start, stop: _gather(neighborhoods, order, new_ids, start, stop, result),
        len(order),
        2**14,
    )
    return result


@kernel
def _match_edges(
    lists: Neighborhoods, start: int, stop: int, is_mutual: np.ndarray, lengths: np.ndarray
) -> None:
    """Mark entries that are listed both ways, and give those the shorter of the two lengths."""
    indptr, indices, distances = lists
    for row in range(start, stop):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            other, twin = np.uint32(indices[entry]), np.uint64(0)
            for back in range(np.uint64(indptr[other]), np.uint64(indptr[other + 1])):
                twin |= back + np.uint64(1) if indices[back] == row else np.uint64(0)
            is_mutual[entry] = twin > 0
            lengths[entry] = min(
                distances[entry], distances[twin - np.uint64(1) if twin else entry]
            )


@kernel
def _copy_edges(
    lists: Neighborhoods, is_mutual: np.ndarray, start: int, stop: int, graph: Graph
) -> None:
    for row in range(start, stop):
        at = np.uint64(graph.indptr[row])
        for entry in range(np.uint64(lists.indptr[row]), np.uint64(lists.indptr[row + 1])):
            graph.indices[at], graph.lengths[at] = lists.indices[entry], lists.distances[entry]
            graph.is_mutual[at] = is_mutual[entry]
            at += np.uint64(1)


@kernel
def _add_reverse_edges(
    lists: Neighborhoods, one_way: np.ndarray, ends: np.ndarray, graph: Graph
) -> None:
    """Fill each row from its end, where `_copy_edges` left room."""
    row = 0
    for entry in one_way:
        while lists.indptr[row + 1] <= entry:
            row += 1
        at = ends[lists.indices[entry]] = ends[lists.indices[entry]] - 1
        graph.indices[at], graph.lengths[at], graph.is_mutual[at] = (
            row,
            lists.distances[entry],
            False,
        )


@inline
def _root(parents: np.ndarray, vertex: int) -> int:
    while parents[vertex] != vertex:
        parents[vertex] = parents[parents[vertex]]
        vertex = parents[vertex]
    return vertex


@kernel
def _label_components(indptr: np.ndarray, indices: np.ndarray, parents: np.ndarray) -> None:
    """Union-find in which a parent is never above its child, so one pass then numbers the sets."""
    for vertex in range(parents.size):
        own = _root(parents, vertex)
        for entry in range(np.uint64(indptr[vertex]), np.uint64(indptr[vertex + 1])):
            if parents[np.uint32(indices[entry])] != own:
                other = _root(parents, np.int64(indices[entry]))
                parents[max(own, other)] = min(own, other)
                own = min(own, other)
    count = 0
    for vertex in range(parents.size):
        if parents[vertex] == vertex:
            parents[vertex] = count
            count += 1
        else:
            parents[vertex] = parents[parents[vertex]]


@kernel
def _gather(
    lists: Neighborhoods, order: np.ndarray, new_ids: np.ndarray, start: int, stop: int,
    result: Neighborhoods,
) -> None:  # fmt: skip
    for row in range(start, stop):
        source = np.uint64(lists.indptr[order[row]])
        for at in range(np.uint64(result.indptr[row]), np.uint64(result.indptr[row + 1])):
            result.indices[at] = new_ids[np.uint32(lists.indices[source])]
            result.distances[at] = lists.distances[source]
            source += np.uint64(1)
