import os
import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
from threadpoolctl import threadpool_info

import fastmanifold as fm
from fastmanifold.distributed.sampling import sample_rows
from fastmanifold.embedding.base import Embedder
from fastmanifold.runtime.threads import running, thread_count
from tests.distributed.arrays import rotated_roll, uneven, unreadable
from tests.embedders import variants
from tests.geometry import affine_r2, assert_close

ON_DASK = {"Isomap", "LocallyLinearEmbedding", "SpectralEmbedding", "DiffusionMap", "PCA"}


class Reporter(fm.PCA):
    """Says in which process, from which copy of itself and with how many threads it ran."""

    def transform(self, X):
        vars(self).setdefault(f"mark {os.getpid()}", np.random.default_rng().random())
        with running(self.n_jobs):
            blas = max(
                pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
            )
            facts = [os.getpid(), vars(self)[f"mark {os.getpid()}"], thread_count(), blas]
        return np.tile(facts, (len(X), 1))


def test_a_sampled_fit_places_all_rows_and_maps_them_back(client):
    X, truth = rotated_roll(4000)
    model = fm.Isomap().fit(sample_rows(uneven(X), 1200))
    placed = model.transform(uneven(X))
    assert placed.chunks[0] == uneven(X).chunks[0]
    assert_close(placed.compute(), model.transform(X), 1e-12)
    assert affine_r2(placed.compute(), truth).min() > 0.98
    assert_close(
        model.inverse_transform(placed).compute(), model.inverse_transform(model.transform(X))
    )


def test_a_sample_holds_distinct_rows_whatever_the_chunks():
    X = np.arange(2000.0).reshape(-1, 2)
    sample = sample_rows(uneven(X), 300, random_state=3)
    np.testing.assert_array_equal(sample, sample_rows(da.from_array(X, 70), 300, random_state=3))
    assert len(np.unique(sample, axis=0)) == 300
    assert sample.mean() == pytest.approx(X.mean(), rel=0.1)
    np.testing.assert_array_equal(sample_rows(uneven(X), 5000), X)


@pytest.mark.parametrize(
    ("model", "methods"),
    [
        (fm.PCA(2), ["transform"]),
        (fm.LinearDiscriminantAnalysis(), ["transform", "predict", "predict_proba"]),
        (fm.LogisticRegression(), ["predict", "predict_proba", "decision_function"]),
        (fm.LinearRegression(), ["predict"]),
        (fm.KMeans(3), ["predict", "transform"]),
        (fm.FastICA(2), ["transform"]),
    ],
    ids=str,
)
def test_predictions_are_lazy_and_equal_those_in_memory(model, methods):
    X = rotated_roll(300)[0]
    model.fit(X, (X[:, 0] > 0) * 5)
    for name in methods:
        expected, actual = getattr(model, name)(X), getattr(model, name)(uneven(X))
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        assert_close(actual.compute(), expected, 1e-9)
        assert len(getattr(model, name)(unreadable(30, 24))) == 30


def test_a_lazy_result_ignores_a_later_fit_and_takes_filtered_rows():
    X = rotated_roll(300)[0]
    model, array = fm.PCA(2).fit(X), da.from_array(X, chunks=(70, -1))
    lazy, expected = model.transform(array[array[:, 0] > 0]), model.transform(X[X[:, 0] > 0])
    model.fit(X[:, ::-1])
    assert_close(lazy.compute(), expected)


def test_each_worker_unpacks_the_model_once_and_keeps_to_one_thread(client):
    facts = Reporter(n_jobs=4).transform(da.ones((60, 2), chunks=(1, 2))).compute()
    processes = set(facts[:, 0])
    assert os.getpid() not in processes
    assert len(set(facts[:, 1])) == len(processes)
    assert (facts[:, 2:] == 1).all()


def test_mistakes_show_before_computing_or_name_their_row():
    X = rotated_roll(300)[0]
    with pytest.raises(ValueError, match="not fitted"):
        fm.PCA().transform(unreadable(30, 24))
    model = fm.PCA(2).fit(X)
    with pytest.raises(ValueError, match="expecting 24 features"):
        model.transform(unreadable(30, 5))
    with pytest.raises(ValueError, match="two dimensions"):
        model.transform(da.ones(24))
    X[250, 3] = np.inf
    with pytest.raises(ValueError, match="infinity at row 250, column 3"):
        model.transform(uneven(X)).compute()


@pytest.mark.parametrize(
    "model",
    [
        *(variant() for variant in variants(Embedder) if variant.name not in ON_DASK),
        fm.Isomap(n_farthest=2),
        fm.KMeans(2),
        fm.FastICA(),
    ],
    ids=str,
)
def test_other_fits_refuse_and_name_the_alternatives(model):
    with pytest.raises(ValueError, match=r"cannot run on a Dask array.*sample_rows.*Isomap"):
        model.fit(unreadable(30, 4), np.arange(30) % 2)


@pytest.mark.parametrize(
    "call",
    [
        lambda X: fm.nearest_neighbors(X, 3),
        lambda X: fm.intrinsic_dimension(X),
        lambda X: fm.trustworthiness(X, np.eye(30)),
        lambda X: fm.trustworthiness(np.eye(30), X),
        lambda X: fm.trustworthiness(np.eye(30), X[:, 0]),
        lambda X: fm.residual_variance(X, np.eye(30)),
        lambda X: fm.select_n_neighbors(fm.Isomap(), X),
        lambda X: fm.stability(fm.Isomap(), X),
        lambda X: fm.LinearRegression().fit(np.eye(30), X[:, 0]),
        lambda X: fm.LinearRegression().fit(np.eye(30), np.ones(30), X[:, 0]),
        lambda X: fm.LinearDiscriminantAnalysis().fit(np.eye(30), X[:, 0]),
        lambda X: fm.SupervisedIsomap().fit(np.eye(30), X[:, 0]),
        lambda X: fm.LinearRegression().fit(np.eye(30), np.ones(30)).score(X, np.ones(30)),
        lambda X: fm.LogisticRegression().fit(np.eye(30), np.arange(30) % 2).score(X, X[:, 0]),
        lambda X: fm.plot.embedding(X[:, :2]),
        lambda X: fm.plot.embedding(np.eye(30, 2), color=X[:, 0]),
        lambda X: fm.Isomap(metric="precomputed").fit(X),
        lambda X: fm.Isomap().fit(X),  # with no cluster to hold the rows
    ],
)
def test_nothing_collects_a_dask_array(call):
    with pytest.raises(ValueError, match="Dask"):
        call(unreadable(30, 30))


def test_work_in_memory_does_not_import_dask():
    program = (
        "import sys, numpy, fastmanifold as fm; fm.Isomap, fm.LinearRegression;"
        "fm.PCA(1).fit(numpy.eye(3)).transform([[1, 2, 3]]); assert 'dask' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
