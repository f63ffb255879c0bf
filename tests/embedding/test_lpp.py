import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.linalg import eigh
from sklearn.neighbors import kneighbors_graph

from fastmanifold import LocalityPreservingProjection as LPP
from tests.geometry import assert_close, assert_same_axes

X = np.random.default_rng(0).normal(size=(200, 4)) * [4, 3, 2, 1]


def test_two_parallel_lines_are_told_apart_across_their_length():
    model = LPP(n_neighbors=2, n_components=1).fit([[x, y] for x in range(30) for y in (0, 3)])
    np.testing.assert_allclose(model.components_ / model.components_.max(), [[0, 1]], atol=1e-9)
    np.testing.assert_allclose(model.eigenvalues_, 0, atol=1e-12)


@given(seed=st.integers(0, 99), n_rows=st.sampled_from([40, 2500]))
def test_axes_solve_the_generalised_eigenproblem(seed, n_rows):
    rows = np.random.default_rng(seed).normal(size=(n_rows, 4)) * [4, 3, 2, 1]
    listed = kneighbors_graph(rows, 5)
    weights = sparse.csr_array(listed + listed.T) / 2
    degrees = weights.sum(axis=1)
    centred = rows - degrees @ rows / degrees.sum()
    spread = centred.T * degrees @ centred
    values, axes = eigh(spread - centred.T @ (weights @ centred), spread, subset_by_index=(0, 1))
    model = LPP(n_neighbors=5).fit(rows)
    np.testing.assert_allclose(model.eigenvalues_, values)
    assert_close(np.abs(model.embedding_), np.abs(centred @ axes))


@pytest.mark.parametrize("width", [9, 500], ids=["narrow", "more columns than rows"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rank_deficient_data_gives_what_its_own_subspace_does(width, dtype):
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(width, 4)))[0].T
    spread_out = np.c_[X @ turn, np.full(len(X), 7)].astype(dtype)
    model, expected = LPP().fit(spread_out[:180]), LPP().fit(X[:180])
    assert_same_axes(model.transform(spread_out), expected.transform(X), 1e-3)


def test_axes_beyond_the_rank_are_zero():
    embedding = LPP(n_components=3).fit_transform(X[:, :2] @ [[1, 0, 1], [0, 1, 1]])
    assert (embedding.std(axis=0) > 0).tolist() == [True, True, False]


@pytest.mark.parametrize(
    "changed",
    [
        X + 1e8,
        X * 1e12,
        X * 1e-12,
        np.c_[X, np.full(len(X), 1e9)],
        sparse.csr_array(np.c_[X, np.zeros((200, 40))]),
    ],
    ids=["offset", "large", "small", "constant column", "sparse"],
)
@pytest.mark.parametrize("affinity", ["nearest_neighbors", "heat"])
def test_offsets_units_and_storage_change_nothing(changed, affinity):
    assert_close(
        LPP(affinity=affinity).fit_transform(changed), LPP(affinity=affinity).fit_transform(X), 1e-5
    )


def test_a_row_repeated_beyond_its_neighbourhood_gives_finite_heat_weights():
    embedding = LPP(affinity="heat").fit_transform(np.vstack([X, np.tile(X[0], (50, 1))]))
    assert np.isfinite(embedding).all()
    assert embedding.std(axis=0).min() > 0


@pytest.mark.parametrize(
    ("rows", "parameters", "message"),
    [
        (np.ones((30, 3)), {}, "same point"),
        (np.ones((30, 300)), {}, "same point"),
        (X, {"radius": 1e-6}, "Raise radius"),
        (X, {"n_neighbors": 200}, "Use at most 199"),
        (X, {"metric": "precomputed"}, "needs features"),
    ],
)
def test_bad_input_names_the_cause(rows, parameters, message):
    with pytest.raises(ValueError, match=message):
        LPP(**parameters).fit(rows)
