"""Time every public estimator and function beside scikit-learn: `python -m bench.sweep`.

The data are used by no other benchmark, and each model is applied to as many new rows as it was
fitted on. Rows of the table are printed as they are measured, and the worst ratios follow at the
end. Peers that only `bench/cases` can run are compared there.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba.core import event
from scipy import sparse
from sklearn import (
    base,
    cluster,
    decomposition,
    discriminant_analysis,
    linear_model,
    manifold,
    neighbors,
    neural_network,
)
from sklearn.utils import get_tags

import fastmanifold as fm

# Above this many rows, peers that take quadratic memory or minutes are left out.
SMALL = 3000
_K = {"n_neighbors": 12}
_EPOCHS = {"max_iter": 10, "tol": 0, "random_state": 0}
_COMMAND_PEERS = {
    "isomap": ("manifold", "Isomap(n_neighbors=12, n_jobs=-1)", SMALL),
    "lle": ("manifold", "LocallyLinearEmbedding(n_neighbors=12, n_jobs=-1)", SMALL),
    "spectral": ("manifold", "SpectralEmbedding(n_neighbors=13, n_jobs=-1)", SMALL),
    "pca": ("decomposition", "PCA(2)", np.inf),
}
# The command also scores its result, which this script is spared.
_PEER_SCRIPT = """
import pandas; from sklearn import {0}
pandas.DataFrame({0}.{1}.fit_transform(pandas.read_csv("in.csv"))).to_csv("out.csv", index=False)
"""


class Entry(NamedTuple):
    ours: Any
    peer: Any = None
    peer_rows: float = SMALL
    own_rows: float = np.inf


def _entries() -> Iterator[Entry]:
    yield Entry(fm.Isomap(), manifold.Isomap(**_K, n_jobs=-1))
    for method in ("standard", "modified", "hessian", "ltsa"):
        peer = manifold.LocallyLinearEmbedding(**_K, method=method, n_jobs=-1, random_state=0)
        yield Entry(fm.LocallyLinearEmbedding(method=method), peer)
    yield Entry(fm.SpectralEmbedding(), manifold.SpectralEmbedding(n_neighbors=13, n_jobs=-1))
    yield Entry(fm.PCA(2), decomposition.PCA(2), np.inf)
    yield Entry(
        fm.LinearDiscriminantAnalysis(), discriminant_analysis.LinearDiscriminantAnalysis(), np.inf
    )
    yield Entry(fm.KernelPCA(2, kernel="rbf"), decomposition.KernelPCA(2, kernel="rbf"))
    yield Entry(fm.ClassicalMDS(), manifold.ClassicalMDS())
    yield Entry(fm.MDS(), manifold.MDS(), 100, SMALL)
    yield Entry(fm.LinearRegression(), linear_model.LinearRegression(), np.inf)
    yield Entry(
        fm.LogisticRegression(tol=1e-4), linear_model.LogisticRegression(max_iter=1000), np.inf
    )
    yield Entry(fm.MLPClassifier(**_EPOCHS), neural_network.MLPClassifier(**_EPOCHS))
    yield Entry(fm.MLPRegressor(**_EPOCHS), neural_network.MLPRegressor(**_EPOCHS))
    yield Entry(fm.KMeans(), cluster.KMeans(random_state=0), np.inf)
    yield Entry(fm.FastICA(2), decomposition.FastICA(2, random_state=0), np.inf)
    for alone in (
        fm.ConformalIsomap, fm.SupervisedIsomap, fm.SupervisedLLE, fm.DiffusionMap, fm.Logmap,
        fm.LocalityPreservingProjection, fm.MaximumVarianceUnfolding, fm.PrincipalCurve,
        fm.SelfOrganizingMap, fm.GenerativeTopographicMap, fm.ParametricEmbedding,
    ):  # fmt: skip
        yield Entry(alone())


def _sample(kind: str, n: int) -> tuple[Any, np.ndarray]:
    """A curved sheet in 4 columns, in 200, or as sparse bumps in 1,000; and its coordinates.

    "unsorted" is "sparse" with each row's entries out of order, as a sparse product leaves them.
    """
    rng = np.random.default_rng(7)
    waves, centres = rng.normal(0, 1.5, (3, 200)), rng.random((1000, 2)) * [2, 1]
    truth = rng.random((n, 2)) * [2, 1]
    if kind in ("sparse", "unsorted"):
        distances, nearest = fm.nearest_neighbors(centres, 60, queries=truth)
        heights = (1 - (distances / distances[:, -1:]) ** 2).ravel()
        bumps = sparse.csr_matrix((heights, nearest.ravel(), np.arange(n + 1) * 60), (n, 1000))
        return bumps.sorted_indices() if kind == "sparse" else bumps, truth
    return np.sin(np.c_[truth, np.ones(n)] @ waves[:, : 4 if kind == "few" else 200]), truth


def _seconds(call: Callable[[], object]) -> float:
    """The best of as many runs as fit in 0.2 s. A run that compiled anything does not count."""
    times: list[float] = []
    while len(times) < 30 and sum(times) < (1 if len(times) < 2 else 0.2):
        with event.install_recorder("numba:compile") as compiled:
            start = time.perf_counter()
            call()
            seconds = time.perf_counter() - start
        times += [] if compiled.buffer else [seconds]
    return min(times)


def _time_model(model: Any, X: Any, truth: np.ndarray, new: Any) -> dict[str, float]:
    if model is None or (sparse.issparse(X) and not get_tags(model).input_tags.sparse):
        return {}
    if sparse.issparse(X):
        X, new = X.copy(), new.copy()  # some peers sort their input in place
    y = truth[:, 0] if base.is_regressor(model) else (1.5 * truth[:, 0]).astype(int)
    try:
        times = {"fit": _seconds(partial(model.fit, X, y))}
    except TypeError, ValueError:
        if type(model).__module__.startswith("fastmanifold"):
            raise
        return {}  # a peer that cannot take this input has no time to beat
    for name in ("predict", "transform"):
        if hasattr(model, name):
            times[name] = _seconds(partial(getattr(model, name), new))
    if hasattr(model, "inverse_transform") and getattr(model, "fit_inverse_transform", True):
        times["inverse"] = _seconds(partial(model.inverse_transform, model.transform(new)))
    return times


def _functions(X: Any, truth: np.ndarray) -> Iterator[tuple[str, Any, Any]]:
    search = neighbors.NearestNeighbors(**_K, n_jobs=-1)
    theirs = X.copy()
    yield (
        "nearest_neighbors",
        partial(fm.nearest_neighbors, X, 12),
        lambda: search.fit(theirs).kneighbors(),
    )
    for name, spaces in [("trustworthiness", (theirs, truth)), ("continuity", (truth, theirs))]:
        yield name, partial(getattr(fm, name), X, truth), partial(manifold.trustworthiness, *spaces)
    for function in (fm.neighbor_preservation, fm.residual_variance):
        yield function.__name__, partial(function, X, truth), None
    yield "intrinsic_dimension", partial(fm.intrinsic_dimension, X), None
    for function in (fm.stability, fm.select_n_neighbors):
        yield function.__name__, partial(function, fm.SpectralEmbedding(), X), None


def _commands(X: np.ndarray, pattern: str) -> Iterator[tuple[str, float, float]]:
    """From one CSV file to another, in a new process each time."""
    methods = [method for method in _COMMAND_PEERS if re.search(pattern, f"embed {method}")]
    if not methods:
        return
    with tempfile.TemporaryDirectory() as folder:
        header = ",".join(f"x{column}" for column in range(X.shape[1]))
        np.savetxt(Path(folder, "in.csv"), X, "%.8g", ",", header=header, comments="")
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        for method in methods:
            module, peer, peer_rows = _COMMAND_PEERS[method]
            ours = [sys.executable, "-m", "fastmanifold", "embed", "in.csv", "-o", "out.csv"]
            ours += ["--method", method, "-d", "2"]
            theirs = [sys.executable, "-c", _PEER_SCRIPT.format(module, peer)]
            run(ours)  # it may compile
            yield (
                f"embed {method}",
                _seconds(partial(run, ours)),
                _seconds(partial(run, theirs)) if len(X) <= peer_rows else np.nan,
            )


def _measure(kind: str, n: int, pattern: str) -> Iterator[tuple[str, float, float]]:
    rows, truth = _sample(kind, 2 * n)
    X, truth, new = rows[:n], truth[:n], rows[n:]
    for entry in _entries():
        name = f"{type(entry.ours).__name__} {getattr(entry.ours, 'method', '')}".strip()
        if n <= entry.own_rows and re.search(pattern, name):
            ours = _time_model(entry.ours, X, truth, new)
            theirs = _time_model(entry.peer if n <= entry.peer_rows else None, X, truth, new)
            yield from ((f"{name} {step}", ours[step], theirs.get(step, np.nan)) for step in ours)
    for name, own, peer in _functions(X, truth):
        if re.search(pattern, name):
            yield name, _seconds(own), _seconds(peer) if peer and n <= SMALL else np.nan
    if not sparse.issparse(X):
        yield from _commands(X, pattern)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, SMALL, 100_000])
    parser.add_argument("--data", nargs="+", default=["few", "many", "sparse", "unsorted"])
    parser.add_argument("--only", default="", help="time only the names that match this pattern")
    options, compared = parser.parse_args(), []
    warnings.simplefilter("ignore")
    print("| Call | Data | Rows | fastmanifold | scikit-learn | Ratio |\n" + "| --- " * 6 + "|")
    for n in options.rows:
        for kind in options.data:
            for name, ours, theirs in _measure(kind, n, options.only):
                versus = "| |" if np.isnan(theirs) else f"{theirs:.3g} s | {theirs / ours:.3g}× |"
                print(line := f"| {name} | {kind} | {n:,} | {ours:.3g} s | {versus}", flush=True)
                compared += [] if np.isnan(theirs) else [(theirs / ours, line)]
    behind = [line for ratio, line in sorted(compared) if ratio < 1]
    print(f"\n{len(behind)} of {len(compared)} are slower than the peer:", *behind, sep="\n")


if __name__ == "__main__":
    main()
