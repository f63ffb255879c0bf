"""The methods without a neighbour graph: linear, kernel and stress methods, curves and grids."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.metrics import euclidean_distances

import fastmanifold
from bench.data import count, fashion_mnist, roll
from bench.embedders import score as recovery
from bench.harness import Case, Data, Job
from fastmanifold import datasets

type Score = Callable[[Any, Any, Any], dict[str, float]]

LDA, SOM, GTM = "LinearDiscriminantAnalysis", "SelfOrganizingMap", "GenerativeTopographicMap"
_SCIKIT_LEARN_MODULES = {
    "PCA": "decomposition",
    "KernelPCA": "decomposition",
    LDA: "discriminant_analysis",
    "ClassicalMDS": "manifold",
    "MDS": "manifold",
}
# Stress is measured on at most this many rows.
_SCORED_ROWS = 5000
_SOM_SIDE = 20


def helix(n: int, *, in_order: bool = False) -> Data:
    """A noisy helix and its arc lengths."""

    def load() -> tuple[np.ndarray, np.ndarray]:
        X, truth = datasets.make_helix(n, noise=0.1)
        rows = truth[:, 0].argsort() if in_order else slice(None)
        return X[rows], truth[rows]

    return Data(f"{'sorted ' * in_order}helix {count(n)}", load)


def roll_distances(n: int) -> Data:
    """The Manhattan distances between the points of a roll."""

    def load() -> tuple[np.ndarray, None]:
        X, _ = roll(n).load()
        return cdist(X, X, "cityblock"), None

    return Data(f"distances {count(n)}", load)


def variance(Y: np.ndarray, X: Any, truth: Any) -> dict[str, float]:
    return {"variance": Y.var(axis=0, dtype=np.float64).sum()}


def stress(Y: np.ndarray, X: np.ndarray, truth: Any) -> dict[str, float]:
    given, found = (cdist(rows[:_SCORED_ROWS], rows[:_SCORED_ROWS]) for rows in (X, Y))
    return {"stress": np.sum((found - given) ** 2) / np.sum(given**2)}


def order(along: np.ndarray, X: Any, truth: np.ndarray) -> dict[str, float]:
    return {"rank correlation": abs(spearmanr(np.ravel(along), truth[:, 0])[0])}


def map_errors(prototypes: np.ndarray, X: np.ndarray, truth: Any) -> dict[str, float]:
    distances = euclidean_distances(X.astype(np.float64), prototypes.reshape(-1, X.shape[1]))
    steps = np.diff(np.divmod(distances.argsort(axis=1)[:, :2], _SOM_SIDE))
    return {
        "quantisation error": distances.min(axis=1).mean(),
        "topographic error": np.mean(np.abs(steps).max(axis=0) > 1),
    }


def _fit_transform(
    library: str, module: str, name: str, data: Data, score: Score, rounds: int, parameters: dict
) -> Job:
    def run(X: np.ndarray, truth: Any) -> np.ndarray:
        model = getattr(import_module(module), name)(**parameters)
        return model.fit_transform(X[:, : len(X)] if "distances" in data.name else X, truth)

    label = " ".join([library, name, *(f"{key}={value}" for key, value in parameters.items())])
    # Discriminants need more rows than columns even to warm up.
    return Job(label, data, run, score, rounds, warm_up=10_000 if name == LDA else 600)


def ours(name: str, data: Data, score: Score, rounds: int = 3, **parameters: Any) -> Job:
    return _fit_transform("fastmanifold", "fastmanifold", name, data, score, rounds, parameters)


def scikit_learn(name: str, data: Data, score: Score, rounds: int = 1, **parameters: Any) -> Job:
    module = f"sklearn.{_SCIKIT_LEARN_MODULES[name]}"
    return _fit_transform("scikit-learn", module, name, data, score, rounds, parameters)


def _against_scikit_learn(
    title: str, name: str, data: Data, score: Score, target: float, solvers: list[dict],
    peer_rounds: int = 1, **shared: Any,
) -> Case:  # fmt: skip
    peers = tuple(scikit_learn(name, data, score, peer_rounds, **shared, **one) for one in solvers)
    mine = ours(name, data, score, max(3, peer_rounds), **shared)
    return Case(f"{title}, {data.name}", mine, peers, target)


def _pcurvepy(X: np.ndarray, truth: Any) -> np.ndarray:
    from pcurvepy2 import PrincipalCurve

    curve = PrincipalCurve()
    curve.fit(X)
    return curve.pseudotimes_interp


def _elpigraph(X: np.ndarray, truth: Any) -> np.ndarray:
    """Each row's nearest node, by its position along the chain of nodes."""
    from elpigraph import computeElasticPrincipalCurve

    (curve,) = computeElasticPrincipalCurve(X, NumNodes=30)
    nodes, (ends, *_) = curve["NodePositions"], curve["Edges"]
    chain = sparse.csr_array((np.ones(len(ends)), tuple(ends.T)), (len(nodes),) * 2)
    steps = shortest_path(chain, directed=False)
    return steps[steps.max(axis=1).argmax(), cdist(X, nodes).argmin(axis=1)]


def _prinpy(X: np.ndarray, truth: Any) -> np.ndarray:
    """It marches along the rows, so it needs them already in the curve's order."""
    from prinpy.local_curves import ConstrainedFitter, GreedyFit

    return ConstrainedFitter(GreedyFit(), tolerance=0.2).fit(X).project(X).arc_lengths


def _our_map(data: Data, final_width: float) -> Job:
    """The width trades one error for the other, so it is set near where each peer ends."""

    def run(X: np.ndarray, truth: Any) -> np.ndarray:
        model = fastmanifold.SelfOrganizingMap(grid_size=_SOM_SIDE, final_width=final_width)
        return model.fit(X).prototypes_

    return Job(f"fastmanifold {SOM} final_width={final_width}", data, run, map_errors, 3)


