"""Inputs and settings unlike the roll and the images, at sizes that scikit-learn can finish."""

import numpy as np

from bench.data import roll
from bench.embedders import ours, scikit_learn
from bench.harness import Case, Data


def _curved_box() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    truth = rng.random((5000, 5)) * [1.4, 1.3, 1.2, 1.1, 1]
    return np.sin(truth @ rng.normal(0, 0.5, (5, 100)) + rng.uniform(0, 6, 100)), truth


def _clusters() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    labels = rng.integers(20, size=5000)
    return rng.normal(size=(20, 30))[labels] + rng.normal(size=(5000, 30)), labels


_BOX, _CLUSTERS = Data("5-D in 100-D, 5k", _curved_box), Data("20 clusters in 30-D, 5k", _clusters)
_SHAPES = [
    (_BOX, {"n_components": 5}),
    (roll(5000), {"n_neighbors": 30}),
    (_BOX, {"n_components": 10}),
    (_CLUSTERS, {}),
]
_PEER_SETTINGS = {
    "Isomap": [{}],
    "LocallyLinearEmbedding": [{}],
    "SpectralEmbedding": [{}, {"eigen_solver": "amg"}],
}

CASES = [
    Case(
        ", ".join([name, data.name, *(f"{key}={value}" for key, value in settings.items())]),
        ours(name, data, **settings),
        tuple(scikit_learn(name, data, **settings, **own) for own in choices),
        1,
    )
    for data, settings in _SHAPES
    for name, choices in _PEER_SETTINGS.items()
]
