"""How many dimensions the data really has."""

from typing import Any

import numpy as np

from fastmanifold.neighbors.dense import DensePoints
from fastmanifold.neighbors.duplicates import first_equal_rows
from fastmanifold.neighbors.index import Neighborhoods, Space
from fastmanifold.neighbors.metrics import resolve_metric
from fastmanifold.neighbors.search import build_index, check_enough_rows, find_nearest, make_space
from fastmanifold.neighbors.survey import GraphRule, survey
from fastmanifold.quality.estimate import Estimate, mean_over, sample_rows, scattered
from fastmanifold.quality.paths import flattening_curve, paths_among
from fastmanifold.runtime.progress import stage
from fastmanifold.runtime.threads import parallel_for, rows_per_chunk, running
from fastmanifold.validation import Seed, as_table, check_choice, check_integer, random_generator

# Each method's usual and least number of neighbours. Local PCA needs several for each dimension.
_NEIGHBORS = {"mle": (10, 3), "twonn": (2, 2), "local_pca": (40, 2), "elbow": (12, 1)}
_ALL_ROWS_UP_TO = 20_000
_SAMPLE_SIZE = 5000
# Log ratios of distances that sum to less than this are rounding.
_TIED = 1e-6
# Fukunaga and Olsen count an axis of a patch if it has this share of the first one's variance.
_SIGNIFICANT_VARIANCE = 0.05
_ELBOW_ROWS = 512
_ELBOW_COMPONENTS = 20
# An axis is slight if it removes less than this share of the residual variance, or than this much.
_SLIGHT_SHARE, _SLIGHT_AMOUNT = 0.15, 1e-3
# The curve bends where an axis gains this much less than the one before, and leaves most of it.
_BEND = 0.2


class Dimension(Estimate):
    """An `Estimate` whose `curve`, from the elbow, is the residual variance at 1, 2, ... axes."""

    curve: np.ndarray | None = None


