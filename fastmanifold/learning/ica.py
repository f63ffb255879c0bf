"""Independent component analysis."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from fastmanifold.distributed.dispatch import Blockwise
from fastmanifold.linalg.principal_axes import leading_signs, principal_axes
from fastmanifold.linalg.row_blocks import lift, project
from fastmanifold.runtime.progress import stage
from fastmanifold.runtime.refit import all_or_nothing
from fastmanifold.runtime.threads import parallel_for, running
from fastmanifold.validation import (
    Seed,
    as_table,
    check_choice,
    check_integer,
    check_number,
    random_generator,
)

# A step finishes a group of this many values while it is in the second-level cache...
_GROUP_VALUES = 2**15
# ...but takes enough rows to outweigh the matrix that it returns.
_ROWS_PER_SOURCE = 16


def _logcosh(signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """g(signals), and the sum of g′ over each row."""
    bent = np.tanh(signals, out=signals)
    return bent, signals.shape[1] - np.vecdot(bent, bent)


def _exp(signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    squares = signals * signals
    bell = np.exp(-0.5 * squares)
    return signals * bell, np.vecdot(1 - squares, bell)


def _cube(signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return signals * signals * signals, 3 * np.vecdot(signals, signals)


_CONTRASTS = {"logcosh": _logcosh, "exp": _exp, "cube": _cube}


class FastICA(Blockwise, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Separate linearly mixed, non-Gaussian sources (Hyvärinen 1999).

    Sources have unit variance and come strongest first, each signed so that its largest mixing
    weight is positive. Those beyond the rank of X are zero.

    Parameters
    ----------
    n_components : int or None
        None is as many as X has features, or rows if fewer.
    fun : {"logcosh", "exp", "cube"}, default "logcosh"
        The measure of non-Gaussianity.
    whiten : {"unit-variance"}
        Accepted from scikit-learn programs; X is always whitened.
    max_iter : int, default 200
    tol : float, default 1e-4
        Stop when every direction's cosine with its last value is this close to 1.
    random_state : int, Generator, RandomState or None
    n_jobs : int or None
        Threads; None is all cores.
    verbose : bool, default False

    Attributes
    ----------
    components_, whitening_ : ndarray of shape (n_components, n_features)
        From centred rows to the sources, and to the whitened principal components.
    mixing_ : ndarray of shape (n_features, n_components)
    mean_ : ndarray of shape (n_features,)
    n_iter_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from fastmanifold import FastICA
    >>> time = np.linspace(0, 60, 2000)
    >>> voices = np.column_stack([np.sign(np.sin(3.1 * time)), np.sin(2 * time)])
    >>> heard = FastICA().fit_transform(voices @ [[1, 0.5], [0.7, 1]])
    >>> np.corrcoef(heard.T, voices.T).diagonal(2).round(2)
    array([1., 1.])
    """

    def __init__(
        self, n_components: int | None = None, *, fun: str = "logcosh",
        whiten: str = "unit-variance", max_iter: int = 200, tol: float = 1e-4,
        random_state: Seed = None, n_jobs: int | None = None, verbose: bool = False,
    ) -> None:  # fmt: skip
        self.n_components, self.fun, self.whiten = n_components, fun, whiten
        self.max_iter, self.tol, self.random_state = max_iter, tol, random_state
        self.n_jobs, self.verbose = n_jobs, verbose

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Whiten X, then rotate it until its columns are as far from Gaussian as they get."""
        check_choice("whiten", self.whiten, ("unit-variance",))
        with running(self.n_jobs):
            X = as_table(X, estimator=self, min_rows=2)
        wanted = min(X.shape) if self.n_components is None else self.n_components
        if check_integer("n_components", wanted) > X.shape[1]:
            raise ValueError(
                f"n_components={wanted} is more than n_features={X.shape[1]}. Lower n_components."
            )
        with running(self.n_jobs, self.verbose):
            with stage("whitening"):
                pca = principal_axes(X, wanted)
                rank = np.count_nonzero(pca.variances)
                if rank == 0:
                    raise ValueError("All rows of X are equal, so there is nothing to separate.")
                spreads = np.sqrt(pca.variances[:rank, None] * (1 - 1 / X.shape[0]))
                whitening, colouring = pca.axes[:rank] / spreads, pca.axes[:rank] * spreads
                whitened = project(X, pca.mean, whitening.T)
            with stage("rotation"):
                rotation, self.n_iter_ = self._rotate(whitened.T)
        mixing = rotation @ colouring
        order = np.argsort(-np.vecdot(mixing, mixing), kind="stable")
        rotation = (leading_signs(mixing)[:, None] * rotation)[order]
        self.mean_, padding = pca.mean, np.zeros((wanted - rank, X.shape[1]))
        self.whitening_ = np.vstack([whitening, padding])
        self.components_ = np.vstack([rotation @ whitening, padding])
        self.mixing_ = np.vstack([rotation @ colouring, padding]).T
        return self

    def _rotate(self, whitened: np.ndarray) -> tuple[np.ndarray, int]:
        """The fixed point of W ← mean(g(Wz) zᵀ) − mean(g′(Wz)) W, kept orthogonal."""
        contrast = _CONTRASTS[check_choice("fun", self.fun, _CONTRASTS)]
        max_iter, tol = check_integer("max_iter", self.max_iter), check_number("tol", self.tol)
        n_sources, n_rows = whitened.shape
        size = max(_GROUP_VALUES // n_sources, _ROWS_PER_SOURCE * n_sources)
        groups = [whitened[:, first : first + size].copy() for first in range(0, n_rows, size)]

        def step(start: int, stop: int) -> np.ndarray:
            group = groups[start // size]
            bent, slopes = contrast(rotation.astype(group.dtype) @ group)
            return bent @ group.T - slopes[:, None] * rotation

        start = random_generator(self.random_state).standard_normal((n_sources, n_sources))
        floor = 100 * np.finfo(whitened.dtype).eps ** 2 + 1e-14  # turns that are only rounding
        rotation, last_turn = _orthogonal(start), -1.0
        for n_iter in range(1, max_iter + 1):
            before, rotation = rotation, _orthogonal(np.sum(parallel_for(step, n_rows, size), 0))
            turn = 1 - np.abs(np.vecdot(rotation, before)).min()
            # Steps are small near a saddle as well, but there they grow.
            if turn < tol and turn <= max(last_turn, floor) and last_turn < tol**0.5:
                return rotation, n_iter
            last_turn = turn
        if tol:
            warnings.warn(
                f"FastICA did not settle in max_iter={max_iter} steps. Raise max_iter, or lower "
                "n_components: two or more Gaussian sources cannot be told apart.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return rotation, max_iter

    def transform(self, X: Any) -> np.ndarray:
        """The sources of each row."""
        check_is_fitted(self, "components_")
        with running(self.n_jobs):
            X = as_table(X, estimator=self, reset=False, any_order=True)
            return project(X, self.mean_, self.components_.T)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Mix sources back into rows of data."""
        check_is_fitted(self, "components_")
        with running(self.n_jobs):
            sources = as_table(X, accept_sparse=False)
            if sources.shape[1] != (count := self._n_features_out):
                raise ValueError(f"X has {sources.shape[1]} columns, but there are {count} sources")
            return lift(sources, self.mixing_.T, self.mean_)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _orthogonal(matrix: np.ndarray) -> np.ndarray:
    """(W Wᵀ)^(−½) W."""
    left, _, right = np.linalg.svd(matrix)
    return left @ right
