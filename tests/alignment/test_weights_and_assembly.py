import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastmanifold.alignment.assembly import Constraints
from fastmanifold.alignment.weights import reconstruction_weights
from fastmanifold.neighbors.dense import DensePoints
from fastmanifold.neighbors.index import Neighborhoods
from fastmanifold.neighbors.metrics import EUCLIDEAN
from tests.neighbors.test_graph import random_lists


@given(st.integers(1, 9), st.floats(1e-6, 1), st.integers(0, 99))
def test_weights_match_the_regularised_solve(k, reg, seed):
    X, lists = random_lists(30, k, seed)
    space = DensePoints(X, EUCLIDEAN)
    for row, found in enumerate(reconstruction_weights(space, space, lists, reg).reshape(30, k)):
        offsets = X[lists.indices.reshape(30, k)[row]] - X[row]
        gram = offsets @ offsets.T
        expected = np.linalg.solve(gram + reg * np.trace(gram) * np.eye(k), np.ones(k))
        np.testing.assert_allclose(found, expected / expected.sum(), atol=1e-7)


def test_a_point_between_two_others_divides_its_weight_by_distance():
    space = DensePoints(np.array([[0.0], [-1.0], [2.0]]), EUCLIDEAN)
    patch = Neighborhoods(np.array([0, 2]), np.array([1, 2], np.int32), np.array([1.0, 2.0]))
    weights = reconstruction_weights(space, space.subset(slice(1)), patch, 0)
    np.testing.assert_allclose(weights, [2 / 3, 1 / 3])


@given(st.integers(1, 6), st.integers(1, 4), st.integers(0, 99))
def test_assembly_and_its_product_match_the_dense_sum(k, per_patch, seed):
    rng = np.random.default_rng(seed)
    lists = random_lists(40, k, seed)[1].where(rng.random(40 * k) < 0.8)
    constraints, expected = Constraints.empty(lists, per_patch), np.zeros((40, 40))
    for start, stop in zip(constraints.indptr, constraints.indptr[1:], strict=False):
        block, members = rng.normal(size=(stop - start, per_patch)), constraints.members[start:stop]
        block = constraints.coefficients[start:stop] = block - block.mean(axis=0)
        expected[np.ix_(members, members)] += block @ block.T
    vector = rng.normal(size=40)
    np.testing.assert_allclose(constraints.assemble().to_dense(), expected, atol=1e-12)
    np.testing.assert_allclose(constraints.multiply(vector), expected @ vector, atol=1e-11)
