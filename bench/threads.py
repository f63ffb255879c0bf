"""How the time falls with more threads, as a Markdown table: `python -m bench.threads`."""

import argparse
import re
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

import fastmanifold as fm
from fastmanifold import datasets
from fastmanifold.runtime.threads import thread_count

# Builds the input, untimed, and returns the call to time, which takes `n_jobs`.
type Setup = Callable[[], Callable[..., Any]]


@cache
def _roll(n: int) -> tuple[np.ndarray, np.ndarray]:
    return datasets.make_swiss_roll(n, random_state=0)


@cache
def _wide(n: int) -> tuple[np.ndarray, np.ndarray]:
    """A noisy, curved 5-dimensional manifold in 784 columns, and five classes on it."""
    rng = np.random.default_rng(0)
    hidden = rng.standard_normal((n, 5), np.float32)
    X = np.tanh(hidden @ rng.standard_normal((5, 784), np.float32) / 2)
    return X + 0.05 * rng.standard_normal(X.shape, np.float32), hidden.argmax(axis=1)


def _fit(estimator: type, data: Callable[[int], Any], n: int, **parameters: Any) -> Setup:
    def setup() -> Callable[..., Any]:
        X, y = data(n)
        return lambda n_jobs: estimator(n_jobs=n_jobs, **parameters).fit(X, y)

    return setup


def _transform(estimator: type) -> Callable[..., Any]:
    model, X = estimator().fit(_roll(100_000)[0]), _roll(10**6)[0]
    return lambda n_jobs: model.set_params(n_jobs=n_jobs).transform(X)


LLE = fm.LocallyLinearEmbedding
JOBS: dict[str, Setup] = {
    "Neighbours, roll 1M": lambda: partial(fm.nearest_neighbors, _roll(10**6)[0], 12),
    "Neighbours, wide 70k": lambda: partial(fm.nearest_neighbors, _wide(70_000)[0], 12),
    "Isomap, roll 3k": _fit(fm.Isomap, _roll, 3000),
    "Isomap, roll 10k": _fit(fm.Isomap, _roll, 10_000),
    "Isomap, roll 1M": _fit(fm.Isomap, _roll, 10**6),
    "Isomap, wide 70k": _fit(fm.Isomap, _wide, 70_000),
    "LLE, roll 3k": _fit(LLE, _roll, 3000),
    "LLE, roll 100k": _fit(LLE, _roll, 100_000),
    "LLE, roll 1M": _fit(LLE, _roll, 10**6),
    "LLE, wide 20k": _fit(LLE, _wide, 20_000),
    "LTSA, roll 100k": _fit(LLE, _roll, 100_000, method="ltsa"),
    "Laplacian eigenmaps, roll 1M": _fit(fm.SpectralEmbedding, _roll, 10**6),
    "Laplacian eigenmaps, wide 70k": _fit(fm.SpectralEmbedding, _wide, 70_000),
    "Isomap transform, roll 1M": partial(_transform, fm.Isomap),
    "LLE transform, roll 1M": partial(_transform, LLE),
    "PCA, wide 70k": _fit(fm.PCA, _wide, 70_000, n_components=50),
    "Kernel PCA, wide 10k": _fit(fm.KernelPCA, _wide, 10_000, n_components=2, kernel="rbf"),
    "Stress MDS, roll 5k": _fit(fm.MDS, _roll, 5000),
    "k-means, wide 70k": _fit(fm.KMeans, _wide, 70_000, n_clusters=50, max_iter=30),
    "Logistic regression, wide 70k": _fit(fm.LogisticRegression, _wide, 70_000, max_iter=50),
}


def seconds(call: Callable[..., Any], n_jobs: int) -> float:
    """The best of as many rounds, up to five, as start within two seconds."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 2:
        start = time.perf_counter()
        call(n_jobs=n_jobs)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the jobs whose name matches")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2, 4, 8, 16])
    arguments = parser.parse_args()
    counts = [count for count in arguments.threads if count <= thread_count()]
    print("| Threads |", *(f"{count} |" for count in counts), "Speed-up |")
    print("|---" * (len(counts) + 2) + "|")
    for name, setup in JOBS.items():
        if re.search(arguments.only, name):
            call = setup()
            call(n_jobs=None)
            times = [seconds(call, count) for count in counts]
            cells = (f"{taken:.3g} s |" for taken in times)
            print(f"| {name} |", *cells, f"{times[0] / times[-1]:.1f}× |", flush=True)


if __name__ == "__main__":
    main()
