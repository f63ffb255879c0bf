"""The largest eigenpairs of a symmetric operator: `eigsh`, checked for what it gets wrong."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from fastmanifold.runtime.threads import parallel_for

type Operator = Callable[[np.ndarray], np.ndarray]

# Eigenvalues closer than this, relative to the largest, count as equal.
_TIE = 1e-6
# Showing that an eigenvalue exists takes about this share of the steps that converging on it does.
_PROBE_SHARE = 0.3
# Entries of a vector that are worth a thread's wake-up.
_CHUNK = 2**17


class ConvergenceError(RuntimeError):
    """An eigen-solve could not be brought to the accuracy that an embedding needs."""


class Eigenpairs(NamedTuple):
    """Eigenvalues, and orthonormal eigenvectors as columns."""

    values: np.ndarray
    vectors: np.ndarray


class Lanczos:
    """Works on the complement of the orthonormal `known` rows, within `max_steps` products."""

    def __init__(
        self, apply: Operator, known: np.ndarray, *, tolerance: float, spare_vectors: int,
        max_steps: float = 5000,
    ) -> None:  # fmt: skip
        self._apply, self._known, self._tolerance = apply, known, tolerance
        self._spare_vectors, self._max_steps, self._steps = spare_vectors, max_steps, 0
        self._rng = np.random.default_rng(0)

    def largest(self, count: int) -> tuple[Eigenpairs, float]:
        """The largest pairs, largest first, and a lower bound on the next eigenvalue.

        A Krylov space holds only one vector of a repeated eigenvalue, so a fresh start probes what
        is left, and anything larger than the last value found is brought in.
        """
        values, vectors = self._converge(count, self._known)
        probe_steps = max(3, int(_PROBE_SHARE * self._steps))
        while True:
            found = np.vstack([self._known, vectors.T])
            following = self._probe(found, probe_steps)
            if following <= values[count - 1] + _TIE * abs(values[0]):
                return Eigenpairs(values[:count], vectors[:, :count]), max(
                    [following, *values[count:]]
                )
            missed = self._converge(1, found)
            values, vectors = np.r_[values, missed.values], np.c_[vectors, missed.vectors]
            order = np.argsort(-values, kind="stable")
            values, vectors = values[order], vectors[:, order]

    def _step(self, vector: np.ndarray, known: np.ndarray) -> np.ndarray:
        self._steps += 1
        if self._steps > self._max_steps:
            raise ConvergenceError(
                f"Lanczos iteration did not converge in {self._max_steps:.0f} steps."
            )
        return project_out(self._apply(project_out(vector.ravel(), known)), known)

    def _start(self, known: np.ndarray) -> np.ndarray:
        return project_out(self._rng.uniform(-0.5, 0.5, known.shape[1:]), known)

    def _converge(self, count: int, known: np.ndarray) -> Eigenpairs:
        n = known.shape[1]
        try:
            values, vectors = eigsh(
                LinearOperator((n, n), lambda vector: self._step(vector, known), dtype=np.float64),
                count,
                which="LA",
                v0=self._start(known),
                ncv=min(n - len(known), 2 * count + self._spare_vectors),
                tol=self._tolerance,
                rng=self._rng,
            )
        except ArpackError as error:
            raise ConvergenceError(f"Lanczos iteration failed: {error}") from error
        return Eigenpairs(values[::-1], vectors[:, ::-1])

    def _probe(self, known: np.ndarray, steps: int) -> float:
        """The largest Ritz value after a few steps, which no eigenvalue left can be below."""
        vector, previous, diagonal, beside = self._start(known), np.zeros(known.shape[1]), [], [0.0]
        vector /= np.linalg.norm(vector)
        for _ in range(steps):
            image = self._step(vector, known)
            diagonal.append(image @ vector)
            image -= diagonal[-1] * vector + beside[-1] * previous
            beside.append(float(np.linalg.norm(image)))
            if beside[-1] <= 1e-10 * abs(diagonal[-1]):
                break
            previous, vector = vector, image / beside[-1]
        return eigvalsh_tridiagonal(np.array(diagonal), np.array(beside[1:-1]))[-1]


def project_out(vector: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The part of a vector that is orthogonal to some orthonormal rows."""
    n, result = len(vector), np.empty_like(vector)
    overlaps = sum(parallel_for(lambda a, b: rows[:, a:b] @ vector[a:b], n, _CHUNK))
    parallel_for(
        lambda a, b: np.subtract(vector[a:b], np.dot(overlaps, rows[:, a:b]), result[a:b]),
        n,
        _CHUNK,
    )
    return result


def residuals(multiply: Operator, pairs: Eigenpairs) -> np.ndarray:
    """‖A v - λ v‖ for each pair."""
    columns = zip(pairs.values, pairs.vectors.T, strict=True)
    return np.array(
        [np.linalg.norm(multiply(vector) - value * vector) for value, vector in columns]
    )
