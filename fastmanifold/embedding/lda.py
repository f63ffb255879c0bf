"""Linear discriminant analysis (Fisher 1936), as a projection and as a classifier."""

from typing import Any

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from fastmanifold.embedding.base import Embedder
from fastmanifold.linalg.discriminants import (
    class_means,
    discriminants,
    estimate_shrinkage,
    hides_a_difference,
    within_classes,
)
from fastmanifold.linalg.row_blocks import largest_columns, lift, project
from fastmanifold.runtime.progress import stage
from fastmanifold.runtime.threads import running
from fastmanifold.validation import as_table, check_choice, check_integer, check_number


class LinearDiscriminantAnalysis(ClassifierMixin, Embedder):
    """The projection that sets class means farthest apart, relative to the spread within them.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}
        Accepted as in scikit-learn, and without effect.
    shrinkage : None, "auto" or float
        How far, from 0 to 1, to move the within-class covariance toward a multiple of the identity.
        "auto" estimates that on standardised columns. None shrinks only where the classes differ
        in a direction without variance, as they do when there are more columns than rows.
    priors : array-like of shape (n_classes,), optional
        The classes' probabilities; by default their shares of the rows.
    n_components : int, optional
        At most, and by default, min(n_classes - 1, n_features).
    store_covariance : bool
        Keep the within-class covariance, before shrinkage, as `covariance_`.
    tol : float
        A direction whose standardised spread within classes is below this has no variance.
    n_jobs : int, optional
        Threads; all cores by default.
    verbose : bool
        Show progress and each stage's time on stderr.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    scalings_ : ndarray of shape (n_features, min(n_classes - 1, n_features))
        The discriminants, scaled to unit variance within classes.
    coef_, intercept_ : ndarrays
        `decision_function` as a linear map.
    classes_, priors_, means_, xbar_, explained_variance_ratio_ : ndarrays
    shrinkage_ : float
        The shrinkage used.

    Examples
    --------
    >>> X, y = [[0, 0], [1, 1], [2, 1], [0, 3], [1, 3], [2, 5]], list("aaabbb")
    >>> LinearDiscriminantAnalysis().fit(X, y).predict([[4, 2], [0, 2]]).tolist()
    ['a', 'b']
    """

    _only_multiplies = True

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Any = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        *,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit(self, table: Any, y: Any) -> np.ndarray:
        check_choice("solver", self.solver, ("svd", "lsqr", "eigen"))
        tol, shrinkage = check_number("tol", self.tol, strict=True), self._given_shrinkage()
        labels, counts = self._learn_classes(table, y)
        most = min(len(counts) - 1, table.shape[1])
        count = (
            most if self.n_components is None else check_integer("n_components", self.n_components)
        )
        if count > most:
            raise ValueError(
                f"n_components={count} is too many for {len(counts)} classes and "
                f"{table.shape[1]} feature(s). Use at most {most}."
            )

        with stage("class scatter"):
            self.means_ = class_means(table, labels, counts)
            within = within_classes(table, labels, self.means_, standardise=not shrinkage)
        self.xbar_ = self.means_[0] + self.priors_ @ (self.means_ - self.means_[0])
        offsets = self.means_ - self.xbar_
        if self.shrinkage == "auto" or (not shrinkage and hides_a_difference(within, offsets, tol)):
            shrinkage = estimate_shrinkage(within, len(labels))
        found = discriminants(within, np.sqrt(self.priors_)[:, None] * offsets, shrinkage, tol)

        self.scalings_, self._patterns = found.scalings[:, :most], found.patterns[:count]
        self.explained_variance_ratio_ = found.separations[:count] / (found.separations.sum() or 1)
        self.shrinkage_ = shrinkage
        if self.store_covariance:
            self.covariance_ = within.covariance()
        self._learn_decisions(offsets @ self.scalings_)
        return self._transform(table)

    def _transform(self, table: Any) -> np.ndarray:
        return project(table, self.xbar_, self.scalings_[:, : len(self._patterns)])

    def _inverse_transform(self, points: np.ndarray) -> np.ndarray:
        return lift(points, self._patterns, self.xbar_)

    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's log posterior up to a constant; for two classes, the second's log odds."""
        self._check_fitted()
        with running(self.n_jobs):
            table = as_table(X, estimator=self, reset=False, any_order=True)
            scores = project(table, self.xbar_, self.coef_.T) + self._bias
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        scores = self.decision_function(X)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else largest_columns(scores))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The log probability of each class, for each row."""
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return special.log_expit(np.c_[-scores, scores])
        return special.log_softmax(scores, axis=1)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, for each row."""
        return np.exp(self.predict_log_proba(X))

    def _given_shrinkage(self) -> float:
        if self.shrinkage in (None, "auto"):
            return 0.0
        if (shrinkage := check_number("shrinkage", self.shrinkage)) > 1:
            raise ValueError(f"shrinkage must be None, 'auto' or from 0 to 1; got {shrinkage!r}")
        return shrinkage

    def _learn_classes(self, table: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        if y is None:
            raise ValueError(
                "LinearDiscriminantAnalysis requires y to be passed, but the target y is None."
            )
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_consistent_length(table, y)
        check_classification_targets(y)
        self.classes_, labels, counts = np.unique(y, return_inverse=True, return_counts=True)
        if not 2 <= len(counts) < len(y):
            raise ValueError(
                f"y has {len(counts)} class(es) in {len(y)} rows. Discriminants need at least two "
                "classes, and more rows than classes."
            )
        priors = np.array(counts if self.priors is None else self.priors, np.float64)
        if priors.shape != counts.shape or not (priors.min() >= 0 and 0 < priors.sum() < np.inf):
            raise ValueError(
                f"priors must hold a non-negative number for each of the {len(counts)} classes; "
                f"got {self.priors!r}"
            )
        self.priors_ = priors / priors.sum()
        return labels, counts

    def _learn_decisions(self, centres: np.ndarray) -> None:
        """The nearest class centre in the discriminants' space wins, less its log prior."""
        with np.errstate(divide="ignore"):
            bias = np.log(self.priors_) - np.vecdot(centres, centres) / 2
        coef = centres @ self.scalings_.T
        if len(centres) == 2:
            coef, bias = np.diff(coef, axis=0), np.diff(bias)
        self.coef_, self._bias, self.intercept_ = coef, bias, bias - coef @ self.xbar_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
