import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastmanifold import PCA, PrincipalCurve, datasets
from fastmanifold.embedding.curve_smoothing import _share_out
from fastmanifold.embedding.curve_start import tours
from fastmanifold.embedding.polyline import Polyline
from tests.geometry import affine_r2, assert_close, assert_same_axes

METHODS = ["projection", "mixture"]


def noisy_circle(n, noise):
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, n)
    return np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, noise, (n, 2)), angles


@given(st.integers(3, 12), st.integers(2, 5), st.integers(1, 150))
def test_projection_finds_the_nearest_point_of_any_segment(n_nodes, width, n_points):
    rng = np.random.default_rng(n_points)
    nodes, points = rng.normal(size=(n_nodes, width)), rng.normal(size=(n_points, width))
    steps, gaps = np.roll(nodes, -1, axis=0) - nodes, points[:, None] - nodes
    along = np.clip(np.vecdot(gaps, steps) / np.vecdot(steps, steps), 0, 1)
    expected = np.sum((gaps - along[..., None] * steps) ** 2, axis=2).min(axis=1)
    curve = Polyline.through(nodes, True)
    arcs, squared = curve.project(points).T
    np.testing.assert_allclose(squared, expected, atol=1e-12)
    np.testing.assert_allclose(np.sum((points - curve.at(arcs)) ** 2, axis=1), expected, atol=1e-12)


def test_an_open_curve_runs_on_past_its_ends():
    corner = Polyline.through(np.array([[0.0, 0], [1, 0], [1, 1]]), False)
    found = corner.project(np.array([[-2, 0.5], [1, 4], [2, -1]]))
    np.testing.assert_allclose(found, [[-2, 0.25], [5, 0], [1, 2]])
    np.testing.assert_allclose(corner.at(found[:, 0]), [[-2, 0], [1, 4], [1, 0]])


@pytest.mark.parametrize("n_segments", [5, 6])
def test_sharing_out_gives_the_normal_equations_of_hat_functions(n_segments):
    rng = np.random.default_rng(0)
    points, places = rng.normal(size=(50, 3)), np.linspace(0, n_segments, 50)
    hats = np.maximum(0, 1 - abs(places[:, None] - np.arange(7)))
    hats = hats[:, :6] + hats[:, 6:] * np.eye(6)[0]
    expected = np.c_[hats.T @ points, (hats**2).sum(0), (hats * np.roll(hats, -1, axis=1)).sum(0)]
    np.testing.assert_allclose(_share_out(points, places, 6, n_segments), expected, atol=1e-12)


def test_tours_of_a_circle_go_once_around():
    routes = tours(noisy_circle(500, 0)[0], True)
    assert len(routes) == 4
    assert all(5.8 < route.length < 2 * np.pi for route in routes)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n", "noise"), [(100, 0.1), (1500, 0), (1500, 0.3), (6000, 0.2)])
def test_a_noisy_helix_is_followed(method, n, noise):
    X, truth = datasets.make_helix(n, noise=noise)
    model = PrincipalCurve(method=method).fit(X)
    assert affine_r2(model.embedding_, truth) > 0.999 - noise / 10
    radii = np.hypot(*model.curve_[10:-10, :2].T)
    assert abs(radii - 1).mean() < 0.06


def test_a_helix_is_found_among_many_columns_of_noise():
    X, truth = datasets.make_helix(1000)
    X = np.pad(X, ((0, 0), (0, 50))) + np.random.default_rng(0).normal(0, 0.1, (1000, 53))
    assert affine_r2(PrincipalCurve().fit_transform(X), truth) > 0.998


@pytest.mark.parametrize(("method", "radius"), [("projection", 1 + 0.2**2 / 2), ("mixture", 1)])
def test_a_noisy_circle_has_the_radius_that_theory_gives(method, radius):
    X, angles = noisy_circle(20_000, 0.2)
    model = PrincipalCurve(method=method, closed=True).fit(X)
    assert np.hypot(*model.curve_.T).mean() == pytest.approx(radius, abs=0.007)
    turns = np.exp(2j * np.pi * model.embedding_[:, 0] / model.length_)
    assert max(abs(np.mean(turns * np.exp(way * 1j * angles))) for way in (1, -1)) > 0.97


def test_a_straight_smoother_converges_to_the_first_principal_component():
    X, _ = datasets.make_helix(500, noise=0.1)
    model = PrincipalCurve(bandwidth=100, n_nodes=10, tol=1e-12).fit(X)
    centred = model.embedding_ - model.embedding_.mean()
    assert_same_axes(centred, PCA(1).fit_transform(X), 1e-3)


def test_a_gaussian_cloud_gets_a_nearly_straight_curve():
    X = np.random.default_rng(0).normal(size=(1000, 3)) * [2, 1, 1]
    assert affine_r2(PrincipalCurve().fit_transform(X), X[:, :1]) > 0.98


@pytest.mark.parametrize("closed", [False, True])
def test_the_penalised_likelihood_never_falls(closed):
    model = PrincipalCurve(method="mixture", closed=closed, tol=0).fit(noisy_circle(400, 0.1)[0])
    gains = np.diff(model.objective_curve_)
    assert gains.min() > -1e-10
    assert gains.sum() > 0.005


@pytest.mark.parametrize("method", METHODS)
def test_points_on_a_line_come_back_exactly(method):
    X = np.outer(np.linspace(0, 1, 400), [3, 4])
    model = PrincipalCurve(method=method).fit(X)
    assert_close(
        model.inverse_transform(model.embedding_), X, 1e-2 if method == "mixture" else 1e-9
    )
