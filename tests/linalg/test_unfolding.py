import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from fastmanifold.linalg import dense_cholesky
from fastmanifold.linalg.reduced_unfolding import PRICE, unfold_within
from fastmanifold.linalg.unfolding import Links, _factorise_equations, unfold


def random_links(rng, n, share):
    """A chain, and a share of the other pairs, with their lengths among random points."""
    left, right = np.triu_indices(n, 1)
    keep = (right == left + 1) | (rng.random(len(left)) < share)
    points = rng.normal(size=(n, n))
    return Links(left, right, ((points[left] - points[right]) ** 2).sum(axis=1)).at(keep)


def definite(rng, n):
    root = rng.normal(size=(n, 2 * n))
    return root @ root.T


@pytest.mark.parametrize("n", [1, 96, 97, 300])
def test_the_dense_factor_solves_and_notices_an_indefinite_matrix(n):
    rng = np.random.default_rng(n)
    matrix, right_side = definite(rng, n), rng.normal(size=n)
    factor = np.tril(matrix)
    assert dense_cholesky.factorise(factor)
    np.testing.assert_allclose(matrix @ dense_cholesky.solve(factor, right_side), right_side)
    matrix[-1, -1] = -1
    assert not dense_cholesky.factorise(matrix)


def test_the_steps_equations_are_the_product_of_two_edge_gram_matrices():
    rng = np.random.default_rng(0)
    links, gram, inverse = random_links(rng, 30, 0.8), definite(rng, 30), definite(rng, 30)
    incidence = (np.eye(30)[links.left] - np.eye(30)[links.right]) / np.sqrt(links.squared)[:, None]
    extra, right_side = rng.random((2, len(incidence)))
    expected = (incidence @ gram @ incidence.T) * (incidence @ inverse @ incidence.T) + np.diag(
        extra
    )
    solution = dense_cholesky.solve(_factorise_equations(links, gram, inverse, extra), right_side)
    np.testing.assert_allclose(expected @ solution, right_side)


@given(seed=st.integers(0, 99), may_shrink=st.booleans())
def test_a_chain_is_pulled_straight(seed, may_shrink):
    links = random_links(np.random.default_rng(seed), 12, 0)
    best = 12 * np.r_[0, np.sqrt(links.squared).cumsum()].var()
    found = unfold(12, links, may_shrink, 1e-7)
    assert found.gram.trace() == pytest.approx(best, rel=1e-6)
    assert best <= found.bound * (1 + 1e-12)


@given(seed=st.integers(0, 99), may_shrink=st.booleans(), share=st.sampled_from([0.1, 0.6]))
def test_the_solution_is_feasible_on_every_edge_and_meets_its_bound(seed, may_shrink, share):
    links = random_links(np.random.default_rng(seed), 25, share)
    found = unfold(25, links, may_shrink, 1e-6)
    stretches = links.measure(found.gram)
    assert stretches.max() <= 1 + 1e-6
    assert may_shrink or stretches.min() >= 1 - 1e-6
    assert np.linalg.eigvalsh(found.gram)[0] > -1e-9
    assert abs(found.gap) <= 1e-6


@pytest.mark.parametrize("may_shrink", [False, True])
def test_the_reduced_form_finds_what_a_general_optimiser_does(may_shrink):
    rng = np.random.default_rng(0)
    differences, targets = rng.normal(size=(200, 3)) * [1, 2, 3], rng.uniform(0.5, 1, 200)

    def cost(flat):
        errors = np.square(differences @ flat.reshape(3, 3)).sum(axis=1) - targets
        charged = np.maximum(errors, 0) if may_shrink else errors
        return PRICE / 2 * np.mean(charged**2) - np.log(flat @ flat)

    found = unfold_within(differences, targets, may_shrink).ravel()
    assert cost(found) == pytest.approx(minimize(cost, np.eye(3).ravel() / 9).fun, abs=1e-5)
