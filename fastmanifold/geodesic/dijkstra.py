"""Dijkstra's algorithm on CSR arrays."""

from typing import NamedTuple

import numpy as np

from fastmanifold.runtime.jit import kernel, subroutine


class Edges(NamedTuple):
    """A directed graph. Distances are summed in the dtype of `lengths`."""

    indptr: np.ndarray
    indices: np.ndarray
    lengths: np.ndarray


@subroutine
def settle(edges: Edges, source: int, distances: np.ndarray, order: np.ndarray) -> int:
    """Fill `distances` from one source, list the vertices reached nearest first, and count them.

    The binary heap holds each vertex once, and `place` says where.
    """
    indptr, indices, lengths = edges
    n = distances.size
    keys, heap, place = np.empty(n + 2), np.empty(n + 2, np.int32), np.empty(n, np.int32)
    for vertex in range(n):
        distances[vertex] = np.inf
    distances[source], keys[0], keys[1], heap[1] = 0, -1.0, 0.0, source
    one, size, count = np.uint64(1), np.uint64(1), 0
    while size:
        vertex = order[count] = heap[1]
        count += 1
        key, last, hole = keys[size], heap[size], one
        size -= one
        while hole + hole <= size:  # the key being placed still sits past the end, as a guard
            child = hole + hole + np.uint64(keys[hole + hole + one] < keys[hole + hole])
            if keys[child] >= key:
                break
            keys[hole], heap[hole], place[heap[child]] = keys[child], heap[child], hole
            hole = child
        keys[hole], heap[hole], place[last] = key, last, hole
        for entry in range(np.uint64(indptr[vertex]), np.uint64(indptr[vertex + 1])):
            other, distance = np.uint32(indices[entry]), distances[vertex] + lengths[entry]
            if distance < distances[other]:
                is_new = distances[other] == np.inf
                size += np.uint64(is_new)
                hole, distances[other] = size if is_new else np.uint64(place[other]), distance
                while keys[hole >> one] > distance:
                    above = hole >> one
                    keys[hole], heap[hole], place[heap[above]] = keys[above], heap[above], hole
                    hole = above
                keys[hole], heap[hole], place[other] = distance, other, hole
    return count


@kernel
def dijkstra(edges: Edges, sources: np.ndarray, distances: np.ndarray) -> None:
    """Fill row i of `distances` from `sources[i]`."""
    order = np.empty(distances.shape[1], np.int32)
    for i in range(sources.size):
        settle(edges, sources[i], distances[i], order)
