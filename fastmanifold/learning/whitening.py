"""The same objective in coordinates where the features are uncorrelated.

Correlated features make a long narrow valley, which takes any optimiser many steps. Whitening the
first layer's weights removes it, and touches neither the data nor the optimum.
"""

import numpy as np
from scipy.linalg import lapack

from fastmanifold.learning.objectives import Objective
from fastmanifold.learning.samples import Block, Samples
from fastmanifold.learning.scaling import Scaling, weighted_rows

# Past this many features, factorising their covariance takes longer than the steps it saves.
_MOST_FEATURES = 2048
# Up to this many, it takes no time worth counting.
_FEW_FEATURES = 256
# The covariance only guides the search, so a sample will do once it costs this many operations...
_COVARIANCE_WORK = 2e9
# ...as long as each feature has this many rows.
_ROWS_PER_FEATURE = 10


def is_worth_whitening(samples: Samples) -> bool:
    """Whether the change of coordinates costs less than a pass over the data."""
    d = samples.n_features
    is_cheap = d * d <= samples.n_rows * samples.values_per_row and d <= _MOST_FEATURES
    return d <= _FEW_FEATURES or is_cheap


def whitening_matrix(
    samples: Samples, scaling: Scaling, variances: np.ndarray, damping: np.ndarray
) -> np.ndarray:
    """T with T (C + diag(damping)) Tᵀ = I, for the covariance C of the scaled features."""
    d = samples.n_features
    stride = max(1, int(samples.n_rows / max(_COVARIANCE_WORK / d**2, _ROWS_PER_FEATURE * d)))
    # A sample's error hides that of float32.
    precision = samples.dtype if stride > 1 else np.dtype(np.float64)
    weight, gram = samples.reduce(
        _sampled_gram,
        scaling.astype(precision),
        stride,
        row_work=(d + 40) * d / stride,
        result_size=4 * d * d,
    )
    covariance = gram / np.float64(weight or 1)
    # A sample can miss a rare feature, whose variance is known all the same.
    diagonal = np.maximum(covariance.diagonal(), variances) + damping
    floor = max(d * np.finfo(precision).eps, 1e4 * np.finfo(samples.dtype).eps ** 2, 1e-13)
    while True:
        np.fill_diagonal(covariance, np.where(diagonal > 0, diagonal * (1 + floor), 1.0))
        factor, failure = lapack.dpotrf(covariance, lower=True)
        if not failure or floor > 1:
            return lapack.dtrtri(factor, lower=True)[0]
        floor *= 100


def _sampled_gram(block: Block, scaling: Scaling, stride: int) -> tuple[float, np.ndarray]:
    rows = weighted_rows(block, np.arange(0, len(block.weights), stride), scaling)
    return block.weights[::stride].sum(), rows.T @ rows


class Whitened:
    """An objective as a function of the move from `start`, with the first layer's whitened."""

    def __init__(
        self, objective: Objective, start: np.ndarray, matrix: np.ndarray, units: int
    ) -> None:
        self.objective, self.start, self.matrix, self.units = objective, start, matrix, units

    def _times(self, vector: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        product = vector.copy()
        weights = product[: self.units * (len(matrix) + 1)].reshape(self.units, -1)[:, 1:]
        weights[:] = weights @ matrix
        return product

    def parameters(self, move: np.ndarray) -> np.ndarray:
        """The objective's own parameters."""
        return self.start + self._times(move, self.matrix)

    def __call__(self, move: np.ndarray) -> tuple[float, np.ndarray]:
        cost, gradient = self.objective(self.parameters(move))
        return cost, self._times(gradient, self.matrix.T)
