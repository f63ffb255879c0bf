"""LLE's variants, diffusion maps, LPP, MVU, Logmap, and the conformal and supervised methods.

datafold needs NumPy 1, so it runs in the interpreter that DATAFOLD_PYTHON names, if there is one.
"""

import os
import pickle
import signal
import subprocess
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

import fastmanifold
from bench.data import fashion_mnist, roll
from bench.embedders import K, ours, scikit_learn, score, tapkee
from bench.harness import Case, Data, Job
from fastmanifold import datasets

LLE, MVU = "LocallyLinearEmbedding", "MaximumVarianceUnfolding"
ROLL_100K, FASHION_10K, FASHION_20K = roll(100_000), fashion_mnist(10_000), fashion_mnist(20_000)
FISHBOWL = Data("fishbowl 100k", lambda: datasets.make_fishbowl(100_000))
S_CURVE = Data("S-curve 500", lambda: datasets.make_s_curve(500))
UNROLLED = {"R² long": 0.999, "R² short": 0.999}

MVU_NEIGHBORS, MVU_TOLERANCE = 6, 1e-4
# These peers would take many minutes. They are stopped, so a ratio against them is a lower bound.
SCS_SECONDS, DIFFUSION_SECONDS = 90, 15

_DATAFOLD = """
import numpy, pickle, sys
from datafold import DiffusionMaps, GaussianKernel
X, epsilon, reach = pickle.load(sys.stdin.buffer)
X = numpy.array(X)
print(flush=True)
sys.stdin.buffer.readline()
model = DiffusionMaps(GaussianKernel(epsilon / 2, distance={"cut_off": reach}), n_eigenpairs=3)
pickle.dump(model.fit_transform(X)[:, 1:].tolist(), sys.stdout.buffer)
"""


def _stopped(job: Job) -> Job:
    def give_up(*_: Any) -> None:
        raise TimeoutError

    def run(X: Any, truth: Any) -> np.ndarray | None:
        signal.signal(signal.SIGALRM, give_up)
        signal.alarm(DIFFUSION_SECONDS)
        try:
            return job.run(X, truth)
        except TimeoutError:
            return None
        finally:
            signal.alarm(0)

    def score_if_finished(result: Any, X: Any, truth: Any) -> dict[str, float]:
        return {"finished": 0} if result is None else score(result, X, truth)

    return replace(job, run=run, score=score_if_finished)


def _datafold(data: Data) -> tuple[Job, ...]:
    """With our width and cut-off, found beforehand, so that it solves the same problem."""

    def start(X: np.ndarray) -> subprocess.Popen:
        epsilon = fastmanifold.DiffusionMap().fit(X).epsilon_
        command = [os.environ["DATAFOLD_PYTHON"], "-W", "ignore", "-c", _DATAFOLD]
        process: Any = subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        process.stdin.write(pickle.dumps((X.tolist(), epsilon, (7 * epsilon) ** 0.5)))
        process.stdout.readline()
        return process

    def run(process: subprocess.Popen, truth: Any) -> np.ndarray:
        try:
            return np.array(pickle.loads(process.communicate(b"\n")[0]))
        finally:
            process.kill()

    job = Job("datafold", data, run, score, warm_up=0, prepare=start)
    return (_stopped(job),) if "DATAFOLD_PYTHON" in os.environ else ()


def _pydiffmap(X: np.ndarray, truth: Any) -> np.ndarray:
    from pydiffmap.diffusion_map import DiffusionMap

    model = DiffusionMap.from_sklearn(alpha=1, n_evecs=2, neighbor_params={"n_jobs": -1})
    return model.fit_transform(X)


def _lpproj(X: np.ndarray, truth: Any) -> np.ndarray:
    from unittest.mock import patch

    from lpproj import LocalityPreservingProjection
    from scipy.linalg import eigh

    def renamed(matrix: np.ndarray, eigvals: Any = None, **removed: Any) -> Any:
        return eigh(matrix, subset_by_index=eigvals)

    with patch("scipy.linalg.eigh", renamed):  # it passes keywords that SciPy has dropped
        return LocalityPreservingProjection(n_neighbors=K + 1).fit_transform(X)


def _our_unfolding(X: np.ndarray, truth: Any) -> tuple[np.ndarray, float, float]:
    model = fastmanifold.MaximumVarianceUnfolding(n_neighbors=MVU_NEIGHBORS, tol=MVU_TOLERANCE)
    return model.fit_transform(X), model.duality_gap_, model.constraint_violation_


def _scs_unfolding(X: np.ndarray, truth: Any) -> tuple[np.ndarray, float, float]:
    import cvxpy

    n, patches = len(X), cKDTree(X).query(X, MVU_NEIGHBORS + 1)[1]
    starts = np.arange(n + 1) * patches.shape[1]
    members = sparse.csr_array((np.ones(patches.size), patches.ravel(), starts))
    a, b = sparse.triu(members.T @ members, 1).coords
    squared = ((X[a] - X[b]) ** 2).sum(axis=1)
    gram = cvxpy.Variable((n, n), PSD=True)
    stretches = (gram[a, a] + gram[b, b] - 2 * gram[a, b]) / squared
    limits = stretches <= 1
    problem = cvxpy.Problem(cvxpy.Maximize(cvxpy.trace(gram)), [limits, cvxpy.sum(gram) == 0])
    problem.solve("SCS", eps=1e-7, time_limit_secs=SCS_SECONDS)
    weights = sparse.csr_array((limits.dual_value / squared, (a, b)), (n, n)).toarray()
    weights += weights.T
    lowest = np.linalg.eigvalsh(np.diag(weights.sum(axis=1)) - weights)[1]
    values, vectors = np.linalg.eigh(gram.value)
    gap = 1 - values.sum() * lowest / limits.dual_value.sum()
    return vectors[:, :-3:-1], gap, stretches.value.max() - 1


