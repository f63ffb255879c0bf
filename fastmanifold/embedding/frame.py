"""Centred, unit-free coordinates, in which a model's constants mean the same on any data."""

from typing import Any, NamedTuple

import numpy as np

from fastmanifold.linalg.principal_axes import mean_and_squares
from fastmanifold.linalg.row_blocks import dense, shifted


class Frame(NamedTuple):
    """In the frame, the rows' mean squared length is 1. `n_varying` counts non-constant columns."""

    mean: np.ndarray
    unit: float
    n_varying: int

    @classmethod
    def of(cls, table: Any) -> Frame:
        mean, squares = mean_and_squares(table)
        if not squares.any():
            raise ValueError(
                "All rows of X are equal, so there is no shape to fit. Pass other rows."
            )
        return cls(
            mean, float(np.sqrt(squares.sum() / table.shape[0])), int(np.count_nonzero(squares))
        )

    def enter(self, block: Any) -> np.ndarray:
        """Some rows of data in the frame, as a new dense float64 array."""
        points = shifted(dense(block), self.mean)
        points *= 1 / self.unit
        return points

    def leave(self, points: np.ndarray) -> np.ndarray:
        """Points of the frame in the data's own coordinates."""
        return points * self.unit + self.mean
