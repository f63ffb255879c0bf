"""Linear and ridge regression."""

from typing import Any

import numpy as np

from fastmanifold.learning.linear_model import LinearModel
from fastmanifold.learning.model import Regressor
from fastmanifold.learning.samples import Samples
from fastmanifold.learning.training import SOLVERS
from fastmanifold.validation import Seed, check_choice, check_number

# The direct solver factorises a matrix with this many rows in a few seconds at worst.
_MOST_DIRECT_RANK = 2048
# It treats sparse rows as dense, which is worth this many operations and no more.
_MOST_SPARSE_WORK = 2e10


class LinearRegression(Regressor, LinearModel):
    """Least squares for one or several targets, with an optional ridge penalty.

    The cost over m rows is (‖Xθ − y‖² + alpha ‖θ‖²) / (2m), with the intercept unpenalised.

    Parameters
    ----------
    alpha : float, default 0
        The ridge penalty, as in scikit-learn's `Ridge`.
    solver : {"auto", "normal", "gd", "cg", "bfgs", "lbfgs", "adam"}, default "auto"
        "normal" solves directly, and is stable on collinear and badly scaled columns. "auto" is
        "normal" unless X is large in both directions, and then "lbfgs".
    degree : int, default 1
        Fit on all products of up to this many features; `powers_` lists them.
    fit_intercept : bool, default True
    scaling : {"auto", "std", "mean", "max", None}, default "auto"
        The coordinates in which the solver iterates; "auto" also whitens. They change the path,
        not the optimum or the units of the coefficients.
    learning_rate : float or "auto", default "auto"
        For "gd" and "adam". A fixed rate that diverges raises an error naming one that works.
    max_iter : int, default 1000
        The most steps, or epochs of Adam.
    tol : float, default 1e-8
        Stop when the cost's decrease and the standardised gradient are both below it. With 0,
        take `max_iter` steps.
    batch_size : int or "auto", default "auto"
        Rows in a step of Adam; "auto" is 200.
    warm_start : bool, default False
        Start from the fitted coefficients rather than from zero.
    random_state : int, Generator, RandomState or None
        Orders the rows for Adam.
    n_jobs : int or None
        Threads; None is all cores.
    verbose : bool, default False

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,) or (n_targets, n_terms)
    intercept_ : float or ndarray of shape (n_targets,)
    loss_curve_ : ndarray of shape (n_iter_,)
        The cost after each step; `loss_` is the last.

    Examples
    --------
    >>> from fastmanifold import LinearRegression
    >>> model = LinearRegression().fit([[0], [1], [2]], [1, 3, 4])
    >>> model.parameters_.round(3)
    array([1.167, 1.5  ])
    """

    def __init__(
        self, *, alpha: float = 0.0, solver: str = "auto",
        degree: int = 1, fit_intercept: bool = True, scaling: str | None = "auto",
        learning_rate: float | str = "auto", max_iter: int = 1000, tol: float = 1e-8,
        batch_size: int | str = "auto", warm_start: bool = False, random_state: Seed = None,
        n_jobs: int | None = None, verbose: bool = False,
    ) -> None:  # fmt: skip
        self.alpha, self.solver = alpha, solver
        self.degree, self.fit_intercept = degree, fit_intercept
        self.scaling, self.learning_rate = scaling, learning_rate
        self.max_iter, self.tol, self.batch_size = max_iter, tol, batch_size
        self.warm_start, self.random_state = warm_start, random_state
        self.n_jobs, self.verbose = n_jobs, verbose

    def predict(self, X: Any) -> np.ndarray:
        """The fitted values, with one column for each target if y had columns."""
        values = self._respond(X)
        return values[:, 0] if np.ndim(self.coef_) == 1 else values

    def _penalty(self) -> float:
        return check_number("alpha", self.alpha)

    def _solver(self, samples: Samples) -> str:
        if check_choice("solver", self.solver, ("auto", "normal", *SOLVERS)) != "auto":
            return self.solver
        rank = min(samples.n_rows, samples.n_features)
        work = samples.n_rows * samples.n_features * rank if samples.is_sparse else 0
        return "normal" if rank <= _MOST_DIRECT_RANK and work <= _MOST_SPARSE_WORK else "lbfgs"

    def _store(self, layers: list[np.ndarray]) -> None:
        super()._store(layers)
        if self._has_flat_target:
            self.intercept_, self.coef_ = float(self.intercept_[0]), self.coef_[0]
