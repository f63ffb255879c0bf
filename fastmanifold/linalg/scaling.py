"""Classical scaling (Torgerson 1952): coordinates whose distances best match given ones."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from fastmanifold.linalg.lanczos import ConvergenceError, Eigenpairs, Lanczos, Operator, residuals

# Up to this size LAPACK on the dense matrix is the quickest.
DENSE_ROWS = 150
# Distances may be float32, so eigenvalues below this share of the largest are only rounding.
_NEGLIGIBLE = 1e-7
_TOLERANCE, _MAX_RESIDUAL = 1e-7, 1e-5


class Scaling(NamedTuple):
    """A point with squared distances s to the scaled points lies at `s @ axes + origin`.

    Axes without a positive eigenvalue are zero.
    """

    coordinates: np.ndarray
    eigenvalues: np.ndarray
    axes: np.ndarray
    origin: np.ndarray


def scale_matrix(squared: np.ndarray, n_components: int) -> Scaling:
    """Scale a symmetric matrix of squared distances."""
    n = len(squared)
    if n > max(DENSE_ROWS, 6 * n_components):
        return scale_operator(squared.dot, n, n_components)
    wanted = (n - min(n, n_components), n - 1)
    values, vectors = eigh(_inner_products(squared), subset_by_index=wanted, check_finite=False)
    missing = (0, n_components - len(values))
    pairs = Eigenpairs(np.pad(values[::-1], missing), np.pad(vectors[:, ::-1], ((0, 0), missing)))
    return _from_eigenpairs(pairs, squared.mean(axis=1))


def scale_operator(multiply: Operator, n: int, n_components: int) -> Scaling:
    """Scale n points, given products with their symmetric matrix of squared distances."""
    means = multiply(np.full(n, 1 / n))
    # The lift keeps wanted eigenvalues that are zero above the deflated directions, and makes the
    # tolerance relative to the total variance, which is `size`.
    size = means.sum() / 2 or 1.0

    def inner_products(vector: np.ndarray) -> np.ndarray:
        image = multiply(vector)
        return (image - image.mean()) / (-2 * size) + 0.01 * vector

    constant = np.full((1, n), n**-0.5)
    lanczos = Lanczos(inner_products, constant, tolerance=_TOLERANCE, spare_vectors=8)
    lifted = lanczos.largest(n_components)[0]
    if residuals(inner_products, lifted).max() > _MAX_RESIDUAL * lifted.values[0]:
        raise ConvergenceError("Classical scaling did not converge. Are the distances symmetric?")
    return _from_eigenpairs(Eigenpairs((lifted.values - 0.01) * size, lifted.vectors), means)


def negative_share(squared: np.ndarray) -> float:
    """The share of the spectrum, by magnitude, that is negative: 0 for Euclidean distances."""
    values = np.linalg.eigvalsh(_inner_products(squared))
    return float(-values[values < 0].sum() / (np.abs(values).sum() or 1)) + 0.0


def _inner_products(squared: np.ndarray) -> np.ndarray:
    means = squared.mean(axis=1)
    return (means[:, None] + means - means.mean() - squared) / 2


def _from_eigenpairs(pairs: Eigenpairs, mean_squared: np.ndarray) -> Scaling:
    is_real = pairs.values > _NEGLIGIBLE * pairs.values[0]
    values = np.where(is_real, pairs.values, 0)
    lengths, vectors = np.sqrt(values), pairs.vectors - pairs.vectors.mean(axis=0)
    axes = vectors * np.divide(-0.5, lengths, out=np.zeros_like(lengths), where=is_real)
    return Scaling(vectors * lengths, values, axes, -mean_squared @ axes)
