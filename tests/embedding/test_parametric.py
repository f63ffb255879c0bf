import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastmanifold import Isomap, LinearRegression, MLPRegressor, ParametricEmbedding, datasets
from fastmanifold.learning.gaps import find_gaps

ROLL, TRUTH = datasets.make_swiss_roll(1500, random_state=0)
FRESH, FRESH_TRUTH = datasets.make_swiss_roll(1500, random_state=1)


def affine_r2(embedding, truth):
    design = np.column_stack([np.ones(len(truth)), embedding - embedding.mean(axis=0)])
    design /= np.abs(design).max(axis=0)
    return 1 - (truth - design @ np.linalg.lstsq(design, truth)[0]).var(axis=0) / truth.var(axis=0)


@pytest.fixture(scope="module")
def model():
    return ParametricEmbedding().fit(ROLL)


def test_new_points_are_unrolled_and_mapped_back(model):
    placed = model.transform(FRESH)
    assert affine_r2(placed, FRESH_TRUTH).min() > 0.99
    assert np.linalg.norm(model.inverse_transform(placed) - FRESH, axis=1).mean() < 0.2


def test_embedding_is_the_regressors_output_and_the_target_is_the_embedders(model):
    assert_array_equal(model.embedding_, model.regressor_.predict(ROLL))
    assert_array_equal(model.embedding_, model.transform(ROLL))
    assert_allclose(model.target_embedding_, Isomap().fit_transform(ROLL))
    errors = np.mean((model.embedding_ - model.target_embedding_) ** 2, axis=0)
    assert_allclose(model.fidelity_, 1 - errors / model.target_embedding_.var(axis=0))


def test_rows_one_by_one_transform_as_the_batch(model):
    singly = np.vstack([model.transform(row[None]) for row in FRESH[:20]])
    assert_allclose(singly, model.transform(FRESH[:20]), atol=1e-11)


def test_the_training_rows_are_not_kept():
    X = ROLL @ np.random.default_rng(0).normal(size=(3, 200))
    fitted = ParametricEmbedding(regressor=LinearRegression()).fit(X)
    assert len(pickle.dumps(fitted)) < X.nbytes / 20


@pytest.mark.parametrize(
    "X",
    [
        ROLL + 1e8,
        (ROLL * 1e-12).astype(np.float32),
        np.vstack([ROLL, 1e5 * np.eye(3)]),
        np.vstack([ROLL, FRESH + 1e4]),
        sparse.csr_array(ROLL),
    ],
    ids=["offset", "tiny", "outliers", "two rolls", "sparse"],
)
def test_the_roll_is_recovered_from_hard_inputs(X):
    embedding = ParametricEmbedding(fit_inverse=False).fit_transform(X)
    assert affine_r2(embedding[:1500], TRUTH).min() > 0.99


def test_gaps_close_reversibly_and_leave_clusters_rigid():
    X = np.vstack([ROLL, FRESH + np.array([1e6, 0, -1e4])])
    gaps = find_gaps(X)
    closed = gaps.close(X)
    assert gaps.columns == [0, 2]
    assert np.ptp(closed, axis=0).max() < 150
    assert np.ptp(closed[1500:] - FRESH, axis=0).max() < 1e-9
    between = np.linspace(X[0], X[-1], 50)
    assert_allclose(gaps.reopen(gaps.close(between)), between, atol=1e-3)
    assert not find_gaps(ROLL).columns


@pytest.mark.parametrize("n_components", [1, 2])
def test_any_transformer_and_regressor_combine(n_components):
    fitted = ParametricEmbedding(PCA(n_components), LinearRegression()).fit(ROLL)
    pca = PCA(n_components).fit(ROLL)
    placed = pca.transform(FRESH)
    assert_allclose(fitted.transform(FRESH), placed, atol=1e-9)
    assert_allclose(fitted.inverse_transform(placed), pca.inverse_transform(placed), atol=1e-9)


def test_held_out_faces_land_where_isomap_puts_them(shared_data):
    X, isomap = np.load(shared_data / "isomap_faces.npz")["X"], Isomap(n_neighbors=6)
    fitted = ParametricEmbedding(isomap, fit_inverse=False).fit(X[:600])
    assert affine_r2(fitted.transform(X[600:]), isomap.fit(X[:600]).transform(X[600:])).min() > 0.9


def test_what_cannot_be_learned_is_named():
    with pytest.raises(ValueError, match="learned from features"):
        ParametricEmbedding(Isomap(metric="precomputed")).fit(1 - np.eye(20))
    one_way = ParametricEmbedding(PCA(2), LinearRegression(), fit_inverse=False).fit(ROLL)
    with pytest.raises(ValueError, match="fit_inverse=True"):
        one_way.inverse_transform(TRUTH)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([ParametricEmbedding(regressor=MLPRegressor(8, max_iter=5, tol=0))])
def test_estimator_follows_the_protocol(estimator, check):
    check(estimator)
