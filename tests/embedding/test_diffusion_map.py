import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

from fastmanifold import DiffusionMap, datasets
from tests.geometry import affine_r2, assert_close

EVEN = np.linspace(0, 2 * np.pi, 600, endpoint=False)
ANGLES = EVEN + np.sin(EVEN) / 2
CIRCLE = np.c_[np.cos(ANGLES), np.sin(ANGLES)]


def decay_rates(**parameters):
    model = DiffusionMap(n_components=6, **parameters).fit(CIRCLE)
    return -4 * np.log(model.eigenvalues_) / model.epsilon_


@pytest.mark.parametrize("epsilon", [0.01, "auto"])
def test_an_unevenly_sampled_circle_has_the_circles_spectrum(epsilon):
    np.testing.assert_allclose(decay_rates(epsilon=epsilon), [1, 1, 4, 4, 9, 9], rtol=0.01)


def test_alpha_zero_keeps_the_density():
    np.testing.assert_allclose(decay_rates(epsilon=0.01, alpha=0)[:2], [0.84, 1.46], atol=0.01)


@given(seed=st.integers(0, 99), alpha=st.sampled_from([0, 0.5, 1]), time=st.sampled_from([0, 2.5]))
def test_fit_and_nystroem_rule_follow_the_dense_definition(seed, alpha, time):
    X, new = np.split(np.random.default_rng(seed).random((70, 3)) * [3, 2, 1], [60])
    kernel, across = (np.exp(-cdist(rows, X, "sqeuclidean") / 1.5) for rows in (X, new))
    discounts = kernel.sum(axis=1) ** -alpha
    kernel *= np.outer(discounts, discounts)
    degrees = kernel.sum(axis=1)
    values, vectors = np.linalg.eigh(kernel / np.sqrt(np.outer(degrees, degrees)))
    values, psi = values[-2:-4:-1], vectors[:, -2:-4:-1] / np.sqrt(degrees / degrees.sum())[:, None]
    steps = across * discounts / (across @ discounts)[:, None]

    model = DiffusionMap(epsilon=1.5, alpha=alpha, diffusion_time=time, radius=9).fit(X)
    psi *= np.sign((psi * model.embedding_).sum(axis=0))
    np.testing.assert_allclose(model.eigenvalues_, values)
    assert_close(model.embedding_, psi * values**time)
    assert_close(model.transform(new), steps @ psi * values ** (time - 1))


def test_new_points_of_a_circle_land_on_it():
    model = DiffusionMap().fit(CIRCLE)
    between = np.c_[np.cos(ANGLES + 0.002), np.sin(ANGLES + 0.002)]
    both = np.vstack([model.embedding_, model.transform(between)])
    assert affine_r2(both, np.vstack([CIRCLE, between])).min() > 0.9999


def test_the_roll_has_a_strips_spectrum_whatever_its_density():
    rates = 1 - DiffusionMap(n_components=3).fit(datasets.make_swiss_roll(3000)[0]).eigenvalues_
    np.testing.assert_allclose(rates / rates[0], [1, 4, 9], rtol=0.05)


@pytest.mark.parametrize(
    "X",
    [load_digits().data, np.random.default_rng(0).normal(size=(2000, 2))],
    ids=["digits", "tails"],
)
def test_the_automatic_width_spends_no_axis_on_a_lonely_point(X):
    embedding = DiffusionMap().fit_transform(X)
    assert (np.abs(embedding).max(axis=0) < 8 * embedding.std(axis=0)).all()


def test_a_given_width_joins_all_that_it_reaches():
    blobs = np.random.default_rng(0).random((2, 50, 2)) + [[[0, 0]], [[3, 0]]]
    assert DiffusionMap().fit(blobs.reshape(-1, 2)).n_connected_components_ == 2
    assert DiffusionMap(epsilon=2).fit(blobs.reshape(-1, 2)).n_connected_components_ == 1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"alpha": 1.5}, "alpha must be between"),
        ({"epsilon": 0}, "epsilon must be"),
        ({"epsilon": 1e-9}, "Raise epsilon"),
        ({"diffusion_time": -1}, "diffusion_time must be"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        DiffusionMap(**parameters).fit(CIRCLE)
