"""A fitted model's methods, applied to a Dask array block by block when it is computed."""

import copy
import uuid
from typing import Any

import dask
import dask.array as da
import distributed
import numpy as np
from sklearn.base import BaseEstimator

from fastmanifold.distributed.allocator import reusing_buffers
from fastmanifold.distributed.table import counting_from, whole_rows
from fastmanifold.distributed.tasks import Sealed
from fastmanifold.runtime.threads import running
from fastmanifold.validation import is_dask


def map_blocks(model: Any, method: str, X: Any, *arguments: Any, **options: Any) -> da.Array:
    """`model.method(X)` as a lazy array. Later changes to the model do not affect it."""
    X = whole_rows(X)
    searches_cluster = getattr(model, "_searches_cluster", False)
    if searches_cluster:
        example = _example_of_embedder(model, method, X.shape[1])
    else:  # one made-up row checks the model and the width, and shows the form of the result
        row = (1 + np.arange(X.shape[1])[None] % 7).astype(X.dtype)
        example = np.asarray(getattr(model, method)(row, *arguments, **options))
    example, name = example[:0], f"{method}-{uuid.uuid4().hex}"
    call = Sealed((_for_workers(model), method, arguments, options, example))
    shared = dask.delayed(call, name=f"model-{name}", traverse=False)
    starts = np.cumsum((0, *X.chunks[0]))
    chunks = (X.chunks[0], *((size,) for size in example.shape[1:]))
    if searches_cluster:
        task = _Searching(model, X)
        blocks = [
            dask.delayed(task, name=name)(shared, Sealed(dask.optimize(block)[0]), start, name)
            for block, start in zip(X.blocks, starts, strict=False)
        ]
        shapes = [(size, example.shape[1]) for size in chunks[0]]
        parts = [da.from_delayed(*pair, meta=example) for pair in zip(blocks, shapes, strict=True)]
        return da.concatenate(parts)
    first_rows = da.from_array(starts[:-1, None], chunks=1)
    return da.map_blocks(
        _apply,
        shared,
        X,
        first_rows,
        name=name,
        chunks=chunks,
        drop_axis=[1] if example.ndim == 1 else [],
        meta=example,
    )


def _example_of_embedder(model: Any, method: str, n_columns: int) -> np.ndarray:
    widths = model.n_features_in_, model.embedding_.shape[1]
    taken, given = widths if method == "transform" else widths[::-1]
    if n_columns != taken:
        raise ValueError(f"X has {n_columns} columns, but this model's {method} takes {taken}.")
    return np.empty((0, given))


def _for_workers(model: Any) -> Any:
    """A shallow copy that keeps to its task's thread, without a lazy embedding's graph."""
    model = copy.copy(model)
    for name, value in list(vars(model).items()):
        if name == "n_jobs":
            model.n_jobs = 1
        elif isinstance(value, BaseEstimator):
            setattr(model, name, _for_workers(value))
        elif is_dask(value):
            setattr(model, name, np.empty((0, *value.shape[1:]), value.dtype))
    return model


def _apply(call: Sealed, block: Any, first_row: Any) -> np.ndarray:
    model, method, arguments, options, example = call.value
    if block.shape[0] == 0:
        return example
    with running(1), reusing_buffers(), counting_from(np.ravel(first_row)[0]):
        return np.asarray(getattr(model, method)(block, *arguments, **options), example.dtype)


class _Searching:
    """The task of a model whose training rows are on the cluster, which must start tasks itself.

    It gives up its thread to wait for them, so Dask would go on to load every block at once. Each
    block is therefore loaded only on its turn.
    """

    def __init__(self, *kept: Any) -> None:
        # The graph does not show that it needs the persisted blocks behind these.
        self.kept = [copy.copy(value) for value in kept]

    def __call__(self, call: Sealed, block: Sealed, first_row: float, lock: str) -> np.ndarray:
        with distributed.worker_client() as client, client.as_current(), distributed.Lock(lock):
            return _apply(call, client.compute(block.value).result(), first_row)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Searching, ()
