"""What every kind of input, and every search over it, offers the later stages."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from fastmanifold.neighbors.metrics import Metric
from fastmanifold.neighbors.ranking import Ranking


class Neighborhoods(NamedTuple):
    """Query q's neighbours are `indices[indptr[q] : indptr[q + 1]]`, nearest first."""

    indptr: np.ndarray
    indices: np.ndarray
    distances: np.ndarray

    @classmethod
    def from_table(cls, distances: np.ndarray, ids: np.ndarray, keep: np.ndarray | None) -> Self:
        """From one row per query, keeping the marked entries, or all."""
        lists = cls(np.arange(0, ids.size + 1, ids.shape[1]), ids.ravel(), distances.ravel())
        return lists if keep is None else lists.where(keep.ravel())

    @property
    def sizes(self) -> np.ndarray:
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def largest(self) -> int:
        """The size of the largest neighbourhood."""
        return len(self.indices) if len(self.indptr) == 2 else int(self.sizes.max())

    @property
    def owners(self) -> np.ndarray:
        """The query that each entry belongs to."""
        return np.repeat(np.arange(len(self.indptr) - 1, dtype=np.int32), self.sizes)

    @property
    def radii(self) -> np.ndarray:
        """Each query's distance to its farthest neighbour, or 0 if it has none."""
        if len(self.distances) == 0:
            return np.zeros(len(self.indptr) - 1)
        return np.where(self.sizes > 0, self.distances[self.indptr[1:] - 1], 0.0)

    def part(self, start: int, stop: int) -> Self:
        """The neighbourhoods of a run of queries, sharing memory with these."""
        if stop - start == len(self.indptr) - 1:
            return self
        entries = slice(self.indptr[start], self.indptr[stop])
        indptr = self.indptr[start : stop + 1] - entries.start
        return type(self)(indptr, self.indices[entries], self.distances[entries])

    def where(self, keep: np.ndarray) -> Self:
        """Only the marked entries."""
        if keep.all():
            return self
        return type(self)(offsets(keep)[self.indptr], self.indices[keep], self.distances[keep])


class PatchRows(NamedTuple):
    """Results by query: query q's are `values[indptr[q] : indptr[q + 1]]`, in float64."""

    indptr: np.ndarray
    values: np.ndarray


def offsets(sizes: np.ndarray) -> np.ndarray:
    """Where each of these runs starts when they are laid end to end, then the total."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


class Space(ABC):
    """Some `rows` of a table, with a metric. Taking a subset never copies the table."""

    def __init__(self, table: Any, metric: Metric, rows: np.ndarray | None = None) -> None:
        self.table, self.metric = table, metric
        self.rows = np.arange(table.shape[0]) if rows is None else rows

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def knows_all_pairs(self) -> bool:
        return True

    def subset(self, positions: np.ndarray | slice) -> Self:
        """The rows at these positions, in this order."""
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__, rows=self.rows[positions])
        return other

    @abstractmethod
    def as_queries(self, table: Any) -> Space:
        """New rows, from `validation.as_table`, in the form that this space's index takes."""

    @abstractmethod
    def build_index(self, algorithm: str, k: int, rng: np.random.Generator) -> Index:
        """An "exact", "approximate" or "auto" index, meant for about k neighbours."""

    @abstractmethod
    def row_hashes(self) -> np.ndarray | None:
        """Hashes that agree on equal rows; None where only a zero distance shows equality."""

    @abstractmethod
    def squared_distances(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Squared Euclidean (or given) distances between pairs of positions; inf if unknown."""

    @abstractmethod
    def patch_grams(self, queries: Any, patches: Neighborhoods) -> np.ndarray:
        """Inner products of each query's offsets to its neighbours, as (queries, k, k).

        k is the size of the largest patch, and smaller patches are padded with zeros.
        """

    def solve_patches(
        self, solve: Callable[..., None], queries: Space, patches: Neighborhoods,
        *results: PatchRows,
    ) -> None:  # fmt: skip
        """Have `solve(space, queries, patches, *results)` fill in the results where the rows are.

        That may be in other processes, some queries at a time and with results that start at zero,
        so `solve` must refer to nothing large.
        """
        solve(self, queries, patches, *results)


class Index(ABC):
    """A search over a space. Ids are positions in the space."""

    space: Any

    @property
    def order(self) -> np.ndarray:
        """All ids, arranged where possible so that neighbours are close in the list."""
        return np.arange(len(self.space), dtype=np.int32)

    @abstractmethod
    def rank(self, queries: Any, ranking: Ranking) -> None:
        """Fill `ranking` with each query's nearest ids and their squared norms."""

    def calibrate(self, queries: Any, k: int) -> None:  # noqa: B027
        """Make sure that an approximate search is accurate enough on these queries too."""
