"""Jobs that embed with 12 neighbours into 2 components, and the scores of an embedding."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

import fastmanifold
from bench.harness import Data, Job

K = 12


def score(embedding: np.ndarray, X: Any, truth: np.ndarray) -> dict[str, float]:
    """Affine R² of the true coordinates, or for classes the vote of 5 neighbours."""
    if truth.ndim == 1:
        votes = truth[cKDTree(embedding).query(embedding, 6, workers=-1)[1][:, 1:]]
        winners = (votes[:, :, None] == np.unique(truth)).sum(axis=1).argmax(axis=1)
        return {"5-NN accuracy": round(np.mean(np.unique(truth)[winners] == truth), 3)}
    design = np.c_[
        (embedding - embedding.mean(axis=0)) / embedding.std(axis=0), np.ones(len(truth))
    ]
    missed = truth - design @ np.linalg.lstsq(design, truth)[0]
    explained = 1 - missed.var(axis=0) / truth.var(axis=0)
    if len(explained) > 2:
        return {"mean R²": round(explained.mean(), 4)}
    return dict(zip(("R² long", "R² short"), explained.round(5), strict=False))


def laplacian_score(embedding: np.ndarray, X: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """The long coordinate's R², and the digits to which the axes solve L f = λ D f."""
    n = len(X)
    listed = cKDTree(X).query(X, K + 1, workers=-1)[1][:, 1:]
    halves = sparse.csr_array((np.full(n * K, 0.5), listed.ravel(), np.arange(n + 1) * K), (n, n))
    weights = halves + halves.T
    weighted = weights.sum(axis=1)[:, None] * embedding
    image = weighted - weights @ embedding
    expected = weighted * (embedding * image).sum(axis=0) / (embedding * weighted).sum(axis=0)
    error = (np.linalg.norm(image - expected, axis=0) / np.linalg.norm(expected, axis=0)).max()
    long = score(embedding, X, truth)["R² long"]
    return {"R² long": long, "digits converged": round(max(0, -np.log10(error)), 1)}


def _label(name: str, parameters: dict[str, Any]) -> str:
    return " ".join([name, *(f"{key}={value}" for key, value in parameters.items())])


def ours(estimator: str, data: Data, rounds: int = 3, **parameters: Any) -> Job:
    """One of our graph embedders, by class name."""

    def run(X: Any, truth: Any) -> np.ndarray:
        return getattr(fastmanifold, estimator)(**{"n_neighbors": K, **parameters}).fit_transform(X)

    return Job(_label(f"fastmanifold {estimator}", parameters), data, run, score, rounds)


def scikit_learn(estimator: str, data: Data, rounds: int = 1, **parameters: Any) -> Job:
    """The class of that name in `sklearn.manifold`, on the same graph and all cores."""

    def run(X: Any, truth: Any) -> np.ndarray:
        from sklearn import manifold

        settings = {"n_neighbors": K, "n_jobs": -1, **parameters}
        if estimator == "SpectralEmbedding":  # which counts a point among its own neighbours
            settings["n_neighbors"] += 1
        if estimator != "Isomap":
            settings["random_state"] = 0
        return getattr(manifold, estimator)(**settings).fit_transform(X)

    return Job(_label(f"scikit-learn {estimator}", parameters), data, run, score, rounds)


def tapkee(method: str, data: Data, n_landmarks: int | None = None) -> Job:
    """A method of tapkee, with its fastest search.

    Its connectivity check is off, because on the roll it doubles the neighbours and the time.
    """

    def run(columns: np.ndarray, truth: Any) -> np.ndarray:
        from tapkee import embed

        return embed(
            columns,
            method=method,
            neighbors_method="vptree",
            num_neighbors=K,
            target_dimension=2,
            landmark_ratio=n_landmarks and n_landmarks / columns.shape[1],
            check_connectivity=False,
        )

    return Job(
        f"tapkee {method}", data, run, score, prepare=lambda X: np.asfortranarray(X.T, float)
    )


def checked_for_convergence(job: Job) -> Job:
    """A Laplacian eigenmaps job on the roll, scored by `laplacian_score`."""
    return replace(job, score=laplacian_score)
