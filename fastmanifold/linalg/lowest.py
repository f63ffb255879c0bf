"""The lowest eigenpairs of a sparse positive semidefinite matrix with a known null vector.

The route is chosen from predicted costs, and no route returns vectors that it has not checked.
"""

from contextlib import suppress

import numpy as np
from scipy.linalg import eigh, qr

from fastmanifold.linalg.cholesky import Cholesky
from fastmanifold.linalg.lanczos import (
    ConvergenceError,
    Eigenpairs,
    Lanczos,
    Operator,
    project_out,
    residuals,
)
from fastmanifold.linalg.ordering import is_shallow
from fastmanifold.linalg.panel_factor import BreakdownError
from fastmanifold.linalg.symbolic import Panels, plan_factor
from fastmanifold.linalg.symmetric import SymmetricMatrix
from fastmanifold.runtime import memory
from fastmanifold.runtime.progress import stage
from fastmanifold.runtime.threads import parallel_map

# scikit-learn's names choose among its own solvers; here they all mean the automatic choice.
EIGEN_SOLVERS = ("auto", "cholesky", "dense", "arpack", "lobpcg", "amg", None)
# Up to this size LAPACK on the dense matrix is the quickest.
_DENSE_ROWS = 150
# The most that "auto" spends on a factor: about five minutes on two cores.
MAX_FLOPS = 3e13
# A Lanczos step takes as long as this many flops of a factorisation, per entry and per row.
_STEP_FLOPS_PER_ENTRY, _STEP_FLOPS_PER_ROW = 40, 1500
# Lanczos is not worth trying with fewer steps, and is hopeless if it needs more.
_MIN_STEPS, _MAX_STEPS = 400, 6000
# The share of a factor's cost that is first staked on doing without it.
_GAMBLE = 0.12
# The error allowed in a unit eigenvector.
ACCURACY = 1e-5
_REFINEMENTS = 12
# The shift, relative to the mean diagonal entry: just enough to outweigh rounding.
_SHIFTS = (2e-15, 2e-14, 1e-12, 1e-10)
# Eigenvalues within this many shifts of zero look alike to the factor; so many can be told apart.
_RESOLUTION, _MAX_UNRESOLVED = 4, 48


class DegenerateError(ConvergenceError):
    """More eigenvalues are zero than were asked for, so the eigenvectors would be arbitrary."""

    def __init__(self) -> None:
        super().__init__(
            "The neighbourhoods overlap too little to fix the points relative to each other, so "
            "any embedding would be arbitrary. Raise n_neighbors (or radius)."
        )


def lowest_eigenpairs(
    matrix: SymmetricMatrix, null: np.ndarray, count: int, *, solver: str | None = "auto",
    exact_multiply: Operator | None = None,
) -> Eigenpairs:  # fmt: skip
    """The `count` lowest pairs orthogonal to `null`, lowest first.

    Give `exact_multiply` for an alignment matrix. Its lowest eigenvalues are crowded, and so small
    that the rounding in `matrix` shows; a Laplacian's are neither.
    """
    n, known = len(null), (null / np.linalg.norm(null))[None]
    multiply = exact_multiply or matrix.multiply
    if solver == "dense" or n <= max(_DENSE_ROWS, 6 * count):
        with stage("eigenvectors"):
            return _solve_dense(matrix, known[0], count)
    may_iterate = solver != "cholesky"
    if may_iterate and exact_multiply is None and is_shallow(matrix.indptr, matrix.indices):
        may_iterate = False
        with suppress(ConvergenceError), stage("eigenvectors"):
            return _iterate(matrix, known, count, _MAX_STEPS)
    with stage("ordering"):
        panels = _plan_factor(matrix, np.inf if solver == "cholesky" else MAX_FLOPS)
    step = _STEP_FLOPS_PER_ENTRY * len(matrix.indices) + _STEP_FLOPS_PER_ROW * n
    if panels is None:
        steps = np.clip(_GAMBLE * MAX_FLOPS / step, 2 * _MIN_STEPS, _MAX_STEPS)
    else:
        steps = min(_GAMBLE * panels.flops.sum() / step, _MAX_STEPS)
    if may_iterate and steps >= _MIN_STEPS:
        with suppress(ConvergenceError), stage("eigenvectors"):
            return _iterate(matrix, known, count, steps)
    if panels is None:
        raise ConvergenceError(
            f"The neighbour graph of these {n:,} rows has no small separators, as happens when the "
            "data fill many dimensions, and its eigenvectors cannot be found by iteration. "
            f"Factorising it needs more than {memory.available_bytes() / 1e9:.1f} GB or "
            f"{MAX_FLOPS:.0e} operations. Fit on a sample and transform the rest, lower "
            "n_neighbors, or use Isomap; eigen_solver='cholesky' lifts the limit on operations."
        )
    with stage("factorisation"):
        factor, shift = _factorise(matrix, panels)
    with stage("eigenvectors"):
        return _shift_and_invert(factor, shift, multiply, known, count)


