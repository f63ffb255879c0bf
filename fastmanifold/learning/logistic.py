"""Logistic regression."""

from typing import Any

import numpy as np

from fastmanifold.learning.linear_model import LinearModel
from fastmanifold.learning.model import Classifier
from fastmanifold.learning.samples import as_sample_weight
from fastmanifold.learning.scaling import reciprocal
from fastmanifold.validation import Seed, check_choice, check_number


class LogisticRegression(Classifier, LinearModel):
    """Logistic regression for two or more classes.

    The cost over m rows is the mean cross-entropy plus ‖θ‖² / (2mC), with the intercept
    unpenalised.

    Parameters
    ----------
    C : float, default 1
        The inverse of the penalty, as in scikit-learn; `numpy.inf` for none.
    multi_class : {"multinomial", "ovr"}, default "multinomial"
        One softmax model, or one model for each class against the rest, fitted together.
    class_weight : dict, "balanced" or None
        Multiplies the weight of each row by that of its class.
    solver : {"lbfgs", "bfgs", "cg", "gd", "adam"}, default "lbfgs"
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
    tol : float, default 1e-6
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
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_terms), or (1, n_terms) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,)
    loss_curve_ : ndarray of shape (n_iter_,)
        The cost after each step; `loss_` is the last.

    Examples
    --------
    >>> from fastmanifold import LogisticRegression
    >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
    >>> LogisticRegression(C=float("inf")).fit(X, y).predict_proba([[1]]).round(3)
    array([[0.25, 0.75]])
    """

    def __init__(
        self, *, C: float = 1.0, multi_class: str = "multinomial",
        class_weight: dict[Any, float] | str | None = None, solver: str = "lbfgs",
        degree: int = 1, fit_intercept: bool = True, scaling: str | None = "auto",
        learning_rate: float | str = "auto", max_iter: int = 1000, tol: float = 1e-6,
        batch_size: int | str = "auto", warm_start: bool = False, random_state: Seed = None,
        n_jobs: int | None = None, verbose: bool = False,
    ) -> None:  # fmt: skip
        self.C, self.multi_class, self.class_weight = C, multi_class, class_weight
        self.solver, self.degree, self.fit_intercept = solver, degree, fit_intercept
        self.scaling, self.learning_rate = scaling, learning_rate
        self.max_iter, self.tol, self.batch_size = max_iter, tol, batch_size
        self.warm_start, self.random_state = warm_start, random_state
        self.n_jobs, self.verbose = n_jobs, verbose

    def _penalty(self) -> float:
        return 0.0 if np.inf == self.C else 1 / check_number("C, unless inf,", self.C, strict=True)

    def _is_softmax(self) -> bool:
        return check_choice("multi_class", self.multi_class, ("multinomial", "ovr")) != "ovr"

    def _reweigh(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        given, classes, numbers = self.class_weight, self.classes_.tolist(), targets[:, 0]
        if given is None:
            return weights
        if isinstance(given, dict):
            if not set(given) <= set(classes) and not set(classes) <= set(given):
                raise ValueError(f"class_weight names {list(given)}, but the classes are {classes}")
            factors = np.array([check_number("class_weight", given.get(c, 1.0)) for c in classes])
        else:
            check_choice("class_weight, unless a dict,", given, ("balanced", None))
            totals = np.bincount(numbers, weights, len(classes))
            factors = totals.mean() * reciprocal(totals)
        return as_sample_weight(weights * factors[numbers], len(weights))
