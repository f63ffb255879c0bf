import numpy as np
import pytest
from scipy import sparse
from sklearn import decomposition
from sklearn.metrics.pairwise import rbf_kernel

from fastmanifold import PCA, KernelPCA, datasets
from fastmanifold.embedding import pairwise_base
from tests.geometry import assert_close, assert_same_axes

X, _ = datasets.make_s_curve(700, noise=0.05)
NEW, _ = datasets.make_s_curve(40, noise=0.05, random_state=1)


@pytest.mark.parametrize("n_rows", [60, 700])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "cosine"])
def test_agrees_with_scikit_learn_on_fitted_and_new_rows(kernel, n_rows):
    ours = KernelPCA(3, kernel=kernel, gamma=0.4).fit(X[:n_rows])
    theirs = decomposition.KernelPCA(3, kernel=kernel, gamma=0.4).fit(X[:n_rows])
    np.testing.assert_allclose(ours.eigenvalues_, theirs.eigenvalues_)
    assert_same_axes(ours.eigenvectors_, theirs.eigenvectors_, 1e-6)
    assert_close(abs(ours.transform(NEW)), abs(theirs.transform(NEW)))


def test_a_precomputed_linear_kernel_reproduces_pca_on_held_out_rows():
    model = KernelPCA(2, kernel="precomputed").fit(X @ X.T)
    assert_close(abs(model.transform(NEW @ X.T)), abs(PCA(2).fit(X).transform(NEW)))


@pytest.mark.parametrize("n_landmarks", [None, 100])
def test_a_precomputed_kernel_equals_the_computed_one(n_landmarks):
    given = KernelPCA(2, kernel="precomputed", n_landmarks=n_landmarks).fit(rbf_kernel(X))
    own = KernelPCA(2, kernel="rbf", gamma=1 / 3, n_landmarks=n_landmarks).fit(X)
    assert_close(given.transform(rbf_kernel(NEW, X)), own.transform(NEW))


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_the_default_beyond_the_exact_limit_is_close_to_exact(monkeypatch, kernel):
    data, _ = datasets.make_swiss_roll(2000, noise=0.5)
    exact = KernelPCA(3, kernel=kernel).fit(data)
    monkeypatch.setattr(pairwise_base, "EXACT_ROWS", 1500)
    approximate = KernelPCA(3, kernel=kernel).fit(data)
    assert (exact.n_landmarks_, approximate.n_landmarks_) == (None, 1024)
    assert_close(approximate.embedding_, exact.embedding_, 1e-5)


def test_the_default_width_is_scikit_learns_on_standardised_data():
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    for kernel in ("rbf", "poly"):
        assert KernelPCA(2, kernel=kernel).fit(standard).gamma_ == pytest.approx(1 / 3)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_round_trip_keeps_a_large_mean(kernel):
    model = KernelPCA(8, kernel=kernel).fit(X + 1e6)
    missed = model.inverse_transform(model.transform(NEW + 1e6)) - (NEW + 1e6)
    assert np.median(np.linalg.norm(missed, axis=1)) < 0.1


def test_float32_rows_beside_a_far_outlier_keep_their_axes():
    data = np.r_[X, [[1e5, 0, 0]]].astype(np.float32)
    single, double = (KernelPCA(2, kernel="rbf").fit(rows) for rows in (data, data.astype(float)))
    assert_same_axes(single.embedding_, double.embedding_)


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 30), (np.float64, 1e5)])
def test_a_precomputed_kernel_with_a_large_mean_converges(dtype, offset):
    kernel = ((X + offset) @ (X + offset).T).astype(dtype)
    Y = KernelPCA(2, kernel="precomputed").fit_transform(kernel)
    assert_same_axes(Y, PCA(2).fit_transform(X), 1e-2)


def test_a_very_wide_kernel_in_float32_gives_pca():
    wide = KernelPCA(2, kernel="rbf", gamma=1e-7).fit_transform(X.astype(np.float32))
    assert_same_axes(wide, PCA(2).fit_transform(X))


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "cosine"])
def test_sparse_rows_equal_dense_ones(kernel):
    table = sparse.random_array((120, 40), density=0.2, rng=0, format="csr")
    ours, expected = (KernelPCA(3, kernel=kernel).fit(rows) for rows in (table, table.toarray()))
    assert_close(ours.transform(table.toarray()), expected.embedding_)
    assert_close(expected.transform(table), ours.embedding_)


def test_axes_beyond_the_rank_are_dropped_or_zero():
    assert KernelPCA(kernel="poly", degree=2).fit_transform(X[:50]).shape == (50, 9)
    assert not KernelPCA(12, kernel="poly", degree=2).fit_transform(X)[:, 9:].any()


def test_misuse_is_named():
    with pytest.raises(ValueError, match="must be symmetric, but row 0, column 1"):
        KernelPCA(kernel="precomputed").fit(np.tri(4))
    with pytest.raises(ValueError, match="whole degree"):
        KernelPCA(kernel="poly", degree=1.5, coef0=0).fit(X)
    with pytest.raises(MemoryError, match="n_landmarks"):
        KernelPCA(2, kernel="rbf", n_landmarks=None).fit(np.arange(3e6)[:, None])
