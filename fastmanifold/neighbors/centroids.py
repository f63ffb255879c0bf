"""Nearest-centre assignment and Lloyd's step, on blocked products."""

import numpy as np
from scipy import sparse

from fastmanifold.runtime.threads import parallel_for, rows_per_chunk


def nearest_centres(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The position of each point's nearest centre. Both should be centred on the data."""
    labels = np.empty(len(points), np.int32)
    half_norms = np.vecdot(centres, centres) / 2

    def assign(start: int, stop: int) -> None:
        closeness = points[start:stop] @ centres.T
        closeness -= half_norms
        labels[start:stop] = closeness.argmax(axis=1)

    parallel_for(assign, len(points), max(256, rows_per_chunk(16 * len(centres))))
    return labels


def move_centres(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """One step of Lloyd's algorithm. A centre that no point chooses stays where it is."""
    labels, n_points = nearest_centres(points, centres), len(points)
    entries = (np.ones(n_points, points.dtype), labels, np.arange(n_points + 1))
    sums = sparse.csc_array(entries, shape=(len(centres), n_points)) @ points
    counts = np.bincount(labels, minlength=len(centres)).astype(points.dtype)[:, None]
    return np.where(counts > 0, sums / np.maximum(counts, 1), centres)