def _unfolding_score(result: Any, X: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    embedding, gap, violation = result
    return {
        **score(embedding, X, truth),
        "gap": float(f"{gap:.1e}"),
        "violation": float(f"{violation:.1e}"),
    }


def _held_out(estimator: str, data: Data) -> Job:
    """Timed on all rows; scored by a 5-NN vote in the embedding, over five folds."""

    def make() -> Any:
        return getattr(fastmanifold, estimator)(n_components=2)

    def cross_validate(result: Any, X: np.ndarray, y: np.ndarray) -> dict[str, float]:
        from sklearn.model_selection import StratifiedKFold, cross_val_score
        from sklearn.neighbors import KNeighborsClassifier
        from sklearn.pipeline import make_pipeline

        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        votes = cross_val_score(make_pipeline(make(), KNeighborsClassifier(5)), X, y, cv=folds)
        return {"held-out 5-NN accuracy": round(votes.mean(), 3)}

    name = f"fastmanifold {estimator}, cross-validated"
    return Job(name, data, lambda X, y: make().fit(X, y), cross_validate, rounds=3)


def _digits() -> tuple[np.ndarray, np.ndarray]:
    from sklearn.datasets import load_digits

    return load_digits(return_X_y=True)


def _labelled_cases(data: Data) -> list[Case]:
    pairs = {"Isomap": ("SupervisedIsomap", "Isomap"), "LLE": ("SupervisedLLE", LLE)}
    return [
        *(
            Case(
                f"Supervised {name}, {data.name}",
                _held_out(with_labels, data),
                (_held_out(without, data),),
                0.5,
            )
            for name, (with_labels, without) in pairs.items()
        ),
        Case(
            f"Supervised baseline: LDA, {data.name}", _held_out("LinearDiscriminantAnalysis", data)
        ),
    ]


CASES = [
    Case(
        "LTSA, roll 100k",
        ours(LLE, ROLL_100K, 5, method="ltsa"),
        (tapkee("ltsa", ROLL_100K),),
        20,
        at_least=UNROLLED,
    ),
    Case(
        "LTSA, roll 1M",
        ours(LLE, roll(1_000_000), 1, method="ltsa"),
        (tapkee("ltsa", ROLL_100K),),
        1,
        at_least=UNROLLED,
    ),
    Case(
        "Hessian LLE, roll 100k",
        ours(LLE, ROLL_100K, 5, method="hessian"),
        (tapkee("hlle", ROLL_100K),),
        20,
        at_least=UNROLLED,
    ),
    Case(
        "Modified LLE, roll 100k",
        ours(LLE, ROLL_100K, 5, method="modified"),
        (scikit_learn(LLE, ROLL_100K, method="modified"),),
        20,
        at_least=UNROLLED,
    ),
    Case(
        "Diffusion map, roll 100k",
        ours("DiffusionMap", ROLL_100K, n_neighbors="auto"),
        (*_datafold(ROLL_100K), _stopped(Job("pydiffmap", ROLL_100K, _pydiffmap, score))),
        5,
        at_least={"R² long": 0.98},
    ),
    Case(
        "LPP, Fashion-MNIST 20k",
        ours("LocalityPreservingProjection", FASHION_20K),
        (
            Job("lpproj", FASHION_20K, _lpproj, score),
            replace(tapkee("lpp", FASHION_20K), warm_up=0),
        ),
        5,
    ),
    Case(
        "Exact MVU, S-curve 500",
        Job("fastmanifold exact MVU", S_CURVE, _our_unfolding, _unfolding_score, 2, warm_up=60),
        (
            Job(
                f"CVXPY with SCS, stopped at {SCS_SECONDS} s",
                S_CURVE,
                _scs_unfolding,
                _unfolding_score,
                warm_up=12,
            ),
        ),
        20,
    ),
    Case(
        "Reduced MVU, roll 100k",
        replace(ours(MVU, ROLL_100K), warm_up=1000),
        (ours(LLE, ROLL_100K, 5),),
        0.1,
        at_least={"R² long": 0.99, "R² short": 0.99},
    ),
    Case(
        "Logmap, roll 100k",
        ours("Logmap", ROLL_100K, 5),
        (ours("Isomap", ROLL_100K, 5),),
        0.5,
        at_least={"R² long": 0.999, "R² short": 0.99},
    ),
    Case(
        "Conformal Isomap, roll 100k",
        ours("ConformalIsomap", ROLL_100K, 5),
        (ours("Isomap", ROLL_100K, 5),),
        1 / 1.3,
    ),
    Case(  # Isomap would spend most of its time looking for shortcuts, which would flatter us
        "Conformal Isomap, fishbowl 100k",
        ours("ConformalIsomap", FISHBOWL, 5),
        (ours("Isomap", FISHBOWL, 5, prune_shortcuts=False),),
        1 / 1.3,
        at_least={"R² long": 0.99, "R² short": 0.99},
    ),
    Case(
        "Conformal Isomap, exact, roll 10k",
        ours("ConformalIsomap", roll(10_000)),
        (ours("Isomap", roll(10_000)),),
        1 / 1.3,
    ),
    *_labelled_cases(Data("digits", _digits)),
    *_labelled_cases(FASHION_10K),
]
