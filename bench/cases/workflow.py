"""Scoring an embedding, estimating a dimension, and reading a table."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import fastmanifold
from bench.data import fashion_mnist, roll
from bench.embedders import K, ours
from bench.harness import Case, Data, Job


def _value(result: float, X: Any, truth: Any) -> dict[str, float]:
    return {"value": round(result, 5)}


def _with_projection(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and a poor embedding of them, which makes ranks as costly as they get."""
    return X, fastmanifold.PCA(2).fit_transform(X)


def _our_trustworthiness(data: Data) -> Job:
    def run(pair: Any, truth: Any) -> float:
        return fastmanifold.trustworthiness(*pair, n_neighbors=K)

    return Job("fastmanifold trustworthiness", data, run, _value, 3, prepare=_with_projection)


def _their_trustworthiness(data: Data) -> Job:
    def run(pair: Any, truth: Any) -> float:
        from sklearn.manifold import trustworthiness

        return trustworthiness(*pair, n_neighbors=K)

    return Job("scikit-learn trustworthiness", data, run, _value, prepare=_with_projection)


def _dimension(method: str, data: Data) -> Case:
    def run_ours(X: np.ndarray, truth: Any) -> float:
        k = {"mle": 20, "twonn": 2, "local_pca": 40}[method]
        return fastmanifold.intrinsic_dimension(X, method, n_neighbors=k)

    def run_theirs(X: np.ndarray, truth: Any) -> float:
        from skdim import id as estimators

        if method == "mle":
            return estimators.MLE().fit(X, n_neighbors=20, n_jobs=-1).dimension_
        if method == "twonn":
            return estimators.TwoNN().fit(X).dimension_
        return np.median(estimators.lPCA().fit_pw(X, n_neighbors=40).dimension_pw_)

    return Case(
        f"Dimension by {method}, {data.name}",
        Job(f"fastmanifold dimension {method}", data, run_ours, _value, 3),
        (Job(f"scikit-dimension {method}", data, run_theirs, _value),),
        10,
    )


def _wide_roll() -> tuple[np.ndarray, np.ndarray]:
    X, truth = roll(10**6).load()
    return X @ np.linalg.qr(np.random.default_rng(0).normal(size=(20, 3)))[0].T, truth


def _as_csv(X: np.ndarray) -> Any:
    """The rows at full precision, in a file that goes when it is closed."""
    from fastmanifold.cli.tables.arrow_writing import text_writer

    file = tempfile.NamedTemporaryFile(suffix=".csv")  # noqa: SIM115
    text_writer(file, ",")([f"x{j}" for j in range(X.shape[1])], [], X)
    file.flush()
    return file


def _read(file: Any, truth: Any) -> np.ndarray:
    from fastmanifold.cli.tables.reading import read_table
    from fastmanifold.cli.tables.source import ReadOptions

    return read_table(Path(file.name), ReadOptions()).values


def _is_exact(values: np.ndarray, X: np.ndarray, truth: Any) -> dict[str, float]:
    return {"equal share": np.mean(values == X)}


_WIDE_ROLL = Data("roll 1M x 20", _wide_roll)

CASES = [
    *(
        Case(
            f"Trustworthiness, {data.name}",
            _our_trustworthiness(data),
            (_their_trustworthiness(data),),
            10,
        )
        for data in (roll(10_000), fashion_mnist(10_000))
    ),
    Case(
        "Trustworthiness against the fit, roll 1M",
        _our_trustworthiness(roll(10**6)),
        (ours("Isomap", roll(10**6), rounds=1),),
        1,
    ),
    *(_dimension(method, roll(10_000)) for method in ("mle", "twonn", "local_pca")),
    *(_dimension(method, fashion_mnist(10_000)) for method in ("mle", "twonn", "local_pca")),
    Case(
        "Reading CSV against the fit, roll 1M x 20",
        Job("fastmanifold read CSV", _WIDE_ROLL, _read, _is_exact, 2, prepare=_as_csv),
        (ours("Isomap", _WIDE_ROLL, rounds=1),),
        1,
        at_least={"equal share": 1},
    ),
]