def _somoclu(X: np.ndarray, truth: Any) -> np.ndarray:
    from somoclu import Somoclu

    model = Somoclu(_SOM_SIDE, _SOM_SIDE, initialization="pca", compactsupport=False)
    model.train(X.astype(np.float32))
    return model.codebook


def _minisom(X: np.ndarray, truth: Any) -> np.ndarray:
    """One pass over the rows, the least that uses them all."""
    from minisom import MiniSom

    model = MiniSom(_SOM_SIDE, _SOM_SIDE, X.shape[1], random_seed=0)
    model.random_weights_init(X)
    model.train(X, len(X))
    return model.get_weights()


def _ugtm(X: np.ndarray, truth: Any) -> np.ndarray:
    from ugtm import runGTM

    return runGTM(X, k=16, m=5).matMeans


def _digits() -> tuple[np.ndarray, np.ndarray]:
    from sklearn.datasets import load_digits

    return load_digits(return_X_y=True)


FASHION_70K, DIGITS = fashion_mnist(70_000), Data("digits", _digits)
_PCA_SOLVERS = [{"svd_solver": solver} for solver in ("covariance_eigh", "randomized")]
_KERNEL_SOLVERS = [{"eigen_solver": solver} for solver in ("randomized", "arpack")]
_CURVE_100K = ours("PrincipalCurve", helix(100_000), order)
_MIXTURE_100K = ours("PrincipalCurve", helix(100_000), order, method="mixture")
_MDS_3K = ours("MDS", roll(3000), stress)
_GTM_10K = ours(GTM, roll(10_000), recovery)
_CURVE_PEERS = (
    Job("pcurvepy2", helix(10_000), _pcurvepy, order),
    Job("ElPiGraph", helix(10_000), _elpigraph, order),
)

CASES = [
    _against_scikit_learn(
        "PCA (50)", "PCA", FASHION_70K, variance, 1, _PCA_SOLVERS, 3, n_components=50
    ),
    _against_scikit_learn(
        "PCA (2)", "PCA", FASHION_70K, variance, 1, _PCA_SOLVERS, 3, n_components=2
    ),
    _against_scikit_learn("PCA (all)", "PCA", FASHION_70K, variance, 1, [{}], 3),
    _against_scikit_learn("PCA (2)", "PCA", roll(1_000_000), variance, 1, [{}], 5, n_components=2),
    _against_scikit_learn("PCA (2)", "PCA", roll(100), variance, 1, [{}], 20, n_components=2),
    _against_scikit_learn(
        "LDA",
        LDA,
        FASHION_70K,
        recovery,
        1,
        [{"solver": "eigen"}, {"solver": "svd"}],
        n_components=2,
    ),
    _against_scikit_learn(
        "Kernel PCA",
        "KernelPCA",
        fashion_mnist(10_000),
        variance,
        2,
        _KERNEL_SOLVERS,
        n_components=2,
        kernel="rbf",
        gamma=0.01,
    ),
    _against_scikit_learn("Classical MDS", "ClassicalMDS", roll(5000), variance, 10, [{}]),
    _against_scikit_learn(
        "Classical MDS",
        "ClassicalMDS",
        roll_distances(5000),
        variance,
        10,
        [{}],
        metric="precomputed",
    ),
    Case(
        "Stress MDS, roll 3k",
        _MDS_3K,
        (scikit_learn("MDS", roll(3000), stress),),
        15,
    ),
    Case(
        "Stress MDS, roll 20k against 3k (44 times the pairs)",
        ours("MDS", roll(20_000), stress, 1),
        (_MDS_3K,),
        1 / 150,
        max_bytes=20_000**2,
    ),
    Case(
        "Principal curve, helix 10k", ours("PrincipalCurve", helix(10_000), order), _CURVE_PEERS, 20
    ),
    Case(
        "Principal curve as a mixture, helix 10k",
        ours("PrincipalCurve", helix(10_000), order, method="mixture"),
        _CURVE_PEERS,
        20,
    ),
    Case(
        "Principal curve, helix 100k with its rows already in order",
        ours("PrincipalCurve", helix(100_000, in_order=True), order),
        (Job("prinpy", helix(100_000, in_order=True), _prinpy, order, 3, warm_up=0),),
        20,
    ),
    Case(
        "Principal curve, helix 1M against 100k",
        replace(_CURVE_100K, data=helix(1_000_000)),
        (_CURVE_100K,),
        1 / 12,
    ),
    Case(
        "Principal curve as a mixture, helix 1M against 100k",
        replace(_MIXTURE_100K, data=helix(1_000_000), rounds=1),
        (_MIXTURE_100K,),
        1 / 12,
    ),
    *(
        Case(
            f"SOM (final width {width}) against {peer}, {data.name}",
            _our_map(data, width),
            (Job(peer, data, run, map_errors),),
            target,
        )
        for data in (roll(100_000), fashion_mnist(20_000))
        for peer, run, width, target in (
            ("Somoclu", _somoclu, 0.65, 2),
            ("MiniSom", _minisom, 0.4, 20),
        )
    ),
    Case("GTM, digits", ours(GTM, DIGITS, recovery), (Job("ugtm", DIGITS, _ugtm, recovery),), 5),
    Case("GTM, roll 10k", _GTM_10K, (Job("ugtm", roll(10_000), _ugtm, recovery),), 5),
    Case(
        "GTM, roll 1M against 10k",
        replace(_GTM_10K, data=roll(1_000_000), rounds=1),
        (_GTM_10K,),
        1 / 120,
        max_bytes=1e8,
    ),
]
