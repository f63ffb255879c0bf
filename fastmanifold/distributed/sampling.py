"""A sample of a Dask array to fit on, where even the graph of all its rows is too large."""

from typing import Any

import numpy as np

from fastmanifold.distributed.table import RemoteTable
from fastmanifold.runtime import memory
from fastmanifold.validation import Seed, check_integer, random_generator


def sample_rows(X: Any, n_rows: int, *, random_state: Seed = None) -> np.ndarray:
    """Fetch a uniform random sample of the rows of a Dask array, in one pass.

    Parameters
    ----------
    X : Dask array of shape (n_samples, n_features)
    n_rows : int
        How many rows to draw, without replacement; all if X has no more.
    random_state : int, Generator or RandomState, optional
        The sample depends on this and on the number of rows, not on the chunks.

    Returns
    -------
    ndarray of shape (n_rows, n_features)
        In the order of X.

    Examples
    --------
    >>> import dask.array as da
    >>> sample_rows(da.ones((1000, 3), chunks=100), 50).shape
    (50, 3)
    """
    table = RemoteTable(X)
    total, width = table.shape
    size = min(check_integer("n_rows", n_rows), total)
    n_bytes = 2 * size * width * table.dtype.itemsize
    memory.require(n_bytes, f"A sample of {size:,} rows", "Draw fewer.")
    return table.take(np.sort(random_generator(random_state).choice(total, size, replace=False)))
