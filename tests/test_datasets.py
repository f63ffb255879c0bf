import numpy as np
import pytest

from fastmanifold import datasets, nearest_neighbors

FLAT = [datasets.make_swiss_roll, datasets.make_s_curve, datasets.make_helix]


def stretch(X, truth):
    """How much longer the step to each point's nearest is in X than in the true coordinates."""
    distances, nearest = nearest_neighbors(truth, 1)
    return np.linalg.norm(X - X[nearest[:, 0]], axis=1) / distances[:, 0]


@pytest.mark.parametrize("make", FLAT)
def test_true_coordinates_are_isometric(make):
    np.testing.assert_allclose(stretch(*make(20_000)), 1, atol=1e-3)


def test_the_fishbowl_is_conformal():
    X, truth = datasets.make_fishbowl(50_000)
    np.testing.assert_allclose(stretch(X, truth), 2 / (1 + (truth**2).sum(axis=1)), rtol=0.03)


def test_the_roll_has_its_length_and_its_hole():
    X, truth = datasets.make_swiss_roll(20_000, hole=True)
    angle = np.hypot(X[:, 0], X[:, 2]) / np.pi
    assert np.ptp(truth[:, 0]) == pytest.approx(89.373, abs=0.05)
    assert not ((abs(angle - 3) < 0.5) & (abs(truth[:, 1] - 10.5) < 3.5)).any()


@pytest.mark.parametrize(
    "seed", [lambda: 3, lambda: np.random.default_rng(3), lambda: np.random.RandomState(3)]
)
def test_every_kind_of_seed_repeats(seed):
    first, second = (datasets.make_helix(9, noise=0.1, random_state=seed())[0] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(first, datasets.make_helix(9, noise=0.1)[0])
