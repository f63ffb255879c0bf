"""Each query's best candidates so far. Ties go to the lower row, in every search."""

from typing import NamedTuple

import numpy as np

from fastmanifold.runtime import memory
from fastmanifold.runtime.jit import inline

NOBODY = np.iinfo(np.int32).max


class Ranking(NamedTuple):
    """Row q lists query q's candidates by rising (value, id), and never lists `own[q]`.

    Places not yet taken hold `NOBODY`, with the value that a candidate must not exceed.
    """

    values: np.ndarray
    ids: np.ndarray
    own: np.ndarray

    @classmethod
    def empty(cls, own: np.ndarray, k: int, limit: float = np.inf) -> "Ranking":
        shape = (len(own), k)
        memory.require(
            12 * len(own) * k,
            f"Listing {k:,} neighbours of {len(own):,} rows",
            "Lower n_neighbors or radius.",
        )
        return cls(np.full(shape, limit), np.full(shape, NOBODY, np.int32), own.astype(np.int32))


@inline
def offer(ranking: Ranking, query: int, value: float, candidate: int) -> None:
    """Insert a candidate if it beats the last one listed."""
    values, ids = ranking.values[query], ranking.ids[query]
    place = values.size - 1
    beats_last = value < values[place] or (value == values[place] and candidate < ids[place])
    if not beats_last or candidate == ranking.own[query]:
        return
    while place > 0:
        above = np.uint64(place - 1)
        if values[above] < value or (values[above] == value and ids[above] < candidate):
            break
        values[np.uint64(place)], ids[np.uint64(place)] = values[above], ids[above]
        place -= 1
    values[place], ids[place] = value, candidate
