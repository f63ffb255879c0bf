"""LTSA's, Hessian LLE's and modified LLE's matrices, against the papers' recipes in NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastmanifold.alignment.modified import modified_constraints
from fastmanifold.alignment.tangent import hessian_constraints, ltsa_constraints
from fastmanifold.neighbors.dense import DensePoints
from fastmanifold.neighbors.index import Neighborhoods, offsets
from fastmanifold.neighbors.metrics import EUCLIDEAN

BUILDERS = {
    "ltsa": ltsa_constraints,
    "hessian": hessian_constraints,
    "modified": lambda space, patches, d: modified_constraints(space, patches, d, 1e-3),
}


def nearest(X, sizes):
    order = np.linalg.norm(X[:, None] - X, axis=2).argsort(axis=1)
    return [row[1 : 1 + size] for row, size in zip(order, sizes, strict=True)]


def constraints_of(method, X, lists, d):
    indices = np.concatenate(lists).astype(np.int32)
    patches = Neighborhoods(offsets([len(own) for own in lists]), indices, np.ones(len(indices)))
    return BUILDERS[method](DensePoints(X, EUCLIDEAN), patches, d)


def tangent_block(patch, d, method):
    U = np.linalg.svd(patch - patch.mean(axis=0))[0][:, :d]
    projection = np.eye(len(patch)) - 1 / len(patch) - U @ U.T
    if method == "ltsa":
        return projection
    products = [U[:, a] * U[:, b] for a in range(d) for b in range(a, d)]
    Q = np.linalg.qr(np.column_stack([np.ones(len(patch)), U, *products]))[0][:, 1 + d :]
    return Q @ Q.T + 0.01 * (projection - Q @ Q.T)


def modified_blocks(patches, d):
    grams = [(patch[1:] - patch[0]) @ (patch[1:] - patch[0]).T for patch in patches]
    spectra = [np.linalg.eigh(gram) for gram in grams]
    ratios = [
        np.cumsum(v)[: len(v) - d] / (v.sum() - np.cumsum(v)[: len(v) - d]) for v, _ in spectra
    ]
    median = np.median([ratio[-1] for ratio in ratios])
    for gram, (_, vectors), ratio in zip(grams, spectra, ratios, strict=True):
        k, s = len(gram), max(1, (ratio <= median).sum())
        w = np.linalg.solve(gram + 1e-3 * np.trace(gram) * np.eye(k), np.ones(k))
        V = vectors[:, :s]
        a = np.linalg.norm(V.sum(axis=0)) / np.sqrt(s)
        h = a - V.sum(axis=0)
        h = h / np.linalg.norm(h) if np.linalg.norm(h) > 1e-12 else 0 * h
        W = (1 - a) * (w / w.sum())[:, None] + V - 2 * np.outer(V @ h, h)
        np.testing.assert_allclose(W.sum(axis=0), 1)
        B = np.vstack([-np.ones(s), W])
        yield B @ B.T


def naive_matrix(method, X, lists, d):
    members = [np.r_[i, own] for i, own in enumerate(lists)]
    patches = [X[rows] for rows in members]
    if method == "modified":
        blocks = modified_blocks(patches, d)
    else:
        blocks = (tangent_block(patch, d, method) for patch in patches)
    matrix = np.zeros((len(X), len(X)))
    for rows, block in zip(members, blocks, strict=True):
        matrix[np.ix_(rows, rows)] += block
    return matrix


@pytest.mark.parametrize("method", BUILDERS)
@given(seed=st.integers(0, 999), d=st.integers(1, 3), extra=st.sampled_from([1, 3, 20]))
def test_matrix_and_exact_product_follow_the_paper(method, seed, d, extra):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, d + extra))
    lists = nearest(X, rng.integers(9, 15, len(X)))
    constraints, expected = constraints_of(method, X, lists, d), naive_matrix(method, X, lists, d)
    np.testing.assert_allclose(constraints.assemble().to_dense(), expected, atol=1e-8)
    vector = rng.normal(size=len(X))
    np.testing.assert_allclose(constraints.multiply(vector), expected @ vector, atol=1e-8)


@pytest.mark.parametrize("method", ["ltsa", "hessian"])
def test_matrix_annihilates_the_coordinates_of_a_flat_sheet(method):
    rng = np.random.default_rng(0)
    sheet = rng.random((80, 2))
    X = sheet @ rng.normal(size=(2, 5))
    matrix = constraints_of(method, X, nearest(X, [10] * 80), 2).assemble().to_dense()
    np.testing.assert_allclose(matrix @ np.c_[np.ones(80), sheet], 0, atol=1e-12)
    assert np.linalg.eigvalsh(matrix)[3] > 1e-4


@pytest.mark.parametrize(("method", "rank"), [("ltsa", 8), ("hessian", 3)])
def test_hessian_keeps_three_of_a_patchs_eight_directions_at_full_weight(method, rank):
    X = np.random.default_rng(0).normal(size=(11, 3))
    values = np.linalg.eigvalsh(
        constraints_of(method, X, nearest(X, [10] * 11), 2).assemble().to_dense()
    )
    assert np.isclose(values, 11).sum() == rank  # all eleven patches are the same


@pytest.mark.parametrize("method", BUILDERS)
def test_patches_too_small_or_thin_to_span_the_dimension_stay_semidefinite(method):
    X = np.outer(np.arange(20.0) ** 1.5, [1, 2, 3])
    constraints = constraints_of(method, X, nearest(X, np.arange(20) % 7), 2)
    matrix = constraints.assemble().to_dense()
    np.testing.assert_allclose(matrix.sum(axis=1), 0, atol=1e-10)
    assert np.linalg.eigvalsh(matrix)[0] > -1e-10
