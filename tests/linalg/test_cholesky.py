import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

from fastmanifold.linalg import panel_factor
from fastmanifold.linalg.cholesky import Cholesky
from fastmanifold.linalg.lu import LU
from fastmanifold.linalg.ordering import dissect, is_shallow
from fastmanifold.linalg.panel_factor import BreakdownError
from fastmanifold.linalg.symbolic import plan_factor
from fastmanifold.linalg.symmetric import SymmetricMatrix
from fastmanifold.runtime.threads import running


def laplacian(graph):
    weights = sparse.csr_array(sparse.triu(graph + graph.T, 1))
    weights = weights + weights.T
    indptr, indices = weights.indptr.astype(np.int64), weights.indices.astype(np.int32)
    return SymmetricMatrix(weights.sum(axis=1), indptr, indices, -weights.data)


def neighbor_laplacian(n, dimensions, k=10):
    return laplacian(kneighbors_graph(np.random.default_rng(0).random((n, dimensions)), k))


def plan(matrix, max_entries=np.inf, max_flops=np.inf):
    return plan_factor(matrix.indptr, matrix.indices, max_entries, max_flops)


@given(st.integers(1, 400), st.floats(0, 8), st.integers(0, 99))
def test_solves_match_numpy_on_any_pattern(n, degree, seed):
    rng = np.random.default_rng(seed)
    matrix = laplacian(sparse.random_array((n, n), density=min(1, degree / n), rng=rng))
    panels, b = plan(matrix), rng.normal(size=n)
    np.testing.assert_array_equal(np.sort(panels.order), np.arange(n))
    np.testing.assert_allclose(matrix.multiply(b), matrix.to_dense() @ b, atol=1e-12)
    expected = np.linalg.solve(matrix.to_dense() + 0.1 * np.eye(n), b)
    np.testing.assert_allclose(Cholesky(matrix, panels, 0.1).solve(b), expected, atol=1e-10)


@pytest.mark.parametrize("dimensions", [2, 12])
def test_split_panels_and_many_tasks_give_one_answer_on_any_threads(dimensions, monkeypatch):
    monkeypatch.setattr(panel_factor, "_FACTOR_TASK", (1e5, 1e6))
    monkeypatch.setattr(panel_factor, "_SOLVE_TASK", (1e3, 1e4))
    matrix, b = neighbor_laplacian(3000, dimensions), np.random.default_rng(0).normal(size=3000)
    solutions = []
    for threads in (1, 5):
        with running(threads):
            solutions.append(Cholesky(matrix, plan(matrix), 0.1).solve(b))
    np.testing.assert_array_equal(*solutions)
    np.testing.assert_allclose(matrix.multiply(solutions[0]) + 0.1 * solutions[0], b, atol=1e-10)


def test_the_layout_holds_every_entry_of_the_dense_factor():
    matrix = neighbor_laplacian(500, 2)
    panels = plan(matrix)
    factor = np.linalg.cholesky(
        (matrix.to_dense() + np.eye(500))[np.ix_(panels.order, panels.order)]
    )
    for panel, first in enumerate(panels.column_start[:-1]):
        last = panels.column_start[panel + 1]
        needed = last + np.flatnonzero(factor[last:, first:last].any(axis=1))
        assert set(needed) <= set(
            panels.rows[panels.row_start[panel] : panels.row_start[panel + 1]]
        )


def test_fill_on_a_sheet_grows_little_faster_than_the_rows():
    small, large = (plan(neighbor_laplacian(n, 2)).value_start[-1] / n for n in (4000, 40_000))
    assert small < large < 1.6 * small < 100


def test_hopeless_factors_are_given_up_and_shallow_graphs_recognised():
    sheet, ball = neighbor_laplacian(4000, 2), neighbor_laplacian(4000, 30)
    assert dissect(ball.indptr, ball.indices, max_block=500) is None
    assert plan(sheet, max_entries=1e5) is None
    assert plan(sheet, max_flops=1e6) is None
    assert is_shallow(ball.indptr, ball.indices)
    assert not is_shallow(sheet.indptr, sheet.indices)


def test_an_indefinite_matrix_is_refused():
    matrix = neighbor_laplacian(300, 2)
    with pytest.raises(BreakdownError):
        Cholesky(matrix, plan(matrix), -0.5)


@given(st.integers(1, 700), st.floats(0, 8), st.integers(0, 99))
def test_lu_solves_match_numpy_both_ways(n, degree, seed):
    rng = np.random.default_rng(seed)
    edges = sparse.random_array((n, n), density=min(1, degree / n), rng=rng)
    matrix, b = sparse.csr_array(edges + 9 * sparse.eye_array(n)), rng.normal(size=n)
    factor, dense = LU(matrix, plan(laplacian(edges)), 0.1), matrix.toarray() + 0.1 * np.eye(n)
    np.testing.assert_allclose(factor.solve(b), np.linalg.solve(dense, b), atol=1e-12)
    np.testing.assert_allclose(factor.solve_transposed(b), np.linalg.solve(dense.T, b), atol=1e-12)


def test_lu_of_split_panels_solves(monkeypatch):
    monkeypatch.setattr(panel_factor, "_FACTOR_TASK", (1e5, 1e6))
    rng = np.random.default_rng(0)
    edges = kneighbors_graph(rng.random((2500, 12)), 10)
    matrix, b = sparse.csr_array(11 * sparse.eye_array(2500) - edges), rng.normal(size=2500)
    np.testing.assert_allclose(
        matrix @ LU(matrix, plan(laplacian(edges)), 0.0).solve(b), b, atol=1e-12
    )
