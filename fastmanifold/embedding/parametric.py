"""An embedding turned into a function."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags

from fastmanifold.embedding.base import Embedder
from fastmanifold.embedding.isomap import Isomap
from fastmanifold.learning.gaps import Gaps, find_gaps
from fastmanifold.learning.network import MLPRegressor
from fastmanifold.runtime.memory import require
from fastmanifold.runtime.progress import stage
from fastmanifold.validation import Seed, as_table, check_choice

# The default network sees about this many rows in training, within these bounds on its epochs.
_ROWS_SEEN, _FEWEST_EPOCHS, _MOST_EPOCHS = 10**6, 10, 1000


class ParametricEmbedding(Embedder):
    """Embed the data, then learn the map to the embedding and the map back.

    A new point then costs one forward pass, and neither the training rows nor the fitted embedder
    are kept. Where far outliers or clusters leave long empty stretches, a network is shown
    coordinates in which those are shortened.

    Parameters
    ----------
    embedder : estimator with `fit_transform`, default `Isomap()`
    regressor : estimator with `fit` and `predict` for several targets
        A copy learns each direction. The default is an `MLPRegressor` of 3 × 64 units.
    fit_inverse : bool, default True
        Whether to learn the map back, which has an output for every feature.
    random_state : int, Generator, RandomState or None
        Seeds the default embedder and regressor.
    n_jobs : int or None
        Threads; None is all cores.
    verbose : bool, default False

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The regressor's output for the training rows, and so equal to their `transform`.
    target_embedding_ : ndarray of shape (n_rows, n_components)
        The embedder's coordinates, toward which the regressor was trained.
    fidelity_ : ndarray of shape (n_components,)
        The R² of each axis of `embedding_` against its target.
    regressor_, inverse_regressor_ : estimator

    Examples
    --------
    >>> from fastmanifold import Isomap, ParametricEmbedding, datasets
    >>> X, _ = datasets.make_swiss_roll(1500, random_state=0)
    >>> model = ParametricEmbedding(Isomap()).fit(X)
    >>> bool(model.fidelity_.min() > 0.99), model.transform(X[:5]).shape
    (True, (5, 2))
    """

    def __init__(
        self, embedder: Any = None, regressor: Any = None, *, fit_inverse: bool = True,
        random_state: Seed = None, n_jobs: int | None = None, verbose: bool = False,
    ) -> None:  # fmt: skip
        self.embedder, self.regressor, self.fit_inverse = embedder, regressor, fit_inverse
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose

    def _fit(self, table: Any, y: Any) -> np.ndarray:
        embedder, regressor = self._embedder(), self._regressor(table.shape[0])
        if check_choice("fit_inverse", self.fit_inverse, (True, False)):
            n_bytes = 8 * table.shape[0] * table.shape[1] * (2 if sparse.issparse(table) else 1)
            require(n_bytes, "Learning the map back to X", "Pass fit_inverse=False.")
        coordinates = as_table(
            embedder.fit_transform(table, y), accept_sparse=False, name="The embedding"
        )
        self.target_embedding_ = target = coordinates.astype(np.float64)
        with stage("map"):
            is_network = isinstance(regressor, MLPRegressor) and np.size(
                regressor.hidden_layer_sizes
            )
            self._data_gaps = find_gaps(table) if is_network else Gaps([], [], [])
            self._embedding_gaps = find_gaps(target) if is_network else Gaps([], [], [])
            rows = self._data_gaps.close(table)
            self.regressor_ = _fitted(regressor, rows, self._embedding_gaps.close(target))
            embedding = self._transform(table)
        variances = target.var(axis=0)
        errors = np.mean((embedding - target) ** 2, axis=0)
        self.fidelity_ = 1 - errors / np.where(variances > 0, variances, np.inf)
        self.inverse_regressor_ = None
        if self.fit_inverse:
            with stage("inverse map"):
                points = self._embedding_gaps.close(embedding)
                rows = rows.toarray() if sparse.issparse(rows) else rows
                self.inverse_regressor_ = _fitted(regressor, points, rows)
        return embedding

    def _transform(self, table: Any) -> np.ndarray:
        rows = self._data_gaps.close(table)
        return self._embedding_gaps.reopen(_predicted(self.regressor_, rows))

    def _inverse_transform(self, points: np.ndarray) -> np.ndarray:
        if self.inverse_regressor_ is None:
            raise ValueError("This model has no map back. Fit it with fit_inverse=True.")
        points = self._embedding_gaps.close(points)
        return self._data_gaps.reopen(_predicted(self.inverse_regressor_, points))

    def _embedder(self) -> Any:
        if self.embedder is None:
            return Isomap(random_state=self.random_state)
        if not hasattr(self.embedder, "fit_transform"):
            raise ValueError(f"embedder must have fit_transform; got {self.embedder!r}")
        if get_tags(self.embedder).input_tags.pairwise:
            raise ValueError(
                "The embedder takes precomputed values, but a map is learned from features. "
                "Give it a metric, and pass the features."
            )
        return clone(self.embedder)

    def _regressor(self, n_rows: int) -> Any:
        if self.regressor is None:
            epochs = min(max(_ROWS_SEEN // n_rows, _FEWEST_EPOCHS), _MOST_EPOCHS)
            return MLPRegressor(
                (64, 64, 64), max_iter=epochs, tol=0, random_state=self.random_state
            )
        if not hasattr(self.regressor, "predict"):
            raise ValueError(f"regressor must have fit and predict; got {self.regressor!r}")
        return self.regressor

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        parts = (self.embedder, self.regressor)
        given = [get_tags(part) for part in parts if hasattr(part, "__sklearn_tags__")]
        tags.input_tags.sparse = all(part.input_tags.sparse for part in given)
        return tags


def _fitted(regressor: Any, inputs: Any, targets: np.ndarray) -> Any:
    return clone(regressor).fit(inputs, targets[:, 0] if targets.shape[1] == 1 else targets)


def _predicted(regressor: Any, inputs: Any) -> np.ndarray:
    return np.asarray(regressor.predict(inputs), np.float64).reshape(inputs.shape[0], -1)
