import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

from fastmanifold import SelfOrganizingMap
from fastmanifold.embedding.som import batch_update
from fastmanifold.neighbors.centroids import move_centres
from tests.geometry import affine_r2, assert_close

RNG = np.random.default_rng(0)
X, PROTOTYPES = RNG.normal(size=(200, 3)), RNG.normal(size=(4, 5, 3))


@given(st.lists(st.integers(1, 5), min_size=1, max_size=3), st.floats(0.5, 4))
def test_a_batch_update_matches_the_formula(shape, width):
    prototypes = np.random.default_rng(1).normal(size=(*shape, 3))
    nodes = np.indices(shape).reshape(len(shape), -1).T
    winners = cdist(X, prototypes.reshape(-1, 3)).argmin(axis=1)
    nearness = np.exp(-cdist(nodes, nodes[winners], "sqeuclidean") / (2 * width**2))
    expected = nearness @ X / nearness.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(batch_update(X, prototypes, width).reshape(-1, 3), expected)


def test_zero_width_is_a_lloyd_step_that_keeps_an_unused_prototype():
    prototypes = PROTOTYPES.copy()
    prototypes[0, 0] = 100
    moved = batch_update(X, prototypes, 1e-3).reshape(-1, 3)
    np.testing.assert_allclose(moved, move_centres(X, prototypes.reshape(-1, 3)))
    assert (moved[0] == 100).all()


def test_infinite_width_gives_the_mean():
    np.testing.assert_allclose(batch_update(X, PROTOTYPES, np.inf) - X.mean(axis=0), 0, atol=1e-12)


def test_a_rectangle_is_covered_in_order_with_the_long_sides_aligned():
    sheet = np.random.default_rng(0).random((20_000, 2)) * [2, 1]
    model = SelfOrganizingMap(grid_size=(8, 16)).fit(sheet)
    assert affine_r2(model.embedding_, sheet).min() > 0.97
    assert model.topographic_error(sheet) < 0.001
    assert model.quantization_error(sheet) < 1.1 * 0.3826 / 8  # the mean radius of a square cell


def test_the_errors_and_the_distance_map_match_their_definitions():
    digits = load_digits().data.astype(np.uint8)
    model = SelfOrganizingMap(grid_size=(6, 9)).fit(digits)
    flat, nodes = model.prototypes_.reshape(54, 64), np.indices((6, 9)).reshape(2, -1).T
    distances = cdist(digits, flat)
    first, second = distances.argsort(axis=1).T[:2]
    np.testing.assert_array_equal(model.embedding_, nodes[first])
    assert model.quantization_error(digits) == pytest.approx(distances.min(axis=1).mean())
    assert model.topographic_error(digits) == np.mean(abs(nodes[first] - nodes[second]).max(1) > 1)
    beside = cdist(nodes, nodes) == 1
    assert_close(model.distance_map_, np.mean(cdist(flat, flat), 1, where=beside).reshape(6, 9))


def test_the_way_back_interpolates_between_prototypes():
    model = SelfOrganizingMap(grid_size=(1, 4)).fit(X)
    row = model.prototypes_[0]
    expected = np.array([row[2], 0.75 * row[0] + 0.25 * row[1], row[3]])
    assert_close(model.inverse_transform([[0, 2], [0, 0.25], [5, 9]]), expected)


def test_misuse_is_named():
    with pytest.raises(ValueError, match="3 axes, but n_components=2"):
        SelfOrganizingMap(grid_size=(3, 3, 3)).fit(X)
    with pytest.raises(MemoryError, match="Lower grid_size"):
        SelfOrganizingMap(12).fit(X)