def _solve_dense(matrix: SymmetricMatrix, null: np.ndarray, count: int) -> Eigenpairs:
    n = len(null)
    memory.require(24 * n * n, f"A dense eigen-solve of {n:,} rows", "Use eigen_solver='auto'.")
    trace = matrix.diagonal.sum()
    lifted = matrix.to_dense() + np.outer(2 * trace * null, null)
    values, vectors = eigh(lifted, subset_by_index=(0, count), check_finite=False, overwrite_a=True)
    if values[count] < 1e-15 * trace:
        raise DegenerateError
    return Eigenpairs(np.maximum(values[:count], 0), vectors[:, :count])


def _iterate(
    matrix: SymmetricMatrix, known: np.ndarray, count: int, max_steps: float
) -> Eigenpairs:
    """Plain Lanczos on the reflected spectrum, which needs no factor."""
    mirror = 2 * matrix.diagonal.max()  # any value above the wanted eigenvalues will do
    lanczos = Lanczos(
        lambda vector: mirror * vector - matrix.multiply(vector),
        known,
        tolerance=2e-9 / mirror * matrix.diagonal.mean(),
        spare_vectors=24,
        max_steps=max_steps,
    )
    reflected, following = lanczos.largest(count)
    pairs = Eigenpairs(np.maximum(mirror - reflected.values, 0), reflected.vectors)
    if (residuals(matrix.multiply, pairs) > ACCURACY * (mirror - following)).any():
        raise ConvergenceError("Lanczos iteration left large residuals.")
    return pairs


def _plan_factor(matrix: SymmetricMatrix, max_flops: float) -> Panels | None:
    """The factor's layout, or None if it would not fit in memory or in `max_flops`."""
    n = len(matrix.diagonal)
    max_entries = np.inf if memory.fits(4 * n * n) else memory.available_bytes() / 8.5 - 40 * n
    return plan_factor(matrix.indptr, matrix.indices, max_entries, max_flops)


def _factorise(matrix: SymmetricMatrix, panels: Panels) -> tuple[Cholesky, float]:
    for shift in np.multiply(_SHIFTS, matrix.diagonal.mean()).tolist():
        with suppress(BreakdownError):
            return Cholesky(matrix, panels, shift), shift
    raise DegenerateError


def _shift_and_invert(
    factor: Cholesky, shift: float, multiply: Operator, known: np.ndarray, count: int
) -> Eigenpairs:
    """Find all eigenvectors that the factor cannot tell from the wanted, then sort them out."""
    width, most = count, min(count + _MAX_UNRESOLVED, known.shape[1] // 3)
    while True:
        lanczos = Lanczos(
            factor.solve,
            known,
            tolerance=ACCURACY / 10,
            spare_vectors=6,
            max_steps=60 + 30 * width,
        )
        try:
            inverted, following = lanczos.largest(width)
            if following < 1 / (_RESOLUTION * shift):
                break
        except ConvergenceError:  # a cluster straddles the last eigenvalue; a wider basis holds it
            pass
        if width >= most:
            raise DegenerateError
        width = min(most, 2 * width + 4)
    values, vectors = refine(
        factor.solve, multiply, known, inverted.vectors, count, 1 / following - shift
    )
    if width > count and values[count] < 1e-9 * shift:
        raise DegenerateError
    return Eigenpairs(values[:count], vectors[:, :count])


def refine(
    solve: Operator, multiply: Operator, known: np.ndarray, vectors: np.ndarray, count: int,
    next_value: float,
) -> Eigenpairs:  # fmt: skip
    """Davidson's method. The inverse, `solve`, turns residuals into estimates of the errors."""
    width, basis = vectors.shape[1], np.ascontiguousarray(vectors.T)
    images = np.array(parallel_map(multiply, list(basis)))
    for _ in range(_REFINEMENTS):
        values, mixtures = eigh(basis @ images.T, subset_by_index=(0, width - 1))
        best = mixtures.T @ basis
        settled = np.vstack([known, best])
        left = [project_out(image, settled) for image in mixtures.T[:count] @ images]
        # Residuals alone may be small enough; if not, one solve measures all the errors together.
        if (
            max(map(np.linalg.norm, left)) <= ACCURACY * next_value
            or np.linalg.norm(project_out(solve(np.sum(left, axis=0)), settled)) <= ACCURACY
        ):
            return Eigenpairs(np.maximum(values, 0), best.T)
        errors = [project_out(solve(residual), settled) for residual in left]
        fresh = qr(np.vstack([known, basis, *errors]).T, mode="economic")[0].T[-count:]
        basis, images = np.vstack([basis, fresh]), np.vstack([images, *map(multiply, fresh)])
    raise ConvergenceError(
        "The eigenvectors are too sensitive to rounding to be computed. Raise n_neighbors or reg."
    )
