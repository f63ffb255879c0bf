"""Checks on what users pass in, with errors that name the cause and the remedy."""

import sys
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np
from scipy import sparse
lazy from sklearn.utils.validation import check_array, validate_data

from fastmanifold.runtime.threads import parallel_for

type Seed = int | np.random.Generator | np.random.RandomState | None

# Rows are scanned in blocks of this many values, so that a memory map is never copied whole.
_SCAN_BLOCK = 2**20
_PLAIN_TYPES = (np.ndarray, sparse.csr_array, sparse.csr_matrix)


def check_integer(name: str, value: Any, minimum: int = 1) -> int:
    """Return `value` if it is an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}")
    return int(value)


def check_number(name: str, value: Any, minimum: float = 0.0, *, strict: bool = False) -> float:
    """Return `value` if it is a finite number at or (when strict) above `minimum`."""
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    if not is_real or not minimum <= value < np.inf or (strict and value == minimum):
        bound = f"above {minimum:g}" if strict else f"of at least {minimum:g}"
        raise ValueError(f"{name} must be a finite number {bound}; got {value!r}")
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> Any:
    """Return `value` if it is one of `choices`."""
    if not isinstance(value, str | bool | np.bool_ | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value


def random_generator(random_state: Seed) -> np.random.Generator:
    """A generator for any kind of seed. None is seed 0, so that default results repeat."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state or 0)
    return np.random.default_rng(check_integer("random_state", random_state, 0))


def is_dask(X: Any) -> bool:
    """Whether X is a lazy Dask collection. Asking does not import Dask."""
    if not hasattr(X, "__dask_graph__"):
        return False
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(X)


def is_remote(table: Any) -> bool:
    """Whether a table stands for rows that stay on Dask's workers."""
    return hasattr(table, "is_remote")


def refuse_dask(subject: str, name: str = "X") -> NoReturn:
    raise ValueError(
        f"{subject} cannot run on a Dask array, and will not collect one. Use a sample from "
        "fastmanifold.distributed.sampling.sample_rows (a model fitted on it can transform all "
        f"rows), or pass {name}.compute() if it fits in memory. Isomap, LocallyLinearEmbedding, "
        "SpectralEmbedding, DiffusionMap, PCA, the regressions and the networks fit on a Dask X."
    )


def check_in_memory(name: str, value: Any) -> Any:
    """Return `value` unless NumPy would have to collect it from Dask."""
    if is_dask(value):
        raise ValueError(f"{name} cannot be a Dask array here. Pass {name}.compute().")
    return value


def as_table(
    X: Any, *, estimator: Any = None, reset: bool = True, min_rows: int = 1, name: str = "X",
    accept_sparse: bool = True, allow_nan: bool = False, any_order: bool = False,
) -> Any:  # fmt: skip
    """X as a finite C-ordered matrix in its own dtype, or as a canonical CSR array.

    Dense results are read-only and may share the caller's memory. With an estimator, its feature
    count and names are recorded (`reset`) or checked. Sparse results are copies if `reset`, and
    otherwise must not be kept or changed. A caller that only multiplies them may take their
    entries in `any_order`, with repeats not yet summed.
    """
    is_plain = type(X) in (_PLAIN_TYPES if accept_sparse else (np.ndarray,))
    is_plain = is_plain and X.ndim == 2 and X.dtype.kind in "fiu" and X.shape[1] > 0
    is_unnamed = estimator is None or not hasattr(estimator, "feature_names_in_")
    if is_plain and is_unnamed and X.shape[0] >= min_rows and _has_width(estimator, X, reset):
        table = X  # scikit-learn's checks would cost more than transforming one row does
    else:
        table = _convert(X, estimator, reset, min_rows, name, accept_sparse)
    if sparse.issparse(table):
        table = _canonical_sparse(table, reset, any_order)
    else:
        table = _canonical_dense(table)
    _check_finite(table, name, allow_nan)
    return table


def _has_width(estimator: Any, X: Any, reset: bool) -> bool:
    if estimator is not None and reset:
        estimator.n_features_in_ = X.shape[1]
    return estimator is None or getattr(estimator, "n_features_in_", X.shape[1]) == X.shape[1]


def _convert(
    X: Any, estimator: Any, reset: bool, min_rows: int, name: str, accept_sparse: bool
) -> Any:
    if is_dask(X):
        refuse_dask(
            "This function" if estimator is None else f"This use of {type(estimator).__name__}",
            name,
        )
    if np.ma.is_masked(X):
        X = X.astype(np.float64).filled(np.nan)
    options = {
        "accept_sparse": "csr" if accept_sparse else False,
        "ensure_all_finite": False,
        "ensure_min_samples": min_rows,
    }
    if estimator is None:
        table = check_array(X, input_name=name, **options)
    else:
        table = validate_data(estimator, X, reset=reset, **options)
    if table.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or durations. Convert them to numbers first.")
    return table


def _canonical_dense(table: np.ndarray) -> np.ndarray:
    dtype = table.dtype.newbyteorder("=")
    if dtype.kind == "b":
        table, dtype = table.view(np.uint8), np.dtype(np.uint8)
    elif dtype.kind not in "iu" and dtype != np.float32:
        dtype = np.dtype(np.float32 if dtype == np.float16 else np.float64)
    view = np.require(table, dtype, ["C", "A", "E"]).view()
    view.flags.writeable = False
    return view


def _canonical_sparse(table: Any, must_copy: bool, any_order: bool) -> sparse.csr_array:
    table = sparse.csr_array(table)
    # Kernels are compiled for plain, writable arrays.
    is_usable = all(array.flags.carray for array in (table.data, table.indices, table.indptr))
    is_usable = is_usable and table.dtype == np.float64 and not must_copy
    if is_usable and (any_order or table.has_canonical_format):
        return table
    table = sparse.csr_array(table, dtype=np.float64, copy=True)
    table.sum_duplicates()
    return table


def _check_finite(table: Any, name: str, allow_nan: bool) -> None:
    values = table.data if sparse.issparse(table) else table.reshape(-1)
    if values.dtype.kind != "f":
        return

    def first_unusable(start: int, stop: int) -> int:
        usable = ~np.isinf(values[start:stop]) if allow_nan else np.isfinite(values[start:stop])
        return len(values) if usable.all() else start + int(np.argmin(usable))

    at = min(parallel_for(first_unusable, len(values), _SCAN_BLOCK), default=0)
    if at == len(values):
        return
    if sparse.issparse(table):
        row, column = int(np.searchsorted(table.indptr, at, "right")) - 1, table.indices[at]
    else:
        row, column = divmod(at, table.shape[1])
    raise ValueError(
        f"{name} contains {'NaN' if np.isnan(values[at]) else 'infinity'} at row {row}, column "
        f"{column} (counting from 0). Drop the rows that do, or fill in the values."
    )
