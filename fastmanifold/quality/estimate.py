"""A score that also says how sure it is, and the sampling of the rows behind it."""

from typing import Any, Self

import numpy as np

from fastmanifold.validation import as_table, check_in_memory, check_integer


class Estimate(float):
    """A float, with more to say.

    Attributes
    ----------
    standard_error : float
        The error that comes from measuring a sample of the rows; 0 if all were measured.
    per_point : ndarray of shape (n_samples,) or None
        The value at each row: NaN where the row was not in the sample, or has no such value.
    """

    standard_error: float
    per_point: np.ndarray | None

    def __new__(
        cls, value: float, standard_error: float = 0.0, per_point: np.ndarray | None = None
    ) -> Self:
        estimate = super().__new__(cls, value)
        estimate.standard_error, estimate.per_point = float(standard_error), per_point
        return estimate


def mean_over(rows: np.ndarray, values: np.ndarray, n_rows: int) -> Estimate:
    """The mean over all rows, from the values of a sample drawn without replacement."""
    error = 0.0
    if len(rows) < n_rows:
        error = values.std(ddof=1) * np.sqrt(1 / len(rows) - 1 / n_rows)
    return Estimate(values.mean(), error, scattered(rows, values, n_rows))


def scattered(rows: np.ndarray, values: np.ndarray, n_rows: int) -> np.ndarray:
    """One value for each row, NaN for those not given."""
    per_point = np.full(n_rows, np.nan)
    per_point[rows] = values
    return per_point


def sample_rows(
    n_rows: int, sample_size: Any, rng: np.random.Generator, *, all_up_to: int, auto_size: int
) -> np.ndarray:
    """The rows to measure, in order, for a user's `sample_size` of "auto", None or a count."""
    if isinstance(sample_size, str) and sample_size == "auto":
        sample_size = None if n_rows <= all_up_to else auto_size
    if sample_size is None or check_integer("sample_size", sample_size, 2) >= n_rows:
        return np.arange(n_rows)
    return np.sort(rng.choice(n_rows, sample_size, replace=False))


def paired_tables(X: Any, Y: Any) -> tuple[Any, np.ndarray]:
    """Data and its embedding, checked to have the same rows. The embedding is float64."""
    table = as_table(X)
    is_flat = np.ndim(check_in_memory("Y", Y)) == 1
    embedding = as_table(np.asarray(Y)[:, None] if is_flat else Y, name="Y", accept_sparse=False)
    if table.shape[0] != len(embedding):
        raise ValueError(
            f"X has {table.shape[0]:,} rows and Y has {len(embedding):,}. Y must be the embedding "
            "of X, row for row."
        )
    return table, embedding.astype(np.float64, copy=False)
