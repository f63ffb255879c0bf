"""The forward pass over a whole table."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fastmanifold.learning.activations import IDENTITY
from fastmanifold.learning.passes import NARROW, Network, respond
from fastmanifold.learning.samples import to_table
from fastmanifold.learning.scaling import Scaling
from fastmanifold.runtime.memory import require
from fastmanifold.runtime.threads import parallel_for, rows_per_chunk, thread_count

# About a millisecond of matrix products, and many times the work of reading the weights.
_WORK_PER_CHUNK, _WORK_PER_WEIGHT = 3e7, 200
# Less work than this takes no longer than waking a thread does.
_LEAST_SHARED_WORK = 8e6


def outputs(
    X: Any, network: Network, parameters: np.ndarray, expand: Callable[[Any], Any] | None
) -> np.ndarray:
    """The network's outputs for the rows of X, or of `expand(X)`, always in float64.

    Weights in the user's units cancel against a large offset, which float32 could not bear.
    """
    n_rows, n_features, n_outputs = X.shape[0], int(network.widths[0]), int(network.widths[-1])
    purpose = f"A result of {n_rows:,} × {n_outputs:,} numbers"
    require(8 * n_rows * n_outputs, purpose, "Pass fewer rows at a time.")
    out = np.empty((n_rows, n_outputs))
    scaling = Scaling.none(n_features)
    is_affine = len(network.widths) == 2 and network.output == IDENTITY
    is_affine = is_affine and (n_features >= NARROW or n_outputs == 1)
    whole = to_table(X) if expand is None and sparse.issparse(X) else None

    def task(start: int, stop: int) -> None:
        if whole is not None:
            table = whole.rows(start, stop)  # SciPy's slice would be a copy
        else:
            rows = X if stop - start == n_rows else X[start:stop]
            table = to_table(expand(rows) if expand else rows)
        if table.dense.shape[1] != n_features:
            raise ValueError(
                f"The model has weights for {n_features} features but X gives "
                f"{table.dense.shape[1]}. Fit again after changing its parameters."
            )
        if is_affine and table.dense.dtype == np.float64 and not table.is_sparse:
            layer = network.layers(parameters)[0]  # one product, with no copy of the rows
            np.add(table.dense @ layer[:, 1:].T, layer[:, 0], out=out[start:stop])
        else:
            respond(table, scaling, network, parameters, out[start:stop])

    row_work = network.row_work(X.nnz / n_rows if sparse.issparse(X) else n_features)
    chunk = rows_per_chunk(row_work, max(_WORK_PER_CHUNK, _WORK_PER_WEIGHT * len(parameters)))
    share = max(-(-n_rows // thread_count()), rows_per_chunk(row_work, _LEAST_SHARED_WORK))
    parallel_for(task, n_rows, min(chunk, share))
    return out
