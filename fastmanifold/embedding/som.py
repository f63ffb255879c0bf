"""The batch self-organising map (Kohonen 1982, 1995)."""

import math
from typing import Any

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from fastmanifold.embedding.base import Embedder
from fastmanifold.embedding.frame import Frame
from fastmanifold.embedding.grid import grid_shape, on_principal_plane, require_room
from fastmanifold.linalg.row_blocks import map_rows, sum_over_rows, sums_by_label
from fastmanifold.neighbors.centroids import chunk_rows, distances_to, nearest_centres
from fastmanifold.runtime.progress import stage
from fastmanifold.runtime.threads import running
from fastmanifold.validation import Seed, as_table, check_integer, check_number, random_generator

# An early epoch needs only this many rows under each node's neighbourhood to place it...
_ROWS_PER_NEIGHBOURHOOD = 50
# ...and the last epochs see every row.
_FULL_EPOCHS = 3
# The first width is this share of the grid's longest side.
_FIRST_WIDTH = 0.25


class SelfOrganizingMap(Embedder):
    """A grid of prototypes bent into the data. Each row maps to its nearest one's grid position.

    Parameters
    ----------
    n_components : int
        Dimensions of the grid.
    grid_size : int or tuple of int
        Nodes along each axis.
    n_epochs : int
        Batch updates, over which the neighbourhood shrinks geometrically.
    initial_width : float, optional
        The Gaussian neighbourhood's first standard deviation, in grid steps. By default it is a
        quarter of the longest side.
    final_width : float
        Its last. Less fits the rows more closely, and more keeps the map in better order.
    n_jobs : int, optional
        Threads; all cores by default.
    random_state : int, Generator or RandomState, optional
        Seeds the samples that early epochs use. The default gives the same result on every run.
    verbose : bool
        Show progress and each stage's time on stderr.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        Whole numbers from 0, which index the two arrays below.
    prototypes_ : ndarray of shape (*grid, n_features)
    distance_map_ : ndarray shaped like the grid
        The U-matrix: each prototype's mean distance to those next to it along the grid's axes.

    Examples
    --------
    >>> import numpy as np
    >>> line = np.linspace(0, 1, 100)[:, None]
    >>> SelfOrganizingMap(1, grid_size=5).fit(line).transform([[0], [0.5], [1]]).ravel()
    array([0., 2., 4.])
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        grid_size: int | tuple[int, ...] = 20,
        n_epochs: int = 20,
        initial_width: float | None = None,
        final_width: float = 0.65,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.grid_size = grid_size
        self.n_epochs = n_epochs
        self.initial_width = initial_width
        self.final_width = final_width
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, table: Any, y: Any) -> np.ndarray:
        shape = grid_shape("grid_size", self.grid_size, self.n_components, 1)
        require_room(shape, 8 * table.shape[1] + 256)
        widths, frame, n_rows = self._widths(shape), Frame.of(table), table.shape[0]
        order = random_generator(self.random_state).permutation(n_rows)

        def sample(width: float) -> Any:
            covered = np.prod(np.clip(np.sqrt(2 * np.pi) * width, 1, shape))
            size = int(_ROWS_PER_NEIGHBOURHOOD * np.prod(shape) / covered)
            return table if 2 * size > n_rows else table[np.sort(order[:size])]

        with stage("principal axes"):
            plane = frame.leave(on_principal_plane(table, frame, shape)[0])
        prototypes = plane.reshape(*shape, -1)
        with stage("training"):
            for epoch, width in enumerate(widths):
                rows = sample(width) if epoch < len(widths) - _FULL_EPOCHS else table
                prototypes = batch_update(rows, prototypes, width)
        self.prototypes_, self.distance_map_ = prototypes, _distance_map(prototypes)
        with stage("projection"):
            return self._transform(table)

    def _transform(self, table: Any) -> np.ndarray:
        winners = _winners(table, _flat(self.prototypes_))
        return np.stack(np.unravel_index(winners, self.distance_map_.shape), 1, dtype=np.float64)

    def _inverse_transform(self, points: np.ndarray) -> np.ndarray:
        shape = np.array(self.distance_map_.shape)
        # A copy beyond each far edge gives even an axis of one node a cell to interpolate in.
        padded = np.pad(self.prototypes_, [(0, 1)] * len(shape) + [(0, 0)], "edge")
        between = RegularGridInterpolator([np.arange(size + 1) for size in shape], padded)
        return map_rows(between, 1024, np.clip(points, 0, shape - 1), padded.shape[-1])

    def quantization_error(self, X: Any) -> float:
        """The mean distance from a row to its nearest prototype."""
        return float(self._errors(X)[0])

    def topographic_error(self, X: Any) -> float:
        """The share of rows whose two nearest prototypes do not touch, even diagonally."""
        return float(self._errors(X)[1])

    def _errors(self, X: Any) -> np.ndarray:
        self._check_fitted()
        shape, flat = self.distance_map_.shape, _flat(self.prototypes_)

        def statistic(block: Any) -> np.ndarray:
            squared = distances_to(_real(block), flat)(0, block.shape[0])
            rows, first = np.arange(block.shape[0]), squared.argmin(axis=0)
            missed = np.sqrt(squared[first, rows]).sum()
            squared[first, rows] = np.inf
            second = squared.argmin(axis=0)
            steps = np.subtract(np.unravel_index(first, shape), np.unravel_index(second, shape))
            return np.array([missed, np.sum(np.abs(steps).max(axis=0) > 1)])

        with running(self.n_jobs):
            table = as_table(X, estimator=self, reset=False)
            return sum_over_rows(statistic, 256, table) / table.shape[0]

    def _widths(self, shape: tuple[int, ...]) -> np.ndarray:
        n_epochs = check_integer("n_epochs", self.n_epochs)
        last = check_number("final_width", self.final_width, strict=True)
        first = max(_FIRST_WIDTH * max(shape), last)
        if self.initial_width is not None:
            first = check_number("initial_width", self.initial_width, last)
        return np.geomspace(last, first, n_epochs)[::-1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def batch_update(table: Any, prototypes: np.ndarray, width: float) -> np.ndarray:
    """Move each prototype to the rows' mean, weighted by how near on the grid their winners are."""
    flat = _flat(prototypes)
    winners, sums = _winners(table, flat), np.empty((len(flat), flat.shape[1] + 1))
    sums[:, :-1] = sums_by_label(table, winners, len(flat), np.zeros(flat.shape[1]))
    sums[:, -1] = np.bincount(winners, minlength=len(flat))
    sums = sums.reshape(*prototypes.shape[:-1], -1)
    for axis, size in enumerate(prototypes.shape[:-1]):  # a Gaussian is a product over the axes
        steps = np.arange(size)
        nearness = np.exp(-(((steps[:, None] - steps) / width) ** 2) / 2)
        nearness[nearness < 1e-30] = 0
        lines = sums.reshape(-1, size, math.prod(sums.shape[axis + 1 :]))
        sums = (nearness @ lines).reshape(sums.shape)
    return np.divide(
        sums[..., :-1], sums[..., -1:], out=prototypes.copy(), where=sums[..., -1:] > 0
    )


def _winners(table: Any, flat: np.ndarray) -> np.ndarray:
    if table.dtype.kind == "f":
        return nearest_centres(table, flat)

    def apply(block: np.ndarray) -> np.ndarray:
        return nearest_centres(_real(block), flat)[:, None]

    return map_rows(apply, 4 * chunk_rows(table, len(flat)), table, 1, np.int32)[:, 0]


def _flat(prototypes: np.ndarray) -> np.ndarray:
    return prototypes.reshape(-1, prototypes.shape[-1])


def _real(block: Any) -> Any:
    return block if block.dtype.kind == "f" else block.astype(np.float64)


def _distance_map(prototypes: np.ndarray) -> np.ndarray:
    sums, counts = np.zeros((2, *prototypes.shape[:-1]))
    for axis in range(sums.ndim):
        gaps = np.linalg.norm(np.diff(prototypes, axis=axis), axis=-1)
        for side in (slice(1, None), slice(-1)):
            ends = (slice(None),) * axis + (side,)
            sums[ends] += gaps
            counts[ends] += 1
    return sums / np.maximum(counts, 1)
