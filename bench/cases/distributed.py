"""Fits and maps on a local Dask cluster: two processes, of one thread and 1.5 GB each.

The memory reported is the client's, which also runs the scheduler. The 6 GB array is written once,
to the folder that `FASTMANIFOLD_SCRATCH` names or else the temporary one; workers spill there too.
"""

import os
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import fastmanifold
from bench.data import fashion_mnist, roll
from bench.embedders import ours, score
from bench.harness import Case, Data, Job
from fastmanifold import datasets

_SCRATCH = Path(os.environ.get("FASTMANIFOLD_SCRATCH", tempfile.gettempdir()))
_ROWS, _COLUMNS, _CHUNK_ROWS = 1_500_000, 1000, 25_000
# With what the idle process holds, this keeps the client under 4 GB.
_CLIENT_BYTES = 3.6e9
_SAMPLE_ROWS = 100_000


@cache
def _cluster() -> tuple[Any, set[str]]:
    """The client, and the workers that it started with."""
    from distributed import Client

    client = Client(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=1.5e9,
        host="127.0.0.1",
        dashboard_address=None,
        local_directory=str(_SCRATCH / "fastmanifold-workers"),
    )
    return client, set(client.nthreads())


def _score_and_close(embedding: np.ndarray, X: Any, truth: np.ndarray) -> dict[str, float]:
    client, first_workers = _cluster()
    survivors = len(first_workers & set(client.nthreads()))
    client.shutdown()
    return {**score(embedding, X, truth), "workers never restarted": survivors}


def _load_wide_roll() -> tuple[Any, np.ndarray]:
    import dask.array as da
    import zarr

    points, truth = datasets.make_swiss_roll(_ROWS, random_state=0)  # in random order
    path = _SCRATCH / "fastmanifold-roll.zarr"
    if not path.exists():
        rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((_COLUMNS, 3)))[0].T
        draft, chunks = path.with_suffix(".draft"), (_CHUNK_ROWS, _COLUMNS)
        array = zarr.create_array(
            draft, shape=(_ROWS, _COLUMNS), chunks=chunks, dtype="f4", compressors=None,
            overwrite=True,
        )  # fmt: skip
        for start in range(0, _ROWS, _CHUNK_ROWS):
            array[start : start + _CHUNK_ROWS] = points[start : start + _CHUNK_ROWS] @ rotation
        draft.rename(path)
    return da.from_zarr(path), truth


def _on_workers(X: Any) -> Any:
    """Stored arrays stay where they are; others are handed to the workers in eight blocks."""
    import dask.array as da
    from distributed import wait

    _cluster()
    if isinstance(X, np.ndarray):
        X = da.from_array(X, chunks=(-(-len(X) // 8), -1)).persist()
        wait(X)
    return X


def _distributed(job: Job) -> Job:
    return replace(job, name=f"{job.name} on Dask", prepare=_on_workers, score=_score_and_close)


def _place_all(X: Any, truth: Any) -> np.ndarray:
    from fastmanifold.distributed.sampling import sample_rows

    return fastmanifold.Isomap().fit(sample_rows(X, _SAMPLE_ROWS)).transform(X).compute()


WIDE_ROLL = Data("roll 1.5M x 1000 in Zarr", _load_wide_roll)
FASHION_70K = fashion_mnist(70_000)
_METHODS = {
    "Isomap": "Isomap",
    "LLE": "LocallyLinearEmbedding",
    "Laplacian eigenmaps": "SpectralEmbedding",
}

CASES = [
    *(
        Case(
            f"{name} on Dask, 6 GB roll",
            _distributed(ours(_METHODS[name], WIDE_ROLL, 1)),
            max_bytes=_CLIENT_BYTES,
            at_least={"R² long": 0.99, "workers never restarted": 2},
        )
        for name in ("Isomap", "LLE")
    ),
    Case(
        "Isomap on a sample of 100k, then 10M rows placed on Dask",
        _distributed(Job("fastmanifold Isomap sampled", roll(10_000_000), _place_all)),
        at_least={"R² long": 0.999, "R² short": 0.999, "workers never restarted": 2},
    ),
    *(
        Case(
            f"{name} on Dask against in memory, Fashion-MNIST 70k",
            _distributed(ours(estimator, FASHION_70K, 2)),
            (ours(estimator, FASHION_70K, 2),),
            0.5,
        )
        for name, estimator in _METHODS.items()
    ),
]
