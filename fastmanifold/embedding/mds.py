"""Metric multidimensional scaling by stress (Duda and Hart 1973; Sammon 1969)."""

import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastmanifold.embedding.base import Embedder, retained
from fastmanifold.embedding.classical_mds import ClassicalMDS
from fastmanifold.embedding.signs import axis_signs
from fastmanifold.embedding.stress import Strip, pair_weights, settle
from fastmanifold.embedding.stress_descent import Pairs
from fastmanifold.embedding.stress_escape import descend_and_escape
from fastmanifold.embedding.stress_start import classical_start, nudged
from fastmanifold.linalg.row_blocks import map_rows
from fastmanifold.neighbors.metrics import EUCLIDEAN, resolve_metric
from fastmanifold.neighbors.pairwise import (
    all_distances,
    check_not_negative,
    check_symmetric,
    distances_between,
)
from fastmanifold.neighbors.search import make_space
from fastmanifold.runtime.progress import stage
from fastmanifold.runtime.threads import rows_per_chunk, running
from fastmanifold.validation import (
    Seed,
    as_table,
    check_choice,
    check_integer,
    check_number,
    random_generator,
)

# Each criterion weighs a pair by 1 over this power of its dissimilarity.
_POWERS = {"ee": 0, "sammon": 1, "ff": 2}
# Beyond this many rows, the start comes from that many landmarks.
_EXACT_START_ROWS = 5000
# A start with less stress than this is an exact fit, which a nudge could only spoil.
_EXACT = 1e-20


