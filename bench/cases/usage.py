"""What users wait for besides a large fit: new points, a new process, and Ctrl-C."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from typing import Any

import numpy as np

from bench.data import roll
from bench.embedders import K, score
from bench.harness import Case, Job
from fastmanifold import datasets

NEW, NEW_TRUTH = datasets.make_swiss_roll(100_000, random_state=1)
LIBRARIES = {"fastmanifold": "fastmanifold", "scikit-learn": "sklearn.manifold"}
SHORT_NAMES = {
    "Isomap": "Isomap",
    "LocallyLinearEmbedding": "LLE",
    "SpectralEmbedding": "Laplacian eigenmaps",
}
_SINGLE_ROWS = 200


def _transform(library: str, estimator: str, one_by_one: bool) -> Job:
    def fit(X: np.ndarray) -> Any:
        return getattr(import_module(LIBRARIES[library]), estimator)(n_neighbors=K).fit(X)

    def run(model: Any, truth: Any) -> np.ndarray:
        if one_by_one:
            return np.vstack([model.transform(row) for row in NEW[:_SINGLE_ROWS, None]])
        # scikit-learn's Isomap would hold several arrays of 100,000 x 10,000 at once.
        batches = np.split(NEW, 20 if (library, estimator) == ("scikit-learn", "Isomap") else 1)
        return np.vstack([model.transform(batch) for batch in batches])

    def judge(placed: np.ndarray, X: Any, truth: Any) -> dict[str, float]:
        return score(placed, X, NEW_TRUTH[: len(placed)])

    is_slow = (library, estimator) == ("scikit-learn", "Isomap")
    name = f"{library} {estimator} transform {'rows' if one_by_one else 'batch'}"
    return Job(name, roll(10_000), run, judge, 1 if is_slow else 5, 0 if is_slow else 600, fit)


def _fit_in_new_process(library: str, estimator: str, **environment: str) -> None:
    program = (
        f"import numpy as np; from {LIBRARIES[library]} import {estimator}\n"
        "t, h = np.random.default_rng(0).uniform([4.7, 0], [14.1, 21], (1000, 2)).T\n"
        f"{estimator}(n_neighbors={K}).fit(np.c_[t * np.cos(t), h, t * np.sin(t)])"
    )
    subprocess.run([sys.executable, "-c", program], check=True, env=os.environ | environment)


def _start(library: str, estimator: str) -> Job:
    name = f"{library} {estimator} in a new process"
    return Job(name, roll(1000), lambda X, truth: _fit_in_new_process(library, estimator), rounds=3)


def _first_call(estimator: str) -> Job:
    def run(X: Any, truth: Any) -> None:
        with tempfile.TemporaryDirectory() as empty:
            _fit_in_new_process("fastmanifold", estimator, NUMBA_CACHE_DIR=empty)

    return Job(f"fastmanifold {estimator} compiling", roll(1000), run, warm_up=0)


def _busy_process(X: Any) -> subprocess.Popen:
    """A process in the middle of the heaviest stage: factorising for a million points."""
    program = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "import fastmanifold as fm; X = fm.datasets.make_swiss_roll(10**6)[0]\n"
        "fm.LocallyLinearEmbedding().fit(X[:30_000])\n"
        "fm.LocallyLinearEmbedding(verbose=True).fit(X)"
    )
    process = subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE, text=True)
    next(line for line in process.stderr or () if line.startswith("ordering"))
    time.sleep(1)
    return process


def _interrupt(process: subprocess.Popen, truth: Any) -> None:
    process.send_signal(signal.SIGINT)
    if "KeyboardInterrupt" not in process.communicate()[1]:
        raise RuntimeError("The fit was not interrupted.")


CASES = [
    *(
        Case(
            f"{SHORT_NAMES[estimator]} transform on a 10k fit, {what}",
            _transform("fastmanifold", estimator, one_by_one),
            (_transform("scikit-learn", estimator, one_by_one),),
            10,
        )
        for estimator in ("Isomap", "LocallyLinearEmbedding")
        for one_by_one, what in [(False, "100k rows"), (True, f"{_SINGLE_ROWS} single rows")]
    ),
    *(
        Case(
            f"{name}, new process and 1,000 rows",
            _start("fastmanifold", estimator),
            (_start("scikit-learn", estimator),),
            1 / 1.5,
        )
        for estimator, name in SHORT_NAMES.items()
    ),
    *(
        Case(f"{name}, first call ever", _first_call(estimator), max_seconds=25)
        for estimator, name in SHORT_NAMES.items()
    ),
    Case(
        "Ctrl-C to exit, during LLE on roll 1M",
        Job("fastmanifold interrupted", roll(1000), _interrupt, warm_up=0, prepare=_busy_process),
        max_seconds=1,
    ),
]
