"""How much an embedding depends on which rows happened to be collected."""

from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from fastmanifold.quality.estimate import Estimate
from fastmanifold.runtime.progress import stage
from fastmanifold.runtime.threads import running
from fastmanifold.validation import Seed, as_table, check_integer, check_number, random_generator

# With fewer rows in common, two embeddings could always be made to match.
_MIN_SHARED_ROWS = 10


def stability(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    n_subsamples: int = 5,
    fraction: float = 0.8,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Estimate:
    """How far the embedding moves between subsamples: 0 is not at all, and 1 is entirely.

    It is the mean Procrustes disparity between pairs of fits, on the rows they share, so shifts,
    turns, reflections and changes of size do not count.

    Parameters
    ----------
    estimator : an embedder
        Copies of it are fitted; it is left as it is.
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,), optional
        For a supervised method.
    n_subsamples : int
        How many fits; at least 3.
    fraction : float
        The share of the rows in each.
    random_state, n_jobs, verbose
        As in `trustworthiness`.

    Returns
    -------
    Estimate
        A float with the `standard_error` that comes from using so few subsamples, and `per_point`
        each row's squared movement relative to the embedding's variance.

    Examples
    --------
    >>> from fastmanifold import Isomap, datasets
    >>> X, _ = datasets.make_swiss_roll(1500)
    >>> stability(Isomap(), X) < 0.01
    True
    """
    count, tags = check_integer("n_subsamples", n_subsamples, 3), get_tags(estimator).input_tags
    if check_number("fraction", fraction, strict=True) >= 1:
        raise ValueError(f"fraction must be below 1, or all fits are the same; got {fraction!r}")
    table, rng = as_table(X, allow_nan=tags.allow_nan), random_generator(random_state)
    n = table.shape[0]
    if y is not None and len(y) != n:
        raise ValueError(f"X has {n:,} rows and y has {len(y):,}. Pass one label for each row.")
    chosen = np.array([rng.permutation(n) < min(n - 1, fraction * n) for _ in range(count)])
    if min((a & b).sum() for a, b in combinations(chosen, 2)) < _MIN_SHARED_ROWS:
        raise ValueError(
            f"Subsamples of {fraction:g} of {n:,} rows share fewer than {_MIN_SHARED_ROWS} rows. "
            "Raise fraction, or pass more rows."
        )
    embeddings = []
    with running(n_jobs, verbose):
        for number, rows in enumerate(map(np.flatnonzero, chosen), 1):
            part = table[rows][:, rows] if tags.pairwise else table[rows]
            with stage(f"subsample {number}"):
                labels = None if y is None else np.asarray(y)[rows]
                embeddings.append(np.asarray(clone(estimator).fit_transform(part, labels), float))
    disparities, moved, seen = np.zeros((count, count)), np.zeros(n), np.zeros(n)
    for a, b in combinations(range(count), 2):
        shared = chosen[a] & chosen[b]
        moves = _movements(embeddings[a][shared[chosen[a]]], embeddings[b][shared[chosen[b]]])
        disparities[a, b] = disparities[b, a] = moves.mean()
        moved[shared] += moves
        seen[shared] += 1
    without_each = (disparities.sum() - 2 * disparities.sum(axis=0)) / ((count - 1) * (count - 2))
    return Estimate(
        disparities.sum() / (count * (count - 1)),
        without_each.std() * np.sqrt(count - 1),  # by the jackknife
        np.divide(moved, seen, out=np.full(n, np.nan), where=seen > 0),
    )


def _movements(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Each row's squared distance after the best match; their mean is the disparity."""
    a, b = (points - points.mean(axis=0) for points in (a, b))
    a, b = (points / (np.linalg.norm(points) or 1) for points in (a, b))
    left, values, right = np.linalg.svd(b.T @ a, full_matrices=False)
    return len(a) * ((a - values.sum() * b @ left @ right) ** 2).sum(axis=1)
