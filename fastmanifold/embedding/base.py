"""What every embedder shares: input handling, and maps to and from the embedding."""

from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fastmanifold.distributed.dispatch import Blockwise
from fastmanifold.embedding.local_map import LocalMap
from fastmanifold.neighbors.dense import DensePoints
from fastmanifold.neighbors.metrics import EUCLIDEAN
from fastmanifold.runtime.refit import all_or_nothing
from fastmanifold.runtime.threads import running
from fastmanifold.validation import (
    as_table,
    check_in_memory,
    check_integer,
    is_dask,
    is_remote,
    refuse_dask,
)
lazy from fastmanifold.distributed.table import RemoteTable

# A model that needs its training rows copies up to this many bytes, and refers to larger arrays.
MAX_COPIED_BYTES = 2**27


class Embedder(Blockwise, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    """A subclass has `n_jobs` and `verbose` parameters, and supplies `_fit` and `_transform`.

    Both receive a table from `validation.as_table`, checked as the estimator's tags allow. For the
    way back, a subclass overrides `_inverse_transform` or calls `_learn_inverse` while fitting.
    """

    n_jobs: int | None
    verbose: bool
    embedding_: np.ndarray
    _inverse: LocalMap | None = None
    # Whether `_transform` can take sparse rows unsorted and with repeats.
    _only_multiplies = False

    @abstractmethod
    def _fit(self, table: Any, y: Any) -> np.ndarray:
        """Learn from the rows and return their embedding."""

    @abstractmethod
    def _transform(self, table: Any) -> np.ndarray:
        """Embed new rows."""

    def _check_distributed(self) -> None:
        """Refuse a Dask array, unless `_fit` can take a `RemoteTable`."""
        refuse_dask(f"{type(self).__name__}.fit")

    def _training_table(self, X: Any, y: Any) -> Any:
        if not is_dask(X):
            if is_dask(y) and self.__sklearn_tags__().target_tags.required:
                check_in_memory("y", y)
            return as_table(X, estimator=self, min_rows=2, **self._accepts)
        self._check_distributed()
        return RemoteTable(X, self, min_rows=2)

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Compute the embedding of X. If that fails, an earlier fit is left as it was."""
        with running(self.n_jobs, self.verbose):
            tags = self.__sklearn_tags__().input_tags
            self._accepts = {"accept_sparse": tags.sparse, "allow_nan": tags.allow_nan}
            self._inverse = None
            self.embedding_ = self._fit(self._training_table(X, y), y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Compute the embedding of X and return it, with one row for each of X."""
        return self.fit(X, y).embedding_.copy()

    def transform(self, X: Any) -> np.ndarray:
        """Embed new rows. Training rows come back as in `embedding_`."""
        self._check_fitted()
        with running(self.n_jobs):
            options = {**self._accepts, "any_order": self._only_multiplies}
            return self._transform(as_table(X, estimator=self, reset=False, **options))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Map points of the embedding back to the space of the data."""
        self._check_fitted()
        points = as_table(X, accept_sparse=False)
        if points.shape[1] != self._n_features_out:
            raise ValueError(
                f"X has {points.shape[1]} columns, but the embedding has {self._n_features_out}. "
                "inverse_transform takes points of the embedding."
            )
        with running(self.n_jobs):
            return self._inverse_transform(points.astype(np.float64, copy=False))

    def interpolate(self, a: Any, b: Any, steps: int = 10) -> np.ndarray:
        """Walk a straight line in the embedding, and return the data-space points along it.

        Parameters
        ----------
        a, b : int or array-like
            The ends: each a training row's position, a point of the embedding, or a row of data.
            Where the embedding is as wide as the data, an array is a point of the embedding.
        steps : int
            How many points to return, the ends included.
        """
        self._check_fitted()
        line = np.linspace(self._locate(a), self._locate(b), check_integer("steps", steps, 2))
        return self.inverse_transform(line)

    def _inverse_transform(self, points: np.ndarray) -> np.ndarray:
        if self._inverse is None:
            raise ValueError(
                "This model was fitted on precomputed values, so it knows no features to map back "
                "to. Fit it on the features to use inverse_transform or interpolate."
            )
        return self._inverse(points)

    def _learn_inverse(
        self, table: Any, embedding: np.ndarray, groups: np.ndarray | None = None
    ) -> None:
        """Map back by local reconstruction, within a group and ignoring rows of group -1."""
        source = DensePoints(np.array(embedding, np.float64, order="C"), EUCLIDEAN)
        self._inverse = LocalMap(
            source if groups is None else source.subset(groups >= 0), table, groups
        )

    def _locate(self, end: Any) -> np.ndarray:
        n_rows, width = self.embedding_.shape
        if isinstance(end, Integral):
            if not -n_rows <= int(end) < n_rows:
                raise ValueError(
                    f"Row {end} is out of range: the model was fitted on {n_rows} rows."
                )
            return np.asarray(self.embedding_[int(end)])
        check_in_memory("end", end)
        point = np.ravel(end.toarray() if sparse.issparse(end) else end)
        if len(point) not in (width, self.n_features_in_):
            raise ValueError(
                f"An end of the line has {len(point)} values. Pass a row number, {width} embedding "
                f"coordinates or {self.n_features_in_} features."
            )
        table = as_table(point[None], name="An end of the line")
        with running(self.n_jobs):
            return (table if len(point) == width else self._transform(table))[0]

    def _check_fitted(self) -> None:
        if not hasattr(self, "embedding_"):  # the full check costs more than a row's transform
            check_is_fitted(self, "embedding_")

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]


def retained(table: Any) -> Any:
    """The table as a model should keep it: safe from later edits unless it is too large to copy."""
    # Sparse tables are copies already.
    if sparse.issparse(table) or is_remote(table) or table.nbytes > MAX_COPIED_BYTES:
        return table
    copy = table.copy()
    copy.flags.writeable = False
    return copy
