import gc
import pickle

import dask.array as da
import numpy as np
import psutil
import pytest
from sklearn.base import clone

from fastmanifold import DiffusionMap, Isomap, LocallyLinearEmbedding, SpectralEmbedding
from fastmanifold.distributed import cells
from tests.distributed.arrays import rotated_roll, uneven, unreadable
from tests.geometry import affine_r2, assert_close

pytestmark = pytest.mark.usefixtures("client")

MODELS = [
    Isomap(n_landmarks=60),
    Isomap(radius=4.0, metric="manhattan", n_landmarks=60),
    *(LocallyLinearEmbedding(method=name) for name in ("standard", "modified", "hessian", "ltsa")),
    SpectralEmbedding(metric="cosine"),
    DiffusionMap(),
]


@pytest.fixture(scope="module")
def messy():
    """Two components, an outlier and copies of rows, all shuffled over the blocks."""
    X = rotated_roll(1200)[0]
    rows = np.r_[X, X[:60], X[:5], rotated_roll(300, random_state=1)[0] / 2 + 40, X[:1] - 300]
    return np.random.default_rng(0).permutation(rows)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_fit_on_dask_equals_the_fit_in_memory(model, messy):
    expected, actual = clone(model).fit(messy), clone(model).fit(uneven(messy))
    np.testing.assert_array_equal(actual.component_labels_, expected.component_labels_)
    assert actual.n_connected_components_ > 1
    assert_close(actual.embedding_, expected.embedding_, 1e-5)
    new = messy[:50] + 0.01
    assert_close(actual.transform(new), expected.transform(new), 1e-5)


def test_the_way_back_mixes_the_rows_as_given(messy):
    model = Isomap(metric="cosine")
    expected, actual = clone(model).fit(messy), clone(model).fit(uneven(messy))
    points = (expected.embedding_[:40] * 99 + expected.embedding_[40:80]) / 100
    assert_close(actual.inverse_transform(points), expected.inverse_transform(points), 1e-4)
    assert_close(actual.interpolate(3, 4), expected.interpolate(3, 4), 1e-5)


def test_killed_workers_change_nothing(client, small_cells, monkeypatch):
    X, truth = rotated_roll(1500)
    expected = LocallyLinearEmbedding().fit_transform(uneven(X))
    first_workers, collect, calls = set(client.nthreads()), cells.collect, []

    def kill_then_collect(futures):
        calls.append(futures[0].result())
        if len(calls) in (1, 3):  # while the cells are dealt, and amid the search
            holder = client.who_has(futures[:1])[futures[0].key][0]
            (nanny,) = (n for n in client.cluster.workers.values() if n.worker_address == holder)
            psutil.Process(nanny.pid).kill()
        return collect(futures)

    monkeypatch.setattr(cells, "collect", kill_then_collect)
    actual = LocallyLinearEmbedding().fit_transform(uneven(X))
    np.testing.assert_array_equal(actual, expected)
    assert len(calls) > 3
    assert not first_workers <= set(client.nthreads())
    assert affine_r2(actual, truth)[0] > 0.95


def test_the_model_holds_no_rows_and_frees_the_workers_when_it_goes(client, tmp_path):
    X = rotated_roll(1500, 400)[0]
    da.from_array(X, chunks=(400, -1)).to_zarr(tmp_path / "X.zarr")
    model = LocallyLinearEmbedding().fit(da.from_zarr(tmp_path / "X.zarr"))
    frozen, expected = pickle.dumps(model), model.transform(X[:9] + 0.01)
    assert len(frozen) < X.nbytes / 10
    held = [future.key for future in model._atlas.index.space.cells._held]
    assert set(held) <= set(client.futures)
    del model
    gc.collect()
    client.nthreads()  # futures are released on the client's loop
    assert not set(held) & set(client.futures)
    np.testing.assert_array_equal(pickle.loads(frozen).transform(X[:9] + 0.01), expected)


def test_a_model_that_searches_the_cluster_maps_dask_arrays_lazily(client):
    X, new = rotated_roll(900)[0], rotated_roll(90, random_state=1)[0]
    expected = LocallyLinearEmbedding().fit(X)
    model = LocallyLinearEmbedding().fit(uneven(X).persist())
    assert model.transform(unreadable(30, 24)).shape == (30, 2)
    placed = model.transform(da.from_array(new, chunks=(40, -1)).persist())
    back = model.inverse_transform(da.from_array(model.embedding_[:20], chunks=(15, -1)))
    with pytest.raises(ValueError, match="has 3 columns"):
        model.transform(unreadable(30, 3))
    del model
    gc.collect()
    assert_close(placed.compute(), expected.transform(new), 1e-5)
    np.testing.assert_array_equal(back.compute(), X[:20])


@pytest.mark.parametrize(
    ("value", "metric", "message"),
    [(np.nan, "euclidean", "NaN at row 333, column 0"), (0, "cosine", "Row 333 .* all zeros")],
)
def test_a_bad_row_is_named_by_its_place_in_the_whole_array(value, metric, message):
    X = rotated_roll(400)[0]
    X[333] = value
    with pytest.raises(ValueError, match=message):
        Isomap(metric=metric).fit(uneven(X))
