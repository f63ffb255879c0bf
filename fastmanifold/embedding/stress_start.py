"""Where the descent on stress begins."""

from typing import Any

import numpy as np
from scipy import sparse

from fastmanifold.embedding.classical_mds import ClassicalMDS
from fastmanifold.embedding.stress_descent import Pairs
from fastmanifold.geodesic.paths import shortest_paths
from fastmanifold.linalg.scaling import scale_matrix
from fastmanifold.neighbors.pairwise import distances_between

# Enough for a start that lies in the right valley, at a small share of the descent's cost.
_PATH_LANDMARKS = 64
_NUDGE_LANDMARKS = 16
# Far above rounding, and far below any structure.
_NUDGE = 1e-4


def classical_start(pairs: Pairs, classical: ClassicalMDS, table: Any) -> np.ndarray:
    """Classical scaling, with shortest paths in place of any unknown distances."""
    has_gaps = classical.metric == "precomputed" and (
        sparse.issparse(table) or np.isnan(table.max())
    )
    if not has_gaps and (pairs.weights is None or _has_no_zeros(pairs.weights)):
        return classical.fit(table).embedding_
    n = len(pairs.space)
    landmarks = np.sort(np.random.default_rng(0).permutation(n)[:_PATH_LANDMARKS])
    paths = shortest_paths(_known_graph(pairs), landmarks)
    if np.isinf(paths).any():
        raise ValueError(
            f"No chain of known distances joins row {landmarks[0]} to row {paths[0].argmax()}, so "
            "nothing fixes where one lies from the other. Give more distances, or embed the groups "
            "separately."
        )
    among = paths[:, landmarks] ** 2
    scaling = scale_matrix((among + among.T) / 2, classical.n_components)
    return paths.T**2 @ scaling.axes + scaling.origin


def nudged(pairs: Pairs, start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Break the symmetries that would hold a descent on a saddle, moving near rows alike."""
    anchors = pairs.space.subset(rng.permutation(len(start))[:_NUDGE_LANDMARKS])
    distances = np.nan_to_num(distances_between(anchors, pairs.space)).T
    return start + _NUDGE * distances @ rng.standard_normal((len(anchors), start.shape[1]))


def _has_no_zeros(weights: np.ndarray) -> bool:
    n = len(weights)
    return np.count_nonzero(weights) - np.count_nonzero(weights.diagonal()) == n * (n - 1)


def _known_graph(pairs: Pairs) -> sparse.csr_array:
    sizes, columns, lengths = [np.zeros(1, int)], [], []
    for start in pairs.starts.tolist():
        strip = pairs.strip(start)
        is_edge = np.tril(strip.targets >= 0, start - 1)
        if strip.weights.size:
            is_edge &= strip.weights > 0
        sizes.append(is_edge.sum(axis=1))
        columns.append(is_edge.nonzero()[1].astype(np.int32))
        lengths.append(strip.targets[is_edge])
    entries = (np.concatenate(lengths), np.concatenate(columns), np.concatenate(sizes).cumsum())
    return sparse.csr_array(entries, shape=(len(pairs.space),) * 2)
