"""Short float32 stand-ins for long rows, whose distances never exceed the true ones.

A row's sketch is the length of what the leading principal axes miss, then its coordinates on those
axes. Any orthonormal axes keep the bound valid; good ones only make it tight.
"""

from typing import NamedTuple

import numpy as np

from fastmanifold.runtime import memory
from fastmanifold.runtime.threads import parallel_for, rows_per_chunk

_SAMPLE_ROWS = 2048
_TRIAL_QUERIES = 128
# Sketch widths to choose from; multiples of 16 fill whole vectors.
_WIDTHS = (16, 32, 48, 64, 96, 128, 192, 256)
# A column of a true distance costs about this many columns of a blocked float32 product, and the
# pairs that a tree leaves to compare are far likelier to survive than the sample's random ones.
_SURVIVOR_COST = 80
# Clipping to a box never lengthens a distance, and keeps float32 squares finite.
_CLIP = 1e15


class Sketcher(NamedTuple):
    """Maps rows to sketches. Without axes, a sketch is the whole centred row."""

    centre: np.ndarray
    scale: float
    axes: np.ndarray | None

    def sketch(self, data: np.ndarray, rows: np.ndarray) -> np.ndarray:
        width = data.shape[1] if self.axes is None else self.axes.shape[1] + 1
        memory.require(
            4 * len(rows) * width,
            f"Searching {len(rows):,} rows of {data.shape[1]:,} columns",
            "Reduce the columns first, with PCA for instance.",
        )
        sketches = np.empty((len(rows), width), np.float32)

        def fill(start: int, stop: int) -> None:
            block = np.subtract(data[rows[start:stop]], self.centre, dtype=np.float64)
            block *= self.scale
            np.clip(block, -_CLIP, _CLIP, out=block)
            if self.axes is None:
                sketches[start:stop] = block
                return
            kept = block @ self.axes
            missed = np.vecdot(block, block) - np.vecdot(kept, kept)
            sketches[start:stop, 0] = np.sqrt(np.maximum(missed, 0))
            sketches[start:stop, 1:] = kept

        parallel_for(fill, len(rows), max(32, rows_per_chunk(16 * data.shape[1])))
        return sketches


def fit_sketcher(data: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> Sketcher:
    """Choose the axes, and how many of them make the search cheapest, from a sample."""
    n_rows, n_features = len(rows), data.shape[1]
    n_axes = min(n_features, _WIDTHS[-1] - 1)
    # Finding and applying the axes must cost less than comparing all pairs would.
    is_worthwhile = n_rows**2 > 40 * _SAMPLE_ROWS * n_axes and n_rows > 2 * _SAMPLE_ROWS
    size = min(n_rows, _SAMPLE_ROWS if is_worthwhile else 64)
    sample = data[rows[np.sort(rng.choice(n_rows, size, replace=False))]].astype(np.float64)
    # Medians, so that one wild value cannot cost every other row its precision.
    centre = _median(sample[:: max(1, size // 64)])
    sample -= centre
    extents = np.abs(sample).max(axis=1)
    scale = 1 / float(_median(extents) or extents.max() or 1)
    if not is_worthwhile:
        return Sketcher(centre, scale, None)
    tame = np.clip(rng.permutation(sample) * scale, -100, 100).astype(np.float32)
    axes = _principal_axes(tame, n_axes, rng)
    width = _cheapest_width(tame, axes)
    if width < n_features or n_axes == n_features:
        return Sketcher(centre, scale, np.ascontiguousarray(axes[:, : width - 1]))
    return Sketcher(centre, scale, None)


def _median(values: np.ndarray) -> np.ndarray:
    """Along the first axis. On so few values a sort is several times faster than `np.median`."""
    ordered = np.sort(values, axis=0)
    return (ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def _principal_axes(sample: np.ndarray, n_axes: int, rng: np.random.Generator) -> np.ndarray:
    """Orthonormal axes by falling variance, from one step of subspace iteration."""
    centred = sample - sample.mean(axis=0)
    if n_axes == sample.shape[1]:
        basis = np.eye(n_axes)
    else:
        mixed = centred.T @ rng.standard_normal((len(sample), n_axes), np.float32)
        basis = np.linalg.qr((centred.T @ (centred @ mixed)).astype(np.float64))[0]
    reduced = centred @ basis.astype(np.float32)
    return basis @ np.linalg.eigh((reduced.T @ reduced).astype(np.float64))[1][:, ::-1]


def _cheapest_width(sample: np.ndarray, axes: np.ndarray) -> int:
    """Weigh each width's cost per pair against the true distances that it fails to rule out."""
    n_features = sample.shape[1]
    trials, others = slice(_TRIAL_QUERIES), slice(_TRIAL_QUERIES, None)
    lengths = np.vecdot(sample, sample)
    both_lengths = lengths[trials, None] + lengths[others]
    nearest = (both_lengths - 2 * sample[trials] @ sample[others].T).min(axis=1, keepdims=True)
    rotated = sample @ axes.astype(np.float32)
    costs = {n_features: float(n_features)}
    for width in (width for width in _WIDTHS if width < n_features):
        kept = rotated[:, : width - 1]
        sketches = np.c_[np.sqrt(np.maximum(lengths - np.vecdot(kept, kept), 0)), kept]
        bounds = both_lengths - 2 * sketches[trials] @ sketches[others].T
        surviving = max(0, np.mean(bounds < nearest) - 1 / bounds.shape[1])
        costs[width] = width + _SURVIVOR_COST * n_features * surviving
    return min(costs, key=costs.__getitem__)
