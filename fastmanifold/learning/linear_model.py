"""What linear and logistic regression share: one layer, over polynomial features."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.validation import check_is_fitted

from fastmanifold.learning.activations import IDENTITY
from fastmanifold.learning.model import Model
from fastmanifold.learning.passes import Network
from fastmanifold.learning.samples import Samples
from fastmanifold.learning.scaling import describe_features, reciprocal
from fastmanifold.runtime.memory import require
from fastmanifold.validation import as_table, check_choice, check_integer

# (mean / range) ** degree up to this leaves the highest power a few digits of its own.
_FARTHEST_POWER = 1e11


class LinearModel(Model):
    """A network without a hidden layer."""

    degree: int
    fit_intercept: bool
    coef_: np.ndarray
    intercept_: Any

    @property
    def powers_(self) -> np.ndarray:
        """The exponent of each input (columns) in each coefficient's monomial (rows)."""
        check_is_fitted(self)
        return self._monomials().fit(np.zeros((1, self.n_features_in_))).powers_

    def _monomials(self) -> PolynomialFeatures:
        return PolynomialFeatures(self.degree, include_bias=False).set_output(transform="default")

    def _check_features(self, unexpanded: Callable[[], Samples]) -> None:
        """Refuse a column so far from zero that rounding its powers would erase their curvature."""
        if not self._has_expansion():
            return
        columns = describe_features(unexpanded())
        distances = np.abs(columns.mean) * reciprocal(columns.high - columns.low)
        distances *= columns.spread(is_centred=True) > 0
        if distances.max() > _FARTHEST_POWER ** (1 / self.degree):
            column = int(distances.argmax())
            raise ValueError(
                f"Column {column} of X lies too far from zero, for its range, to be raised to "
                f"degree {self.degree} in float64. Subtract its mean, {columns.mean[column]:.6g}."
            )

    def _has_expansion(self) -> bool:
        return check_integer("degree", self.degree) > 1

    def _expand(self, X: Any) -> Any:
        if not self._has_expansion():
            return X
        degree = int(self.degree)
        counts = np.diff(X.indptr) if sparse.issparse(X) else np.full(1, X.shape[1])
        sizes, repeats = np.unique(counts, return_counts=True)
        terms = [math.comb(size + degree, degree) for size in sizes.tolist()]
        n_values = X.shape[0] * np.average(np.array(terms, np.float64), weights=repeats)
        n_values += math.comb(X.shape[1] + degree, degree)
        purpose = f"Expanding {X.shape[1]:,} features to degree {degree}"
        require(12 * n_values, purpose, "Lower the degree, or reduce the features first.")
        with np.errstate(over="ignore", invalid="ignore"):
            expanded = self._monomials().fit_transform(X.astype(np.float64))
        return as_table(expanded, name=f"X raised to degree {degree}")

    def _has_intercept(self) -> bool:
        return check_choice("fit_intercept", self.fit_intercept, (True, False))

    def _network(self, n_features: int, n_outputs: int) -> Network:
        return Network(np.array([n_features, n_outputs]), IDENTITY, self._output(n_outputs))

    def _layers(self) -> list[np.ndarray]:
        weights = np.atleast_2d(self.coef_)
        layer = np.empty((len(weights), weights.shape[1] + 1))
        layer[:, 0], layer[:, 1:] = self.intercept_, weights
        return [layer]

    def _store(self, layers: list[np.ndarray]) -> None:
        self.intercept_, self.coef_ = layers[0][:, 0].copy(), layers[0][:, 1:].copy()
