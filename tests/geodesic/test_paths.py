import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

from fastmanifold import datasets, shortest_paths
from fastmanifold.geodesic import paths
from fastmanifold.geodesic.dijkstra import Edges
from fastmanifold.geodesic.elimination import eliminate_from
from fastmanifold.geodesic.relaxation import relax_from
from fastmanifold.linalg.symbolic import plan_factor
from fastmanifold.neighbors.index import Neighborhoods

graphs = given(st.integers(1, 110), st.floats(0, 6), st.integers(0, 99))


def random_graph(n, degree, seed):
    """Often disconnected, with loops and edges of length zero."""
    rng = np.random.default_rng(seed)
    graph = sparse.random_array((n, n), density=min(1, degree / n), format="csr", rng=rng)
    graph.data[rng.random(graph.nnz) < 0.1] = 0
    return graph


def oracle(graph, directed):
    lengths, edges = np.full(graph.shape, np.inf), graph.tocoo()
    lengths[edges.row, edges.col] = edges.data
    lengths = lengths if directed else np.minimum(lengths, lengths.T)
    np.fill_diagonal(lengths, 0)
    for via in range(len(lengths)):
        lengths = np.minimum(lengths, lengths[:, via, None] + lengths[via])
    return lengths


def rows_of(table, sources):
    rows = np.empty((len(sources), table.tiles.shape[1]))
    paths.write_rows(table, sources, rows)
    return rows


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("method", ["auto", "D", "FW"])
@graphs
def test_every_method_matches_the_oracle(method, directed, n, degree, seed):
    graph = random_graph(n, degree, seed)
    expected, some = oracle(graph, directed), np.random.default_rng(seed).integers(n, size=20)
    options = {"method": method, "directed": directed}
    np.testing.assert_allclose(shortest_paths(graph, **options), expected, rtol=1e-13)
    np.testing.assert_allclose(shortest_paths(graph, some, **options), expected[some], rtol=1e-13)


@graphs
def test_elimination_matches_the_oracle(n, degree, seed):
    graph = random_graph(n, degree, seed)
    edges, sources = paths._as_edges(graph, False), np.arange(0, n, 2)
    table = eliminate_from(edges, plan_factor(*edges[:2], np.inf, np.inf), sources)
    np.testing.assert_allclose(rows_of(table, sources), oracle(graph, False)[sources], rtol=1e-13)


def test_scattered_sources_on_a_large_sheet_are_eliminated_and_float32_errs_by_rounding_only():
    graph = kneighbors_graph(datasets.make_swiss_roll(25_000)[0], 12, mode="distance")
    edges, sources = paths._as_edges(graph, False), np.arange(0, 25_000, 600)
    expected = dijkstra(graph, False, sources)
    assert paths.plan_elimination(edges, len(sources)) is not None
    np.testing.assert_allclose(shortest_paths(graph, sources), expected, rtol=1e-13)
    narrow = edges._replace(lengths=edges.lengths.astype(np.float32))
    for table in (paths.distance_table(narrow, sources, "auto"), relax_from(narrow, sources)):
        np.testing.assert_allclose(rows_of(table, sources), expected, rtol=2e-6)


def test_products_with_squared_distances_match_numpy():
    rng = np.random.default_rng(0)
    graph = kneighbors_graph(rng.random((90, 2)), 8, mode="distance")
    edges = paths._as_edges(graph, False)
    table = relax_from(Edges(*edges[:2], edges.lengths.astype(np.float32)), np.arange(45))
    lengths, weights, axes = (
        dijkstra(graph, False, table.sources),
        rng.random(90),
        rng.random((45, 3)),
    )
    np.testing.assert_allclose(table.sum_squares(weights), lengths**2 @ weights, rtol=1e-6)
    entries, steps = rng.integers(90, size=(6, 4), dtype=np.int32), rng.random((6, 4), np.float32)
    routes = (lengths.T[entries] + steps[:, :, None]).min(axis=1)
    found = table.project_squares(
        Neighborhoods.from_table(steps, entries, None), table.pad_axes(axes)
    )
    np.testing.assert_allclose(found, routes**2 @ axes, rtol=1e-6)


def test_opposite_points_of_a_polygon_are_half_its_perimeter_apart():
    angles = np.arange(100) * 2 * np.pi / 100
    graph = kneighbors_graph(np.c_[np.cos(angles), np.sin(angles)], 2, mode="distance")
    assert shortest_paths(graph, 0)[50] == pytest.approx(100 * np.sin(np.pi / 100))


def test_graph_distances_approach_the_true_geodesics():
    errors = []
    for n, k in [(1500, 8), (6000, 16), (24_000, 32)]:
        X, truth = datasets.make_swiss_roll(n)
        lengths = shortest_paths(kneighbors_graph(X, k, mode="distance"), np.arange(20))
        errors.append(np.abs(lengths[:, 20:] / cdist(truth[:20], truth[20:]) - 1).mean())
    assert errors[0] > 2 * errors[1] > 4 * errors[2]
    assert errors[2] < 0.005


@pytest.mark.parametrize(
    ("graph", "sources", "error", "message"),
    [
        (np.eye(3), None, TypeError, "csr_array"),
        (sparse.csr_array([[0, -1], [0, 0]]), None, ValueError, "from 0 to 1 has length -1"),
        (sparse.csr_array([[0, np.nan], [0, 0]]), None, ValueError, "length nan"),
        (sparse.csr_array((2, 3)), None, ValueError, "square"),
        (sparse.eye_array(3), [3], ValueError, "integers from 0 to 2"),
        (sparse.eye_array(2_000_000), None, MemoryError, "fewer sources"),
    ],
)
def test_bad_graphs_are_refused(graph, sources, error, message):
    with pytest.raises(error, match=message):
        shortest_paths(graph, sources)
