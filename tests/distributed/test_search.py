import dask.array as da
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from fastmanifold.distributed import partition
from fastmanifold.distributed.cells import Cells
from fastmanifold.distributed.space import RemoteSpace
from fastmanifold.distributed.table import RemoteTable
from fastmanifold.neighbors.dense import DensePoints
from fastmanifold.neighbors.metrics import EUCLIDEAN, resolve_metric
from fastmanifold.neighbors.search import build_index, find_nearest, find_within
from tests.distributed.arrays import rotated_roll, uneven

pytestmark = pytest.mark.usefixtures("client", "small_cells")


def remote(X, metric=EUCLIDEAN):
    return RemoteSpace(RemoteTable(uneven(X)), metric)


def index_of(space):
    return build_index(space, "exact", 8, np.random.default_rng(0))


def assert_nearest(found, distances, k):
    expected = np.argsort(distances, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(found.indices.reshape(-1, k), expected)
    lengths = np.take_along_axis(distances, expected, axis=1)
    np.testing.assert_allclose(found.distances.reshape(-1, k), lengths, atol=1e-12)


def among_themselves(X, metric="euclidean"):
    return cdist(X, X, metric) + np.diag(np.full(len(X), np.inf))


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev", "cosine", "correlation"])
def test_neighbours_across_cells_are_those_of_brute_force(metric):
    X = rotated_roll(700)[0]
    space = remote(X, resolve_metric(metric))
    assert_nearest(find_nearest(index_of(space), space, 8), among_themselves(X, metric), 8)


@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 2**31), st.integers(20, 500), st.sampled_from([1, 3, 14]), st.integers(1, 9))
def test_ties_go_to_the_lower_position_in_any_subset(seed, n_rows, n_columns, k):
    rng = np.random.default_rng(seed)
    X = rng.integers(3, size=(n_rows, n_columns)).astype(float)
    chosen = rng.permutation(n_rows)[: n_rows // 2]
    space = remote(X).subset(chosen)
    assert_nearest(find_nearest(index_of(space), space, k), among_themselves(X[chosen]), k)


def test_new_rows_and_other_rows_find_their_neighbours_in_a_few_cells():
    X, new = rotated_roll(900)[0], rotated_roll(500, random_state=1)[0]
    space, chosen = remote(X), np.flatnonzero(X[:, 0] > np.quantile(X[:, 0], 0.9))
    index = index_of(space.subset(chosen))
    assert_nearest(find_nearest(index, space.as_queries(new), 5), cdist(new, X[chosen]), 5)
    assert_nearest(find_nearest(index, space, 5), cdist(X, X[chosen]), 5)


def test_a_radius_finds_all_rows_within_it():
    X = rotated_roll(700)[0]
    space = remote(X)
    found = find_within(index_of(space), space, 6.0)
    pairs = np.zeros((700, 700), bool)
    pairs[found.owners, found.indices] = True
    np.testing.assert_array_equal(pairs, among_themselves(X) <= 6)
    assert found.sizes.max() > 32


def test_shuffled_rows_visit_few_other_cells(monkeypatch):
    space, asked, run = remote(rotated_roll(4000)[0]), [], Cells.run

    def counting(cells, jobs, shared):
        for label, result in run(cells, jobs, shared):
            asked.append(len(label[1]))
            yield label, result

    monkeypatch.setattr(Cells, "run", counting)
    find_nearest(index_of(space), space, 8)
    assert len(space.cells.sizes) == 20
    assert 4000 < sum(asked) < 3 * 4000


def test_dealing_in_several_stages_gives_the_same_cells(monkeypatch):
    X = rotated_roll(1400)[0]
    expected = remote(X).cells.cell_of
    monkeypatch.setattr(partition, "_FAN_OUT", 2)
    space = remote(X)
    np.testing.assert_array_equal(space.cells.cell_of, expected)
    assert_nearest(find_nearest(index_of(space), space, 3), among_themselves(X), 3)


def test_many_copies_of_one_row_do_not_overfill_a_cell():
    X = rotated_roll(1400)[0]
    X[200:] = X[0]
    assert max(remote(X).cells.sizes) < 300


def test_distances_and_gram_matrices_match_those_in_memory_where_nothing_is_near():
    X = np.random.default_rng(0).standard_normal((800, 24))
    space, local = remote(X), DensePoints(X, EUCLIDEAN)
    lists = find_nearest(index_of(space), space, 6)
    assert_nearest(lists, among_themselves(X), 6)
    np.testing.assert_allclose(space.patch_grams(space, lists), local.patch_grams(local, lists))
    squared = space.squared_distances(lists.owners, lists.indices)
    np.testing.assert_allclose(squared, lists.distances**2)


def test_blocks_that_split_the_columns_or_have_unknown_sizes_are_searched_too():
    X = rotated_roll(500)[0]
    array, is_kept = da.from_array(X, chunks=(130, 10)), X[:, 0] > X[:, 0].mean()
    space = RemoteSpace(RemoteTable(array[da.from_array(is_kept, chunks=130)]), EUCLIDEAN)
    assert_nearest(find_nearest(index_of(space), space, 4), among_themselves(X[is_kept]), 4)
