"""Fitting an estimator to a table that was read, and scoring the result."""

from argparse import Namespace
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from fastmanifold.cli.session import label_values
from fastmanifold.cli.tables.reading import Table
from fastmanifold.neighbors.survey import DEFAULT_NEIGHBORS

# Enough rows for a standard error of about 0.002, in a small share of the time of a fit.
_SCORED_ROWS = 1000
_ALL_SCORED_UP_TO = 5000


def shorthands(options: Namespace) -> dict[str, int]:
    """The parameters given by -k and -d."""
    given = {"n_neighbors": options.n_neighbors, "n_components": options.n_components}
    return {name: value for name, value in given.items() if value is not None}


def takes_pairs(estimator: Any) -> bool:
    """Whether the estimator's input is a matrix of values between rows."""
    return get_tags(estimator).input_tags.pairwise


def is_supervised(estimator: Any) -> bool:
    """Whether the estimator, or one inside it, learns from classes."""
    inner = [value for value in estimator.get_params().values() if hasattr(value, "fit_transform")]
    return any(get_tags(part).target_tags.required for part in (estimator, *inner))


def fit(estimator: Any, table: Table) -> np.ndarray:
    """Embed the table; a supervised method learns from its first label."""
    y = None
    if is_supervised(estimator):
        if not table.labels:
            name = type(estimator).__name__
            raise ValueError(f"{name} learns from classes. Name their column with --label.")
        y = label_values(table.kept[table.labels[0]])
    return estimator.fit_transform(table.values, y)


def describe_fit(estimator: Any, values: Any, embedding: Any, seconds: float) -> dict[str, str]:
    """What to tell the user of a finished embedding."""
    n_rows, n_features = values.shape
    facts = {"rows": f"{n_rows:,}, from {n_features:,} features to {embedding.shape[1]}"}
    if hasattr(estimator, "n_connected_components_"):
        count = estimator.n_connected_components_
        facts["components"] = f"{count:,}" + " (distances between them mean nothing)" * (count > 1)
        facts["outliers"] = f"{estimator.outlier_mask_.sum():,}"
    return facts | {"time": f"{seconds:.2f} s"}


def scoring_options(estimator: Any, table: Table) -> dict[str, Any] | None:
    """Arguments for a rank score in the estimator's own metric; None if there is no such score."""
    n_rows, parameters = table.values.shape[0], estimator.get_params()
    metric = {key.split("__")[-1]: value for key, value in parameters.items()}
    options = {
        key: metric[key]
        for key in ("metric", "p")
        if isinstance(metric.get(key), str | float | int)
    }
    if takes_pairs(estimator):
        values = table.values
        are_distances = isinstance(values, np.ndarray) and not values.diagonal().any()
        if not are_distances:
            return None
        options = {"metric": "precomputed"}
    if n_rows < 3:
        return None
    return options | {
        "n_neighbors": min(DEFAULT_NEIGHBORS, (n_rows - 1) // 2),
        "sample_size": None if n_rows <= _ALL_SCORED_UP_TO else _SCORED_ROWS,
    }
