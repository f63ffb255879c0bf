"""Coordinates from inner products: the top eigenpairs of H K H, exactly or through landmarks.

Each route returns a `Scaling`, by which a point whose inner products with the fitted points (or
the landmarks) are κ lies at `κ @ axes + origin`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastmanifold.linalg.block_krylov import is_worthwhile, largest_eigenpairs, largest_of_matrix
from fastmanifold.linalg.principal_axes import principal_axes, sum_of_moments
from fastmanifold.linalg.row_blocks import cached_rows, map_rows, project, sum_over_rows
from fastmanifold.linalg.scaling import Scaling
from fastmanifold.runtime import memory
from fastmanifold.runtime.blas import gemm
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.progress import stage
from fastmanifold.runtime.threads import parallel_for

# `strip(start, stop)` is a new C-ordered array: rows start to stop of K, up to column stop.
type Strip = Callable[[int, int], np.ndarray]

# A square tile of this side stays in cache while it serves as rows and, transposed, as columns.
_STRIP_ROWS = 256
# Eigenvalues below this share of K's own size are rounding.
_NEGLIGIBLE: dict[type, float] = {np.float32: 1e-6, np.float64: 1e-13}
# Inverting smaller eigenvalues of the landmarks' block would amplify its rounding.
_LANDMARK_CUTOFF = 1e-10


def scale_exactly(strip: Strip, n: int, count: int | None, dtype: type, remedy: str) -> Scaling:
    """From all of K, of which one triangle is kept. A `count` of None keeps every positive axis."""
    iterates = count is not None and is_worthwhile(n, count)
    n_bytes = np.dtype(dtype).itemsize * n * (n + _STRIP_ROWS) / 2 + (0 if iterates else 40 * n * n)
    memory.require(n_bytes, f"Comparing all pairs of {n:,} rows", remedy)
    with stage("all pairs"):
        strips = parallel_for(strip, n, _STRIP_ROWS)

    def multiply(vectors: np.ndarray) -> np.ndarray:
        return _triangle_product(strips, np.array(vectors, dtype, order="C"))

    def centred(vectors: np.ndarray) -> np.ndarray:
        image = multiply(vectors - vectors.mean(axis=0, dtype=np.float64))
        return image - image.mean(axis=0)

    with stage("eigen-solve"), np.errstate(invalid="ignore"):
        means = multiply(np.full((n, 1), 1 / n))[:, 0]
        if not np.isfinite(means).all():
            raise ValueError("The values between rows overflow. Divide X by a large constant.")
        noise = _NEGLIGIBLE[dtype] * np.abs(means).max() * np.sqrt(n)
        if count is not None and iterates:
            values, vectors = largest_eigenpairs(centred, n, count, dtype, noise)
        else:
            values, vectors = largest_of_matrix(_doubly_centred(strips), min(n, count or n))
        is_real = values > max(_NEGLIGIBLE[dtype] * values[0], noise)
        values, vectors = values[is_real], vectors[:, is_real]
        axes = (vectors - vectors.mean(axis=0)) / np.sqrt(values)
        origin = -means @ axes
        # By the rule for new points, so that fitted ones come back where they are.
        return _padded(Scaling(multiply(axes) + origin, values, axes, origin), count)


def scale_by_landmarks(
    against: Callable[[Any], np.ndarray], table: Any, among: np.ndarray, count: int | None
) -> Scaling:
    """PCA of all rows within the landmarks' span (Nyström), in memory linear in the rows.

    `against(block)` gives some rows' inner products with the landmarks, and `among` their own.
    """
    values, vectors = np.linalg.eigh(among)
    is_kept = values > _LANDMARK_CUTOFF * values[-1]
    features, typical = vectors[:, is_kept] / np.sqrt(values[is_kept]), among.mean(axis=0)
    with stage("covariance"):
        drift, scatter = sum_of_moments(lambda block: against(block) - typical, len(among), table)
    values, vectors = largest_of_matrix(features.T @ scatter @ features, count or len(among))
    is_real = values > _LANDMARK_CUTOFF * values[:1]
    axes = features @ vectors[:, is_real]
    found = _padded(Scaling(axes[:0], values[is_real], axes, -(typical + drift) @ axes), count)
    with stage("projection"):
        return found._replace(coordinates=place(against, table, found.axes, found.origin))


def scale_features(table: Any, count: int | None) -> Scaling:
    """Where K = X Xᵀ, PCA gives the same coordinates. A row x lies at `(x - origin) @ axes`."""
    mean, axes, variances, _ = principal_axes(table, count)
    rank = int(np.count_nonzero(variances))
    missing = (0, max(0, (count or 1) - rank))
    axes, variances = np.pad(axes[:rank].T, ((0, 0), missing)), np.pad(variances[:rank], missing)
    coordinates = project(table, mean, axes).astype(np.float64, copy=False)
    return Scaling(coordinates, variances * (table.shape[0] - 1), axes, mean)


def place(
    against: Callable[[Any], np.ndarray], table: Any, axes: np.ndarray, origin: np.ndarray
) -> np.ndarray:
    """Apply a scaling's rule to a table's rows, a block at a time."""

    def apply(block: Any) -> np.ndarray:
        return against(block) @ axes + origin

    return map_rows(apply, max(64, cached_rows(len(axes))), table, axes.shape[1])


def _padded(scaling: Scaling, count: int | None) -> Scaling:
    """Add axes of zeros up to `count`; with None, only so that there is one."""
    missing = max(0, (count or 1) - len(scaling.eigenvalues))
    if missing == 0:
        return scaling
    return Scaling(*(np.pad(part, [(0, 0)] * (part.ndim - 1) + [(0, missing)]) for part in scaling))


def _triangle_product(strips: list[np.ndarray], vectors: np.ndarray) -> np.ndarray:
    def statistic(numbers: np.ndarray) -> np.ndarray:
        image = np.zeros_like(vectors)
        for number in numbers:
            _add_strip_product(strips[number], vectors, image)
        return image.astype(np.float64, copy=False)

    # A short strip goes with a long one, so that all tasks are alike.
    numbers = np.arange(len(strips))
    return sum_over_rows(statistic, 2, np.c_[numbers[::-1], numbers].ravel()[: len(strips)])


@kernel
def _add_strip_product(strip: np.ndarray, vectors: np.ndarray, image: np.ndarray) -> None:
    """Add the product of a strip, and of its mirror image above the diagonal."""
    stop = strip.shape[1]
    start = stop - len(strip)
    for first in range(0, stop, _STRIP_ROWS):
        last = first + _STRIP_ROWS
        tile = strip[:, first:last]
        gemm(1.0, tile, False, vectors[first:last], False, 1.0, image[start:stop])
        if first < start:
            gemm(1.0, tile, True, vectors[start:stop], False, 1.0, image[first:last])


def _doubly_centred(strips: list[np.ndarray]) -> np.ndarray:
    matrix = np.empty((strips[-1].shape[1],) * 2)
    for strip in strips:
        stop = strip.shape[1]
        matrix[:stop, stop - len(strip) : stop] = strip.T
        matrix[stop - len(strip) : stop, :stop] = strip
    matrix -= matrix.mean(axis=0)
    matrix -= matrix.mean(axis=1, keepdims=True)
    return matrix
