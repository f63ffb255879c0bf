"""Awkward input for the embedders that count every row as given."""

import numpy as np
import pytest
from scipy import sparse

from fastmanifold import datasets
from fastmanifold.embedding.base import Embedder
from tests import embedders_other
from tests.embedders import variants
from tests.geometry import assert_close, assert_same_up_to_scale

X, _ = datasets.make_s_curve(300, noise=0.05)
VARIANTS = [variant for variant in variants(Embedder) if variant.name in embedders_other.SETTINGS]


@pytest.fixture(params=VARIANTS, ids=str)
def embedder(request):
    if reason := request.param.exempt.get(request.node.originalname):
        pytest.skip(reason)
    return request.param


def test_a_large_offset_changes_nothing(embedder):
    expected = embedder.fit(X).embedding_
    assert_close(embedder.fit(X + 1e8).embedding_, expected, 1e-3)
    assert_close(embedder.fit(np.c_[X, np.full((300, 2), 1e9)]).embedding_, expected, 1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [1e12, 1e-12])
def test_units_change_only_the_scale(embedder, dtype, scale):
    scaled = embedder.fit((X * scale).astype(dtype)).embedding_.astype(np.float64)
    assert_same_up_to_scale(scaled, embedder.fit(X).embedding_, 1e-2)


def test_equal_rows_get_equal_coordinates(embedder):
    Y = embedder.fit(np.r_[X, X[:90], X[[7] * 100]]).embedding_
    assert_close(Y[300:], np.r_[Y[:90], Y[[7] * 100]], 1e-9)


def test_sparse_rows_give_what_dense_ones_do(embedder):
    dense = np.c_[X, sparse.random_array((300, 20), density=0.05, rng=0).toarray()]
    table, expected = sparse.csr_array(dense), embedder.fit(dense)
    model = embedder.fit(table)
    assert_close(model.embedding_, expected.embedding_, 1e-3)
    assert_close(model.transform(dense[:30] + 0.01), expected.transform(dense[:30] + 0.01), 1e-3)
    assert_close(expected.transform(table), expected.embedding_)


def test_integers_give_what_floats_do(embedder):
    pixels = np.round(50 * (X + 2.5)).astype(np.uint8)
    assert_close(embedder.fit(pixels).embedding_, embedder.fit(pixels / 1).embedding_)


@pytest.mark.parametrize(
    "table",
    [np.ones((9, 3)), np.outer(np.arange(9), [1, 2, 3]), np.eye(3)[[0, 1] * 5], np.eye(9), X[:4]],
    ids=["one point", "a line", "two points", "a simplex", "four rows"],
)
def test_degenerate_shapes_give_finite_maps_or_a_reason(embedder, table):
    try:
        model = embedder.fit(table / 1)
    except ValueError as error:
        refusal = str(error)
    else:
        assert np.isfinite(model.inverse_transform(model.transform(table + 0.1))).all()
        assert np.isfinite(model.embedding_).all()
        return
    assert "rows" in refusal
    assert "equal" in refusal
