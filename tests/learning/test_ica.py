import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from fastmanifold import FastICA

pytestmark = pytest.mark.filterwarnings("error")


def party(n_rows=2000):
    rng = np.random.default_rng(0)
    voices = np.column_stack([rng.laplace(size=n_rows), rng.uniform(-2, 2, n_rows)])
    return voices @ [[1, 0.6], [0.5, 1]] + [3, -1], voices


def worst_match(found, voices):
    n = voices.shape[1]
    return np.abs(np.corrcoef(voices.T, found.T)[:n, n:]).max(axis=1).min()


@pytest.mark.parametrize("fun", ["logcosh", "exp", "cube"])
def test_the_cocktail_party_is_separated(fun):
    X, voices = party()
    model = FastICA(fun=fun).fit(X)
    found = model.transform(X)
    assert worst_match(found, voices) > 0.999
    assert_allclose(found.T @ found / len(X), np.eye(2), atol=1e-12)
    assert_allclose(model.inverse_transform(found), X, atol=1e-12)


def test_every_start_gives_the_same_sources_in_the_same_order_and_sign():
    X, _ = party()
    expected = FastICA().fit(X).components_
    for seed in range(300):  # enough for some to start beside the saddle between two sources
        assert_allclose(FastICA(random_state=seed).fit(X).components_, expected, atol=5e-3)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda X: X + 1e8,
        lambda X: (X + 1e4).astype(np.float32),
        lambda X: (X * [1e12, 1e5]).astype(np.float32),
        lambda X: (X * 1e-12).astype(np.float32),
        lambda X: np.column_stack([X, np.full(len(X), 1e9)]),
        sparse.csr_array,
    ],
    ids=["offset", "float32 offset", "large", "tiny", "constant", "sparse"],
)
def test_offsets_and_scales_do_not_spoil_the_separation(spoil):
    X, voices = party()
    assert worst_match(FastICA(2).fit_transform(spoil(X)), voices) > 0.999


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_null_directions_give_zeros(dtype):
    X, voices = party()
    found = FastICA().fit_transform((X @ [[1, 2, 0.3, 1], [0.7, 1, 3, 0.7]]).astype(dtype))
    assert worst_match(found[:, :2], voices) > 0.999
    assert not found[:, 2:].any()


def test_fewer_components_keep_the_leading_principal_subspace():
    X, voices = party()
    noisy = np.column_stack([X, 0.01 * np.random.default_rng(1).normal(size=(len(X), 3))])
    assert worst_match(FastICA(2).fit_transform(noisy), voices) > 0.999


def test_the_thread_count_changes_nothing():
    X, _ = party(60_000)
    assert_array_equal(FastICA(n_jobs=1).fit_transform(X), FastICA(n_jobs=3).fit_transform(X))


def test_trouble_is_named():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        FastICA(max_iter=1).fit(party()[0])
    with pytest.raises(ValueError, match="All rows of X are equal"):
        FastICA().fit(np.ones((5, 2)))
    with pytest.raises(ValueError, match="Lower n_components"):
        FastICA(3).fit(party()[0])
