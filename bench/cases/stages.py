"""Neighbour search and shortest paths on their own."""

from typing import Any

import numpy as np
from scipy.spatial import cKDTree

import fastmanifold
from bench.data import fashion_mnist, noise, roll
from bench.embedders import K
from bench.harness import Case, Data, Job

_CHECKED_ROWS = 1000


def _recall(found: np.ndarray, X: np.ndarray, truth: Any) -> dict[str, float]:
    """Against brute force in float64, on evenly spread rows. Peers also list the row itself."""
    rows, X = np.linspace(0, len(X) - 1, _CHECKED_ROWS).astype(int), X.astype(np.float64)
    lengths, hits = np.vecdot(X, X), 0
    for block in np.array_split(rows, 50):
        remoteness = lengths - 2 * X[block] @ X.T
        remoteness[np.arange(len(block)), block] = np.inf
        nearest = np.argpartition(remoteness, K, axis=1)[:, :K]
        hits += (nearest[:, :, None] == found[block, None]).any(axis=2).sum()
    return {"recall": round(hits / (K * len(rows)), 3)}


def _ours(data: Data, algorithm: str) -> Job:
    def run(X: np.ndarray, truth: Any) -> np.ndarray:
        return fastmanifold.nearest_neighbors(X, K, neighbors_algorithm=algorithm)[1]

    return Job(f"fastmanifold {algorithm} search", data, run, _recall, rounds=3)


def _scipy_tree(X: np.ndarray, truth: Any) -> np.ndarray:
    return cKDTree(X, balanced_tree=False).query(X, K + 1, workers=-1)[1]


def _pykdtree(X: np.ndarray, truth: Any) -> np.ndarray:
    from pykdtree.kdtree import KDTree

    return KDTree(X).query(X, K + 1)[1]


def _scikit_learn(X: np.ndarray, truth: Any) -> np.ndarray:
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=K, n_jobs=-1).fit(X).kneighbors()[1]


def _faiss_flat(X: np.ndarray, truth: Any) -> np.ndarray:
    import faiss

    return faiss.knn(X, X, K + 1)[1]


def _faiss_hnsw(X: np.ndarray, truth: Any) -> np.ndarray:
    import faiss

    index = faiss.IndexHNSWFlat(X.shape[1], 16)
    index.hnsw.efConstruction, index.hnsw.efSearch = 40, 28  # just enough for a recall of 0.98
    index.add(X)
    return index.search(X, K + 1)[1]


def _pynndescent(X: np.ndarray, truth: Any) -> np.ndarray:
    from pynndescent import NNDescent

    return NNDescent(X, n_neighbors=K + 4, n_jobs=-1).neighbor_graph[0][:, : K + 1]


def _graph(X: np.ndarray) -> Any:
    from sklearn.neighbors import kneighbors_graph

    return kneighbors_graph(X, K, mode="distance")


def _our_floyd_warshall(graph: Any, truth: Any) -> np.ndarray:
    return fastmanifold.shortest_paths(graph, method="FW")


def _scipy_floyd_warshall(graph: Any, truth: Any) -> np.ndarray:
    from scipy.sparse.csgraph import floyd_warshall

    return floyd_warshall(graph, directed=False)


def _mean_path(paths: np.ndarray, X: Any, truth: Any) -> dict[str, float]:
    return {"mean length": paths.mean()}


ROLL, FASHION, NOISE = roll(1_000_000), fashion_mnist(70_000), noise(30_000, 128)

CASES = [
    Case(
        "Floyd-Warshall, 2,000 vertices",
        Job("fastmanifold FW", roll(2000), _our_floyd_warshall, _mean_path, 3, prepare=_graph),
        (Job("SciPy FW", roll(2000), _scipy_floyd_warshall, _mean_path, prepare=_graph),),
        10,
    ),
    Case(
        "Exact neighbours, roll 1M",
        _ours(ROLL, "exact"),
        (
            Job("cKDTree", ROLL, _scipy_tree, _recall, 2),
            Job("pykdtree", ROLL, _pykdtree, _recall, 2),
        ),
        2,
    ),
    Case(
        "Exact neighbours, Fashion-MNIST 70k",
        _ours(FASHION, "exact"),
        (Job("faiss flat", FASHION, _faiss_flat, _recall),),
        12,
    ),
    Case(
        "Exact neighbours, noise 30k x 128",
        _ours(NOISE, "exact"),
        (
            Job("faiss flat", NOISE, _faiss_flat, _recall),
            Job("scikit-learn search", NOISE, _scikit_learn, _recall),
        ),
        1,
    ),
    *(
        Case(
            f"Approximate neighbours, Fashion-MNIST 70k, against {name}",
            _ours(FASHION, "approximate"),
            (Job(name, FASHION, run, _recall, 2),),
            target,
            at_least={"recall": 0.98},
        )
        for name, run, target in [("faiss HNSW", _faiss_hnsw, 2), ("PyNNDescent", _pynndescent, 1)]
    ),
]
