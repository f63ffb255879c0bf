"""The RBF and polynomial kernels, on blocks of dense or sparse rows."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastmanifold.linalg.products import dense_product
from fastmanifold.linalg.row_blocks import shifted

# Smaller values add nothing, and near underflow they slow every later product.
_LEAST_EXPONENT = -50.0


class Prepared(NamedTuple):
    """Rows in the form that a kernel compares, and half their squared lengths."""

    rows: Any
    halves: np.ndarray

    def part(self, positions: Any) -> Prepared:
        return Prepared(self.rows[positions], self.halves[positions])


class KernelFunction(NamedTuple):
    """exp(-γ‖a - b‖²) where `degree` is None, and (γ a·b + coef0)^degree otherwise."""

    gamma: float
    degree: float | None
    coef0: float
    origin: np.ndarray
    is_single: bool

    @property
    def dtype(self) -> type[np.floating]:
        return np.float32 if self.is_single else np.float64

    def prepare(self, block: Any) -> Prepared:
        scale = np.sqrt(self.gamma * (2 if self.degree is None else 1))
        rows = shifted(block, self.origin.astype(self.dtype)) * self.dtype(scale)
        rows = rows.astype(self.dtype, copy=False)
        squares = rows.power(2).sum(axis=1) if sparse.issparse(rows) else np.vecdot(rows, rows)
        return Prepared(rows, squares / 2)

    def between(self, left: Prepared, right: Prepared) -> np.ndarray:
        values = np.ascontiguousarray(dense_product(left.rows, right.rows.T), self.dtype)
        if self.degree is None:
            values -= left.halves[:, None]
            values -= right.halves
            return np.exp(np.clip(values, _LEAST_EXPONENT, 0, out=values), out=values)
        values += self.coef0
        if self.degree == 3:  # the default, for which NumPy has no fast power
            return np.multiply(values, values * values, out=values)
        if self.degree % 1 and values.min() < 0:
            raise ValueError(
                f"degree={self.degree} is a fractional power of a negative value here. Use a whole "
                "degree, or raise coef0."
            )
        values **= self.degree
        return values
