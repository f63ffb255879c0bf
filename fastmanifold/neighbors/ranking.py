"""Each query's best candidates so far. Ties go to the lower row, in every search."""

from typing import NamedTuple

import numpy as np

from fastmanifold.runtime import memory
from fastmanifold.runtime.jit import inline, kernel
from fastmanifold.runtime.vectors import load, store

NOBODY = np.iinfo(np.int32).max
_STRIDE = 16


class Ranking(NamedTuple):
    """Row q lists query q's candidates by rising (value, id), and never lists `own[q]`.

    Places not yet taken hold `NOBODY`, with the value that a candidate must not exceed.
    """

    values: np.ndarray
    ids: np.ndarray
    own: np.ndarray

    @classmethod
    def empty(cls, own: np.ndarray, k: int, limit: float = np.inf) -> Ranking:
        if len(own) * k > 2**20:
            purpose = f"Listing {k:,} neighbours of {len(own):,} rows"
            memory.require(12 * len(own) * k, purpose, "Lower n_neighbors or radius.")
        values, ids = np.empty((len(own), k)), np.empty((len(own), k), np.int32)
        values.fill(limit)
        ids.fill(NOBODY)
        return cls(values, ids, own.astype(np.int32, copy=False))

    def is_complete(self) -> bool:
        """Whether every place is taken."""
        taken = _count_taken(self.values, self.ids)
        if taken < 0:
            raise ValueError("Distances between rows overflow float64. Divide X by a large number.")
        return taken == self.ids.size


@inline
def offer(ranking: Ranking, query: int, value: float, candidate: int) -> None:
    """Insert a candidate if it beats the last one listed."""
    values, ids = ranking.values[query], ranking.ids[query]
    place = values.size - 1
    beats_last = value < values[place] or (value == values[place] and candidate < ids[place])
    if not beats_last or candidate == ranking.own[query]:
        return
    while place > _STRIDE and values[place - _STRIDE] > value:  # long lists move a vector at a time
        place -= _STRIDE
        store(values, place + 1, load(values, place, _STRIDE))
        store(ids, place + 1, load(ids, place, _STRIDE))
    while place > 0:
        above = np.uint64(place - 1)
        if values[above] < value or (values[above] == value and ids[above] < candidate):
            break
        values[np.uint64(place)], ids[np.uint64(place)] = values[above], ids[above]
        place -= 1
    values[place], ids[place] = value, candidate


@kernel
def _count_taken(values: np.ndarray, ids: np.ndarray) -> int:
    """Return the number of places taken, or -1 if one is at an infinite distance."""
    flat_values, flat_ids, taken, overflows = values.reshape(-1), ids.reshape(-1), 0, 0
    for i in range(flat_values.size):
        taken += flat_ids[i] != NOBODY
        overflows += (flat_ids[i] != NOBODY) & (flat_values[i] == np.inf)
    return -1 if overflows else taken
