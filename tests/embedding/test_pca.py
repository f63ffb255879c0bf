import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import decomposition

from fastmanifold import PCA
from fastmanifold.linalg import principal_axes


def with_spectrum(n_rows, n_columns, singular_values, seed=0):
    """Centred rows with exactly these singular values, and their axes."""
    rng, rank = np.random.default_rng(seed), len(singular_values)
    left = rng.normal(size=(n_rows, rank))
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    right = np.linalg.qr(rng.normal(size=(n_columns, rank)))[0]
    return left * singular_values @ right.T, right.T


@given(st.integers(3, 40), st.integers(1, 40), st.booleans(), st.integers(0, 99))
def test_agrees_with_scikit_learn_on_any_shape(n_rows, n_columns, whiten, seed):
    X, new = np.random.default_rng(seed).normal(3, 1, (2, n_rows, n_columns))
    count = 1 + seed % min(n_rows - 1, n_columns)
    ours = PCA(count, whiten=whiten).fit(X)
    theirs = decomposition.PCA(count, whiten=whiten, svd_solver="full").fit(X)
    for name in ("components_", "explained_variance_ratio_", "singular_values_", "noise_variance_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8)
    placed = ours.transform(new)
    np.testing.assert_allclose(placed, theirs.transform(new), atol=1e-7)
    np.testing.assert_allclose(
        ours.inverse_transform(placed), theirs.inverse_transform(placed), atol=1e-7
    )


def test_reconstruction_error_is_the_discarded_squared_singular_values():
    X, _ = with_spectrum(9000, 6, [9, 7, 5, 3, 2, 1])
    model = PCA(3).fit(X)
    assert np.sum((model.inverse_transform(model.embedding_) - X) ** 2) == pytest.approx(14)


@pytest.mark.parametrize("shape", [(500, 8), (8, 500)])
def test_tiny_variances_survive_a_huge_condition_number(shape):
    singular = 10.0 ** -np.arange(0, 12, 2)
    X, axes = with_spectrum(*shape, singular)
    model = PCA(6).fit(X)
    np.testing.assert_allclose(model.singular_values_, singular, rtol=1e-4)
    np.testing.assert_allclose(np.abs(np.vecdot(model.components_, axes)), 1, atol=1e-6)


@pytest.mark.parametrize(
    ("offset", "scale"), [(1e4, 1), (0, 1e12), (0, 1e-12), (0, 1e25), (0, 1e-25)]
)
def test_float32_finds_the_axes_of_float64(offset, scale):
    X = (with_spectrum(5000, 5, [200, 100, 50, 20, 10])[0] * scale + offset).astype(np.float32)
    single, double = PCA(3).fit(X), PCA(3).fit(X.astype(np.float64))
    np.testing.assert_allclose(single.components_, double.components_, atol=1e-5)
    np.testing.assert_allclose(single.embedding_, double.embedding_, atol=1e-4 * scale)


@pytest.mark.parametrize("least_share", [1, 0.1, 0.03, 1e-4])
def test_float32_keeps_four_digits_of_every_variance_in_columns_of_any_size(least_share):
    mixed = with_spectrum(20_000, 150, 100 * np.geomspace(1, least_share, 150))[0]
    X = (mixed * np.geomspace(1, 1e-3, 150)).astype(np.float32)
    expected = np.linalg.svd(X - X.mean(axis=0, dtype=float), compute_uv=False)
    found = PCA().fit(X).singular_values_
    assert np.count_nonzero(found) > 140
    np.testing.assert_allclose(found[found > 0] ** 2, expected[found > 0] ** 2, rtol=1e-4)


def test_sparse_rows_keep_a_tiny_variance_beside_a_huge_one():
    X = sparse.random_array((2000, 800), density=0.01, rng=0).toarray()
    X[:, 0] *= 1e7
    ours, expected = PCA(3).fit(sparse.csr_array(X)), PCA(3).fit(X)
    np.testing.assert_allclose(ours.components_, expected.components_, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(300, 6), (6, 300)])
@pytest.mark.parametrize("offset", [0, 100])
def test_whitening_sends_null_directions_to_zero(dtype, shape, offset):
    X = (with_spectrum(*shape, [30, 20, 10])[0] + offset).astype(dtype)
    embedding = PCA(whiten=True).fit_transform(X)
    np.testing.assert_allclose(embedding[:, :3].std(axis=0, ddof=1), 1, atol=1e-4)
    assert not embedding[:, 3:].any()


@pytest.mark.parametrize("n_columns", [30, 2500])
def test_sparse_input_equals_dense_despite_a_column_with_a_large_mean(n_columns):
    X = sparse.random_array((200, n_columns), density=0.05, rng=0).toarray()
    X[:, 1] += 1e8
    ours, expected = PCA(4).fit(sparse.csr_array(X)), PCA(4).fit(X)
    np.testing.assert_allclose(ours.embedding_, expected.embedding_, atol=1e-5)
    np.testing.assert_allclose(ours.explained_variance_ratio_, expected.explained_variance_ratio_)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("decay", [0.9, 1e-3])
def test_iteration_on_large_tables_finds_the_same_axes(monkeypatch, dtype, decay):
    X = (with_spectrum(500, 400, 100 * decay ** np.arange(60))[0] + 1).astype(dtype)
    expected = PCA(3).fit(X.astype(np.float64))
    monkeypatch.setattr(principal_axes, "_ITERATE_ABOVE", 100)
    np.testing.assert_allclose(PCA(3).fit(X).components_, expected.components_, atol=1e-4)


def test_a_share_keeps_the_fewest_axes_that_exceed_it():
    X, _ = with_spectrum(50, 4, np.sqrt([5, 3, 1.5, 0.5]))
    assert [PCA(share).fit(X).n_components_ for share in (0.4, 0.7, 0.9, 0.99)] == [1, 2, 3, 4]


def test_equal_rows_have_no_variance():
    model = PCA(whiten=True).fit(np.full((5, 3), 0.1))
    assert not model.embedding_.any()
    assert not model.explained_variance_ratio_.any()


@pytest.mark.parametrize("n_components", [0, 4, 1.5, "mle", True])
def test_impossible_counts_are_refused(n_components):
    with pytest.raises(ValueError, match="n_components must be"):
        PCA(n_components).fit(np.eye(5, 3))


def test_overflow_is_refused():
    with pytest.raises(ValueError, match="Divide X"):
        PCA().fit(np.eye(5, 3) * 1e200)