def intrinsic_dimension(
    X: Any,
    method: str = "mle",
    *,
    n_neighbors: int | str = "auto",
    metric: str = "minkowski",
    p: float = 2,
    sample_size: int | str | None = "auto",
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Dimension:
    """Estimate the dimension of the manifold that the rows lie on. Copies of a row count once.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    method : {"mle", "twonn", "local_pca", "elbow"}
        "mle" is Levina and Bickel's maximum likelihood, pooled as MacKay and Ghahramani do, and
        "twonn" is its two-neighbour form (Facco et al. 2017); both read low from about 5
        dimensions up. "local_pca" is the median count of a neighbourhood's significant axes
        (Fukunaga and Olsen 1971). "elbow" is the last axis that cuts Isomap's residual variance,
        up to 20, or NaN if none does: the dimension of a flat map, which is 3 for a sphere.
    n_neighbors : int or "auto"
        "auto" is 10, 2, 40 and 12 for the methods in that order. More see past noise.
    sample_size : int, "auto" or None
        How many rows' neighbourhoods to measure, among all rows. None is all. "auto" is all up to
        20,000 rows, and 5,000 beyond. The elbow always takes 512.
    metric, p, random_state, n_jobs, verbose
        As in `trustworthiness`.

    Returns
    -------
    Dimension
        A float with a `standard_error`. "mle" and "local_pca" give values `per_point`, and
        "elbow" gives its `curve`.

    Examples
    --------
    >>> from fastmanifold import datasets
    >>> X, _ = datasets.make_swiss_roll(1500)
    >>> [round(intrinsic_dimension(X, m)) for m in ("mle", "twonn", "local_pca", "elbow")]
    [2, 2, 2, 2]
    """
    usual, least = _NEIGHBORS[check_choice("method", method, _NEIGHBORS)]
    k = None if n_neighbors == "auto" else check_integer("n_neighbors", n_neighbors, least)
    if method == "twonn" and k not in (None, 2):
        raise ValueError(f"TwoNN takes 2 neighbours, not {k}. For more, pass method='mle'.")
    with running(n_jobs, verbose), stage("dimension"):
        space = make_space(as_table(X), resolve_metric(metric, p))
        rng = random_generator(random_state)
        if method == "elbow":
            return _elbow(space, k, rng)
        first_like = first_equal_rows(space)
        if space.metric.is_angular or metric == "precomputed":  # only a search finds their copies
            first_like = survey(space, GraphRule(keep_outliers=True), rng).first_like
        distinct = space.subset(first_like == np.arange(len(space)))
        k = k or max(least, min(usual, len(distinct) - 1))
        check_enough_rows(k, len(distinct), rows="distinct rows")
        n = len(distinct)
        rows = sample_rows(n, sample_size, rng, all_up_to=_ALL_ROWS_UP_TO, auto_size=_SAMPLE_SIZE)
        lists = _lists_of(distinct, rows, k, rng)
        found = (_local_pca if method == "local_pca" else _likelihood)(distinct, rows, lists)
    if found.per_point is not None:
        found.per_point = found.per_point[np.searchsorted(distinct.rows, first_like)]
    return found


def _lists_of(space: Space, rows: np.ndarray, k: int, rng: np.random.Generator) -> Neighborhoods:
    index = build_index(space, "exact", k, rng)
    if len(rows) == len(space):
        lists = find_nearest(index, space, k)
    else:
        lists = find_nearest(index, space.subset(rows), k + 1)
        lists = lists.where(lists.indices != rows[lists.owners])
    if lists.sizes.min() < k:
        raise ValueError(
            f"A row of the precomputed graph stores only {lists.sizes.min()} distances to other "
            f"distinct rows, and n_neighbors={k}. Lower n_neighbors, or store more."
        )
    return lists


def _likelihood(space: Space, rows: np.ndarray, lists: Neighborhoods) -> Dimension:
    distances = lists.distances.reshape(len(rows), -1)
    k = distances.shape[1]
    # An angular distance is half a squared length.
    sums = np.log(distances[:, -1:] / distances).sum(axis=1) / (1 + space.metric.is_angular)
    pooled = mean_over(rows, sums, len(space))
    is_tied = sums < _TIED
    if is_tied.mean() > 0.5:
        raise ValueError(
            f"Most rows have their {k} nearest neighbours at one distance, as on a grid, so "
            "distances say nothing of the dimension. Pass method='local_pca', or method='mle' with "
            "more n_neighbors."
        )
    local = np.divide(k - 2, sums, out=np.full(len(rows), np.nan), where=~is_tied)
    return Dimension(
        (k - 1) / pooled,
        (k - 1) * pooled.standard_error / pooled**2,
        scattered(rows, local, len(space)) if k > 2 else None,
    )


def _local_pca(space: Space, rows: np.ndarray, lists: Neighborhoods) -> Dimension:
    k = len(lists.indices) // len(rows)
    is_narrow = isinstance(space, DensePoints) and space.table.shape[1] < k

    def count_axes(start: int, stop: int) -> np.ndarray:
        patches, centres = lists.part(start, stop), space.subset(rows[start:stop])
        if is_narrow:
            members = space.table[space.rows[patches.indices]].reshape(stop - start, k, -1)
            offsets = np.subtract(members, space.table[centres.rows, None], dtype=float)
            offsets -= offsets.mean(axis=1, keepdims=True)
            products = offsets.mT @ offsets
        else:
            products = space.patch_grams(centres, patches)
            for axis in (1, 2):
                products -= products.mean(axis=axis, keepdims=True)
        variances = np.linalg.eigvalsh(products)
        return (variances > _SIGNIFICANT_VARIANCE * variances[:, -1:]).sum(axis=1)

    chunk = rows_per_chunk(k * k * min(k, space.table.shape[1]))
    counts = np.concatenate(parallel_for(count_axes, len(rows), max(16, chunk)))
    # The median's error: half the gap between the quantiles one standard error to either side.
    reach = np.sqrt(1 / len(rows) - 1 / len(space)) / 2
    low, median, high = np.quantile(counts, [0.5 - reach, 0.5, 0.5 + reach])
    return Dimension(median, (high - low) / 2, scattered(rows, counts, len(space)))


def _elbow(space: Space, k: int | None, rng: np.random.Generator) -> Dimension:
    piece = survey(space, GraphRule(k, min_rows=3), rng).pieces[0]
    vertices = np.sort(np.argsort(piece.space.rows)[rng.permutation(len(piece))[:_ELBOW_ROWS]])
    curve = flattening_curve(
        paths_among(piece.graph, vertices), min(_ELBOW_COMPONENTS, len(piece) - 1)
    )
    found = Dimension(_bend_of(curve))
    found.curve = curve
    return found


def _bend_of(curve: np.ndarray) -> float:
    """The number of axes before the curve levels off; NaN if it only slopes gently."""
    left = np.minimum.accumulate(np.r_[1, curve])
    gains, shares = -np.diff(left), -np.diff(left) / np.maximum(left[:-1], _SLIGHT_AMOUNT)
    is_level = (gains[1:] < _BEND * gains[:-1]) & (shares[1:] < 0.5) | (gains[1:] < _SLIGHT_AMOUNT)
    count = 1 + is_level.argmax() if is_level.any() else len(curve)
    worthwhile = np.flatnonzero(shares[:count] > _SLIGHT_SHARE)
    return worthwhile[-1] + 1 if len(worthwhile) else np.nan
