"""`fastmanifold inspect`."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmanifold.cli.session import aligned, read_input, working
from fastmanifold.cli.tables.source import listing
from fastmanifold.embedding.isomap import Isomap
from fastmanifold.neighbors.metrics import resolve_metric
from fastmanifold.neighbors.reuse import sharing_searches
from fastmanifold.neighbors.search import make_space
from fastmanifold.neighbors.survey import GraphRule, survey
from fastmanifold.quality.dimension import intrinsic_dimension
from fastmanifold.quality.selection import CANDIDATES, select_n_neighbors
from fastmanifold.validation import as_table

_ESTIMATES = {
    "mle": "maximum likelihood",
    "twonn": "two neighbours",
    "local_pca": "local PCA",
    "elbow": "residual-variance elbow",
}
# Enough for the shape of an embedding, which is all that the choice of k looks at.
_LANDMARKS = 128


def run(options: Namespace) -> None:
    """Print what a user needs to know before choosing a method and its parameters."""
    metric = resolve_metric(options.metric)
    with working(options), sharing_searches(CANDIDATES[-1]):
        table = read_input(options, holds_distances=options.metric == "precomputed")
        values = as_table(table.values)
        n_rows, n_features = values.shape
        found = survey(make_space(values, metric), GraphRule(), np.random.default_rng(0))
        sizes = [len(piece) for piece in found.pieces]
        facts = {
            "rows": f"{n_rows:,}",
            "features": f"{n_features:,}",
            "other columns": listing(list(table.kept)) or "none",
            "duplicate rows": f"{(found.first_like != np.arange(n_rows)).sum():,}",
            "outliers": f"{found.is_outlier.sum():,}",
            "components": f"{len(sizes):,} at k = {found.n_neighbors}"
            + f", with {listing(sizes)} distinct rows" * (len(sizes) > 1),
        }
        for method, title in _ESTIMATES.items():
            facts[f"dimension, {title}"] = _or_why_not(_dimension, values, method, options.metric)
        facts["suggested k"] = _or_why_not(_suggestion, values, options.metric)
    print(aligned(facts))


def _or_why_not(describe: Callable[..., str], *arguments: Any) -> str:
    try:
        return describe(*arguments)
    except ValueError as error:
        return f"unknown: {str(error).split('. ')[0]}"


def _dimension(values: Any, method: str, metric: str) -> str:
    return f"{round(intrinsic_dimension(values, method, metric=metric), 1):g}"


def _suggestion(values: Any, metric: str) -> str:
    choice = select_n_neighbors(Isomap(n_landmarks=_LANDMARKS, metric=metric), values)
    return f"{choice.n_neighbors} (for Isomap in 2 dimensions)"
