"""Distances that the user computed: a full matrix, or a sparse graph of near pairs."""

from typing import Any

import numpy as np
from scipy import sparse

from fastmanifold.neighbors.index import Index, Neighborhoods, Space
from fastmanifold.neighbors.metrics import Metric
from fastmanifold.neighbors.patches import grams_about_centre, squared_within_patches
from fastmanifold.neighbors.ranking import Ranking, offer
from fastmanifold.neighbors.sparse_points import hash_sparse_rows
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import parallel_for, rows_per_chunk

# Rounding in the user's distances may leave the diagonal this far from zero, relative to its row.
_DIAGONAL_TOLERANCE = 1e-3


class GivenDistances(Space):
    """Each row of the table holds one point's distances to the training rows."""

    def __init__(self, table: Any, metric: Metric) -> None:
        if table.size and (table.data if sparse.issparse(table) else table).min() < 0:
            row, column = np.unravel_index(table.argmin(), table.shape)
            raise ValueError(
                f"Negative values in data: the precomputed distance at row {row}, column {column} "
                f"is {table[row, column]:g}. Pass distances, not similarities."
            )
        super().__init__(table, metric)
        # The training row that each row is, or -1. A sparse graph may not store that zero.
        self.identity = np.full(table.shape[0], -1)
        self.hashes = np.empty(0, np.uint64)

    @classmethod
    def of_training_rows(cls, table: Any, metric: Metric) -> GivenDistances:
        check_square(table, "metric")
        space = cls(table, metric)
        diagonal = table.diagonal()
        if diagonal.any() and diagonal.max() > _DIAGONAL_TOLERANCE * table.max():
            raise ValueError(
                f"The precomputed distance from row {diagonal.argmax()} to itself is "
                f"{diagonal.max():g}, not 0. Pass distances, not similarities."
            )
        return space.known_by(table)

    def known_by(self, table: Any) -> GivenDistances:
        """Make these the training rows, to be recognised when they come back as in `table`."""
        self.identity, self.hashes = self.rows, _hash_rows(table)
        return self

    @property
    def knows_all_pairs(self) -> bool:
        return not sparse.issparse(self.table)

    def as_queries(self, table: Any) -> GivenDistances:
        queries = GivenDistances(table, self.metric)
        if len(self.hashes) and len(hashes := _hash_rows(table)):
            by_hash = np.argsort(self.hashes, kind="stable")
            match = by_hash[np.searchsorted(self.hashes[by_hash[:-1]], hashes)]
            queries.identity = np.where((self.hashes[match] == hashes) & (hashes != 0), match, -1)
        return queries

    def build_index(self, algorithm: str, k: int, rng: np.random.Generator) -> Index:
        return GivenIndex(self)

    def row_hashes(self) -> None:
        return None

    def squared_distances(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        a, b = self.rows[left], self.rows[right]
        if not sparse.issparse(self.table):
            return ((self.table[a, b].astype(np.float64) + self.table[b, a]) / 2) ** 2
        if len(a) == 0:
            return np.empty(0)
        stored = np.maximum(self.table[a, b], self.table[b, a])
        return np.where((stored > 0) | (a == b), stored**2, np.inf)

    def patch_grams(self, queries: GivenDistances, patches: Neighborhoods) -> np.ndarray:
        squared = squared_within_patches(self, patches, patches.distances**2)
        if np.isinf(squared).any():
            squared = _complete(squared)
        # Distances that no points in space could have give negative eigenvalues; drop those.
        values, vectors = np.linalg.eigh(grams_about_centre(squared))
        return (vectors * np.maximum(values, 0)[:, None]) @ vectors.transpose(0, 2, 1)


class GivenIndex(Index):
    """Ranks each query's own row of distances."""

    def __init__(self, space: GivenDistances) -> None:
        self.space = space
        self.id_of_column = np.full(space.table.shape[1], -1, np.int32)
        self.id_of_column[space.rows] = np.arange(len(space))

    def rank(self, queries: Any, ranking: Ranking) -> None:
        table, ids = queries.table, self.id_of_column

        def search(start: int, stop: int) -> None:
            rows = queries.rows[start:stop]
            part = Ranking(*(array[start:stop] for array in ranking))
            if sparse.issparse(table):
                starts, stops = table.indptr[rows], table.indptr[rows + 1]
                entries = (table.data, table.indices, starts, stops)
            else:
                width = table.shape[1]
                entries = (table.reshape(-1), None, rows * width, (rows + 1) * width)
            _rank_entries(*entries, queries.identity[rows], ids, part)

        parallel_for(search, len(queries), rows_per_chunk(table.size / table.shape[0]))


def check_square(table: Any, parameter: str) -> None:
    if table.shape[0] != table.shape[1]:
        raise ValueError(
            f"{parameter}='precomputed' needs a square matrix; X has shape {table.shape}. For rows "
            f"of features, use another {parameter}."
        )


def _hash_rows(table: Any) -> np.ndarray:
    """Hashes by which a training row is known when it comes back as a query."""
    return hash_sparse_rows(table) if sparse.issparse(table) else np.empty(0, np.uint64)


def _complete(squared: np.ndarray) -> np.ndarray:
    """Fill each patch's unknown distances with the shortest route through its members."""
    routes = np.sqrt(squared)
    for via in range(routes.shape[1]):
        np.minimum(routes, routes[:, :, via, None] + routes[:, None, via], out=routes)
    return np.where(np.isinf(squared), routes**2, squared)


@kernel
def _rank_entries(
    values: np.ndarray, columns: np.ndarray | None, starts: np.ndarray, stops: np.ndarray,
    identity: np.ndarray, id_of_column: np.ndarray, ranking: Ranking,
) -> None:  # fmt: skip
    """Query q's distances are `values[starts[q] : stops[q]]`; no `columns` means all, in order."""
    for query in range(starts.size):
        itself = identity[query]
        if itself >= 0 and id_of_column[itself] >= 0:
            offer(ranking, query, 0.0, id_of_column[itself])
        for entry in range(starts[query], stops[query]):
            squared = np.float64(values[entry]) * np.float64(values[entry])
            if squared <= ranking.values[query, -1]:
                column = entry - starts[query] if columns is None else columns[entry]
                if column != itself and id_of_column[column] >= 0:
                    offer(ranking, query, squared, id_of_column[column])