class MDS(Embedder):
    """Coordinates whose distances e match the dissimilarities δ, by least squares.

    Parameters
    ----------
    n_components : int
    stress : {"ee", "ff", "sammon"}
        "ee" is Σ(e-δ)² / Σδ², "ff" is Σ((e-δ)/δ)² and "sammon" is Σ(e-δ)²/δ / Σδ, over all pairs.
        The last two favour small distances, and leave out pairs with δ = 0.
    metric : str
        "euclidean", "minkowski", "manhattan", "chebyshev", "cosine", "correlation" or
        "precomputed". A precomputed NaN is unknown, and so is any zero of a sparse matrix.
    p : float
        The power of the Minkowski metric.
    init : {"classical_mds", "random"}
        The first start. Any others are random.
    n_init : int
        Descend from this many starts, and keep the lowest stress.
    max_iter : int
        Most steps of each descent.
    eps : float
        A descent ends once a step lowers the stress by less than about this share of it.
    n_jobs : int, optional
        Threads; all cores by default.
    random_state : int, Generator or RandomState, optional
        Seeds the starts. The default gives the same result on every run.
    verbose : bool
        Show progress and each stage's time on stderr.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    stress_ : float
        The criterion reached.
    raw_stress_ : float
        The same before dividing by Σδ² or Σδ. For "ee", this is scikit-learn's `stress_`.
    n_iter_ : int
    dissimilarity_matrix_ : ndarray of shape (n_samples, n_samples)
        Computed on request.

    Examples
    --------
    >>> no_triangle = [[0, 1, 3], [1, 0, 1], [3, 1, 0]]
    >>> round(1 / MDS(stress="sammon", metric="precomputed").fit(no_triangle).stress_, 3)
    25.0
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        stress: str = "ee",
        metric: str = "euclidean",
        p: float = 2,
        init: str = "classical_mds",
        n_init: int = 1,
        max_iter: int = 1000,
        eps: float = 1e-6,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.stress = stress
        self.metric = metric
        self.p = p
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.eps = eps
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, init: Any = None, weights: Any = None) -> Self:
        """Compute the embedding of X.

        `init` is a first start, of shape (n_samples, n_components). `weights` is a symmetric
        (n_samples, n_samples) array that multiplies each pair's terms; zero leaves a pair out.
        """
        return super().fit(X, (init, weights))

    def fit_transform(self, X: Any, y: Any = None, init: Any = None, weights: Any = None) -> Any:
        """Compute the embedding of X as `fit` does, and return it."""
        return self.fit(X, y, init, weights).embedding_.copy()

    def _fit(self, table: Any, y: Any) -> np.ndarray:
        self._check_parameters()
        table, (init, weights) = retained(table), y
        self._space = make_space(table, resolve_metric(self.metric, self.p))
        if self.metric == "precomputed":
            check_not_negative(table, "precomputed distance")
            check_symmetric(table, "distances", zeros_are_unknown=True)
        with stage("dissimilarities"):
            pairs = Pairs(self._space, _checked_weights(weights, table.shape[0]), self._power)
        with stage("descent"):
            descents = [
                descend_and_escape(pairs, start, self.eps, self.max_iter)
                for start in self._starts(pairs, table, init)
            ]
        embedding, _, n_steps, has_converged = min(descents, key=lambda found: found.stress)
        self.n_iter_ = max(1, n_steps)
        if not has_converged:
            message = (
                f"The stress was still falling after max_iter={self.max_iter} steps. Raise it."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

        self._hashes, self._hashed_rows, which = np.unique(_hash_rows(table), True, True)
        if weights is None:  # equal rows end within the tolerance of each other; make that exact
            embedding = embedding[self._hashed_rows[which]]
        embedding = np.ascontiguousarray(embedding - embedding.mean(axis=0))
        embedding *= 1 if init is not None else axis_signs(embedding)
        self._coordinates = np.ascontiguousarray(embedding.T)
        self.raw_stress_ = pairs.stress(self._coordinates)[0]
        self.stress_ = self.raw_stress_ / (1 if self.stress == "ff" else pairs.size)
        if self.metric != "precomputed":
            self._learn_inverse(table, embedding)
        return embedding

    def _starts(self, pairs: Pairs, table: Any, init: Any) -> Iterator[np.ndarray]:
        rng, shape = random_generator(self.random_state), (table.shape[0], self.n_components)
        landmarks = max(_EXACT_START_ROWS, 2 * self.n_components)
        classical = ClassicalMDS(
            self.n_components, metric=self.metric, p=self.p, n_landmarks=landmarks
        )
        first = classical_start(pairs, classical, table)  # which also refuses unconnected rows
        spread = first.std()
        if init is not None:
            first = as_table(init, name="init", accept_sparse=False).astype(np.float64)
            if first.shape != shape:
                raise ValueError(f"init must have shape {shape}; got {first.shape}.")
        elif self.init == "random":
            first = rng.normal(0, spread, shape)
        is_exact = pairs.stress(np.ascontiguousarray(first.T))[0] < _EXACT * pairs.size
        yield first if is_exact else nudged(pairs, first, rng)
        for _ in range(self.n_init - 1):
            yield rng.normal(0, spread, shape)

    def _transform(self, table: Any) -> np.ndarray:
        if self.metric == "precomputed":
            check_not_negative(table, "precomputed distance")
        rows = max(4, rows_per_chunk(8 * len(self._space)))
        return map_rows(self._place, rows, table, len(self._coordinates))

    def _place(self, block: Any) -> np.ndarray:
        """Each new row starts at its nearest fitted one, and minimises its own stress."""
        targets = distances_between(self._space.as_queries(block), self._space)
        known = np.nan_to_num(targets, nan=np.inf) if self.metric == "precomputed" else targets
        nearest, hashes = known.argmin(axis=1), _hash_rows(block)
        gaps = known[np.arange(len(known)), nearest]
        match = np.searchsorted(self._hashes[:-1], hashes)
        is_fitted = (self._hashes[match] == hashes) & (hashes != 0)
        if (np.isinf(gaps) & ~is_fitted).any():
            raise ValueError("A row has no finite distance to any fitted row, so it has no place.")
        points = self.embedding_[np.where(is_fitted, self._hashed_rows[match], nearest)]
        if (is_new := ~is_fitted & (gaps > 0)).any():
            moving = points[is_new]
            strip = Strip(0, targets[is_new], np.empty((len(moving), 0)))
            settle(strip.targets, pair_weights(strip, self._power), self._coordinates, moving)
            points[is_new] = moving
        return points

    def _check_parameters(self) -> None:
        self._power = _POWERS[check_choice("stress", self.stress, _POWERS)]
        check_choice("init", self.init, ("classical_mds", "random"))
        check_number("eps", self.eps)
        for name in ("n_components", "n_init", "max_iter"):
            check_integer(name, getattr(self, name))

    @property
    def dissimilarity_matrix_(self) -> np.ndarray:
        """The distances between all fitted rows."""
        self._check_fitted()
        with running(self.n_jobs):
            return all_distances(self._space)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.sparse = True
        inputs.pairwise = inputs.positive_only = inputs.allow_nan = self.metric == "precomputed"
        return tags


def _hash_rows(table: Any) -> Any:
    """Hashes by which a fitted row is known again."""
    return make_space(table, EUCLIDEAN).row_hashes()


def _checked_weights(weights: Any, n_rows: int) -> np.ndarray | None:
    if weights is None:
        return None
    table = as_table(weights, name="weights", accept_sparse=False)
    if table.shape != (n_rows, n_rows):
        raise ValueError(
            f"weights needs one value per pair, {(n_rows, n_rows)}; got {table.shape}."
        )
    check_not_negative(table, "weight")
    check_symmetric(table, "weights")
    return table
