"""The choice of the number of neighbours.

Scoring each fit against its own graph would flatter large k, whose paths are only straight lines,
and small k, whose paths are the fit's own zigzags. So all fits are scored against one graph: the
candidate whose path lengths lie flattest in the wanted dimensions, which a shortcut would prevent.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.base import clone

from fastmanifold.geodesic.shortcuts import without_shortcuts
from fastmanifold.geodesic.table import LANES
from fastmanifold.linalg.lanczos import ConvergenceError
from fastmanifold.neighbors.index import Space
from fastmanifold.neighbors.metrics import EUCLIDEAN, resolve_metric
from fastmanifold.neighbors.reuse import search_itself, sharing_searches
from fastmanifold.neighbors.search import make_space
from fastmanifold.neighbors.survey import DEFAULT_NEIGHBORS, GraphRule, Survey, survey
from fastmanifold.quality.paths import explained, flattening_curve, paths_among
from fastmanifold.quality.ranks import kept_share, neighbors_of
from fastmanifold.runtime.progress import stage
from fastmanifold.runtime.threads import running
from fastmanifold.validation import Seed, as_table, check_integer, random_generator

CANDIDATES = (4, 5, 6, 7, 8, 9, 10, 12, 14, 17, 20, 25, 30)
# Among scores this near the best, the most neighbours win: a thin graph can twist unnoticed.
_AS_GOOD = 0.98
# Paths are measured among this many rows, and neighbourhoods around this many.
_PATH_ROWS, _LOCAL_ROWS = 192, 2000
# The smallest part of that sample, within one component, whose shape says anything.
_MIN_PART = 8
# Only a part of at least this many sampled rows is searched for shortcuts.
_MIN_PRUNED_PART = 64
# With more axes than this, each is stretched on its own.
_MOST_MIXED_AXES = 10

# Some rows of one component, and the matrix of path lengths among them.
_Part = tuple[np.ndarray, np.ndarray]


class NeighborChoice(NamedTuple):
    """The best `n_neighbors`, and for each candidate its score from 0 to 1 and its components.

    A candidate that the estimator refused has a score of NaN.
    """

    n_neighbors: int
    candidates: np.ndarray
    scores: np.ndarray
    n_connected_components: np.ndarray


def select_n_neighbors(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    candidates: Iterable[int] | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> NeighborChoice:
    """Fit with each number of neighbours, on one neighbour search, and choose the best.

    A fit's axes are first stretched to match distances along the data. Its score is then the share
    of those distances' variance that it explains, times the root of its `neighbor_preservation`.
    The choice is the largest count that scores within 2% of the best.

    Parameters
    ----------
    estimator : an embedder with an `n_neighbors` parameter
        Copies of it are fitted; it is left as it is.
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,), optional
        For a supervised method.
    candidates : iterable of int, optional
        By default 13 counts from 4 to 30.
    random_state, n_jobs, verbose
        As in `trustworthiness`.

    Returns
    -------
    NeighborChoice
        `n_neighbors`, and the curve: `candidates`, `scores` and `n_connected_components`.

    Examples
    --------
    >>> from fastmanifold import Isomap, datasets
    >>> X, _ = datasets.make_swiss_roll(400)
    >>> select_n_neighbors(Isomap(prune_shortcuts=False), X).n_neighbors < 12
    True
    """
    parameters = estimator.get_params()
    if "n_neighbors" not in parameters:
        raise ValueError(f"{type(estimator).__name__} has no n_neighbors to choose.")
    table, rng = as_table(X, min_rows=3), random_generator(random_state)
    n = table.shape[0]
    if candidates is None:
        candidates = [k for k in CANDIDATES if k <= n / 2] or [2]
    counts = sorted({check_integer("Each candidate", k) for k in candidates})
    if not counts:
        raise ValueError("candidates is empty. Pass some numbers of neighbours to try.")
    metric = resolve_metric(parameters.get("metric", "euclidean"), parameters.get("p", 2))
    algorithm = parameters.get("neighbors_algorithm", "auto")
    with running(n_jobs, verbose), sharing_searches(counts[-1]):
        with stage("graphs"):
            n_components = check_integer("n_components", parameters.get("n_components", 2))
            judge = _Judge(make_space(table, metric), counts, algorithm, n_components, rng)
        scores, refusal = np.full(len(counts), np.nan), None
        for place, k in enumerate(counts):
            try:
                with stage(f"k = {k}"):
                    fit = clone(estimator).set_params(n_neighbors=k)
                    scores[place] = judge.score(fit.fit_transform(table, y))
            except (ValueError, ConvergenceError) as error:  # too few or too many for this method
                refusal = error
    if refusal and np.isnan(scores).all():
        raise refusal
    best = np.flatnonzero(scores >= _AS_GOOD * np.nanmax(scores))[-1]
    return NeighborChoice(counts[best], np.array(counts), scores, judge.n_pieces)


class _Judge:
    """Holds path lengths through the flattest graph, and the true neighbours of some rows."""

    def __init__(
        self, space: Space, counts: list[int], algorithm: str, n_components: int,
        rng: np.random.Generator,
    ) -> None:  # fmt: skip
        turn, best = rng.permutation(len(space)), -1.0
        self.n_pieces = np.zeros(len(counts), int)
        for place, k in enumerate(counts):
            try:
                found = survey(space, GraphRule(k, algorithm=algorithm), rng)
            except ValueError:
                if best < 0 and k == counts[-1]:
                    raise
                continue
            self.n_pieces[place] = len(found.pieces)
            parts = _sample_paths(found, turn, n_components)
            flatness = sum(
                len(rows) ** 2 * (1 - flattening_curve(lengths, n_components)[-1])
                for rows, lengths in parts
            )
            if flatness > best:
                best, self.parts, vertices = flatness, parts, found.index.space
        self.space, self.rows = space, vertices.rows
        self.k = min(DEFAULT_NEIGHBORS, counts[-1], len(vertices) // 2)
        self.local = np.sort(rng.permutation(len(vertices))[:_LOCAL_ROWS])
        lists = search_itself(vertices, algorithm, self.k, rng)[1]
        self.last_true = self.rows[lists.indices[lists.indptr[self.local + 1] - 1]]

    def score(self, embedding: np.ndarray) -> float:
        """Agreement from afar, times agreement close up."""
        points = np.asarray(embedding, float)
        stretched = [_stretch(points[rows], lengths) for rows, lengths in self.parts]
        from_afar = np.average(
            [share for _, share in stretched], weights=[len(rows) ** 2 for rows, _ in self.parts]
        )
        embedded = make_space(points[self.rows] @ stretched[0][0], EUCLIDEAN)
        seen = self.rows[neighbors_of(embedded, self.local, self.k)]
        close_up = kept_share(self.space, self.rows[self.local], self.last_true, seen).mean()
        return from_afar * np.sqrt(close_up)  # a fold, seen from afar, is the greater fault


def _sample_paths(found: Survey, turn: np.ndarray, n_components: int) -> list[_Part]:
    """Paths among the rows whose `turn` comes first, component by component."""
    last_turn = np.sort(turn[found.index.space.rows])[:_PATH_ROWS][-1]
    parts = []
    for piece in found.pieces:
        turns, graph = turn[piece.space.rows], None
        vertices = np.flatnonzero(turns <= last_turn)
        if len(vertices) >= _MIN_PRUNED_PART:
            probes = np.sort(vertices[np.argsort(turns[vertices])[:LANES]])
            graph = without_shortcuts(piece.graph, piece.neighborhoods.radii, probes, n_components)
        if len(vertices) >= _MIN_PART or (piece is found.pieces[0] and len(vertices) > 2):
            parts.append((piece.space.rows[vertices], paths_among(graph or piece.graph, vertices)))
    if not parts:
        raise ValueError("The graph falls into too many small components to judge an embedding.")
    return parts


def _stretch(points: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, float]:
    """The linear map under which distances best match the path lengths, and the r² of the match."""
    first, second = np.triu_indices(len(points), 1)
    spreads, width = np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), 1), points.shape[1]
    gaps, paths = (points[first] - points[second]) / spreads, lengths[first, second]
    a, b = np.triu_indices(width) if width <= _MOST_MIXED_AXES else np.diag_indices(width)
    form = np.zeros((width, width))
    # Each pair's error in its squared length is taken relative to that length.
    form[a, b] = np.linalg.lstsq(gaps[:, a] * gaps[:, b] / paths[:, None], paths)[0]
    values, vectors = np.linalg.eigh(form + form.T)
    mapping = vectors * np.sqrt(np.maximum(values, 0)) / spreads[:, None]
    return mapping, explained(paths, pdist(points @ mapping))
