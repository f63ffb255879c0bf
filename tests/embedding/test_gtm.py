import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from scipy.spatial.distance import cdist

from fastmanifold import GenerativeTopographicMap, datasets
from fastmanifold.embedding import gtm
from fastmanifold.embedding.frame import Frame
from fastmanifold.embedding.mixture import Mixture
from tests.geometry import affine_r2, assert_close

X, _ = datasets.make_s_curve(400, noise=0.05)


@given(st.integers(1, 200), st.integers(1, 20), st.integers(1, 4), st.sampled_from([1e-5, 0.1, 9]))
def test_the_expectation_step_matches_the_formulas(n_points, n_centres, width, variance):
    rng = np.random.default_rng(n_points)
    points, centres = rng.normal(size=(n_points, width)), rng.normal(size=(n_centres, width))
    priors, squared = rng.dirichlet(np.ones(n_centres)), cdist(points, centres, "sqeuclidean")
    logs = np.log(priors) - squared / (2 * variance) - width / 2 * np.log(2 * np.pi * variance)
    shares, frame = special.softmax(logs, axis=1), Frame(np.zeros(width), 1.0, width)
    mixture = Mixture(frame, centres, variance, priors)
    found = mixture.expect(points)
    np.testing.assert_allclose(found.counts, shares.sum(axis=0), atol=1e-8)
    np.testing.assert_allclose(found.sums, shares.T @ points, atol=1e-8)
    np.testing.assert_allclose(
        mixture.posterior_means(points, centres), shares @ centres, atol=1e-8
    )
    assert found.log_likelihood == pytest.approx(special.logsumexp(logs, axis=1).sum())
    assert found.variance_about(centres, frame) == pytest.approx(
        np.sum(shares * squared) / points.size
    )


@pytest.mark.parametrize("n_rows", [5, 400])
@pytest.mark.parametrize("alpha", [1e-3, 10])
def test_the_objective_never_falls(n_rows, alpha):
    curve = GenerativeTopographicMap(alpha=alpha, tol=0).fit(X[:n_rows]).objective_curve_
    assert np.diff(curve).min() > -1e-6
    assert curve[-1] > curve[0] + 0.1


def test_oil_flow_has_under_a_quarter_of_pcas_neighbour_errors(shared_data):
    data = np.load(shared_data / "oil_flow.npz")
    Y = GenerativeTopographicMap().fit_transform(data["X"])
    nearest = (cdist(Y, Y) + np.diag(np.full(len(Y), np.inf))).argmin(axis=1)
    assert np.sum(data["y"][nearest] != data["y"]) < 162 / 4


def test_a_curved_sheet_and_its_noise_are_recovered():
    rng = np.random.default_rng(0)
    truth = rng.uniform(-1, 1, (3000, 2)) * [1.2, 1]
    sheet = np.c_[truth, 0.5 * truth[:, 0] ** 2]
    model = GenerativeTopographicMap().fit(sheet + rng.normal(0, 0.1, sheet.shape))
    assert affine_r2(model.embedding_, truth).min() > 0.95
    assert model.noise_variance_ == pytest.approx(0.01, rel=0.15)
    assert np.abs(model.inverse_transform(model.transform(sheet)) - sheet).mean() < 0.02


def test_the_fitted_attributes_describe_the_density():
    model = GenerativeTopographicMap(grid_size=(7, 4)).fit(X)
    variance = model.noise_variance_
    logs = -cdist(X, model.centers_, "sqeuclidean") / (2 * variance) - 1.5 * np.log(
        2 * np.pi * variance
    )
    assert model.score(X) == pytest.approx(special.logsumexp(logs, axis=1, b=1 / 28).mean())
    assert_close(model.responsibilities(X), special.softmax(logs, axis=1))
    assert_close(model.inverse_transform(model.nodes_), model.centers_)


def test_a_far_row_does_not_underflow():
    assert np.abs(GenerativeTopographicMap().fit(X).transform([[1e9, 0, 0]])).max() <= 1


def test_starting_on_a_sample_saves_steps_and_fits_as_well(monkeypatch):
    data, _ = datasets.make_helix(10_000, noise=0.1)
    quick = GenerativeTopographicMap(1, grid_size=20, n_basis=8).fit(data)
    monkeypatch.setattr(gtm, "_ROWS_PER_NODE", 10**6)
    plain = GenerativeTopographicMap(1, grid_size=20, n_basis=8).fit(data)
    assert quick.n_iter_ < plain.n_iter_
    assert quick.score(data) > plain.score(data) - 0.01
