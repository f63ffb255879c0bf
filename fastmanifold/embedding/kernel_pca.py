"""Kernel PCA (Schölkopf, Smola and Müller 1998), exact or from landmarks."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from fastmanifold.embedding.base import retained
from fastmanifold.embedding.kernel_functions import KernelFunction
from fastmanifold.embedding.pairwise_base import AUTO_LANDMARKS, PairwiseEmbedder
from fastmanifold.linalg.inner_products import scale_by_landmarks, scale_exactly
from fastmanifold.linalg.principal_axes import mean_and_squares
from fastmanifold.linalg.row_blocks import dense, typical_row, working_dtype
from fastmanifold.linalg.scaling import Scaling
from fastmanifold.neighbors.pairwise import check_symmetric
from fastmanifold.validation import Seed, check_choice, check_integer, check_number

_KERNELS = ("linear", "rbf", "poly", "cosine", "precomputed")
# Exponents are differences of terms about this large at most, if float32 is to compute them...
_FLOAT32_EXPONENT = 30
# ...and its result stands if each eigenvalue is above this times √n, 10,000 times its rounding.
_CLEAR_OF_FLOAT32 = 1e-3
_REMEDY = f"Pass n_components, and n_landmarks={AUTO_LANDMARKS}."


class KernelPCA(PairwiseEmbedder):
    """PCA in the feature space of a kernel.

    Parameters
    ----------
    n_components : int, optional
        Axes without a positive eigenvalue are zero. None keeps all the others, which is slow.
    kernel : {"linear", "rbf", "poly", "cosine", "precomputed"}
        For "precomputed", X holds the kernel's values against the training rows.
    gamma : float, optional
        The scale in exp(-γ‖a - b‖²) and (γ a·b + coef0)^degree. By default it is 1 over the rows'
        mean squared distance from their centre (rbf) or from zero (poly). On standardised data
        that is 1 / n_features, as in scikit-learn.
    degree, coef0 : float
        Of the polynomial kernel.
    n_landmarks : int, "auto" or None
        Work within the span of this many random rows, which approximates the embedding in linear
        memory. None is exact. "auto" is exact up to 20,000 rows, and takes 1,024 beyond. The
        linear and cosine kernels are always exact.
    fit_inverse_transform, eigen_solver
        Accepted as in scikit-learn, and without effect: the inverse is always there, and the
        eigenvectors are always converged.
    n_jobs : int, optional
        Threads; all cores by default.
    random_state : int, Generator or RandomState, optional
        Seeds the landmarks. The default gives the same result on every run.
    verbose : bool
        Show progress and each stage's time on stderr.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    eigenvalues_, eigenvectors_ : ndarrays
        Of the centred kernel matrix.
    gamma_ : float or None
    n_landmarks_ : int or None
        None where the result is exact.

    Examples
    --------
    >>> import numpy as np
    >>> angles = np.linspace(0, 2 * np.pi, 50, endpoint=False)
    >>> ring = np.c_[np.cos(angles), np.sin(angles)]
    >>> side = KernelPCA(1, kernel="rbf", gamma=0.5).fit_transform(np.r_[ring, 4 * ring]) > 0
    >>> bool(side[:50].all() != side[50:].any())
    True
    """

    gamma_: float | None
    _function: KernelFunction | None

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: str = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        n_landmarks: int | str | None = "auto",
        fit_inverse_transform: bool = False,
        eigen_solver: str = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.n_landmarks = n_landmarks
        self.fit_inverse_transform = fit_inverse_transform
        self.eigen_solver = eigen_solver
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, table: Any, y: Any) -> np.ndarray:
        return super()._fit(
            table if self.kernel in ("linear", "precomputed") else retained(table), y
        )

    def _scale(self, table: Any, landmarks: np.ndarray | None) -> Scaling:
        self._columns = landmarks
        if self.kernel == "precomputed":
            check_symmetric(table, "kernel")
        else:
            self._function = self._choose_function(table, is_exact=landmarks is None)
        found = self._solve(table, landmarks)
        is_faint = found.eigenvalues[-1] < _CLEAR_OF_FLOAT32 * np.sqrt(table.shape[0])
        if is_faint and self._function is not None and self._function.is_single:
            self._function = self._function._replace(is_single=False)
            return self._solve(table, landmarks)
        return found

    def _solve(self, table: Any, landmarks: np.ndarray | None) -> Scaling:
        function = self._function
        if function is not None:
            self._fitted = function.prepare(table if landmarks is None else table[landmarks])
        if landmarks is not None:
            among = self._inner_products(table[landmarks])
            return scale_by_landmarks(self._inner_products, table, among, self.n_components)
        dtype = working_dtype(table) if function is None else function.dtype

        def strip(start: int, stop: int) -> np.ndarray:
            if function is None:
                return np.array(dense(table[start:stop, :stop]), dtype, order="C")
            rows = self._fitted
            return function.between(rows.part(slice(start, stop)), rows.part(slice(stop)))

        return scale_exactly(strip, table.shape[0], self.n_components, dtype, _REMEDY)

    def _inner_products(self, block: Any) -> np.ndarray:
        if self._function is None:
            given = block if self._columns is None else block[:, self._columns]
            return dense(given).astype(np.float64, copy=False)
        if sparse.issparse(block) and not sparse.issparse(self._fitted.rows):
            block = block.toarray()
        return self._function.between(self._function.prepare(block), self._fitted)

    def _linear_features(self, table: Any) -> Any:
        if self.kernel == "cosine":
            return normalize(table.astype(np.float64), copy=False)
        return table if self.kernel == "linear" else None

    def _choose_function(self, table: Any, is_exact: bool) -> KernelFunction:
        mean, squares = mean_and_squares(table)
        variance = squares.sum() / table.shape[0]
        size = variance if self.kernel == "rbf" else variance + mean @ mean
        gamma = self.gamma_ = float(self.gamma or 1 / (size or 1))
        if self.kernel == "poly":
            return KernelFunction(gamma, self.degree, self.coef0, 0 * mean, False)
        is_mild = is_exact and self.n_components and gamma * variance < _FLOAT32_EXPONENT
        is_single = bool(is_mild and table.dtype == np.float32)
        return KernelFunction(gamma, None, 0.0, typical_row(table), is_single)

    def _check_parameters(self) -> None:
        check_choice("kernel", self.kernel, _KERNELS)
        check_choice("eigen_solver", self.eigen_solver, ("auto", "dense", "arpack", "randomized"))
        check_number("degree", self.degree, strict=True)
        check_number("coef0", self.coef0, -np.inf, strict=True)
        if self.n_components is not None:
            check_integer("n_components", self.n_components)
        if self.gamma is not None:
            check_number("gamma", self.gamma, strict=True)
        self.gamma_ = self._function = None

    @property
    def eigenvectors_(self) -> np.ndarray:
        """Unit eigenvectors of the centred kernel matrix, as columns."""
        self._check_fitted()
        return self.embedding_ / np.sqrt(np.where(self.eigenvalues_ > 0, self.eigenvalues_, 1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.pairwise = True, self.kernel == "precomputed"
        return tags
