"""Inputs for the tests on Dask."""

import dask.array as da
import numpy as np

from fastmanifold import datasets


def uneven(X):
    """In blocks of very different sizes, one of them a single row and one empty."""
    cuts = [0, 1, 1, len(X) // 10, len(X) // 2, 3 * len(X) // 4, len(X)]
    return da.from_array(X, chunks=(tuple(np.diff(cuts).tolist()), *X.shape[1:]))


def rotated_roll(n_rows, n_columns=24, random_state=0):
    """A slightly noisy roll in random order, and its true coordinates."""
    X, truth = datasets.make_swiss_roll(n_rows, random_state=random_state)
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((n_columns, 3)))[0].T
    noise = np.random.default_rng(random_state).normal(0, 0.01, (n_rows, n_columns))
    return X @ rotation + noise, truth


def unreadable(n_rows, n_columns):
    """An array that fails the test if any block of it is computed."""
    return da.ones((n_rows, n_columns), chunks=(10, -1)).map_blocks(_fail, meta=np.empty((0, 0)))


def _fail(block):
    raise AssertionError("a block was computed")
